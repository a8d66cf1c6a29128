"""Which landmark becomes which in a mirror."""

import re

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from facekit.labels.alignment import median_shape
from facekit.labels.label_set import LabelSet
from facekit.labels.mean_shape import MOST_ITEMS, mean_shape
from facekit.ops.procrustes import fit_similarity

SIDE = re.compile(r"[Ll]eft|[Rr]ight|LEFT|RIGHT|(?<![A-Za-z])[LlRr](?![A-Za-z])|(?<=[a-z0-9])[LR]$")
SIDES = [("left", "right"), ("Left", "Right"), ("LEFT", "RIGHT"), ("l", "r"), ("L", "R")]
OTHER_SIDE = dict(SIDES) | {right: left for left, right in SIDES}
TOLERANCE = 0.12  # how far a mirrored landmark may lie from its partner, in RMS radii of the shape
LEAST_MATCHED = 0.85  # share of landmarks that must find a partner for the shape to count as symmetric
DENSE = 300  # with more landmarks, nothing is compared pair by pair
CLEARLY_BETTER = 4.0  # a mirror image has to cut the squared misfit by this factor
BOTH_WAYS = 0.2  # more mirror images than this share are no mistakes, unless the scheme names its sides


def mirror_order(labels: LabelSet) -> NDArray[np.intp]:
    """Pair the landmarks: by the scheme first, then by names such as `ex_l` and `ex_r`, then by the mean shape.

    Returns:
        (L,) each landmark's partner: itself on the midline, -1 where it has none.
    """
    index = labels.scheme.index
    order = np.full(len(index), -1, dtype=np.intp)
    by_name = [(name, SIDE.sub(lambda side: OTHER_SIDE[side[0]], name)) for name in index]
    for one, other in [*labels.scheme.mirror, *(pair for pair in by_name if pair[0] != pair[1])]:
        if one in index and other in index and order[index[one]] < 0 and order[index[other]] < 0:
            order[index[one]], order[index[other]] = index[other], index[one]
    if (order < 0).any():
        some = labels.points[:: len(labels) // MOST_ITEMS + 1]
        shape = mean_shape(labels) if len(index) <= DENSE else median_shape(some)
        if (order < 0).all() and _faces_both_ways(some, shape):
            return order
        seen = np.flatnonzero(np.isfinite(shape[:, 0]))
        stated = np.where(np.isin(order[seen], seen), np.searchsorted(seen, order[seen]), -1)
        found = _pair_by_shape(shape[seen], stated)
        free = (order[seen] < 0) & (found >= 0) & (order[seen[found]] < 0)
        order[seen[free]] = seen[found[free]]
    return order


def mirror_order_of_bending(labels: LabelSet) -> NDArray[np.intp]:
    """As `mirror_order`, for objects that bend. Where names give sides, a name without one lies on the midline."""
    order, names = mirror_order(labels), labels.scheme.names
    sided = np.array([bool(SIDE.search(name)) for name in names])
    plain = ~sided & (order < 0) & np.array([not name.isdigit() for name in names])
    return np.where(plain & (sided & (order >= 0)).any(), np.arange(len(order)), order)


def _faces_both_ways(points: NDArray[np.float64], shape: NDArray[np.float64]) -> bool:
    """Whether the set mixes a shape with its mirror image. A fish's back and belly then are no pair, however alike."""
    flip = [-1, 1, 1][: shape.shape[1]]
    direct, mirrored = (
        np.nansum((fit_similarity(one, points)(one) - points) ** 2, (1, 2)) for one in (shape, shape * flip)
    )
    counts = (CLEARLY_BETTER * direct < mirrored).sum(), (CLEARLY_BETTER * mirrored < direct).sum()
    return bool(min(counts) > max(1, BOTH_WAYS * len(points)))


def _pair_by_shape(shape: NDArray[np.float64], stated: NDArray[np.intp]) -> NDArray[np.intp]:
    """Find the plane in which a centred shape is most nearly its own mirror image, and keep the stated pairs."""
    own = np.arange(len(shape))
    best, least = np.full(len(shape), -1, dtype=np.intp), np.inf
    if len(shape) < 3:
        return best
    paired = (stated >= 0) & (stated != own)
    chords = shape[paired] - shape[stated[paired]]
    starts = np.linalg.svd(chords if paired.any() else shape, full_matrices=False)[2][: 1 if paired.any() else None]
    for normal in starts:
        offset = (shape[paired] @ normal).mean() if paired.any() else 0.0
        for _ in range(4):
            order, cost = _partners(shape - 2 * (shape @ normal - offset)[:, None] * normal, shape, stated)
            if (order == own).all():
                break
            normal = np.linalg.svd(shape - shape[order], full_matrices=False)[2][0]
            offset = (shape @ normal).mean()
        good = (order[order] == own) & (cost < TOLERANCE**2)
        symmetric = good.mean() >= LEAST_MATCHED and (order != own).mean() >= 1 / 4
        if (paired.any() or symmetric) and cost.mean() < least:
            best, least = np.where(good, order, -1), cost.mean()
    return best


def _partners(
    image: NDArray[np.float64], shape: NDArray[np.float64], stated: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """(L,) the landmark on which each point of a shape's mirror image lies, and the squared distance to it."""
    if len(shape) > DENSE:
        order = np.where(stated >= 0, stated, KDTree(shape).query(image)[1])
    else:
        cost = cdist(image, shape, "sqeuclidean")
        cost[np.flatnonzero(stated >= 0), stated[stated >= 0]] = 0
        order = linear_sum_assignment(cost)[1]
    return order, np.where(order == stated, 0, np.square(image - shape[order]).sum(1))
