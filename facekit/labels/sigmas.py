"""The constants of object keypoint similarity (OKS), from the noise of a set's own labels."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from facekit.labels.label_set import LabelSet

USUAL = 0.025  # COCO's value for the eyes. It stands in where nothing shows the noise.
LEAST = USUAL / 2  # Below this, OKS would score a detector by less than a pixel on an object of 80.
LEAST_ITEMS = 3
RADIUS90 = np.sqrt(np.log(10))  # of a round Gaussian, in RMS distances
MEDIAN = np.sqrt(np.log(2))


def oks_sigmas(parts: Sequence[tuple[LabelSet, Sequence[int]]], total: int) -> list[float]:
    """COCO's sigma for each of `total` columns: a label's RMS error, over the square root of its object's area.

    It comes from repeated markups of one object, or else from the radius90 that an audit gave people's labels. The
    scatter of shapes would not do: it is the objects' own variation, and an alignment hides it at far points.

    Args:
        parts: Each class's items, and the columns that its landmarks take.
    """
    sigmas = np.full(total, np.nan)
    for measure, share in ((_between_markups, 0.5), (_from_radii, 0.9)):
        errors: list[list[float]] = [[] for _ in range(total)]
        for labels, columns in parts:
            for column, values in zip(columns, (measure(labels) / _sizes(labels)[:, None]).T, strict=True):
                errors[column] += values[np.isfinite(values)].tolist()
        found = [np.quantile(values, share) if len(values) >= LEAST_ITEMS else np.nan for values in errors]
        sigmas = np.where(np.isnan(sigmas), found, sigmas)
    typical = np.nanmedian(sigmas) if np.isfinite(sigmas).any() else USUAL
    return np.nan_to_num(sigmas, nan=typical).clip(max(LEAST, typical / 2)).round(4).tolist()


def _between_markups(labels: LabelSet) -> NDArray[np.float64]:
    """(N, L) values whose median is the RMS error, from each markup's distance to the last one of its object."""
    errors, points = np.full(labels.status.shape, np.nan), labels.keep(labels.known).points
    markups = defaultdict(list)
    for row, item in enumerate(labels.items):
        markups[item.id, item.media].append(row)
    for rows in (rows for rows in markups.values() if len(rows) > 1):
        errors[rows[1:]] = np.linalg.norm(np.diff(points[rows], axis=0), axis=-1) / (np.sqrt(2) * MEDIAN)
    return errors


def _from_radii(labels: LabelSet) -> NDArray[np.float64]:
    """(N, L) values whose 90th percentile is the RMS error. The better an audit sees a label's own error, the more
    its radius follows that error, so the median radius is too small."""
    return np.where(labels.known, labels.radius90, np.nan) / RADIUS90


def _sizes(labels: LabelSet) -> NDArray[np.float64]:
    """(N,) the square root of the area of each item's box, or else of that around its points."""
    around = (np.fmax.reduce(labels.points, 1) - np.fmin.reduce(labels.points, 1)).prod(1)
    areas = np.array([i.box[2] * i.box[3] if i.box else area for i, area in zip(labels.items, around, strict=True)])
    return np.sqrt(np.where(areas > 0, areas, np.nan))
