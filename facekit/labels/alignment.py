"""Procrustes alignment of labels, which may be mirror images and in any unit."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facekit.ops.procrustes import fit_similarity, mean_shape


class Alignment(NamedTuple):
    """Shapes (N, L, D) after their fits, and each fit's orthogonal matrix (N, D, D)."""

    moved: NDArray[np.float64]
    turn: NDArray[np.float64]

    @property
    def mirrored(self) -> NDArray[np.bool_]:
        return np.linalg.det(self.turn) < 0


def align(shapes: NDArray[np.float64], goal: NDArray[np.float64], chosen: NDArray[np.bool_] | None = None) -> Alignment:
    """Move, turn, scale and, where it fits better, mirror shapes (N, L, D) onto `goal` (L, D). NaNs take no part.

    Args:
        chosen: (N, L) the points that each fit rests on; by default all.
    """
    fit = fit_similarity(shapes, goal, chosen, reflection=True)
    return Alignment(fit(shapes), fit.rotation)


def median_shape(shapes: NDArray[np.float64]) -> NDArray[np.float64]:
    """The `mean_shape` (L, D) of shapes (N, L, D), at unit RMS radius and of the commoner hand."""
    median = mean_shape(shapes, reflection=True)
    handed = shapes[np.isfinite((shapes + median)[..., 0]).sum(1) > shapes.shape[2]]
    if 2 * align(handed, median).mirrored.sum() > len(handed):
        median[:, 0] *= -1
    return median / (np.sqrt(np.nanmean((median**2).sum(-1))) or 1)


def align_majority(shape: NDArray[np.float64], goal: NDArray[np.float64], trials: int = 200) -> NDArray[np.float64]:
    """Align a complete shape (L, D) by the points that agree best, so that a minority of others stands out."""
    count, dimension = shape.shape
    samples = np.random.default_rng(0).random((trials, count)).argsort(1) <= dimension
    moved = align(shape[None], goal, np.vstack([np.ones(count, bool), samples])).moved
    gaps = np.linalg.norm(moved - goal, axis=-1)
    bounds = np.sort(gaps, 1)[:, min(max(count // 2, dimension + 1), count - 1)]
    best = bounds.argmin()
    return align(shape[None], goal, gaps[best] <= 2 * bounds[best]).moved[0]
