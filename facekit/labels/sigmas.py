"""The constants of object keypoint similarity (OKS), from a set's own labels."""

import numpy as np
from numpy.typing import NDArray

from facekit.labels.alignment import align
from facekit.labels.label_set import LabelSet

USUAL = 0.025  # COCO's value for the eyes; it stands in where fewer than `LEAST_ITEMS` faces have a landmark.
LEAST = 0.005
LEAST_ITEMS = 3


def oks_sigmas(labels: LabelSet, mean: NDArray[np.float64]) -> NDArray[np.float64]:
    """(L,) each landmark's RMS distance from the mean shape (L, 2), over the square root of that shape's box area.

    COCO takes the scatter between raters. Few sets have that, so this is the scatter between aligned faces.
    """
    seen = np.isfinite(mean[:, 0])
    if seen.sum() < 3 or not (area := np.ptp(mean[seen], axis=0).prod()):
        return np.full(len(mean), USUAL)
    squares = ((align(labels.points[labels.placed.sum(1) > 2], mean).moved - mean) ** 2).sum(-1)
    enough, sigmas = np.isfinite(squares).sum(0) >= LEAST_ITEMS, np.full(len(mean), USUAL)
    if enough.any():
        # From the median, which wrong labels do not move: in a round Gaussian it is ln 2 of the mean square.
        sigmas[enough] = np.sqrt(np.nanmedian(squares[:, enough], 0) / np.log(2) / area).clip(LEAST)
    return sigmas
