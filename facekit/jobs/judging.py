"""What audit and correct share: the labels to judge, the verdict on them, and the labels and tables made from it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.io.runs.result import Suspects
from facekit.jobs.class_jobs import ClassJob
from facekit.jobs.job import Job
from facekit.jobs.publishing import Outcome
from facekit.jobs.spread import rounded, spread
from facekit.judge.verdict import Policy, Verdict, faults_first
from facekit.labels import LabelSet, Status

if TYPE_CHECKING:
    from facekit.locator.base import Locator


def on_trial(data: LabelSet) -> LabelSet:
    """The points to judge. Estimates are not labels, and count only in a set that has nothing else."""
    if not data.placed.any():
        raise InputError(f"{data.title} has no labelled points. To give it some, use `facekit transfer`.")
    return data.keep(data.known) if data.known.any() else data


def check_frozen(job: Job) -> None:
    """A frozen landmark is one of any class."""
    names = job.data.labels.scheme.names
    if unknown := [name for name in job.options.consensus.frozen if name not in names]:
        raise InputError(
            f"consensus.frozen names {', '.join(unknown)}, which the labels do not have. "
            f"Choose from {', '.join(names)}."
        )


def policy_for(
    job: ClassJob, movable: NDArray[np.bool_], denoise: bool = False, groups: Sequence[str] | None = None
) -> Policy:
    """Of the `movable` (N, L) labels, the user's frozen landmarks stay, and so do items whose media cannot be read."""
    settings, names = job.options.consensus, job.data.labels.scheme.names
    movable = movable & job.data.readable[:, None] & ~np.isin(names, settings.frozen)
    return Policy(denoise, movable, groups, settings.precision, job.options.seed)


def judge_by_locator(job: ClassJob, locator: Locator, labels: LabelSet, policy: Policy) -> Verdict:
    """The locator sees the items whose media can be read. Shape alone judges the others."""
    readable = job.data.readable
    with job.run.timed("judge"):
        verdict = locator.judge(labels.select(readable), job.runtime, policy.select(readable))
    if readable.all():
        return verdict
    from facekit.locator.shape_locator import judge_with_shape

    verdict = spread(verdict, readable, judge_with_shape(labels, (), policy))
    return replace(verdict, score=faults_first(verdict.score, verdict.reason))


def judged(data: LabelSet, tried: LabelSet, verdict: Verdict, locator: Locator | str) -> Outcome:
    """Move the points that the verdict moves. All others come back digit for digit."""
    moved = tried.placed & (verdict.corrected != data.points).any(-1)
    settled = ~tried.placed | (data.status == Status.REVIEWED) | np.isnan(verdict.radius90)
    labels = replace(
        data,
        points=np.where(moved[..., None], rounded(verdict.corrected, verdict.radius90), data.points),
        status=np.where(moved & (data.status == Status.GIVEN), Status.CORRECTED, data.status).astype(np.int8),
        radius90=np.where(settled, data.radius90, rounded(verdict.radius90, verdict.radius90)),
    )
    score = np.where(tried.placed, np.nan_to_num(verdict.score), np.nan)
    ranking = Suspects(score, verdict.reason, rounded(verdict.suggested, verdict.radius90))
    noise = pd.DataFrame({"landmark": data.scheme.names, "noise": verdict.noise})
    return Outcome(labels, verdict, locator, ranking, {"noise": noise})
