"""Name and repair faults that spoil a whole item, or several of its points at once, in any dimension."""

from collections.abc import Iterator
from itertools import permutations, product
from typing import NamedTuple

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from facekit.ops.procrustes import fit_similarity_robustly

SWAPPED = "sides swapped"
REORDERED = "points out of order"
SHIFTED = "shape shifted"
WRONG_FRAME = "wrong frame or units"
FOREIGN = "another item's labels"
DUPLICATE = "duplicate"

MOST_WRONG = 0.5  # share of an item's points that must be off before a fault of the whole item is tried
LEFT_WRONG = 0.25  # share that may still be off after its repair
CLEARLY = 0.6  # an exchanged point must come this much closer, or more
SHIFT_FROM, SHIFT_EXPLAINS = 0.5, 0.7  # a shift's least length in tolerances, and its least share of the squares
SCREENED_POINTS = 8  # only the items that fit at these few points are compared at all of them
SAME = 0.15  # two markups are one if their points lie this many tolerances apart on average


class Faults(NamedTuple):
    """What is wrong with each item.

    Attributes:
        kinds: For each item the name of its fault, or "".
        wrong: (N, L) the points that the fault concerns.
        repaired: (N, L, D) the labels with the fault undone; NaN where they say nothing about this item, or where a
            point's own label is missing after an exchange. A duplicate keeps its labels.
        other: (N,) for a duplicate or another item's labels, that item's row; else -1.
    """

    kinds: list[str]
    wrong: Tensor
    repaired: Tensor
    other: Tensor


def find_faults(
    labels: Tensor, estimate: Tensor, tolerance: Tensor, mirror: Tensor | None = None, media: Tensor | None = None
) -> Faults:
    """Try each kind of fault on the items that disagree with an estimate, and keep the first that explains it.

    Args:
        labels: (N, L, D) each in its item's own frame, as in the file; NaN where missing.
        estimate: (N, L, D) in the same frames, made without these labels; NaN where missing.
        tolerance: (N, L) the distance from the estimate that a sound label exceeds about once in a hundred times.
        mirror: (L,) each landmark's partner, or -1.
        media: (N,) equal for items that show the same photo or scan, and are not meant as repeated markups.
            Those that nearly coincide are duplicates. Exact copies are found without it.
    """
    faults = Faults(
        [""] * len(labels),
        torch.zeros_like(tolerance, dtype=torch.bool),
        labels.clone(),
        torch.full((len(labels),), -1, device=labels.device),
    )
    placed = labels.isfinite().all(-1)
    gaps = (labels - estimate) / tolerance[..., None]
    off, counts = (gaps.norm(dim=-1) > 1).sum(1), gaps.isfinite().all(-1).sum(1)
    shift = gaps.nanmean(1).norm(dim=-1)
    shifted = (shift > SHIFT_FROM) & (shift.square() > SHIFT_EXPLAINS * gaps.square().sum(-1).nanmean(1))
    shifted &= counts > labels.shape[-1]

    def record(row: int, kind: str, repaired: Tensor, wrong: Tensor, other: int = -1) -> None:
        faults.kinds[row], faults.repaired[row], faults.wrong[row], faults.other[row] = kind, repaired, wrong, other

    for row in ((off > 1) | shifted).nonzero()[:, 0].tolist():
        own, found, reach = labels[row], estimate[row], tolerance[row]
        most = bool(off[row] >= MOST_WRONG * counts[row]) and bool(counts[row] > labels.shape[-1])
        exchange = _exchange(own, found, reach, mirror)
        if exchange and (not most or _fits(own[exchange[1]], found, reach)):
            moved = exchange[1] != torch.arange(len(own), device=own.device)
            record(row, exchange[0], own[exchange[1]], moved & placed[row])
        elif most and (other := _owner(own, estimate, tolerance, row)) is not None:
            record(row, FOREIGN, torch.full_like(own, torch.nan), placed[row], other)
        elif most or shifted[row]:
            for kind, repaired in _motions(own, found, most):
                if _fits(repaired, found, reach):
                    record(row, kind, repaired, placed[row])
                    break
    for row, first in _copies(labels, tolerance, media):
        if not faults.kinds[row] and faults.kinds[first] != FOREIGN:
            record(row, DUPLICATE, labels[row], placed[row], first)
    return faults


def frame_changes(dimension: int) -> Tensor:
    """(C, D, D) the matrices that reorder or negate axes and change a unit by powers of ten or to or from inches."""
    eye = torch.eye(dimension, dtype=torch.float64)
    turns = [
        eye[list(order)] * torch.tensor(signs)
        for order in permutations(range(dimension))
        for signs in product((1, -1), repeat=dimension)
    ]
    factors = [1.0, *(factor**power for factor in (10, 100, 1e3, 1e6, 25.4, 2.54) for power in (1, -1))]
    return torch.stack([factor * turn for factor in factors for turn in turns])


def _fits(labels: Tensor, estimate: Tensor, tolerance: Tensor) -> Tensor:
    """(...) True where at most a few of the points (..., L, D) are off."""
    gaps = (labels - estimate).norm(dim=-1) / tolerance
    count = gaps.isfinite().sum(-1)
    return (count > 1) & ((gaps > 1).sum(-1) <= LEFT_WRONG * count)


def _exchange(labels: Tensor, estimate: Tensor, tolerance: Tensor, mirror: Tensor | None) -> tuple[str, Tensor] | None:
    """The kind of a mix-up of names, and for each landmark the label (L,) that belongs to it."""
    own = torch.arange(len(labels), device=labels.device)
    gaps = (estimate[:, None] - labels).norm(dim=-1) / tolerance[:, None]
    stays = gaps.diagonal()
    partner = own if mirror is None else mirror.where(mirror >= 0, own)
    crossed = gaps[own, partner][partner != own]
    if (crossed < CLEARLY * stays[partner != own]).sum() > (1 - LEFT_WRONG) * crossed.isfinite().sum() > 0 and _fits(
        labels[partner], estimate, tolerance
    ):
        return SWAPPED, partner
    # Leaving a point under its name costs at most as much as calling it a slip.
    cost = gaps.square().clamp(max=2).nan_to_num(2.0) + 0.3 * (own[:, None] != own)
    order = torch.from_numpy(linear_sum_assignment(cost.cpu().numpy())[1]).to(own)
    moved, after = order != own, gaps[own, order]
    near = after < (stays / 4).nan_to_num().clamp(1, 2)
    if (moved & near & (stays > 1) & (after < CLEARLY * stays)).sum() < 2:
        return None
    if (moved & ~near & after.isfinite()).sum() > LEFT_WRONG * moved.sum():
        return None
    return SWAPPED if (order == partner)[moved].all() else REORDERED, order


def _owner(labels: Tensor, estimates: Tensor, tolerances: Tensor, row: int) -> int | None:
    """The other item on which labels (L, D) lie where they should."""
    some = labels[:, 0].isfinite().nonzero()[:, 0]
    some = some[:: -(-len(some) // SCREENED_POINTS)]
    off = (labels[some] - estimates[:, some]).norm(dim=-1) > tolerances[:, some]
    rows = (off.sum(1) <= MOST_WRONG * len(some)).nonzero()[:, 0]
    fits = _fits(labels, estimates[rows], tolerances[rows]) & (rows != row)
    gaps = ((labels - estimates[rows]).norm(dim=-1) / tolerances[rows]).nanmean(-1)
    return int(rows[gaps.where(fits, torch.inf).argmin()]) if fits.any() else None


def _motions(labels: Tensor, estimate: Tensor, far: bool) -> Iterator[tuple[str, Tensor]]:
    """Repairs that move all labels (L, D) together, the most particular first."""
    if far:
        changed = labels @ frame_changes(labels.shape[-1]).to(labels)
        yield WRONG_FRAME, changed[(changed - estimate).norm(dim=-1).nanmedian(-1).values.argmin()]
    yield SHIFTED, labels + (estimate - labels).nanmedian(0).values
    if far:
        yield WRONG_FRAME, fit_similarity_robustly(labels, estimate, reflection=True)(labels)


def _copies(labels: Tensor, tolerance: Tensor, media: Tensor | None) -> Iterator[tuple[int, int]]:
    """Pairs of a row and an earlier one that it repeats."""
    rows = torch.arange(len(labels), device=labels.device)
    enough = labels.isfinite().all(-1).sum(1) > 2
    same = labels.nan_to_num().flatten(1).unique(dim=0, return_inverse=True)[1]
    first = torch.zeros_like(same).scatter_reduce_(0, same, rows, "amin", include_self=False)[same]
    yield from zip(*(part[enough & (first < rows)].tolist() for part in (rows, first)), strict=True)
    if media is None:
        return
    order = media.argsort(stable=True)
    for step in range(1, int(media.unique(return_counts=True)[1].max())):
        pairs = torch.stack([order[step:], order[:-step]])
        later, earlier = pairs[:, media[pairs[0]] == media[pairs[1]]]
        gaps = ((labels[later] - labels[earlier]).norm(dim=-1) / tolerance[later]).nanmean(-1)
        close = (gaps < SAME) & enough[later]
        yield from zip(later[close].tolist(), earlier[close].tolist(), strict=True)
