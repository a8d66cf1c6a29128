"""What register and transfer share on scans: from labels to a template, and from its maps to semilandmarks."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace

import numpy as np
import torch
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.io.reading.placement import check_frames
from facekit.jobs.class_jobs import ClassJob
from facekit.jobs.inputs import Input
from facekit.labels import LabelSet, Scheme
from facekit.labels.symmetry import mirror_order
from facekit.locator.base import Locator
from facekit.locator.results import Estimate
from facekit.ops.arrays import nanmedian
from facekit.ops.farthest_points import farthest_points
from facekit.options.semilandmarks import MOST_SEMILANDMARKS
from facekit.scans.dense.choice import typical_row
from facekit.scans.dense.mapping import MappedScan, Mapping, Stages, Target
from facekit.scans.dense.semilandmarks import sliding_points
from facekit.scans.dense.template import DenseTemplate
from facekit.scans.specimens import spans_plane, specimens_of
from facekit.scans.surface import Surface

STORED = "dense_"  # starts the names of a template's parts in a model
PATCH_GUIDES = 16
MOST_SLID = 2 * MOST_SEMILANDMARKS


class Mapper:
    """Maps a template onto the scans of a set: once onto each, however many markups it has.

    Args:
        labels: Their people's points and fixed landmarks stay. The map places the other semilandmarks.
        guides: The same items, with the best known positions and their `radius90`.
        name: Of its stages in the run's work folder.
    """

    def __init__(self, job: ClassJob, mapping: Mapping, labels: LabelSet, guides: LabelSet, name: str = "map") -> None:
        self.runtime, self.mapping, self.count = job.runtime.within(name), mapping, len(labels)
        labels = labels.in_scheme(mapping.scheme)
        template = mapping.template
        labels = labels.keep(labels.known | ~(template.sliding & template.landmarks[:, 0].isfinite()).numpy())
        self.rows = [one.rows for one in specimens_of([labels], mapping.scheme)]
        self.targets = targets_of(labels, guides.in_scheme(mapping.scheme))

    def scans(self) -> Iterable[MappedScan]:
        return self.mapping.apply(self.targets, self.runtime)

    def without_meshes(self) -> list[MappedScan]:
        """All scans at once, which is little without their vertices."""
        return [one._replace(vertices=one.vertices[:0].clone(), shown=one.shown[:0].clone()) for one in self.scans()]

    def semilandmarks(self, found: Sequence[MappedScan], slide: bool = False) -> Estimate:
        """No point is more certain than its scan's guides usually are."""
        shapes = [one.landmarks[:, :3] for one in found]
        if slide:
            shapes = self.mapping.slid(self.targets, found, self.runtime)
        points = np.full((self.count, len(self.mapping.scheme), 3), np.nan)
        radius90, hidden = points[..., 0].copy(), np.zeros(points.shape[:2], bool)
        for rows, target, one, shape in zip(self.rows, self.targets, found, shapes, strict=True):
            points[rows] = np.where(np.isnan(target.points), (shape + one.origin).numpy(), np.nan)
            radius90[rows], hidden[rows] = (
                np.fmax(one.radius90.numpy(), nanmedian(target.radius90[:, None])),
                one.hidden.numpy(),
            )
        return Estimate(self.mapping.scheme, points, radius90, hidden)


def targets_of(labels: LabelSet, guides: LabelSet) -> list[Target]:
    """One for each scan, with the medians of its markups."""
    return [
        Target(one.media, nanmedian(guides.points[one.rows]), nanmedian(guides.radius90[one.rows]), one.labels)
        for one in specimens_of([labels], labels.scheme)
    ]


def new_mapping(job: ClassJob, guides: LabelSet, row: int, sliding: NDArray[np.bool_], spread: int) -> Mapping:
    """With the scan of one row as the template."""
    own = guides.select([item.media == guides.items[row].media for item in guides.items])
    mirror, module = mirror_order(guides) if spread else np.zeros(0), Stages()

    def make(target: Target) -> Mapping:
        return Mapping.of(Surface.read(target.media).to(module.device), target, guides.scheme, sliding, mirror, spread)

    with job.run.timed("template"):
        return job.runtime.map(module, make, targets_of(own, own), "Preparing the template")[0]


def source_mapping(job: ClassJob, sets: Sequence[LabelSet], spread: int = 0) -> Mapping | None:
    """For the semilandmarks of the job's model, or of the sets' most typical item that has the most; else None."""
    if job.model:
        locator = job.model.locators.get(job.part.name)
        if locator is None or f"{STORED}scheme" not in locator.metadata:
            return None
        parts = (locator.get_buffer(STORED + name) for name in DenseTemplate._fields)
        return Mapping(Scheme.from_dict(locator.metadata[f"{STORED}scheme"]), DenseTemplate(*parts))
    scheme = Scheme.union([labels.scheme for labels in sets])
    labels = max((one.in_scheme(scheme) for one in sets), key=lambda one: one.placed.sum(1).max())
    shape = labels.points[labels.placed.sum(1).argmax()]
    if not spans_plane(torch.from_numpy(shape)):
        if spread:
            raise InputError(f"{labels.title}: --semilandmarks needs 3 landmarks that are not in a line. Add some.")
        return None
    sliding = sliding_points(labels) & np.isfinite(shape[:, 0])
    if not (spread or sliding.any()):
        return None
    check_frames(labels)
    return new_mapping(job, labels, typical_row(labels), sliding, spread)


def store_mapping(mapping: Mapping, locator: Locator) -> None:
    """Put the template into a locator, and so into its model."""
    locator.metadata[f"{STORED}scheme"] = asdict(mapping.scheme)
    locator.register_buffers(**{STORED + name: part for name, part in mapping.template._asdict().items()})


def without_patches(one: Input, mapping: Mapping | None) -> Input:
    """What a locator needs of a set. Of the patches that the map carries, a few points far apart are guides enough."""
    if mapping is None:
        return one
    template, names = mapping.template, np.array(mapping.scheme.names)
    placed = (template.landmarks[:, 0] + template.deviations).isfinite().nonzero()[:, 0]
    kept = placed[farthest_points(template.landmarks[placed, :3], PATCH_GUIDES)]
    on_curves = {name for curve in mapping.scheme.curves for name in curve.points}
    dropped = set(names[placed[template.sliding[placed]].numpy()]) - set(names[kept.numpy()]) - on_curves
    scheme = one.labels.object_classes[0].only([n for n in one.labels.scheme.names if n not in dropped]).scheme
    return replace(one, labels=one.labels.in_scheme(scheme))


def check_sliding(mapping: Mapping | None, labels: LabelSet) -> None:
    """Refuse a `--slide` that would move nothing, or take hours."""
    if mapping is None or not (mapping.template.sliding.numpy() & ~labels.in_scheme(mapping.scheme).known).any():
        raise InputError(
            f"{labels.title}: --slide moves estimated semilandmarks, and there are none. "
            "Add --semilandmarks N, or name curves or patches in a --scheme."
        )
    if len(mapping.scheme) > MOST_SLID:
        raise InputError(f"--slide takes up to {MOST_SLID:,} landmarks, not {len(mapping.scheme):,}. Leave it out.")
