"""Notice from the mean shapes where one name, or one number, stands for different points."""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.labels.alignment import align, align_majority, median_shape
from facekit.labels.classes import split_classes
from facekit.labels.label_set import LabelSet
from facekit.labels.naming import is_numbered
from facekit.labels.scheme import Scheme

MOST_ITEMS = 500
# Lengths are in RMS radii of the shared landmarks.
TOLERANCE = 0.12  # How far two sets may place one landmark, beyond its own scatter and the error of the means.
SCATTER = 0.12  # A landmark's scatter about its mean; it counts as much as `PRIOR_ITEMS` items.
PRIOR_ITEMS = 2
STRAY = 0.2
ONE_HANDED = 0.9
STEP_SCATTER = 0.04  # Of the step from a landmark to its neighbour; it too counts as `PRIOR_ITEMS` items.
LEAST_STEP = 0.03


def comparable_pairs(sets: Sequence[LabelSet]) -> list[tuple[LabelSet, LabelSet]]:
    """Every two sets. Of sets with several classes, only the classes of one name are paired."""
    parts = [[part for part in split_classes(labels) if part.labels.placed.any()] for labels in sets]
    return [
        (one.labels, other.labels)
        for these, those in combinations(parts, 2)
        for one, other in product(these, those)
        if one.name == other.name or len(these) == 1 == len(those)
    ]


def check_names(sets: Sequence[LabelSet]) -> None:
    """Raise `InputError`, naming the points, if two sets do not mean the same by the names that they share."""
    problems = [problem for one, other in comparable_pairs(sets) if (problem := _conflict(one, other))]
    if problems:
        cure = "Name each set's scheme with --scheme, rename the points with --rename, or give --trust-names."
        raise InputError("\n".join([*problems, cure]))


def out_of_order(labels: LabelSet) -> list[str]:
    """The ids of items in which several points lie at the mean position of another landmark, far from their own."""
    rows = np.flatnonzero(labels.placed.all(1))
    if len(rows) < 3 or len(labels.scheme) < labels.dimension + 3:
        return []
    mean = median_shape(labels.points[rows[:: -(-len(rows) // MOST_ITEMS)]])
    strays = np.linalg.norm(align(labels.points[rows], mean).moved - mean, axis=-1).max(1) > STRAY
    found = []
    for row in rows[strays]:
        moved = align_majority(labels.points[row], mean)
        own = np.linalg.norm(moved - mean, axis=-1)
        nearest = np.linalg.norm(moved[own > STRAY, None] - mean, axis=-1).min(1)
        if (nearest < own[own > STRAY] / 3).sum() > 1 or np.median(own) > 2 * STRAY:
            found.append(labels.items[row].id)
    return found


def _conflict(one: LabelSet, other: LabelSet) -> str:
    if one.dimension != other.dimension:
        return ""
    used = [{s.scheme.names[column] for column in np.flatnonzero(s.placed.any(0))} for s in (one, other)]
    names = [name for name in one.scheme.names if name in used[0] & used[1]]
    head = f"{one.title} and {other.title}"
    if len(names) <= one.dimension:
        numbered = names and is_numbered(one.scheme.names) and is_numbered(other.scheme.names)
        unequal = numbered and len(one.scheme) != len(other.scheme)
        return f"{head} only number their points, and share too few to compare: {', '.join(names)}." if unequal else ""
    shapes = [labels.points[:, [labels.scheme.index[name] for name in names]] for labels in (one, other)]
    for side, points in enumerate(shapes):
        counts = np.isfinite(points[..., 0]).sum(1)
        rows = np.argsort(-counts, kind="stable")[: (counts > one.dimension).sum()]
        step = -(-len(rows) // MOST_ITEMS) or 1
        rows = rows[::step]
        shapes[side] = points[rows]
    seen = np.isfinite(shapes[0][..., 0]).any(0) & np.isfinite(shapes[1][..., 0]).any(0)
    if seen.sum() <= one.dimension:
        return ""
    names, shapes = np.array(names)[seen].tolist(), [points[:, seen] for points in shapes]
    mean, other_mean = map(median_shape, shapes)
    if not (linked := np.isfinite((mean + other_mean)[:, 0])).all():
        names, mean, other_mean = np.array(names)[linked].tolist(), mean[linked], other_mean[linked]
        shapes = [points[:, linked] for points in shapes]
    if len(names) <= one.dimension:
        return ""
    squares, other_squares = (
        np.nansum((align(points, own).moved - own) ** 2, (0, 2))
        for points, own in zip(shapes, (mean, other_mean), strict=True)
    )
    counts = np.array([np.isfinite(points[..., 0]).sum(0) for points in shapes])
    scatter = np.sqrt((squares + other_squares + PRIOR_ITEMS * SCATTER**2) / (counts.sum(0) - 2 + PRIOR_ITEMS))
    allowed = TOLERANCE + scatter * (1 + 3 * np.sqrt((1 / counts).sum(0)))
    # Least squares decides, since it is steady. The fit to the majority then shows which points are to blame.
    gaps = np.linalg.norm(align(other_mean[None], mean).moved[0] - mean, axis=-1) / allowed
    if gaps.max() > 1:
        sharper = np.linalg.norm(align_majority(other_mean, mean) - mean, axis=-1) / allowed
        gaps = sharper if sharper.max() > 1 else gaps
    wrong = np.argsort(-gaps)[: (gaps > 1).sum()]
    if len(wrong):
        listed = ", ".join(names[column] for column in wrong[:12]) + " and more" * (len(wrong) > 12)
        return f"{head} use the same names for different points: {listed}."
    fits = [align(points, mean) for points in shapes]
    if pairs := _exchanged(mean, align_majority(other_mean, mean), [fit.moved for fit in fits]):
        listed = "; ".join(f"{names[first]} and {names[second]}" for first, second in pairs[:12])
        return f"{head} have the names of neighbouring points exchanged: {listed}."
    hands = [fit.mirrored.mean() for fit in fits]
    extents = np.linalg.svd(mean, compute_uv=False)
    if abs(hands[0] - hands[1]) >= ONE_HANDED and extents[-1] > STRAY * extents[0]:
        from facekit.labels.symmetry import mirror_order

        # Left and right bones are true mirror images. Only a symmetric shape can have its sides' names swapped.
        order = mirror_order(one.in_scheme(Scheme(tuple(names), one.scheme.mirror)))
        if sided := [name for column, name in enumerate(names) if order[column] not in (-1, column)]:
            return f"{head} have left and right the other way round: {', '.join(sided[:12])}."
    return ""


def _exchanged(
    mean: NDArray[np.float64], other_mean: NDArray[np.float64], shapes: Sequence[NDArray[np.float64]]
) -> list[tuple[int, int]]:
    """Pairs too close for `TOLERANCE`, whose step from one to the other surely points opposite ways in two sets.

    Neighbours move together, so that step scatters far less than either point.

    Args:
        other_mean: (L, D) aligned to `mean`.
        shapes: The items (N, L, D) of both sets, aligned to `mean`.
    """
    pairs = []
    for first in range(len(mean)):
        steps, other_steps = mean[first + 1 :] - mean[first], other_mean[first + 1 :] - other_mean[first]
        opposite = np.linalg.norm(steps + other_steps, axis=1) < np.linalg.norm(steps - other_steps, axis=1) / 3
        for second in (first + 1 + np.flatnonzero(opposite)).tolist():
            step = mean[second] - mean[first]
            along = [(points[:, second] - points[:, first]) @ step / np.linalg.norm(step) for points in shapes]
            if _surely_positive(along[0]) and _surely_positive(-along[1]):
                pairs.append((first, second))
    return pairs


def _surely_positive(values: NDArray[np.float64]) -> bool:
    values = values[np.isfinite(values)]
    if not len(values):
        return False
    variance = (len(values) * values.var() + PRIOR_ITEMS * STEP_SCATTER**2) / (len(values) - 1 + PRIOR_ITEMS)
    return bool(values.mean() > max(LEAST_STEP, 4 * np.sqrt(variance / len(values))))
