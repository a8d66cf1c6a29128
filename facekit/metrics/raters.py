"""Agreement between several markups of one scan or face: by different raters, or by one rater in several trials."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from facekit.labels import LabelSet
from facekit.metrics.errors import error_unit, mean_and_error
from facekit.metrics.replicates import rows_by

Array = NDArray[np.float64]
ROUNDS = 50
CHUNK = 128


def geometric_median(points: Array, weights: Array) -> Array:
    """The point with the least weighted sum of distances to points (M, ..., D), by Weiszfeld's iteration.

    Unlike a median of each coordinate, it turns with the points. NaN takes no part, and two points give their mean.
    """
    present, filled = np.isfinite(points[..., :1]), np.nan_to_num(points)
    share = weights[..., None] * present
    with np.errstate(invalid="ignore"):
        centre = (share * filled).sum(0) / share.sum(0)
        floor = 1e-6 * (present * np.linalg.norm(filled - centre, axis=-1, keepdims=True)).max(0) + 1e-100
        for _ in range(ROUNDS):
            distances = np.linalg.norm(filled - centre, axis=-1, keepdims=True)
            pull = share / np.maximum(distances, floor)
            centre = (pull * filled).sum(0) / pull.sum(0)
    return centre


def consensus_of(labels: LabelSet) -> tuple[LabelSet, NDArray[np.intp]]:
    """One markup for each id: the geometric median of its markups, in which every rater weighs the same.

    Returns:
        The consensus, and (N,) the row in it of each markup of `labels`.
    """
    groups = rows_by([item.id for item in labels.items])
    sizes, raters = np.array([len(rows) for rows in groups]), np.array([item.rater for item in labels.items])
    points, owner = labels.points[[rows[0] for rows in groups]], np.empty(len(labels), dtype=np.intp)
    owner[np.concatenate(groups)] = np.repeat(np.arange(len(groups)), sizes)
    for size in np.unique(sizes[sizes > 1]):
        alike = np.flatnonzero(sizes == size)
        for chunk in np.array_split(alike, -(-len(alike) // CHUNK)):
            rows = np.array([groups[number] for number in chunk])
            trials = (raters[rows][..., None] == raters[rows][:, None]) @ labels.placed[rows].astype(float)
            points[chunk] = geometric_median(labels.points[rows.T], 1 / trials.clip(1).swapaxes(0, 1))
    items = [replace(labels.items[rows[0]], rater="", trial="") for rows in groups]
    return LabelSet.build(labels.scheme, items, points, origin=labels.origin), owner


@dataclass(frozen=True)
class Markups:
    """Repeated markups, with the pose of each scan taken out and the differences between its markups untouched.

    All markups of a scan get the one rigid motion that takes their consensus onto the mean shape. In the scanner's
    frame the scans' positions would count as real differences, and drive any intraclass correlation to 1.

    Attributes:
        points: (N, L, D) in the input's units for scans, and in percent of face size for photos.
        scan: (N,) numbers the ids from 0.
        rater: (N,) of str.
        trial: (N,) of str.
    """

    points: Array
    scan: NDArray[np.intp]
    rater: NDArray[np.str_]
    trial: NDArray[np.str_]

    @staticmethod
    def of(labels: LabelSet, consensus: LabelSet, scan: NDArray[np.intp]) -> Markups:
        """Take the labels, and what `consensus_of` returns for them."""
        import torch  # here, so that the audit reports bad input without waiting for it

        from facekit.ops.procrustes import fit_similarity, mean_shape

        unit = error_unit(consensus)[:, None, None]
        shapes = torch.from_numpy(consensus.points / unit)
        motion = fit_similarity(shapes, mean_shape(shapes), scaling=False)
        points = (labels.points / unit[scan]) @ motion.rotation.numpy()[scan] + motion.shift.numpy()[scan, None]
        raters, trials = zip(*((item.rater, item.trial) for item in labels.items), strict=True)
        return Markups(points, scan, np.array(raters), np.array(trials))

    def pair_distances(self) -> tuple[Array, NDArray[np.str_], NDArray[np.str_]]:
        """(P, L) the distances between every two markups of one scan, and the raters (P,) of the first and second."""
        pairs = [rows[np.array(np.triu_indices(len(rows), 1))] for rows in rows_by(self.scan.tolist())]
        first, second = np.concatenate(pairs, axis=1)
        return np.linalg.norm(self.points[first] - self.points[second], axis=-1), self.rater[first], self.rater[second]

    def table(self, columns: NDArray[np.str_], rows: NDArray[np.bool_] | None = None) -> Array:
        """(S, K, L, D) each scan's mean over the markups `rows` with each of the K sorted values of `columns` (N,)."""
        chosen = slice(None) if rows is None else rows
        values, column = np.unique(columns[chosen], return_inverse=True)
        total, count = np.zeros((2, self.scan.max() + 1, len(values), *self.points.shape[1:]))
        np.add.at(total, (self.scan[chosen], column), np.nan_to_num(self.points[chosen]))
        np.add.at(count, (self.scan[chosen], column), np.isfinite(self.points[chosen]))
        return total / np.where(count > 0, count, np.nan)


def offsets_from_others(ratings: Array) -> Array:
    """Of ratings (S, K, ...), how far each rater lies from the mean of the other raters; NaN where there is none."""
    everyone = mean_and_error(ratings, axis=1)
    count = np.where(everyone.count > 1, everyone.count, np.nan)[:, None]
    return (ratings - everyone.mean[:, None]) * count / (count - 1)
