"""The statistics of shape that papers report, after generalised Procrustes analysis. NaN marks a missing point.

Shapes have unit centroid size, so distances are Procrustes distances and have no unit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facekit.metrics.errors import Array
from facekit.ops.procrustes import fit_similarity

MOST_ROUNDS = 20
PERMUTATIONS = 999
CONVERGED = 1e-4  # The variance is then off by about the square of this.


class Asymmetry(NamedTuple):
    """Of the differences a_i between each shape and its own mirror image.

    Attributes:
        directional: |mean a|.
        fluctuating: The root mean square of |a_i - mean a|. It includes the labels' noise.
    """

    directional: float
    fluctuating: float


class Components(NamedTuple):
    """Principal components: their unit vectors (K, L D), the scores (N, K) and their shares (K,) of the variance."""

    axes: Array
    scores: Array
    shares: Array


def tangent_coordinates(shapes: Array, start: Array) -> Array:
    """Superimpose shapes (N, L, D) by least squares, without reflection, and project them to the tangent space.

    A shape x of unit size, turned onto the mean m, gives x - <x, m> m. One with missing points is scaled to the size
    of the mean's matching part.

    Args:
        start: (L, D) a first mean, which also fixes the pose.

    Returns:
        (N, L, D) the deviations from the mean shape.
    """
    present = np.isfinite(shapes[..., :1])
    mean, shapes = start, _centred(np.where(present, shapes, 0), present)
    for _ in range(MOST_ROUNDS):
        mean = mean - mean.mean(0)
        mean = mean / np.linalg.norm(mean)
        part, turned = (
            _centred(mean * present, present),
            shapes @ fit_similarity(shapes, mean, present[..., 0]).rotation,
        )
        turned *= np.sqrt(_dot(part, part) / _dot(turned, turned))
        tangents = turned - _dot(turned, part) / _dot(part, part) * part
        step = tangents.sum(0) / present.sum(0)
        if np.linalg.norm(step) < CONVERGED:
            break
        mean = mean + step
    return np.where(present, tangents - step, np.nan)


def procrustes_variance(deviations: Array) -> float:
    """The mean squared distance from their own mean, of deviations (N, L, D). It divides by N."""
    return float(np.nansum(_mean((deviations - _mean(deviations)) ** 2)))


def asymmetry(shapes: Array, order: NDArray[np.intp], start: Array) -> Asymmetry:
    """Object symmetry: superimpose shapes (N, L, D) together with their relabelled mirror images.

    Args:
        order: (L,) each landmark's partner, or itself. A point must be missing wherever its partner is.
    """
    mirrored = shapes[:, order] * np.r_[-1, np.ones(shapes.shape[2] - 1)]
    own, images = np.split(tangent_coordinates(np.concatenate([shapes, mirrored]), start), 2)
    mean = _mean(own - images)
    return Asymmetry(float(np.linalg.norm(mean)), procrustes_variance(own - images) ** 0.5)


def group_distance(one: Array, other: Array) -> float:
    """Between the means of two groups' deviations (N, L, D) and (M, L, D), on the landmarks that both have."""
    return float(np.sqrt(np.nansum((_mean(one) - _mean(other)) ** 2)))


def procrustes_anova(groups: Sequence[Array]) -> tuple[float, float]:
    """The share R² of the squared deviations that lies between the means of groups (n, L, D), and its p-value.

    That is the share of seeded random regroupings, this one among them, whose R² is at least as large. A missing point
    stands at its mean.
    """
    groups = sorted(groups, key=len)
    sizes, whole = np.array([len(group) for group in groups]), np.concatenate(groups)
    flat = np.nan_to_num(whole - _mean(whole)).reshape(len(whole), -1)
    rng, drawn = np.random.default_rng(0), sizes[:-1].sum()

    def between(rows: NDArray[np.intp]) -> float:
        """`rows` are those of all groups but the largest, whose sum is minus theirs."""
        sums = np.array([part.sum(0) for part in np.split(flat[rows], sizes[:-2].cumsum())])
        return float(np.square([*sums, sums.sum(0)]).sum(1) @ (1 / sizes))

    found = between(np.arange(drawn))
    chance = np.array([between(rng.choice(len(flat), drawn, replace=False)) for _ in range(PERMUTATIONS)])
    as_large = (chance > found) | np.isclose(chance, found, atol=0)
    return found / float(np.square(flat).sum()), (1 + int(as_large.sum())) / (1 + PERMUTATIONS)


def principal_components(deviations: Array, count: int) -> Components:
    """The first `count` of deviations (N, L, D), by Lanczos iteration. A missing point stands at its mean."""
    from scipy.sparse.linalg import svds

    flat = np.nan_to_num(deviations).reshape(len(deviations), -1)
    scores, singular, axes = svds(flat, count, v0=np.random.default_rng(0).normal(size=min(flat.shape)))
    order = np.argsort(-singular)
    return Components(axes[order], (scores * singular)[:, order], singular[order] ** 2 / (flat**2).sum())


def _mean(values: Array) -> Array:
    """Over the items that have each value; NaN where none has."""
    count = np.isfinite(values).sum(0)
    return np.nansum(values, 0) / np.where(count > 0, count, np.nan)


def _centred(shapes: Array, present: NDArray[np.bool_]) -> Array:
    """Shapes (N, L, D) with zeros for the points that are not `present` (N, L, 1)."""
    return shapes - present * (np.einsum("nld->nd", shapes) / present.sum(1))[:, None]


def _dot(one: Array, other: Array) -> Array:
    return np.einsum("nld,nld->n", one, other)[:, None, None]
