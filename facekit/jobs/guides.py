"""The landmarks that guide `register`: the given ones checked against their scans, and the missing ones estimated."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from facekit.io.reading.placement import check_frames
from facekit.jobs.class_jobs import ClassJob
from facekit.jobs.inputs import Input
from facekit.jobs.learning import locator_for
from facekit.jobs.spread import spread
from facekit.jobs.surface_maps import without_patches
from facekit.jobs.transfer import fill
from facekit.judge.findings import Findings
from facekit.judge.reasons import FAULTS, Reason
from facekit.judge.verdict import Policy
from facekit.labels import LabelSet, Status
from facekit.locator.base import Locator
from facekit.scans.dense.choice import typical_row
from facekit.scans.dense.mapping import Mapping
from facekit.scans.dense.spreading import paired_scheme, spread_points
from facekit.scans.dense.template import DenseTemplate, Guides
from facekit.scans.specimens import spans_plane, specimens_of
from facekit.scans.surface import Surface

STAND_IN = "facekit's guide"
STAND_INS = tuple(f"{STAND_IN} {number}" for number in range(16))


class Guidance(NamedTuple):
    """For the items whose scans can be read.

    Attributes:
        labels: With their missing fixed landmarks estimated, and with any stand-ins.
        guides: The same, with the positions that a map should follow and their `radius90`.
    """

    labels: LabelSet
    guides: LabelSet
    findings: Findings


def find_guides(job: ClassJob, template: int | None, source: Mapping | None) -> Guidance:
    """Scans with too few landmarks for a pose get stand-ins, spread over the row `template` or a typical one.

    Args:
        source: Of the item that has semilandmarks, if any has.
    """
    data, sources = job.data.usable, job.sources
    check_frames(data)
    if not (sources or job.model or spans_plane(torch.from_numpy(data.points[data.placed.sum(1).argmax()]))):
        sources = [_stand_ins(data.select([typical_row(data) if template is None else template]))]
    taught, *sources = (without_patches(one, source) for one in (job.data, *sources))
    own = taught.usable.keep(taught.usable.known)
    labelled = own.known.any(1)
    lacking = ((taught.usable.status == Status.MISSING) & own.known.any(0)).any(1) | bool(sources or job.model)
    comparable = len({item.media for item in own.select(labelled).items}) > 1
    if not (lacking.any() or comparable):
        return Guidance(data, data, Findings())

    locator, labels, flags = locator_for(replace(job, data=taught), sources), data, {}
    with job.run.timed("locate"):
        if lacking.any():
            estimate = spread(locator.locate(own.select(lacking), job.runtime), lacking)
            labels = fill(data, estimate)
            flags = {row: why for row, why in estimate.flags.items() if STAND_IN not in why}
        guides, findings = labels, Findings()
        if comparable and locator.method == "consensus":
            guides, findings = _checked(job, locator, labels, own, labelled)
    return Guidance(labels, guides, replace(findings, flags=flags | dict(findings.flags)))


def _checked(
    job: ClassJob, locator: Locator, guides: LabelSet, own: LabelSet, labelled: NDArray[np.bool_]
) -> tuple[LabelSet, Findings]:
    """Put each wrong label where the judge has it, and each sound one halfway there.

    The judge's position rests on the surface, which the map weighs again. Swapped sides cannot be told from a mirror
    image, so such labels are followed as they are.
    """
    given, rows = own.select(labelled), np.flatnonzero(labelled)
    policy = Policy(
        True, given.status != Status.REVIEWED, precision=job.options.consensus.precision, seed=job.options.seed
    )
    verdict = locator.judge(given, job.runtime, policy)
    swapped = (verdict.reason == Reason.SWAPPED).any(1, keepdims=True)
    wrong = np.isin(verdict.reason, FAULTS) & (verdict.reason != Reason.DUPLICATE) & given.placed & ~swapped
    best = given.points + np.select([swapped, wrong], [0, 1], 0.5)[..., None] * (verdict.corrected - given.points)
    points, radius90 = guides.points.copy(), guides.radius90.copy()
    row, column = given.placed.nonzero()
    places = rows[row], np.array([guides.scheme.index[name] for name in given.scheme.names])[column]
    points[places], radius90[places] = best[given.placed], verdict.radius90[given.placed]
    note = (
        f"{wrong.sum():,} of the labels look wrong, so the map follows their corrected positions. "
        "They are unchanged in labels.csv; `facekit audit` lists them."
    )
    flags = {int(rows[row]): why for row, why in verdict.flags.items()}
    flags |= dict.fromkeys(rows[swapped[:, 0]].tolist(), f"{Reason.SWAPPED}, or a mirror image: mapped as labelled")
    return replace(guides, points=points, radius90=radius90), Findings(flags=flags, warnings=(note,) * int(wrong.any()))


def _stand_ins(one: LabelSet) -> Input:
    """A source of one scan, with points all over it. Their mirror pairs keep a symmetric object from being mirrored."""
    surface = Surface.read(specimens_of([one], one.scheme)[0].media)
    template = DenseTemplate.of(surface, Guides(torch.zeros(1, 3), torch.ones(1)), torch.zeros(1, dtype=torch.bool))
    oriented, partners = spread_points(surface, template, torch.tensor([-1]), len(STAND_INS))
    scheme, points = paired_scheme(STAND_INS, partners), surface.world(oriented[None, :, :3] * surface.size)
    labels = LabelSet.build(scheme, [replace(one.items[0], split="")], points, origin=one.origin)
    return Input(labels, np.ones(1, bool), {}, "")
