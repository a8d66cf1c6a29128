"""Labelled sets regrouped by scan, and the check that labels and surfaces share a frame."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from facekit.errors import InputError
from facekit.labels import LabelSet, Scheme
from facekit.scans.surface import Surface
from facekit.shape.faults import frame_changes

CHECKED_SCANS = 7
ASTRAY = 0.05  # labels this far from the surface, as a share of their spread, may be in another frame
CLOSER = 4  # and they are, if a change of frame brings them this many times closer
LEAST_SPREAD = 0.02  # of the surface's size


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


def fingerprint(surface: Surface) -> int:
    """A number that is the same for copies of one scan, whatever their files are called."""
    return int.from_bytes(hashlib.blake2b(surface.points.cpu().numpy().tobytes(), digest_size=7).digest())


def heights(surface: Surface, points: Tensor) -> Tensor:
    """How far points (..., 3) lie from the surface, allowing for the gaps between its vertices; NaN stays NaN."""
    if points.isnan().all():
        return points[..., 0]
    distance, index = surface.neighbours.nearest(points.nan_to_num())
    above = ((points - surface.points[index]) * surface.normals[index]).sum(-1).abs()
    return above.maximum((distance.square() - 2 * surface.areas[index]).clamp(min=0).sqrt())


def check_frames(labels: LabelSet) -> None:
    """Stop if the labels of most scans lie away from their surfaces, and name the likely cause."""
    specimens = [one for one in specimens_of([labels], labels.scheme) if one.labelled.any()]
    specimens = specimens[:: max(1, len(specimens) // CHECKED_SCANS)][:CHECKED_SCANS]
    causes: list[str] = []
    for number, specimen in enumerate(specimens):
        causes.append(_cause(Surface.read(specimen.media), specimen.labels[specimen.labelled]))
        if 2 * causes.count("") >= len(specimens):
            return
        if 2 * (number + 1 - causes.count("")) > len(specimens):
            cause = Counter(filter(None, causes)).most_common(1)[0][0]
            example = specimens[causes.index(cause)].media
            raise InputError(f"{labels.title}: the labels do not lie on their scans, such as {example}. {cause}")


def _cause(surface: Surface, labels: NDArray[np.float64]) -> str:
    """Why labels (P, 3) miss the surface and what to do about it, or "" if they do not."""
    changes = frame_changes(3)
    changed = surface.local(labels[:: -(-len(labels) // 16)] @ changes.numpy())
    spread = changed.var(1, correction=0).sum(-1).sqrt() if len(labels) > 2 else torch.tensor([surface.size])
    distance = heights(surface, changed[0]).median()
    if distance < ASTRAY * spread[0]:
        return ""
    misses = (heights(surface, changed).median(1).values / spread).where(
        spread > LEAST_SPREAD * surface.size, torch.inf
    )
    if len(labels) < 3 or misses.min() > min(ASTRAY, float(distance / spread[0]) / CLOSER):
        far = distance > surface.size / 2
        return "Labels and scans may be paired wrongly, or the scans were moved after labelling." if far else ""
    # On a symmetric object, several changes fit about equally well.
    ras = (changes / changes.abs().amax((1, 2), keepdim=True)).diagonal(dim1=1, dim2=2)
    is_ras, is_plain = ((ras == ras.new_tensor(signs)).all(1) for signs in ([-1, -1, 1], [1, 1, 1]))
    best = int((misses * torch.where(is_ras | is_plain, 1, 2)).argmin())
    factor, findings = float(changes[best].abs().max()), []
    if is_ras[best]:
        findings.append("x and y are negated, so one is in RAS and the other in LPS")
    elif not is_plain[best]:
        names = [f"{'-' * int(column.sum() < 0)}{'xyz'[column.abs().argmax()]}" for column in changes[best].T]
        findings.append(f"their axes are taken as ({', '.join(names)})")
    if factor != 1:
        findings.append(f"they are multiplied by {factor:g}, so the units differ")
    return f"They fit when {' and '.join(findings)}. Export labels and scans in one frame and unit."
