"""Batches of small covariance matrices (..., D, D), one for each point."""

import torch
from torch import Tensor

from facekit.ops.procrustes import Similarity

NORMAL_90 = 1.2815515655446004


def trace(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1).sum(-1)


def outer(vectors: Tensor) -> Tensor:
    return vectors[..., :, None] * vectors[..., None, :]


def clip_variances(covariance: Tensor, least: Tensor | None = None, most: Tensor | None = None) -> Tensor:
    """Bound the variance of symmetric matrices (..., D, D) in every direction; the bounds broadcast to (..., D)."""
    variances, axes = torch.linalg.eigh(covariance)
    return (axes * variances.clamp(least, most)[..., None, :]) @ axes.mT


def square_root(covariance: Tensor) -> Tensor:
    """The symmetric root. Unlike Cholesky's, it treats all axes alike."""
    if covariance.shape[-1] != 2:
        variances, axes = torch.linalg.eigh(covariance)
        return (axes * variances.sqrt()[..., None, :]) @ axes.mT
    xx, xy, _, yy = covariance.flatten(-2).unbind(-1)
    area = (xx * yy - xy * xy).sqrt()[..., None, None]
    return (covariance + area * torch.eye(2).to(covariance)) / ((xx + yy)[..., None, None] + 2 * area).sqrt()


def transformed(covariance: Tensor, motion: Similarity) -> Tensor:
    """The covariances (N, L, D, D) of points that the similarities (N) have moved."""
    linear = (motion.rotation * motion.scale[:, None, None])[:, None]
    return linear.mT @ covariance @ linear


def _chi_square(covariance: Tensor) -> tuple[Tensor, Tensor]:
    """The mean of a Gaussian's squared length, and the degrees of freedom of the chi-square most like it."""
    total = trace(covariance)
    shape = covariance / total.clamp(min=torch.finfo(total.dtype).tiny)[..., None, None]
    return total, 1 / shape.square().sum((-2, -1)).clamp(min=1 / covariance.shape[-1])


def radius90(covariance: Tensor) -> Tensor:
    """The radius (...) that holds nine tenths of a Gaussian (..., D, D), within 2% (Wilson and Hilferty)."""
    total, freedom = _chi_square(covariance)
    spread = 2 / (9 * freedom)
    return (total * (1 - spread + NORMAL_90 * spread.sqrt()) ** 3).sqrt()


def mean_length(covariance: Tensor) -> Tensor:
    """The mean distance (...) of a Gaussian (..., D, D) from its centre, within 3%."""
    total, freedom = _chi_square(covariance)
    return (2 * total / freedom).sqrt() * (torch.lgamma((freedom + 1) / 2) - torch.lgamma(freedom / 2)).exp()
