"""The items that stand best for a set."""

import numpy as np
from numpy.typing import NDArray

from facekit.metrics.errors import Array


def representatives(
    distances: Array, done: NDArray[np.bool_], count: int, tiers: Array | None = None, weights: Array | None = None
) -> list[int]:
    """Greedy k-medoids: each next item most lowers the summed distance of all items from their nearest chosen one.

    With none done, the first is the medoid. Unlike the furthest item, the next one is seldom an outlier.

    Args:
        distances: (N, N).
        done: (N,) the items that are chosen already.
        tiers: (N,) those of a lower tier come first, and an infinite one never.
        weights: (N,) multiply the items' gains.

    Returns:
        Up to `count` more items, in order.
    """
    tiers = np.where(done, np.inf, 0 if tiers is None else tiers)
    nearest, chosen = distances[done].min(0, initial=distances.max(initial=0)), list[int]()
    while len(chosen) < count and np.isfinite(tiers).any():
        open_ = np.flatnonzero(tiers == tiers.min())
        gains = (nearest - distances[open_]).clip(0).sum(1) * (1 if weights is None else weights[open_])
        chosen.append(best := int(open_[gains.argmax()]))
        nearest, tiers[best] = np.minimum(nearest, distances[best]), np.inf
    return chosen
