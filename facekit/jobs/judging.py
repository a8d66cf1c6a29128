"""What audit and correct share: a verdict on the labels, and the run folder made from it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.io.runs.result import Result, Suspects
from facekit.jobs.job import Job
from facekit.jobs.spread import rounded, spread
from facekit.labels import LabelSet, Status
from facekit.locator.results import Verdict

# A point that stays a distance d from its best position is within about d + 0.6 radius90 of the truth.
ONE_SIDED_SHARE = 0.6


def on_trial(data: LabelSet) -> NDArray[np.bool_]:
    """(N, L) the points to judge. Estimates are not labels, and count only in a set that has nothing else."""
    return data.known if data.known.any() else data.placed


def judge(job: Job, method: str | None) -> Verdict:
    """Ask the locator about every item whose media can be read."""
    data = job.data.labels.keep(on_trial(job.data.labels))
    if not data.placed.any():
        raise InputError(f"{data.title} has no labelled points. To give it some, use `facekit transfer`.")
    if job.name == "audit" and not (job.data.readable.any() or job.sources or job.options.model):
        from facekit.jobs.shape_verdict import judge_without_media

        with job.timed("judge"):
            return judge_without_media(data, job.options.seed)
    locator = job.learn(method)
    with job.timed("judge"):
        return spread(locator.judge(data.select(job.data.readable), job.runtime), job.data.readable)


def finish(
    job: Job,
    verdict: Verdict,
    movable: NDArray[np.bool_],
    tables: Mapping[str, pd.DataFrame] | None = None,
    entries: Mapping[str, Any] | None = None,
) -> Result:
    """Move the points that may move (N, L), and write the run folder."""
    data, judged = job.data.labels, on_trial(job.data.labels)
    distance = np.linalg.norm(verdict.corrected - data.points, axis=-1)
    moved = movable & judged & (distance > 0)
    staying = np.fmax(verdict.radius90, distance + ONE_SIDED_SHARE * verdict.radius90)
    radius90 = rounded(np.where(moved, verdict.radius90, staying), verdict.radius90)
    settled = ~judged | (data.status == Status.REVIEWED) | np.isnan(radius90)
    labels = replace(
        data,
        points=np.where(moved[..., None], rounded(verdict.corrected, verdict.radius90), data.points),
        status=np.where(moved & (data.status == Status.GIVEN), Status.CORRECTED, data.status).astype(np.int8),
        radius90=np.where(settled, data.radius90, radius90),
    )
    score = np.where(judged, np.nan_to_num(verdict.score), np.nan)
    suspects = Suspects(score, verdict.reason, rounded(verdict.suggested, verdict.radius90))
    noise = pd.DataFrame({"landmark": data.scheme.names, "noise": verdict.noise})
    return job.finish(labels, verdict, suspects, {"noise": noise, **(tables or {})}, entries)
