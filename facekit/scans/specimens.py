"""Labelled sets regrouped by scan."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from facekit.errors import InputError
from facekit.labels import LabelSet, Scheme
from facekit.labels.mean_shape import mean_shape
from facekit.ops.procrustes import fit_similarity
from facekit.scans.surface import Surface, distance_to_piece


@dataclass(frozen=True, eq=False)
class Specimen:
    """One scan with all its markups.

    Attributes:
        markups: (M, L, 3) in the scan's own frame.
        rows: (M,) their rows in the set that they came from.
        origin: The position of the first set that has this scan.
    """

    media: Path
    subject: str
    markups: NDArray[np.float64]
    rows: list[int]
    origin: int

    @property
    def labels(self) -> NDArray[np.float64]:
        """(L, 3) the median of the markups."""
        return torch.from_numpy(self.markups).nanquantile(0.5, 0).numpy()

    @property
    def labelled(self) -> NDArray[np.bool_]:
        return np.asarray(np.isfinite(self.markups[..., 0]).any(0))


def specimens_of(sets: Sequence[LabelSet], scheme: Scheme) -> list[Specimen]:
    """Gather the markups of each scan, in the order of `scheme`."""
    points = [labels.in_scheme(scheme).points for labels in sets]
    places: dict[Path, list[tuple[int, int]]] = {}
    for number, labels in enumerate(sets):
        for row, item in enumerate(labels.items):
            if item.media is None:
                raise InputError(f"{labels.title}: {item.id} has no scan. Name the folder of the scans with --media.")
            places.setdefault(item.media, []).append((number, row))
    return [
        Specimen(
            media,
            sets[found[0][0]].items[found[0][1]].subject,
            np.stack([points[number][row] for number, row in found]),
            [row for _, row in found],
            found[0][0],
        )
        for media, found in places.items()
    ]


def most_typical(labels: LabelSet) -> list[int]:
    """Rows by how complete they are and then by how near to the mean shape, in either hand."""
    points, mean = torch.from_numpy(labels.points), torch.from_numpy(mean_shape(labels))
    gaps = (fit_similarity(points, mean, reflection=True)(points) - mean).norm(dim=-1).nanmean(1).nan_to_num(1.0)
    return np.lexsort((gaps.numpy().round(4), -labels.placed.sum(1))).tolist()


def spans_plane(points: Tensor) -> bool:
    """Whether the finite ones of points (L, 3) fix a rotation."""
    points = points[points.isfinite().all(-1)]
    if len(points) < 3:
        return False
    spread = torch.linalg.svdvals(points - points.mean(0))
    return bool(spread[1] > 0.03 * spread[0])


def fingerprint(surface: Surface) -> int:
    """A number that is the same for copies of one scan, whatever their files are called."""
    return int.from_bytes(hashlib.blake2b(surface.points.cpu().numpy().tobytes(), digest_size=7).digest())


def heights(surface: Surface, points: Tensor) -> Tensor:
    """How far points (..., 3) lie from the surface, allowing for the gaps between its vertices; NaN stays NaN."""
    if points.isnan().all():
        return points[..., 0]
    index = surface.neighbours.nearest(points.nan_to_num())[1]
    return distance_to_piece(points - surface.points[index], surface.normals[index], surface.areas[index])
