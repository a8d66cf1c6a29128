"""Weigh noisy labels against an independent estimate, in any dimension.

A label is the true position plus its landmark's Gaussian noise or, rarely, a slip. The estimate is the true position
plus an error of known covariance that is, rarely, much larger than stated. All items must be in one frame and unit
(aligned to a mean shape, say), because a landmark's noise has a direction.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from facekit.shape.covariances import clip_variances, outer, trace

MISS_SHARE, MISS_FACTOR = 0.04, 4.0  # how often the estimate is far off, and its variance then
SLIP_SHARE, SLIP_PRIOR_POINTS = 0.02, 50
SLIP_FACTORS = 9.0, 50.0  # bounds on a slip's variance, in variances of an ordinary disagreement
POOLED_POINTS = 20  # each landmark's noise is drawn toward that of all, as if by this many labels
LEAST_NOISE = 0.02  # as a share of the variance of the disagreement
FREE = 1e4  # the estimate's variance along a sliding point's curve, in slip variances
ROUNDS, FITTED_POINTS, CHUNK_POINTS = 8, 100_000, 50_000


class NoiseModel(NamedTuple):
    """How a set's labels err.

    Attributes:
        covariance: (L, D, D) of the labels that are not slips; or (N, L, D, D), to give each label its own.
        slip_share: ().
        slip_variance: () of a slip, along each axis.
    """

    covariance: Tensor
    slip_share: Tensor
    slip_variance: Tensor


class Posterior(NamedTuple):
    """Where each point is, given its label and its estimate. Every entry is NaN where one of those is missing.

    Attributes:
        position: (N, L, D) the mean.
        covariance: (N, L, D, D).
        slip: (N, L) the weight that the mean gives to a slip.
    """

    position: Tensor
    covariance: Tensor
    slip: Tensor


def fit_noise(labels: Tensor, estimate: Tensor, covariance: Tensor, tangents: Tensor | None = None) -> NoiseModel:
    """Take for label noise what the estimate's own error leaves unexplained of the disagreement.

    Args:
        labels: (N, L, D) NaN where missing.
        estimate: (N, L, D) made without the label that it is compared with; NaN where missing.
        covariance: (N, L, D, D) of the estimate's error.
        tangents: (N, L, D) the unit direction of the curve at a sliding point, zero at a fixed one. Only the part
            of a disagreement across the curve counts.
    """
    rows = slice(None, None, -(-labels[..., 0].numel() // FITTED_POINTS))
    gap, covariance, along, seen = _prepare(
        labels[rows], estimate[rows], covariance[rows], None if tangents is None else tangents[rows]
    )
    dimension = gap.shape[-1]
    eye = torch.eye(dimension).to(gap)
    across = eye - along
    freedom = trace(across)
    squares = (gap.square().sum(-1) / freedom).where(seen, torch.nan)
    least = torch.finfo(gap.dtype).eps * trace(covariance).mean()
    usual = (1.4 * squares.nanmedian()).nan_to_num().clamp(min=least)
    own = (1.4 * squares.nanmedian(0).values).fmax(usual / 4)
    model = NoiseModel(own[:, None, None] * eye, gap.new_tensor(SLIP_SHARE), SLIP_FACTORS[0] * usual)
    excess = outer(gap) - across @ covariance @ across
    excess = excess + along * (trace(excess) / freedom)[..., None, None]
    for _ in range(ROUNDS):
        chance = _mixture(gap, covariance, along, model)[0].softmax(0) * seen
        precision = trace(covariance + model.covariance).pow(-2)
        weights = chance[0] * precision / ((precision * seen).sum(0) / seen.sum(0)).nan_to_num(1.0)
        total = torch.einsum("nl,nlab->lab", weights, excess)
        pooled = (trace(total).sum() / dimension / weights.sum().clamp(min=1e-6)).clamp(min=0)
        alone = (trace(total) / dimension / weights.sum(0).clamp(min=1e-6)).clamp(min=0)
        prior = POOLED_POINTS * (pooled + alone)[:, None, None] / 2 * eye
        noise = (total + prior) / (weights.sum(0) + POOLED_POINTS)[:, None, None]
        slips = chance[2:].sum(0)
        model = NoiseModel(
            clip_variances(noise, LEAST_NOISE * usual),
            (slips.sum() + SLIP_SHARE * SLIP_PRIOR_POINTS) / (seen.sum() + SLIP_PRIOR_POINTS),
            ((slips * squares).nansum() / slips.sum().clamp(min=1)).clamp(*(f * usual for f in SLIP_FACTORS)),
        )
    return model


def posterior(
    labels: Tensor,
    estimate: Tensor,
    covariance: Tensor,
    noise: NoiseModel,
    tangents: Tensor | None = None,
    evidence: Tensor | None = None,
) -> Posterior:
    """Weigh each label against its estimate. Arguments are as for `fit_noise`; a sliding point moves only across.

    Args:
        evidence: (N, L) the log likelihood ratio for a slip, from whatever else is known.
    """
    own = noise.covariance.expand_as(covariance)
    parts = []
    for rows in torch.arange(len(labels)).split(max(1, CHUNK_POINTS // labels.shape[1])):
        gap, error, along, seen = _prepare(
            labels[rows], estimate[rows], covariance[rows], None if tangents is None else tangents[rows]
        )
        odds, errors, spreads = _mixture(gap, error, along, noise._replace(covariance=own[rows]))
        if evidence is not None:
            odds[2:] += evidence[rows]
        chance = odds.softmax(0)
        mean = (chance[..., None] * errors).sum(0)
        spread = (chance[..., None, None] * (spreads + outer(errors - mean))).sum(0)
        found = labels[rows] - mean, spread, chance[2:].sum(0)
        parts.append([part.where(seen.view(*seen.shape, *[1] * (part.ndim - 2)), torch.nan) for part in found])
    return Posterior(*map(torch.cat, zip(*parts, strict=True)))


def _prepare(
    labels: Tensor, estimate: Tensor, covariance: Tensor, tangents: Tensor | None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The disagreement across curves, its covariance, the projection on the curves, and where all are known."""
    gap = labels - estimate
    seen = gap.isfinite().all(-1) & covariance.isfinite().flatten(-2).all(-1)
    along = torch.zeros_like(covariance) if tangents is None else outer(tangents.nan_to_num())
    gap = gap.where(seen[..., None], 0)
    filler = trace(covariance).nanmedian().nan_to_num(1.0) * torch.eye(gap.shape[-1]).to(gap)
    return gap - (along @ gap[..., None])[..., 0], covariance.where(seen[..., None, None], filler), along, seen


def _mixture(gap: Tensor, error: Tensor, along: Tensor, noise: NoiseModel) -> tuple[Tensor, Tensor, Tensor]:
    """Explain each disagreement in four ways: by noise, a missed estimate, a slip, or both of the last two.

    Returns:
        For each way (4, N, L, ...): its log odds, the label's error, and the covariance of that.
    """
    eye = torch.eye(gap.shape[-1]).to(gap)
    good = (eye - along) @ noise.covariance @ (eye - along) + along @ noise.covariance @ along
    reach = gap.square().mean(-1).clamp(min=noise.slip_variance)  # no distance is too far for a slip
    slipped = good + reach[..., None, None] * (eye - along)
    label = torch.stack([good, good, slipped, slipped])
    total = label + torch.stack([error, MISS_FACTOR * error] * 2) + FREE * noise.slip_variance * along
    shares = torch.outer(
        torch.stack([1 - noise.slip_share, noise.slip_share]), gap.new_tensor([1 - MISS_SHARE, MISS_SHARE])
    )
    precision = total.inverse()
    weighted = precision @ gap[..., None]
    squares = (gap * weighted[..., 0]).sum(-1)
    odds = shares.view(4, 1, 1).log() - (squares + total.logdet()) / 2
    return odds, (label @ weighted)[..., 0], label - label @ precision @ label
