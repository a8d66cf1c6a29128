"""How the errors of one item's estimates go together, so that fixing one point moves the others.

Reading a reviewed run folder solves its items again, so this needs neither torch nor the run's locator.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from facekit.labels.alignment import align
from facekit.labels.label_set import LabelSet
from facekit.labels.mean_shape import mean_shape
from facekit.ops.conditioning import condition

MOST_ITEMS = 500
# Errors spread over the modes of shape more evenly than shapes do, for which this would be 2.
SPECTRUM_POWER = 0.9
SIGMAS_IN_RADIUS90 = {2: 2.146, 3: 2.500}

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class ErrorMix:
    """The shares of an error's variance, which need not sum to one.

    Attributes:
        own: Shared with no other landmark.
        shape: Follows the ways in which the set's own shapes vary.
        local_shape: As `shape`, but only among landmarks within about `reach` RMS radii of the mean shape.
        near: Shared with those landmarks, in every direction.
        along: As `near`, but only along the line on which a landmark's neighbours lie.
        whole: Shared by the whole item.
        degrees_of_freedom: Of the Student t that lets a large fix widen the item's other radii.
    """

    own: float
    shape: float = 0.55
    local_shape: float = 0.25
    near: float = 0.14
    along: float = 0.14
    whole: float = 0.08
    reach: float = 0.4
    degrees_of_freedom: float = 30.0


# Fitted to held-out predictions. On a scan each point settles on its own patch, so its error is mostly its own.
MIXES = {2: ErrorMix(own=0.04), 3: ErrorMix(own=2.0, degrees_of_freedom=1000.0)}


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """A Gaussian model of one item's errors, in the frame of the set's mean shape.

    Attributes:
        mean: (L, D) of unit RMS radius; NaN for a landmark that the set does not place.
        correlation: (L D, L D), in which each landmark's own block has trace D.
    """

    mean: Floats
    correlation: Floats
    degrees_of_freedom: float

    @staticmethod
    def fit(labels: LabelSet, mix: ErrorMix | None = None) -> ErrorModel:
        mix, mean, dimension = mix or MIXES[labels.dimension], mean_shape(labels), labels.dimension
        offsets = mean[None] - mean[:, None]
        gaps = np.nan_to_num(np.linalg.norm(offsets, axis=-1), nan=1e6)
        np.fill_diagonal(gaps, 0)
        near = (1 + gaps / mix.reach) * np.exp(-gaps / mix.reach)
        near_blocks, tangents = np.kron(near, np.ones((dimension, dimension))), _tangents(offsets, gaps).ravel()
        residuals = _residuals(labels, mean)
        _, spreads, modes = np.linalg.svd(residuals, full_matrices=False)
        shape = _rescaled(modes.T * spreads**SPECTRUM_POWER @ modes, np.ones(len(mean)))
        covariance = (
            np.kron(mix.near * near + mix.whole + mix.own * np.eye(len(mean)), np.eye(dimension))
            + mix.along * dimension * near_blocks * np.outer(tangents, tangents)
            + (mix.shape + mix.local_shape * near_blocks) * shape * len(residuals) / (len(residuals) + 10)
        )
        return ErrorModel(mean, _rescaled(covariance, np.ones(len(mean))), mix.degrees_of_freedom)

    def solve(self, points: Floats, radius90: Floats, estimated: Mask, fixed: Floats) -> tuple[Floats, Floats]:
        """Condition one item's estimates on the points that a person has fixed.

        The estimates already rest on the item's other labels. So a label that is moved drags them along by
        kriging, and the rest of their error has the correlation that is left once those labels are known.

        Args:
            points: (L, D) as the job left them, with NaN where there is none.
            radius90: (L,) of those points.
            estimated: (L,) True for the points that may move.
            fixed: (L, D) the person's positions; NaN for the other landmarks.

        Returns:
            points: (L, D) with the fixed ones in place.
            radius90: (L,) NaN for the fixed ones.
        """
        dimension = points.shape[1]
        decided, placed = np.isfinite(fixed[:, 0]), np.isfinite(points[:, 0])
        solved, radii = np.where(decided[:, None], fixed, points), np.where(decided, np.nan, radius90)
        free = estimated & placed & (radius90 > 0) & np.isfinite(radius90)
        if not _can_align(points, self.mean) or not (free & ~decided).any() or not (decided & placed).any():
            return solved, radii
        turn = align(points[None], self.mean).turn[0]
        moves = ((solved - points) @ turn).ravel()
        u, k = np.repeat(free, dimension), np.repeat(placed & ~estimated, dimension)
        given = condition(self.correlation[k][:, k], self.correlation[k][:, u], moves[None, k])
        sigma = radius90[free] / SIGMAS_IN_RADIUS90[dimension]
        covariance = _rescaled(self.correlation[u][:, u] - given.explained, sigma)

        seen = np.repeat(decided[free], dimension)
        fixes = condition(covariance[seen][:, seen], covariance[seen], (moves[u] - given.shift)[:, seen])
        shift = given.shift + fixes.shift
        variance = (covariance.diagonal() - np.square(fixes.loadings).sum(0)).reshape(-1, dimension).mean(1)
        widening = (self.degrees_of_freedom + fixes.mahalanobis[0]) / (self.degrees_of_freedom + seen.sum())
        moving, rest = free & ~decided, ~decided[free]
        solved[moving] += (shift.reshape(-1, dimension) @ turn.T)[rest]
        radii[moving] = SIGMAS_IN_RADIUS90[dimension] * np.sqrt(widening * variance[rest].clip(0))
        return solved, radii

    @cached_property
    def pull(self) -> Floats:
        """(L, L) the share of one landmark's radius that goes when the other is fixed; 1 on the diagonal."""
        count, dimension = self.mean.shape
        squares = np.square(self.correlation).reshape(count, dimension, count, dimension).sum((1, 3))
        return 1 - np.sqrt(1 - (squares / squares.diagonal()).clip(0, 1))


def _can_align(shapes: Floats, mean: Floats) -> Mask:
    """(...) True for the shapes (..., L, D) that share two distinct points with the mean."""
    shared = shapes + 0 * mean
    return (np.fmax.reduce(shared, -2) > np.fmin.reduce(shared, -2)).any(-1)


def _residuals(labels: LabelSet, mean: Floats) -> Floats:
    """(M, L D) aligned departures from the mean. The largest are cut back, so that no failure shapes the model."""
    shapes = labels.points[:: len(labels) // MOST_ITEMS + 1]
    aligned = align(shapes[_can_align(shapes, mean)], mean).moved.reshape(-1, mean.size)
    if len(aligned) < 2:
        return np.zeros((0, mean.size))
    departures = np.ma.masked_invalid(aligned)
    residuals = (departures - departures.mean(0)).filled(0)
    lengths = np.linalg.norm(residuals, axis=1, keepdims=True).clip(1e-12)
    return residuals * np.minimum(1, np.median(lengths) / lengths)


def _tangents(offsets: Floats, gaps: Floats) -> Floats:
    """(L, D) the direction in which each landmark's two nearest neighbours lie; shorter if they are not in line."""
    nearest = np.argsort(gaps, axis=1)[:, 1:3]
    steps = np.nan_to_num(np.take_along_axis(offsets, nearest[..., None], axis=1))
    steps /= np.linalg.norm(steps, axis=-1, keepdims=True).clip(1e-12)
    values, vectors = np.linalg.eigh(steps.mT @ steps / 2)
    return vectors[..., -1] * (values[:, -1:] - values[:, -2:-1])


def _rescaled(covariance: Floats, sigma: Floats) -> Floats:
    """Scale each landmark's rows and columns so that its mean variance along an axis is sigma squared."""
    variance = covariance.diagonal().reshape(len(sigma), -1).mean(1)
    factor = np.repeat(sigma / np.sqrt(variance.clip(1e-18)), len(covariance) // len(sigma))
    return covariance * np.outer(factor, factor)
