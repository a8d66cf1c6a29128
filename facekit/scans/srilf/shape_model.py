"""A Gaussian model of landmark shapes in any dimension, which completes a partial set in any pose."""

from typing import NamedTuple

import torch
from torch import Tensor

from facekit.ops.conditioning import condition
from facekit.ops.procrustes import Similarity, fit_similarity, fit_similarity_robustly, mean_shape

# The prior, in RMS radii of the mean shape. It weighs as much as PRIOR_SHAPES shapes.
PRIOR_SHAPES = 4
PRIOR_BEND, PRIOR_REACH, PRIOR_OWN = 0.08, 0.8, 0.03
SIZE_SPREAD = 0.05
POSE_SPREAD = 10.0


class Completion(NamedTuple):
    """Shapes given some of their points, in the model's frame.

    Attributes:
        pose: From the given points' frame to the model's.
        mean: (B, L, D) the most likely shape.
        covariance: (B, L, D, L, D) around it, with what is unknown of the pose.
        distance: (B,) squared Mahalanobis distance of the given points.
    """

    pose: Similarity
    mean: Tensor
    covariance: Tensor
    distance: Tensor

    @property
    def marginals(self) -> Tensor:
        """(B, L, D, D) each landmark's own covariance."""
        return self.covariance.diagonal(dim1=1, dim2=3).permute(0, 3, 1, 2)


class GaussianShape(NamedTuple):
    """Shapes after a rigid alignment, so that size is one of the ways in which they vary. Use float64.

    Attributes:
        mean: (L, D) centred.
        covariance: (L D, L D), with a vast variance along the small rigid motions: conditioning then solves for
            the pose too, and a motion costs nothing.
    """

    mean: Tensor
    covariance: Tensor

    @staticmethod
    def fit(shapes: Tensor, mean: Tensor | None = None) -> GaussianShape:
        """Estimate the model from shapes (N, L, D) with NaN for missing points, around `mean` if it is given.

        The sample covariance is shrunk towards smooth bending, so that a few shapes, or one, give a usable model.
        Missing points are filled by expectation-maximisation.
        """
        mean = mean_shape(shapes, scaling=False) if mean is None else mean
        count, dimension = mean.shape
        shapes = shapes[shapes.isfinite().all(-1).sum(1) >= min(count, dimension)]
        square_size, eye = mean.square().sum(1).mean(), torch.eye(dimension).to(mean)
        near = torch.exp(-torch.cdist(mean, mean).square() / (2 * PRIOR_REACH**2 * square_size))
        prior = square_size * torch.kron(PRIOR_BEND**2 * near + PRIOR_OWN**2 * torch.eye(count).to(mean), eye)
        first, second = torch.triu_indices(dimension, dimension, 1)
        turns = mean.T[first, :, None] * eye[second, None] - mean.T[second, :, None] * eye[first, None]
        shifts = square_size.sqrt() * eye[:, None].expand(-1, count, -1)
        motions = torch.cat([POSE_SPREAD * turns, POSE_SPREAD * shifts, SIZE_SPREAD * mean[None]]).flatten(1)
        always = motions.T @ motions

        residuals = (fit_similarity_robustly(shapes, mean, scaling=False)(shapes) - mean).flatten(1)
        patterns, pattern = residuals.isfinite().unique(dim=0, return_inverse=True)
        covariance = prior
        for _ in range(1 if patterns.all() else 8):
            scatter = PRIOR_SHAPES * prior
            for number, seen in enumerate(patterns):
                update = condition(covariance[seen][:, seen], covariance[seen], residuals[pattern == number][:, seen])
                filled = update.shift
                scatter = scatter + filled.T @ filled + len(filled) * (covariance - update.explained)
            covariance = scatter / (len(residuals) + PRIOR_SHAPES)
        return GaussianShape(mean, (covariance + covariance.T) / 2 + always)

    def complete(self, points: Tensor, noise: Tensor) -> Completion:
        """Infer whole shapes from points (B, L, D), NaN where unknown, whose errors have variance `noise` (B, L).

        The given points have to fix the pose: D of them, or more, that span it.
        """
        count, dimension = self.mean.shape
        pose = fit_similarity(points, self.mean, scaling=False)
        residuals = (pose(points) - self.mean).flatten(1)
        seen = residuals.isfinite()
        rows = self.covariance * seen[:, :, None]
        diagonal = torch.where(seen, noise.repeat_interleave(dimension, -1), 1)
        update = condition(rows * seen[:, None] + diagonal.diag_embed(), rows, residuals.nan_to_num()[:, None])
        return Completion(
            pose,
            self.mean + update.shift.view(-1, count, dimension),
            (self.covariance - update.explained).view(-1, count, dimension, count, dimension),
            update.mahalanobis[:, 0],
        )

    def length_variances(self) -> Tensor:
        """(L, L) the variance of the distance between each two landmarks, to first order."""
        count, dimension = self.mean.shape
        along = torch.nn.functional.normalize(self.mean[:, None] - self.mean, dim=-1)
        blocks = self.covariance.view(count, dimension, count, dimension).permute(0, 2, 1, 3)
        own = blocks.diagonal().permute(2, 0, 1)
        return torch.einsum("pqd,pqde,pqe->pq", along, own[:, None] + own - 2 * blocks, along)
