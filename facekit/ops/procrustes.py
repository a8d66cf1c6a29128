"""Weighted similarity fits between point sets, in any dimension."""

from typing import NamedTuple

import torch
from torch import Tensor


class Similarity(NamedTuple):
    """x -> scale * x @ rotation + shift, for row vectors x.

    Attributes:
        rotation: (..., D, D) orthogonal.
        scale: (...).
        shift: (..., D).
    """

    rotation: Tensor
    scale: Tensor
    shift: Tensor

    def __call__(self, points: Tensor) -> Tensor:
        """Move points (..., P, D)."""
        return self.scale[..., None, None] * (points @ self.rotation) + self.shift[..., None, :]

    def inverse(self) -> Similarity:
        back = self.rotation.mT
        return Similarity(back, 1 / self.scale, -(self.shift[..., None, :] @ back)[..., 0, :] / self.scale[..., None])


def fit_similarity(
    source: Tensor, target: Tensor, weights: Tensor | None = None, *, scaling: bool = True, reflection: bool = False
) -> Similarity:
    """Find the least-squares similarity from source to target (Umeyama). Leading dimensions broadcast.

    Args:
        source: (..., P, D); a point with a NaN, here or in `target`, takes no part.
        target: (..., P, D).
        weights: (..., P) not negative.
        scaling: If False, the scale is 1.
        reflection: Allow a mirror image where it fits better.
    """
    source, target = torch.broadcast_tensors(source, target)
    share = (source.isfinite() & target.isfinite()).all(-1).to(source.dtype)
    if weights is not None:
        share = share * weights
    tiny = torch.finfo(source.dtype).tiny
    share = (share / share.sum(-1, keepdim=True).clamp(min=tiny))[..., None]
    source, target = source.nan_to_num(), target.nan_to_num()
    source_mean, target_mean = (share * source).sum(-2, keepdim=True), (share * target).sum(-2, keepdim=True)
    source, target = source - source_mean, target - target_mean
    u, singular, vt = torch.linalg.svd((share * source).mT @ target)
    signs = torch.ones_like(singular)
    if not reflection:
        signs[..., -1] = torch.linalg.det(u @ vt).sign()
    rotation = (u * signs[..., None, :]) @ vt
    spread = (share * source.square()).sum((-2, -1))
    scale = torch.ones_like(spread)
    if scaling:
        scale = torch.where(spread > tiny, (singular * signs).sum(-1) / spread, scale)
    return Similarity(rotation, scale, (target_mean - scale[..., None, None] * (source_mean @ rotation))[..., 0, :])


def fit_similarity_robustly(
    source: Tensor, target: Tensor, *, scaling: bool = True, reflection: bool = False, rounds: int = 8
) -> Similarity:
    """As `fit_similarity`, reweighted so that points far beyond the median residual count for little."""
    fit = fit_similarity(source, target, scaling=scaling, reflection=reflection)
    for _ in range(rounds):
        squares = (fit(source) - target).square().sum(-1)
        typical = squares.nanmedian(-1, keepdim=True).values.clamp(min=torch.finfo(source.dtype).tiny)
        weights = (1 + squares / (4 * typical)).pow(-2).nan_to_num()
        fit = fit_similarity(source, target, weights, scaling=scaling, reflection=reflection)
    return fit


def mean_shape(shapes: Tensor, *, scaling: bool = True, reflection: bool = False, rounds: int = 4) -> Tensor:
    """The generalised Procrustes median of shapes (N, L, D) with NaN for missing points.

    Returns:
        (L, D) centred, with the pose and size of the most complete shape; NaN for a landmark that cannot be placed.
    """
    present = shapes.isfinite().all(-1)
    mean = shapes[present.sum(-1).argmax()]
    for _ in range(rounds):
        anchored = (present & mean.isfinite().all(-1)).sum(-1) >= shapes.shape[-1]
        if not anchored.any():
            break
        aligned = fit_similarity(shapes[anchored], mean, scaling=scaling, reflection=reflection)(shapes[anchored])
        median = aligned.nanquantile(0.5, dim=0) if len(aligned) < 100 else aligned.nanmedian(0).values
        mean = fit_similarity(median, mean, scaling=scaling)(median)
    return mean - mean.nanmean(0)
