"""Landmarks that two samples of aligned shapes place differently, told apart from a difference of populations.

Two samples differ in age, expression or pose, so their mean shapes differ. But such a difference follows the ways in
which shapes vary within a sample, so the other landmarks predict it. An offset is what they do not predict.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, fdtri

from facekit.metrics.errors import Array
from facekit.metrics.shape_precision import ShapePrecision

UNEXPLAINED = 0.25  # A residual below this share of the landmark's whole difference is an error of the prediction.
FALSE_ALARMS = 0.01  # The chance that some landmark is significant where none is offset.
CLIPPED = 3  # A residual counts as at most so many median lengths, so that slips do not hide an offset.
MOST_OFFSETS = 24
IMPUTATION_ROUNDS, IMPUTATION_STEPS = 5, 12


class Offsets(NamedTuple):
    """How the second sample places each landmark, beside the first.

    Attributes:
        vectors: (L, D).
        found: (L,) True where the offset is significant, and surely as long as was asked.
        detectable: (L,) the length from which an offset in a typical direction is significant.
    """

    vectors: Array
    found: NDArray[np.bool_]
    detectable: Array


def paired_offsets(differences: Array, least: float) -> Offsets:
    """Offsets of at least `least`, from the differences (N, L, D) between two markups of the same items."""
    count = np.isfinite(differences[..., 0]).sum(0)
    median = np.nanmedian(differences, 0)
    residuals = _clipped(differences - median)
    vectors = median + np.nanmean(residuals, 0)
    error = _covariances(residuals) / count[:, None, None]
    limit = _f_limit(differences.shape[2], count - differences.shape[2], len(count))
    found = (_mahalanobis(vectors, error) > limit) & _surely_longer(vectors, error, least)
    return Offsets(vectors, found, np.sqrt(limit * _mean_variance(error)))


def conditional_offsets(one: Array, other: Array, least: float, suspected: NDArray[np.bool_] | None = None) -> Offsets:
    """Offsets of at least `least`, between samples (N, L, D) and (M, L, D) of different items; NaN is missing.

    A difference of populations leaves some residual at every landmark. So each one's, in units of its scatter between
    items, is compared with the median of the others' by an F test. The worst landmark is then taken out of the
    predictors and the search goes on, so that its neighbours are not blamed for it.

    Args:
        suspected: (L,) landmarks that were significant elsewhere, and only need to be long enough here.
    """
    landmarks, dimension = one.shape[1:]
    present = np.isfinite(np.concatenate([one, other])[..., :1])
    counts = np.stack([present[: len(one), :, 0].sum(0), present[len(one) :, :, 0].sum(0)])
    sampling, freedom = (1 / counts).sum(0), counts.sum(0) - 1 - dimension
    model, difference = _within_variation(one, other)

    def measure(model: ShapePrecision) -> tuple[Array, Array, Array]:
        residuals = model.residuals(difference[None])[0]
        scatter = _covariances(_clipped(np.where(present, model.held_out(), np.nan)))
        return residuals, scatter, _mahalanobis(residuals, scatter)

    chosen: list[int] = []
    reduced, (residuals, scatter, distances) = model, measure(model)
    vectors, error, detectable = residuals, scatter * sampling[:, None, None], np.full(landmarks, np.inf)
    while len(chosen) < MOST_OFFSETS and (spare := _shape_dimensions(landmarks - len(chosen) - 1, dimension)) > 0:
        rest = ~np.isin(np.arange(landmarks), chosen)
        unexplained = np.linalg.norm(residuals, axis=1) >= UNEXPLAINED * np.linalg.norm(difference, axis=1)
        worst = int(np.where(rest & unexplained, distances / sampling, -1).argmax())
        following = measure(reduced := reduced.without(worst))
        populations = np.median(np.delete(following[2], [*chosen, worst])) / chdtri(dimension, 0.5)
        limit = np.maximum(
            populations * _f_limit(dimension, np.minimum(freedom, spare), landmarks),
            sampling * _f_limit(dimension, freedom, landmarks),
        )
        detectable[rest] = np.sqrt(limit * _mean_variance(scatter))[rest]
        if not (rest & unexplained & (distances > limit))[worst]:
            break
        chosen.append(worst)
        residuals, scatter, distances = following

    if suspected is not None:
        chosen = sorted({*chosen, *np.flatnonzero(suspected).tolist()})
    while chosen:  # Short offsets go back among the predictors one by one, since that changes the others.
        joint = model.joint_residuals(difference, chosen)
        if (long := _surely_longer(joint, error[chosen], least)).all():
            vectors[chosen] = joint
            break
        chosen.pop(int(np.where(long, np.inf, np.linalg.norm(joint, axis=1)).argmin()))
    return Offsets(vectors, np.isin(np.arange(landmarks), chosen), detectable)


def _within_variation(one: Array, other: Array) -> tuple[ShapePrecision, Array]:
    """The model of the variation within both samples, and the difference (L, D) of their means.

    Missing points are filled with their conditional means. Else a point that is hidden whenever the head turns
    would have its mean from other poses than its neighbours.
    """
    sizes = np.array([len(one), len(other)])
    shapes, sample = np.concatenate([one, other]), np.repeat([0, 1], sizes)
    missing = np.isnan(shapes)
    partial = missing.any((1, 2))
    for remaining in reversed(range(IMPUTATION_ROUNDS if partial.any() else 1)):
        means: Array = np.stack([np.nanmean(half, 0) for half in np.split(shapes, [len(one)])])
        centres = means[sample]
        deviations = np.nan_to_num(shapes - centres)
        model = ShapePrecision.fit(deviations, 1 / sizes[sample], means.mean(0))
        for _ in range(IMPUTATION_STEPS if remaining else 0):
            deviations[partial] -= missing[partial] * model.times(deviations[partial])
        shapes = deviations + centres
    return model, means[1] - means[0]


def _shape_dimensions(landmarks: int, dimension: int) -> int:
    return landmarks * dimension - dimension * (dimension + 1) // 2 - 1


def _clipped(residuals: Array) -> Array:
    lengths = np.linalg.norm(residuals, axis=-1, keepdims=True).clip(1e-12)
    return residuals * np.minimum(1, CLIPPED * np.nanmedian(lengths, 0) / lengths)


def _covariances(residuals: Array) -> Array:
    """(L, D, D) of residuals (N, L, D) about zero, with a floor so that identical markups can be compared."""
    filled = np.nan_to_num(residuals).swapaxes(0, 1)
    return filled.mT @ filled / np.isfinite(residuals[..., :1, None]).sum(0) + 1e-12 * np.eye(residuals.shape[2])


def _mean_variance(covariances: Array) -> Array:
    return np.linalg.trace(covariances) / covariances.shape[-1]


def _mahalanobis(vectors: Array, covariances: Array) -> Array:
    """(L,) squared."""
    return np.einsum("ld,lde,le->l", vectors, np.linalg.pinv(covariances, hermitian=True), vectors)


def _f_limit(dimension: int, freedom: NDArray, tests: int) -> Array:
    """The squared Mahalanobis distance that is significant in Hotelling's test, after Bonferroni's correction."""
    return dimension * (freedom + dimension - 1) / freedom * fdtri(dimension, freedom, 1 - FALSE_ALARMS / tests)


def _surely_longer(vectors: Array, error: Array, least: float) -> NDArray[np.bool_]:
    """True where a vector (L, D) is longer than `least` by its standard error along itself."""
    lengths = np.linalg.norm(vectors, axis=-1).clip(1e-12)
    return lengths - np.sqrt(np.einsum("ld,lde,le->l", vectors, error, vectors)) / lengths >= least
