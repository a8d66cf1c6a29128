"""Register a scan's patches to those of its partners, through ever smaller radii."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from facekit.ops.chunks import chunk_size
from facekit.ops.patch_registration import FALLOFF, Stiffness, register_patches
from facekit.scans.consensus.bank import Bank
from facekit.scans.consensus.kriging import gram, weigh_partners
from facekit.scans.consensus.patches import RADII, Pyramid, cut_patches
from facekit.shape.covariances import outer


class Level(NamedTuple):
    """The registration at one of `RADII`.

    Attributes:
        residual_share, strain_share: How much each tells of the way in which a partner differs from the scan.
    """

    residual_share: float
    strain_share: float
    rounds: int
    own_points: int = 48
    partner_points: int = 96
    falloff: float = FALLOFF


# The first level is the widest, because it alone places a landmark along a featureless stretch.
LEVELS = Level(0.3, 0.15, 2, 96, 144, 1.0), Level(1.0, 0.1, 2), Level(0.6, 0.1, 1), Level(4.0, 0.5, 2)
PLACE_SHARE = 2.0  # of where the landmark lies on the whole object, beside those shares
STIFFNESS = Stiffness(0.001, 0.02, 0.015)
PAIRS_AT_ONCE, PAIR_BYTES = 768, 1 << 16


class Consensus(NamedTuple):
    """Where other scans put the landmarks of one.

    Attributes:
        points: (L, 3) NaN for a landmark that no other scan has.
        covariance: (L, 3, 3) of the error, as far as the partners' disagreement shows it.
        misfit: (L, levels) of the better partners.
        mass: (L, levels) how much surface there is around the point.
        slack: (L, levels) the share of an error that the surface could not remove, in the worst direction.
        partners: (L,) how many scans took part.
    """

    points: Tensor
    covariance: Tensor
    misfit: Tensor
    mass: Tensor
    slack: Tensor
    partners: Tensor


def coarse_to_fine_icp(
    pyramid: Pyramid,
    start: Tensor,
    bank: Bank,
    landmarks: Tensor,
    partners: Tensor,
    valid: Tensor,
    schedule: Sequence[Level],
    nuggets: Sequence[float],
) -> Consensus:
    """Register at each radius in turn. All partners (B, K) start each level at the consensus of the one before."""
    step = chunk_size(start.device, PAIR_BYTES * partners.shape[1], PAIRS_AT_ONCE // partners.shape[1])
    if len(start) > step:
        chunks = zip(*(part.split(step) for part in (start, landmarks, partners, valid)), strict=True)
        parts = [
            coarse_to_fine_icp(pyramid, at, bank, some, asked, mask, schedule, nuggets)
            for at, some, asked, mask in chunks
        ]
        return Consensus(*map(torch.cat, zip(*parts, strict=True)))
    eye, which = torch.eye(3, device=start.device), (landmarks[:, None], partners)
    answered = valid.any(1) & start.isfinite().all(-1)
    valid = valid | ~answered[:, None]
    centre, linear, anchors = start.nan_to_num(), eye.expand(*partners.shape, 3, 3), bank.anchors[which].nan_to_num()
    covariance = scatter(anchors - centre[:, None], valid / valid.sum(1, keepdim=True))
    likeness, total, levels = centre.new_zeros(()), 0.0, []
    for number, (radius, level) in enumerate(zip(RADII, schedule, strict=False)):
        own = cut_patches(pyramid.cloud(number, centre), centre, radius, level.own_points)
        others = bank.patches[number, ..., : level.partner_points][which].to(own)
        found = register_patches(own, others, linear, STIFFNESS, level.rounds, level.falloff)
        linear = found.linear
        votes = centre[:, None] - radius * torch.linalg.solve_ex(linear, found.shift)[0]
        differences = [(level.residual_share, found.residuals), (level.strain_share, (linear - eye).flatten(2))]
        if number == len(RADII) - 1:
            differences.append((PLACE_SHARE, anchors - votes))
        for share, difference in differences:
            likeness, total = likeness + share * gram(difference, valid), total + share
        weights = weigh_partners(votes, likeness / total, found.misfit, valid, nuggets)
        centre = (weights[..., None] * votes).sum(1)
        shares = weights.clamp(min=0) / weights.clamp(min=0).sum(1, keepdim=True)
        slack = (shares[..., None, None] * found.slack).sum(1)
        covariance = slack @ covariance @ slack.mT + scatter(votes - centre[:, None], shares)
        levels.append(((shares * found.misfit).sum(1), found.mass, slack))
    misfit, mass, slacks = (torch.stack(parts, -1) for parts in zip(*levels, strict=True))
    looseness = torch.linalg.matrix_norm(slacks, 2, (1, 2))
    points = centre.where(answered[:, None], torch.nan)
    return Consensus(points, covariance, misfit, mass, looseness, valid.sum(1) * answered)


def scatter(offsets: Tensor, weights: Tensor) -> Tensor:
    """(B, 3, 3) the sum of the outer products of offsets (B, K, 3), by weights (B, K)."""
    return (weights[..., None, None] * outer(offsets)).sum(1)
