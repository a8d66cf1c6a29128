"""A set's typical shape by multidimensional scaling.

The Procrustes mean is `ops.procrustes.mean_shape`. On turned faces the two differ by 3% of the shape's radius, and
the estimates of a reviewed run folder are solved again from this one whenever it is read.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist, squareform

from facekit.labels.alignment import align, median_shape
from facekit.labels.label_set import LabelSet

MOST_ITEMS = 200
LEAST_ITEMS = 5
MOST_DISTANCES = 8_000_000


def mean_shape(labels: LabelSet) -> NDArray[np.float64]:
    """Embed the median distances between landmarks by classical scaling.

    Distances need no alignment, so pose, mirror images, missing points and a minority of wrong labels do no harm.

    Returns:
        (L, D) centred, of unit RMS radius and in the pose of the most complete item; NaN for a landmark
        that is never placed beside another.
    """
    mean = np.full(labels.points.shape[1:], np.nan)
    counts = labels.placed.sum(1)
    rows = np.argsort(-counts, kind="stable")[: (counts > 1).sum()]
    if not len(rows):
        return mean
    shapes = labels.points[_sample(rows, labels.placed)]
    seen = np.isfinite(shapes[..., 0]).any(0)
    shapes = shapes[:, seen]
    gaps = np.stack([pdist(shape) for shape in shapes], axis=1)
    present, filled = np.isfinite(gaps), np.nan_to_num(gaps)
    typical = gaps[:, 0]
    with np.errstate(invalid="ignore", divide="ignore"):
        for _ in range(2):
            scale = np.nan_to_num(typical) @ filled / (np.isfinite(typical) @ filled**2)
            ordered, counts = np.sort(gaps * scale, axis=1), (present & np.isfinite(scale)).sum(1, keepdims=True)
            typical = np.take_along_axis(ordered, np.hstack([(counts - 1) // 2, counts // 2]), axis=1).mean(1)
        if (apart := np.isnan(typical)).any():  # Landmarks that never share an item.
            guessed = pdist(median_shape(shapes))
            typical[apart] = guessed[apart] * np.nansum(typical * guessed) / np.nansum(guessed[~apart] ** 2)
    if not np.isfinite(typical).all() or not typical.any():
        return mean
    shape = _embedded(squareform(typical), labels.dimension)
    shape = shape @ align(shape[None], shapes[0]).turn[0]
    mean[seen] = shape / np.sqrt((shape**2).sum(1).mean())
    return mean


def _embedded(distances: NDArray[np.float64], dimension: int) -> NDArray[np.float64]:
    """(L, D) centred points with about these distances (L, L)."""
    squares = distances**2
    values, vectors = np.linalg.eigh((squares.mean(0) + squares.mean(1)[:, None] - squares - squares.mean()) / 2)
    points = (vectors * np.sqrt(values.clip(0)))[:, ::-1][:, :dimension]
    return np.pad(points, ((0, 0), (0, dimension - points.shape[1])))


def _sample(rows: NDArray[np.intp], placed: NDArray[np.bool_]) -> NDArray[np.intp]:
    """An even sample of the rows, and a few more for the landmarks that only a small part of the set has."""
    most = int(np.clip(2 * MOST_DISTANCES / placed.shape[1] ** 2, LEAST_ITEMS, MOST_ITEMS))
    chosen = rows[:: -(-len(rows) // most)]
    while len(more := rows[placed[rows][:, ~placed[chosen].any(0)].any(1)]):
        chosen = np.concatenate([chosen, more[:: -(-len(more) // max(most // 10, LEAST_ITEMS))]])
    return chosen
