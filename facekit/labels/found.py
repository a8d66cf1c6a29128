"""Bare photos, and the objects that a locator finds on them.

The id and the box of a found object depend on the model. So another run, or a truth, knows it by its place.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from facekit.labels.item import Item
from facekit.labels.label_set import LabelSet, Status

FOUND = "_found"  # in `Item.extra`
UNLABELLED = "unlabelled"  # in `LabelSet.extra`: its items stand for photos, as those of a folder do
SAME_OBJECT = 0.5  # the least overlap of two boxes around one object
NOT_FOUND = "no object was found on its photo"


def is_found(item: Item) -> bool:
    return FOUND in item.extra


def bare_photos(labels: LabelSet) -> NDArray[np.bool_]:
    """(N,) True where an item is alone on its photo, and nobody has given it a box, a point or an absent point."""
    markups = Counter(item.media for item in labels.items)
    alone = [bool(item.media) and markups[item.media] == 1 and not item.box for item in labels.items]
    stated = (labels.known | (labels.status == Status.ABSENT)).any(1)
    return np.array(alone, dtype=bool) & ~stated & (labels.dimension == 2)


def overlap(one: Sequence[float], other: Sequence[float]) -> float:
    """The intersection over union of two boxes (left, top, width, height)."""
    width, height = (min(one[k] + one[k + 2], other[k] + other[k + 2]) - max(one[k], other[k]) for k in (0, 1))
    if not min(width, height) > 0:
        return 0.0
    return width * height / (one[2] * one[3] + other[2] * other[3] - width * height)


def matched_by_place(labels: LabelSet, reference: LabelSet) -> dict[int, int]:
    """For the rows of `reference` on a photo that either set leaves to a locator, the row of `labels`, or -1.

    The pairs that overlap most go first. A photo that has not been searched yet stands for all of its objects.
    """
    sets = labels, reference
    if not any(one.extra.get(UNLABELLED) or any(map(is_found, one.items)) for one in sets):
        return {}
    unsearched = [bare_photos(one) & bool(one.extra.get(UNLABELLED)) for one in sets]
    matches: dict[int, int] = {}
    for ours, theirs in _shared_photos(labels, reference):
        if unsearched[0][ours].any() or unsearched[1][theirs].any():
            matches |= dict.fromkeys(theirs, ours[0])
        elif any(is_found(one.items[row]) for one, rows in zip(sets, (ours, theirs), strict=True) for row in rows):
            boxes = {row: _hull(labels, row) for row in ours}, {row: _hull(reference, row) for row in theirs}
            shares = {(a, b): overlap(boxes[0][a], boxes[1][b]) for a, b in product(ours, theirs)}
            pairs: dict[int, int] = {}
            for a, b in sorted(shares, key=lambda pair: -shares[pair]):
                if (shares[a, b] > 0 or len(shares) == 1) and b not in pairs and a not in pairs.values():
                    pairs[b] = a
            matches |= dict.fromkeys(theirs, -1) | pairs
    return matches


def _shared_photos(one: LabelSet, other: LabelSet) -> list[tuple[list[int], list[int]]]:
    """The rows of both sets on each photo. Copies of a photo are known by its name, unless a set repeats that."""
    names = (Counter(path.name for path in {item.media for item in own.items} if path) for own in (one, other))
    repeated = {name for counts in names for name, total in counts.items() if total > 1}
    rows: dict[Path | str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, labels in enumerate((one, other)):
        for row, item in enumerate(labels.items):
            if item.media:
                rows[item.media if item.media.name in repeated else item.media.name][side].append(row)
    return [pair for pair in rows.values() if all(pair)]


def _hull(labels: LabelSet, row: int) -> Sequence[float]:
    """The box around an item's points, or else its own."""
    if len(points := labels.points[row, labels.status[row] < Status.MISSING]) < 2:
        return labels.items[row].box or (0, 0, 0, 0)
    return [*points.min(0).tolist(), *np.ptp(points, axis=0).tolist()]
