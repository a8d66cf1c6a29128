"""Similarity fits of a few shapes in numpy, for the checks that run before torch is imported."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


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
    used = np.isfinite((shapes + goal)[..., 0])
    used = (used if chosen is None else used & chosen)[..., None]
    total = used.sum(1, keepdims=True).clip(1)
    source, target = np.where(used, shapes, 0), np.where(used, goal, 0)
    start, end = source.sum(1, keepdims=True) / total, target.sum(1, keepdims=True) / total
    source, target = (source - start) * used, (target - end) * used
    u, singular, vt = np.linalg.svd(source.mT @ target)
    scale = singular.sum(1) / (source**2).sum((1, 2)).clip(np.finfo(float).tiny)
    return Alignment(scale[:, None, None] * ((shapes - start) @ u @ vt) + end, u @ vt)


def median_shape(shapes: NDArray[np.float64]) -> NDArray[np.float64]:
    """The generalised Procrustes median of shapes (N, L, D), grown from the most complete one.

    Returns:
        (L, D) of unit RMS radius and of the commoner hand; NaN for a landmark that no aligned shape has.
    """
    median = shapes[np.isfinite(shapes[..., 0]).sum(1).argmax()]
    for _ in range(4):
        median = median - np.nanmean(median, 0)
        shared = np.isfinite((shapes + median)[..., 0]).sum(1)
        anchored = shapes[shared >= min(shapes.shape[2], shared.max())]
        fit = align(anchored, median / (np.sqrt(np.nanmean((median**2).sum(-1))) or 1))
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            median = np.nanmedian(fit.moved, 0)
        median[:, 0] *= -1 if fit.mirrored.mean() > 0.5 else 1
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
