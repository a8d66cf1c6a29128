"""What the methods of the LSCU paper share: the object's size, described scans, and LSCU as a step in training."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from facekit.errors import InputError
from facekit.labels import Item, LabelSet, Scheme
from facekit.labels.mean_shape import mean_shape
from facekit.locator.base import Locator
from facekit.locator.runtime import Runtime
from facekit.options.srilf import SrilfSettings
from facekit.scans.srilf.described import DescribedScan, Descriptor, ScanStore, named_descriptor
from facekit.scans.srilf.lscu import corrected_labels, least_corrections, median_template
from facekit.scans.srilf.tensorboard import log_templates
from facekit.scans.surface import all_small

MEASURED_SCANS = 5
SAME_UNITS = 1.6  # sizes within this factor of a power of ten differ by their units, and by nature


@dataclass(frozen=True)
class TrainingScans:
    """The scans that a locator learns from.

    Attributes:
        lengths: (N,) the object's size in each scan's own units.
    """

    labels: LabelSet
    lengths: NDArray[np.float64]


class LabelDescriptors(NamedTuple):
    """Labels in the frames of their described scans, and what is found there; NaN where a label is of no use.

    Attributes:
        points, normals: (N, L, 3).
        descriptors: (N, L, C).
    """

    points: Tensor
    normals: Tensor
    descriptors: Tensor


def power_of_ten(ratio: NDArray[np.float64]) -> NDArray[np.float64]:
    return 10 ** np.log10(ratio).round()


def relative_sizes(points: NDArray[np.float64], unit_shape: NDArray[np.float64]) -> NDArray[np.float64]:
    """(N,) by how much each shape (N, L, 3) is larger than `unit_shape` (L, 3); NaN without two distinct points."""
    first, second = np.triu_indices(len(unit_shape), 1)
    usual = np.linalg.norm(unit_shape[first] - unit_shape[second], axis=-1)
    ratios = (np.linalg.norm(shape[first] - shape[second], axis=-1) / usual.clip(1e-9) for shape in points)
    return np.array([np.median(ratio[ratio > 0]) if (ratio > 0).any() else np.nan for ratio in ratios])


class DescriptorLocator(Locator):
    """A method that compares descriptors of vertices.

    Args:
        descriptor: Replaces the settings' own. A checkpoint holds no code, so set it again after loading one.
        store: Lets several locators, such as the folds of an experiment, describe each scan once.
    """

    dimension = 3
    settings_class = SrilfSettings
    settings: SrilfSettings
    unit_shape: Tensor

    def __init__(
        self,
        settings: SrilfSettings | None = None,
        descriptor: Descriptor | None = None,
        store: ScanStore | None = None,
    ) -> None:
        super().__init__(settings)
        self.descriptor, self.store = descriptor, store or ScanStore()
        self.named_descriptor = named_descriptor(self.settings)
        self.shares_store = store is not None  # if not, nothing will ask for a target's scan again

    def scan(self, item: Item, length: float, keep: bool = True) -> DescribedScan:
        if self.metadata["own_descriptor"] and self.descriptor is None:
            raise InputError(
                "This model was learnt with a descriptor of its maker's own, and a checkpoint holds no code. "
                "Load it in Python, and set its `descriptor` to that function."
            )
        descriptor = self.descriptor or self.named_descriptor
        return self.store.get(cast(Path, item.media), length, self.settings, descriptor, self.device, keep)

    def lengths(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """(N,) the object's size in the units of each shape (N, L, 3); NaN where its points cannot tell."""
        ratio = relative_sizes(points, self.unit_shape.cpu().numpy()) / self.metadata["span"]
        units = power_of_ten(ratio)
        return self.metadata["size"] * np.where(np.abs(np.log(ratio / units)) < np.log(SAME_UNITS), units, ratio)

    def study(self, sets: Sequence[LabelSet], runtime: Runtime) -> TrainingScans:
        """Draw the scans to learn from, and measure the object."""
        self.scheme = scheme = Scheme.union(labels.scheme for labels in sets)
        items = [item for labels in sets for item in labels.items]
        points = np.concatenate([labels.in_scheme(scheme).points for labels in sets])
        order = np.random.default_rng(runtime.seed).permutation(len(items))
        placed = np.isfinite(points[order, :, 0])
        rows = order[(placed & (placed.cumsum(0) <= self.settings.most_scans)).any(1)]
        if not len(rows):
            raise InputError("There are no labels to learn from. Name a labelled set with --source.")
        numbered = [replace(items[row], trial=str(row)) for row in rows]
        labels = LabelSet.build(scheme, numbered, points[rows], origin=sets[0].origin)

        unit_shape = mean_shape(labels)
        sizes = relative_sizes(labels.points, unit_shape)
        span = float(np.nanquantile(sizes, 0.5, method="lower")) if (sizes > 0).any() else np.nan
        self.register_buffers(unit_shape=torch.from_numpy(unit_shape))
        self.metadata |= {"span": span, "size": 1.0, "own_descriptor": self.descriptor is not None}
        units = np.nan_to_num(self.lengths(labels.points), nan=1.0)
        measured = range(min(MEASURED_SCANS, len(labels)))
        extents, gaps = np.array(runtime.map(self, lambda row: self._measure(labels, row), measured, "Measuring")).T
        extent = float(np.median(extents / units[measured]))
        if np.median(gaps / extents) > self.settings.tolerance / 2:
            raise InputError(
                f"{labels.title}: the labels lie about {np.median(gaps):.3g} from their scans, whose size is "
                f"{np.median(extents):.3g}. Check that both use the same units and axes, such as RAS or LPS."
            )
        self.metadata |= {"size": self.settings.size or float(np.fmax(span, extent / 4)), "extent": extent}
        return TrainingScans(labels, units * self.metadata["size"])

    def _measure(self, labels: LabelSet, row: int) -> tuple[float, float]:
        """A scan's size, and the median distance of its labels from it."""
        surface = self.store.raw(cast(Path, labels.items[row].media))
        gaps = surface.neighbours.nearest(surface.local(labels.points[row, labels.placed[row]]))[0]
        return surface.size, float(gaps.median())

    def each_scan[Value](
        self,
        training: TrainingScans,
        step: Callable[[int, DescribedScan], Value],
        runtime: Runtime,
        description: str,
        count: int | None = None,
    ) -> list[Value]:
        """Call `step` with the row and the described scan of the first `count` items."""

        def visit(row: int) -> Value:
            return step(row, self.scan(training.labels.items[row], float(training.lengths[row])))

        return runtime.map(self, visit, range(len(training.labels))[:count], description)

    def each_item[Value](
        self, labels: LabelSet, step: Callable[[int], Value], runtime: Runtime, description: str
    ) -> list[Value]:
        """Call `step` with each row of a set to be located or judged. Each set has its own place in the work folder."""
        key = hashlib.sha256(repr(labels.items).encode() + labels.points.tobytes()).hexdigest()[:16]
        # A shared store keeps scans in the order of their coming, and a user's descriptor may not be fit for threads.
        threads = not self.shares_store and self.descriptor is None and all_small(item.media for item in labels.items)
        visit = partial(runtime.map, self, step, range(len(labels)), description, threads=threads)
        return runtime.cached(f"{description} {key}", visit)

    def describe_points(self, scan: DescribedScan, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One scan's row of `LabelDescriptors`. A label far from the surface gets no normal and no descriptor."""
        distance, index = scan.surface.neighbours.nearest(points.nan_to_num())
        useless = points[:, :1].isnan() | (distance[:, None] > self.settings.tolerance)
        normals, descriptors = scan.surface.normals[index], scan.at(index)
        return points, normals.masked_fill(useless, torch.nan), descriptors.masked_fill(useless, torch.nan)

    def train_marks(
        self, training: TrainingScans, radius: float, runtime: Runtime, whole: int = 0
    ) -> tuple[LabelDescriptors, Tensor]:
        """Describe the labels, after LSCU's corrections if `radius`, a share of the size, is above 0.

        Args:
            whole: This many scans will be needed at every vertex, so nothing is gained by describing parts.

        Returns:
            described: At the corrected labels.
            references: (L, C) the descriptors that eq. 9 picks; without LSCU, the templates.
        """

        def given(row: int, scan: DescribedScan) -> tuple[Tensor, ...]:
            if row < whole:
                _ = scan.everywhere
            return self.describe_points(scan, scan.local(training.labels.points[row]))

        def gather(step: Any, description: str) -> LabelDescriptors:
            found = runtime.cached(description, lambda: self.each_scan(training, step, runtime, description))
            return LabelDescriptors(*map(torch.stack, zip(*found, strict=True)))

        described = gather(given, "Describing")
        references = median_template(described.descriptors)
        log_templates(runtime.summary_writer, "templates/given_labels", references, self.settings.bins)
        if radius > 0:

            def moves(row: int, scan: DescribedScan) -> Tensor:
                return corrected_labels(
                    scan, described.points[row].to(self.device), described.descriptors.to(self.device), radius
                )

            corrected = torch.stack(runtime.cached("LSCU", lambda: self.each_scan(training, moves, runtime, "LSCU")))
            best, landmarks = least_corrections(described.points, corrected), torch.arange(len(references))
            references = described.descriptors[best, landmarks]
            points = corrected[:, best, landmarks].where(references[:, :1].isfinite(), described.points)
            described = gather(
                lambda row, scan: self.describe_points(scan, points[row].to(self.device)), "Describing again"
            )
            log_templates(
                runtime.summary_writer,
                "templates/after_lscu",
                median_template(described.descriptors),
                self.settings.bins,
            )
        return described, references

    def radius_share(self, default: float) -> float:
        """LSCU's radius as a share of the size."""
        if self.settings.radius is None:
            return default
        if self.settings.radius > self.metadata["size"]:
            raise InputError(
                f"--radius is {self.settings.radius:g}, more than the object's size, {self.metadata['size']:.3g}. "
                "Give the largest error that you expect of a label, in the input's units."
            )
        return self.settings.radius / self.metadata["size"]
