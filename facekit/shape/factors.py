"""A factor model of shapes that predicts each point from the others, unmoved by slips among them.

A shape is `mean + factors @ z + noise`, with z standard normal and the noise independent between landmarks.
Shapes are aligned beforehand and have a radius near 1; what is left of their pose is a few more factors.
"""

from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor

MOST_FACTORS = 40
ROUNDS = 6
CHUNK_POINTS = 16_000
HALF_WEIGHT = 12.0  # the squared Mahalanobis distance at which a point has lost half its weight
SMOOTH_SHAPES = 4.0  # the smooth prior counts as this many shapes
SMOOTH_LENGTH, SMOOTH_NODES = 0.7, 48


class Factors(NamedTuple):
    """The model.

    Attributes:
        mean: (L, D).
        factors: (L, D, K).
        noise: (L, D, D) covariances.
    """

    mean: Tensor
    factors: Tensor
    noise: Tensor


class Offsets(NamedTuple):
    """Labels less their predictions.

    Attributes:
        offset: (N, L, D); NaN where there is no label or no prediction.
        spread: (N, L) the variance to expect of it, up to a factor for each landmark.
    """

    offset: Tensor
    spread: Tensor


def trust(squares: Tensor) -> Tensor:
    """A point's weight, from its squared Mahalanobis distance; 0 for NaN."""
    return (1 / (1 + (squares / HALF_WEIGHT) ** 2)).nan_to_num()


def pose_factors(shape: Tensor) -> Tensor:
    """(L, D, K) the directions in which a shift, a small turn and a change of size move a shape (L, D)."""
    axes = torch.eye(shape.shape[1], dtype=shape.dtype, device=shape.device)
    turns = [shape @ (a.outer(b) - b.outer(a)) for a, b in combinations(axes, 2)]
    return torch.stack([*(axis.expand_as(shape) for axis in axes), *turns, shape], -1)


def smooth_modes(shape: Tensor) -> Tensor:
    """(M, L, D) smooth deformations of a shape (L, D), whose squares sum to a Gaussian kernel (Nystrom's method)."""
    nodes, distances = [0], torch.full_like(shape[:, 0], torch.inf)
    for _ in range(min(len(shape), SMOOTH_NODES) - 1):
        distances = distances.minimum((shape - shape[nodes[-1]]).norm(dim=-1))
        nodes.append(int(distances.argmax()))
    kernel = torch.exp(-0.5 * (torch.cdist(shape[nodes], shape) / SMOOTH_LENGTH) ** 2)
    values, vectors = torch.linalg.eigh(kernel[:, nodes])
    fields = (vectors / values.sqrt()).T[values > 1e-8 * values[-1]] @ kernel
    return (fields[:, None, :, None] * torch.eye(shape.shape[1]).to(shape)[:, None]).flatten(0, 1)


def fit_factors(offsets: Tensor, noise: Tensor, shape: Tensor, smooth: Tensor) -> Factors:
    """Take the directions in which offsets (N, L, D) from `shape` (L, D) vary more than `noise` explains.

    A few shapes span few of the real directions, so the `smooth_modes` are added as `SMOOTH_SHAPES` more. The
    covariance itself is formed only if it is the smaller square, so the cost is linear in many landmarks.
    """
    mean, root = offsets.mean(0), torch.linalg.cholesky(noise)
    centred = offsets - mean
    rows = torch.cat([centred, smooth * (SMOOTH_SHAPES * centred.square().mean()).sqrt()])
    rows = torch.einsum("lab,nlb->nla", root.inverse(), rows).flatten(1) / (len(offsets) + SMOOTH_SHAPES) ** 0.5
    wide = len(rows) < rows.shape[1]
    values, vectors = torch.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    rank = min(max(int((values > 1).sum()), 1), MOST_FACTORS)
    values, vectors = values[-rank:].clamp(min=1), vectors[:, -rank:]
    kept = (rows.T @ vectors / values.sqrt() if wide else vectors) * (values - 1).sqrt()
    return Factors(mean, torch.cat([root @ kept.reshape(*shape.shape, -1), pose_factors(shape)], -1), noise)


def predict_from_others(model: Factors, offsets: Tensor, weights: Tensor) -> Offsets:
    """Leave each point of offsets (N, L, D) out in turn, in closed form, starting from weights (N, L).

    A point's noise is divided by its weight, and the weights follow the residuals for `ROUNDS` rounds.
    """
    root = torch.linalg.cholesky(model.noise)
    factors = root.inverse() @ model.factors
    landmarks, dimension, rank = factors.shape
    outer, step = (factors.mT @ factors).flatten(1), max(1, CHUNK_POINTS // landmarks)
    prior, identity = torch.eye(rank).to(offsets), torch.eye(dimension).to(offsets)
    parts = []
    for chunk, weight in zip(offsets.split(step), weights.split(step), strict=True):
        white = torch.einsum("lab,nlb->nla", root.inverse(), chunk - model.mean)
        weight = weight * white[..., 0].isfinite()
        for _ in range(ROUNDS):
            posterior = torch.linalg.inv(prior + (weight @ outer).unflatten(1, (rank, rank)))
            information = (weight[..., None] * white.nan_to_num()).flatten(1) @ factors.flatten(0, 1)
            misfit = white - torch.einsum("lak,nk->nla", factors, (posterior @ information[..., None])[..., 0])
            fitted = (factors @ posterior.transpose(0, 1).flatten(1)).view(landmarks, -1, rank) @ factors.mT
            fitted = fitted.view(landmarks, dimension, -1, dimension).permute(2, 0, 1, 3)
            without = torch.linalg.inv(identity - weight[..., None, None] * fitted)
            offset, covariance = without @ misfit[..., None], identity + without @ fitted
            weight = trust((offset * torch.linalg.solve(covariance, offset)).sum((-2, -1)))
        parts.append(((root @ offset)[..., 0], covariance.diagonal(dim1=-2, dim2=-1).mean(-1)))
    return Offsets(*(torch.cat(part) for part in zip(*parts, strict=True)))
