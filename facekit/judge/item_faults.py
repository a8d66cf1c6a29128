"""Name and repair faults that spoil a whole item, or that give several of its points the wrong names."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from facekit.judge.comparison import Comparison
from facekit.judge.reasons import Reason
from facekit.labels.frame_changes import frame_changes
from facekit.ops.procrustes import fit_similarity_robustly

FOREIGN = {2: Reason.OTHER_PHOTO, 3: Reason.OTHER_ITEM}
MOST_WRONG = 0.5  # share of an item's points that must be off before a fault of the whole item is tried
LEFT_WRONG = 0.25  # share that may still be off after its repair
CLOSER = 0.6  # an exchanged point must come this much closer, or more
CLEARLY = 7.0  # the log likelihood ratio by which a repair must fit better than the labels
FRAME_LEAVES = 0.3  # of the distance; a motion that leaves more only hides other faults
SHIFT_FROM, SHIFT_EXPLAINS = 0.5, 0.7  # a shift's least length in tolerances, and its least share of the squares
MOST_EXCHANGED = 300  # of a larger scheme, only this many of an item's worst points are matched to other names
SCREENED_POINTS = 8  # only the items that fit at these few points are compared at all of them
SAME = 0.15  # two markups are one if their points lie this many tolerances apart on average


class Repair(NamedTuple):
    """One item's fault. See `ItemFaults`."""

    kind: Reason
    points: Tensor
    other: int = -1


class ItemFaults(NamedTuple):
    """What is wrong with each item, in its own frame.

    Attributes:
        kinds: For each item its fault, `UNUSUAL_POSE` if a repair would be a guess, or `OK`.
        wrong: (N, L) the points that this concerns.
        repaired: (N, L, D) the labels with the fault undone; NaN where they say nothing about this item, or where a
            point's own label is missing after an exchange. A duplicate keeps its labels.
        other: (N,) for a duplicate or another item's labels, that item's row; else -1.
        finder: (N,) the number of the comparison that showed it; else -1.
    """

    kinds: list[Reason]
    wrong: Tensor
    repaired: Tensor
    other: Tensor
    finder: Tensor

    def of_kind(self, *kinds: Reason) -> Tensor:
        """(N,) True for the items with one of these."""
        return torch.tensor([kind in kinds for kind in self.kinds], dtype=torch.bool)


def find_item_faults(
    labels: Tensor, comparisons: Sequence[Comparison], mirror: Tensor, markups: Tensor, sizes: Tensor
) -> ItemFaults:
    """Try each kind of fault on the items that disagree with a prediction, and keep the first that the others allow.

    Args:
        labels: (N, L, D) each in its item's own frame, as in the file; NaN where missing.
        mirror: (L,) each landmark's partner, or -1.
        markups: (N,) equal for items that show the same photo or scan, and are not meant as repeated markups.
            Those that nearly coincide are duplicates, as are exact copies anywhere.
        sizes: (N, D) of the photos; NaN where unknown.
    """
    placed, none = labels.isfinite().all(-1), torch.full((len(labels),), -1)
    faults = ItemFaults([Reason.OK] * len(labels), torch.zeros_like(placed), labels.clone(), none, none.clone())

    def record(row: int, repair: Repair, finder: int) -> None:
        faults.kinds[row], faults.repaired[row], faults.other[row], faults.finder[row] = *repair, finder
        renamed = repair.kind in (Reason.SWAPPED, Reason.REORDERED)
        faults.wrong[row] = placed[row] & ((repair.points != labels[row]).any(-1) if renamed else True)

    for number, comparison in enumerate(comparisons):
        others = [other for other in comparisons if other is not comparison]
        for row in _disagreeing(labels, comparison).nonzero()[:, 0].tolist():
            if faults.kinds[row] in (Reason.OK, Reason.UNUSUAL_POSE):
                repair = _repair(labels[row], row, comparison, mirror, sizes[row])
                if repair and not any(_objects(other, row, labels[row], repair) for other in others):
                    record(row, repair, number)
    tolerance = comparisons[0].tolerance if comparisons else torch.full_like(labels[..., 0], torch.nan)
    for row, first in _copies(labels, tolerance, markups):
        if faults.kinds[row] == Reason.OK and faults.kinds[first] not in FOREIGN.values():
            record(row, Repair(Reason.DUPLICATE, labels[row], first), -1)
    return faults


def _disagreeing(labels: Tensor, comparison: Comparison) -> Tensor:
    """(N,) the items with two points off, or all of them a little."""
    gaps = (labels - comparison.estimate) / comparison.tolerance[..., None]
    return ((gaps.norm(dim=-1) > 1).sum(1) > 1) | _shifted(gaps)


def _shifted(gaps: Tensor) -> Tensor:
    shift = gaps.nanmean(-2).norm(dim=-1)
    enough = gaps[..., 0].isfinite().sum(-1) > gaps.shape[-1]
    return enough & (shift > SHIFT_FROM) & (shift.square() > SHIFT_EXPLAINS * gaps.square().sum(-1).nanmean(-1))


def _objects(comparison: Comparison, row: int, labels: Tensor, repair: Repair) -> bool:
    """Whether another prediction clearly prefers the labels.

    One that follows the labels can object only to the move of a few points, on an item that it finds sound.
    """
    changed = ((repair.points - labels).norm(dim=-1) != 0) & labels[:, 0].isfinite()
    off = (labels - comparison.estimate[row]).norm(dim=-1) > comparison.tolerance[row]
    if comparison.prediction.from_labels and (changed.sum() > max(2, LEFT_WRONG * len(labels)) or off.sum() > 1):
        return False
    return comparison.gain(row, labels, repair.points) < -CLEARLY


def _repair(labels: Tensor, row: int, comparison: Comparison, mirror: Tensor, size: Tensor) -> Repair | None:
    """The most particular repair of one item's labels (L, D) that explains them."""
    estimate, tolerance, prediction = comparison.estimate[row], comparison.tolerance[row], comparison.prediction
    gaps, dimension = (labels - estimate) / tolerance[:, None], labels.shape[-1]
    count = int(gaps[:, 0].isfinite().sum())
    most = count > dimension and bool((gaps.norm(dim=-1) > 1).sum() >= MOST_WRONG * count)
    exchanges = [
        (comparison.gain(row, labels, repair.points), repair)
        for repair in _exchanges(labels, estimate, tolerance, mirror)
        if not most or _fits(repair.points, estimate, tolerance)
    ]
    gain, best = max(exchanges, key=lambda pair: pair[0], default=(0.0, None))
    if gain > CLEARLY:
        return next((one for other, one in exchanges if one.kind == Reason.SWAPPED and other > gain / 2), best)
    if most:
        changed = _in_other_frames(labels, size)
        changed = changed[(changed - estimate).norm(dim=-1).nanmedian(-1).values.nan_to_num(torch.inf).argmin()]
        if _fits(changed, estimate, tolerance) and (comparison.sure[row] or prediction.calibrated):
            return Repair(Reason.WRONG_FRAME, changed)
    if prediction.from_labels:
        return None
    if most and (owner := _owner(labels, row, comparison)) is not None:
        return Repair(FOREIGN[dimension], torch.full_like(labels, torch.nan), owner)
    if (most or _shifted(gaps)) and _fits(
        shifted := labels - (labels - estimate).nanmedian(0).values, estimate, tolerance
    ):
        # Where errors are correlated, the search for runs tells a shift from the locator's error, and measures it.
        return Repair(Reason.SHIFTED, shifted) if prediction.calibrated else None
    if most and _fits(moved := fit_similarity_robustly(labels, estimate, reflection=True)(labels), estimate, tolerance):
        before, after = ((points - estimate).norm(dim=-1).nanmean() for points in (labels, moved))
        if prediction.calibrated or (after < FRAME_LEAVES * before and comparison.recognises(row, labels)):
            return Repair(Reason.WRONG_FRAME, moved)
        if after < FRAME_LEAVES * before:
            return Repair(Reason.UNUSUAL_POSE, labels)
    return None


def _fits(labels: Tensor, estimate: Tensor, tolerance: Tensor) -> Tensor:
    """(...) True where at most a few of the points (..., L, D) are off."""
    gaps = (labels - estimate).norm(dim=-1) / tolerance
    count = gaps.isfinite().sum(-1)
    return (count > 1) & ((gaps > 1).sum(-1) <= LEFT_WRONG * count)


def _exchanges(labels: Tensor, estimate: Tensor, tolerance: Tensor, mirror: Tensor) -> Iterator[Repair]:
    """Other names for the labels (L, D): those of their mirror partners, or of the estimates that they lie on."""
    own = torch.arange(len(labels))
    partner, stays = mirror.where(mirror >= 0, own), (labels - estimate).norm(dim=-1) / tolerance
    crossed = ((labels[partner] - estimate).norm(dim=-1) / tolerance)[partner != own]
    better = (crossed < CLOSER * stays[partner != own]).sum()
    if better > (1 - LEFT_WRONG) * crossed.isfinite().sum() > 0 and _fits(labels[partner], estimate, tolerance):
        yield Repair(Reason.SWAPPED, labels[partner])
    some = stays.nan_to_num(1.0).topk(min(len(own), MOST_EXCHANGED)).indices
    gaps, stays = (estimate[some, None] - labels[some]).norm(dim=-1) / tolerance[some, None], stays[some]
    # At first, leaving a point under its name costs at most as much as calling it a slip. Then all may move.
    costs = [gaps.square().clamp(max=2).nan_to_num(2.0) + 0.3 * (some[:, None] != some)]
    for cost in costs + [gaps.square().nan_to_num()] * bool(stays.nanmean() > 1):
        places = torch.from_numpy(linear_sum_assignment(cost.numpy())[1])
        moved, after = some[places] != some, gaps.gather(1, places[:, None])[:, 0]
        near = after < (stays / 4).nan_to_num().clamp(1, 2)
        clear, left = moved & near & (stays > 1) & (after < CLOSER * stays), moved & ~near & after.isfinite()
        if clear.sum() > 1 and left.sum() <= LEFT_WRONG * moved.sum():
            order = own.index_put((some,), some[places])
            sides = (order == partner)[order != own].all()
            yield Repair(Reason.SWAPPED if sides else Reason.REORDERED, labels[order])


def _in_other_frames(labels: Tensor, size: Tensor) -> Tensor:
    """(C, L, D) the labels with their axes reordered or reversed, or in other units. On a photo, an axis is reversed
    about its middle, and a unit may be its size."""
    changes = torch.from_numpy(frame_changes(labels.shape[-1]))
    changed = labels @ changes
    if size.isnan().any():
        return changed
    turns = changes[changes.abs().amax((1, 2)) == 1]
    within = torch.cat([labels @ turns, labels @ turns * size])
    return torch.cat([changed, within + (turns.sum(1, keepdim=True) < 0).repeat(2, 1, 1) * (size - 1)])


def _owner(labels: Tensor, row: int, comparison: Comparison) -> int | None:
    """The other item on which labels (L, D) lie where they should."""
    estimates, tolerances = comparison.estimate, comparison.tolerance
    some = labels[:, 0].isfinite().nonzero()[:, 0]
    some = some[:: -(-len(some) // SCREENED_POINTS)]
    off = (labels[some] - estimates[:, some]).norm(dim=-1) > tolerances[:, some]
    rows = (off.sum(1) <= MOST_WRONG * len(some)).nonzero()[:, 0]
    rows = rows[_fits(labels, estimates[rows], tolerances[rows]) & (rows != row)]
    if not len(rows):
        return None
    distances = (labels - estimates[rows]).norm(dim=-1)
    best = (distances / tolerances[rows]).nanmean(-1).argmin()
    if comparison.prediction.calibrated:
        return int(rows[best])
    # Among many photos of one size, labels that are shifted, or that the locator missed, fit some other by chance.
    gaps = labels - estimates[row]
    shifted = (gaps - gaps.nanmedian(0).values).norm(dim=-1).nanmean() < distances[best].nanmean()
    known = comparison.recognises(rows[best], labels) and comparison.sure[row] and not shifted
    return int(rows[best]) if known and not comparison.recognises(row, labels) else None


def _copies(labels: Tensor, tolerance: Tensor, markups: Tensor) -> Iterator[tuple[int, int]]:
    """Pairs of a row and an earlier one that it repeats."""
    rows = torch.arange(len(labels))
    enough = labels.isfinite().all(-1).sum(1) > 2
    same = labels.nan_to_num().flatten(1).unique(dim=0, return_inverse=True)[1]
    first = torch.zeros_like(same).scatter_reduce_(0, same, rows, "amin", include_self=False)[same]
    yield from zip(*(part[enough & (first < rows)].tolist() for part in (rows, first)), strict=True)
    order = markups.argsort(stable=True)
    for step in range(1, int(markups.unique(return_counts=True)[1].max())):
        pairs = torch.stack([order[step:], order[:-step]])
        later, earlier = pairs[:, markups[pairs[0]] == markups[pairs[1]]]
        gaps = ((labels[later] - labels[earlier]).norm(dim=-1) / tolerance[later]).nanmean(-1)
        close = (gaps < SAME) & enough[later]
        yield from zip(later[close].tolist(), earlier[close].tolist(), strict=True)
