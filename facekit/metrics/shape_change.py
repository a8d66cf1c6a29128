"""What moving some labels does to the statistics that a paper would report of them."""

from collections import Counter
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from facekit.labels import LabelSet
from facekit.labels.alignment import align, median_shape
from facekit.labels.groups import group_columns, groups_of
from facekit.labels.symmetry import mirror_order
from facekit.metrics.errors import Array, face_size
from facekit.metrics.shape_statistics import (
    asymmetry,
    group_distance,
    principal_components,
    procrustes_variance,
    tangent_coordinates,
)

LEAST = 3  # Items, and landmarks of an item.
COMPONENTS = 3
MOST_GROUPS, MOST_COLUMNS = 8, 3
MOST_FOR_MEDIAN = 100
NO_VARIANCE = 1e-20


class ShapeChange(NamedTuple):
    """The figures, and the items' scores (2, N, K), before and after, on the input's components."""

    figures: dict[str, Any]
    scores: Array


class Superimposed(NamedTuple):
    """S versions of n items that have a shape, on l landmarks.

    Attributes:
        rows: (n,) the items' places in the set, as `columns` (l,) are the landmarks'.
        shapes: (S, n, l, D) in their own frames, but for those that were `reflected` (n,).
        start: (l, D) the pose of the `deviations`, which are each version's tangent coordinates.
    """

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    shapes: Array
    reflected: NDArray[np.bool_]
    start: Array
    deviations: list[Array]


def superimposed(shapes: Array) -> Superimposed | None:
    """Of shapes (S, N, L, D), mirrored where the last version is a mirror image. None if they are too few or alike."""
    rows, columns = _usable(shapes)
    if min(len(rows), len(columns)) < LEAST:
        return None
    shapes = shapes[:, rows][:, :, columns]
    start = np.nan_to_num(median_shape(shapes[-1, :: len(rows) // MOST_FOR_MEDIAN + 1]))
    reflected = align(shapes[-1], start).mirrored
    shapes[:, reflected, :, 0] *= -1
    deviations = [tangent_coordinates(version, start) for version in shapes]
    if min(map(procrustes_variance, deviations)) < NO_VARIANCE:
        return None
    return Superimposed(rows, columns, shapes, reflected, start, deviations)


def shape_change(labels: LabelSet, old_points: Array, group: str | None = None) -> ShapeChange | None:
    """Measure the input `old_points` and `labels` alike, on the points that both have; None if they are too few.

    An item that is a mirror image of the others even in `labels`, such as a left bone among right ones, is reflected
    on both sides. One whose sides were swapped and then repaired is not.

    Args:
        group: The column that names the groups. By default, the first few that hold a few groups each.
    """
    both = labels.placed & np.isfinite(old_points[..., 0])
    if (found := superimposed(np.where(both[..., None], [old_points, labels.points], np.nan))) is None:
        return None
    rows, columns, shapes, reflected, start, deviations = found
    variances = [procrustes_variance(side) for side in deviations]
    count = min(COMPONENTS, len(rows) - 1, len(columns) * labels.dimension - 4)
    before, after = (principal_components(side, count) for side in deviations)
    centres = np.nanmean(shapes[1], 1, keepdims=True)
    figures: dict[str, Any] = {
        "items": len(rows),
        "landmarks": len(columns),
        "centroid_size": float(np.median(np.linalg.norm(np.nan_to_num(shapes[1] - centres), axis=(1, 2)))),
        "reflected_items": int(reflected.sum()),
        "procrustes_variance": _pair(*variances),
        **_asymmetries(shapes, start, columns, mirror_order(labels)),
        "principal_components": [
            _pair(before.shares[k], after.shares[k]) | {"correlation": _cosine(before.scores[:, k], after.scores[:, k])}
            for k in range(count)
            if before.shares[k] * variances[0] >= NO_VARIANCE
        ],
        "group_distances": [
            entry
            for column, values in _groupings(labels, group).items()
            for entry in _group_distances(deviations, column, np.array(values)[rows])
        ],
    }
    moved = np.nan_to_num(deviations[1]).reshape(len(rows), -1) @ before.axes.T
    return ShapeChange(figures, np.stack([before.scores, moved]))


def _usable(shapes: Array) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows of (S, N, L, D) that have a shape in every version, and the landmarks that some of those have."""
    present = np.isfinite(shapes[0, ..., 0])
    rows = np.flatnonzero((present.sum(1) >= LEAST) & (face_size(shapes) > 0).all(0)) if present.size else np.arange(0)
    return rows, np.flatnonzero(present[rows].any(0))


def _asymmetries(shapes: Array, start: Array, columns: NDArray[np.intp], order: NDArray[np.intp]) -> dict[str, Any]:
    """Nothing where no landmark has a partner. `shapes` (2, N, L, D) holds the `columns` of the scheme's `order`."""
    partners = np.where(np.isin(order[columns], columns), np.searchsorted(columns, order[columns]), -1)
    paired = np.where((partners >= 0)[:, None] & np.isfinite(shapes[:, :, partners]), shapes, np.nan)
    rows, kept = _usable(paired)
    if len(rows) < LEAST or (partners[kept] == kept).all():
        return {}
    partners = np.searchsorted(kept, partners[kept])
    before, after = (asymmetry(side[rows][:, kept], partners, start[kept]) for side in paired)
    return {
        "mirrored_landmarks": len(kept),
        "directional_asymmetry": _pair(before.directional, after.directional),
        "fluctuating_asymmetry": _pair(before.fluctuating, after.fluctuating),
    }


def _groupings(labels: LabelSet, group: str | None) -> dict[str, list[str]]:
    if group:
        return {group: groups_of(labels, group)}
    sizes = {name: (values, Counter(values)) for name, values in group_columns(labels).items()}
    fitting = [
        (name, values)
        for name, (values, counts) in sizes.items()
        if name not in ("subject", "trial", "split") and 1 < len(counts) <= min(MOST_GROUPS, len(values) / 2)
    ]
    return dict(fitting[:MOST_COLUMNS])


def _group_distances(deviations: list[Array], column: str, values: NDArray[np.str_]) -> list[dict[str, Any]]:
    """Between every two of the largest groups."""
    largest = sorted(name for name, _ in Counter(values.tolist()).most_common(MOST_GROUPS))
    return [
        {"column": column, "groups": [one, other]}
        | _pair(*(group_distance(side[values == one], side[values == other]) for side in deviations))
        for one, other in combinations(largest, 2)
    ]


def _pair(before: float, after: float) -> dict[str, Any]:
    return {"before": float(before), "after": float(after)}


def _cosine(one: Array, other: Array) -> float:
    """The correlation of two centred lists of scores. A component has no sign."""
    return float(abs(one @ other) / max(np.linalg.norm(one) * np.linalg.norm(other), NO_VARIANCE))
