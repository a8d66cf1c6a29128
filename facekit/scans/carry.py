"""Patch consensus: carry the labels of other scans onto one, through ever smaller patches."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from facekit.ops.chunks import chunk_size
from facekit.ops.patch_registration import Stiffness, register_patches
from facekit.scans.bank import Bank, Partners
from facekit.scans.kriging import gram, weigh_partners
from facekit.scans.patches import RADII, Pyramid, cut_patches
from facekit.shape.label_noise import outer

OWN_POINTS, PARTNER_POINTS = 48, 96
STIFFNESS = Stiffness(0.001, 0.02, 0.015)
ROUNDS = 2, 2, 1, 2  # for each radius
PAIRS_AT_ONCE = 768
SCOUTS, SCOUT_ROUNDS = 6, (4, 2)  # a few partners find the place at the largest radii, from each start
ELSEWHERE = 0.25  # a start this far from the first is worth a try
CLEARLY_BETTER = 0.6  # and is taken if it leaves this share of the misfit
# How partners differ from the scan: in the residuals and the strain at each radius, and in where the landmark lies.
RESIDUAL_SHARES, STRAIN_SHARES, PLACE_SHARE = (0.3, 1.0, 0.6, 4.0), (0.15, 0.1, 0.1, 0.5), 2.0


class Panel(NamedTuple):
    """Which partners are asked.

    Attributes:
        count: For each landmark.
        raw: Their anchors are labels as given. All scans then ask the same partners, so that their noise becomes one
            common error, and how much of it there is has to be found. Otherwise a scan asks those most like it.
    """

    count: int
    raw: bool = False

    @property
    def nuggets(self) -> tuple[float, ...]:
        return (0.5, 3.0, 20.0) if self.raw else (0.5,)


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


def carry(pyramid: Pyramid, starts: Tensor, partners: Partners, preference: Tensor, panel: Panel) -> Consensus:
    """Find each landmark on a scan.

    Args:
        starts: (S, L, 3) where to look. The first is used unless the surface clearly fits better from another.
        preference: (R,) inf for a scan that must be asked, -inf for one that must not, else its rank, highest first.
    """
    bank, landmarks = partners.bank, torch.arange(starts.shape[1], device=starts.device)
    merit = preference.where(bank.anchors[..., 0].isfinite(), -torch.inf)
    usable = merit > -torch.inf
    count = max(1, min(panel.count, int(usable.sum(1).max())))

    tried = (starts - starts[0]).norm(dim=-1) > ELSEWHERE
    tried[0] = True
    trial, some = tried.nonzero().T
    scouts = merit.topk(min(count, SCOUTS), dim=1).indices[some]
    asked = some, scouts, usable[some].gather(1, scouts)
    found = _descend(pyramid, starts[trial, some], bank, *asked, SCOUT_ROUNDS, panel.nuggets[:1])
    places, costs = starts.clone(), torch.full_like(starts[..., 0], torch.inf)
    places[trial, some], costs[trial, some] = found.points, found.misfit.log().mean(1).exp()
    costs[0] *= CLEARLY_BETTER
    start = places[costs.argmin(0), landmarks]

    if count < merit.shape[1] - 1 and not panel.raw:
        merit = merit.where(merit.isinf(), -partners.unlikeness(pyramid, start))
    chosen = merit.topk(count, dim=1).indices
    found = _descend(pyramid, start, bank, landmarks, chosen, usable.gather(1, chosen), ROUNDS, panel.nuggets)

    offsets = bank.offsets.where(usable[..., None], torch.nan)
    mean, seen = offsets.nanmean(1).nan_to_num(), offsets[..., 0].isfinite().sum(1, keepdim=True).clamp(min=1)
    doubt = _scatter((offsets - mean[:, None]).nan_to_num(), seen.pow(-2.0) * torch.ones_like(offsets[..., 0]))
    return found._replace(points=found.points + mean, covariance=found.covariance + doubt)


def _descend(
    pyramid: Pyramid,
    start: Tensor,
    bank: Bank,
    landmarks: Tensor,
    partners: Tensor,
    valid: Tensor,
    schedule: Sequence[int],
    nuggets: Sequence[float],
) -> Consensus:
    """Register at each radius in turn. All partners (B, K) start each level at the consensus of the one before."""
    pair_bytes = 4 * OWN_POINTS * PARTNER_POINTS
    step = chunk_size(start.device, pair_bytes * partners.shape[1], PAIRS_AT_ONCE // partners.shape[1])
    if len(start) > step:
        chunks = zip(*(part.split(step) for part in (start, landmarks, partners, valid)), strict=True)
        parts = [_descend(pyramid, first, bank, *rest, schedule, nuggets) for first, *rest in chunks]
        return Consensus(*map(torch.cat, zip(*parts, strict=True)))
    eye, which = torch.eye(3, device=start.device), (landmarks[:, None], partners)
    answered = valid.any(1) & start.isfinite().all(-1)
    valid = valid | ~answered[:, None]
    centre, linear, anchors = start.nan_to_num(), eye.expand(*partners.shape, 3, 3), bank.anchors[which].nan_to_num()
    covariance = _scatter(anchors - centre[:, None], valid / valid.sum(1, keepdim=True))
    likeness, total, levels = centre.new_zeros(()), 0.0, []
    for level, (radius, rounds) in enumerate(zip(RADII, schedule, strict=False)):
        own = cut_patches(pyramid.cloud(level, centre), centre, radius, OWN_POINTS)
        others = bank.patches[level, ..., :PARTNER_POINTS][which].to(own)
        found = register_patches(own, others, linear, STIFFNESS, rounds)
        linear = found.linear
        votes = centre[:, None] - radius * torch.linalg.solve_ex(linear, found.shift)[0]
        differences = [(RESIDUAL_SHARES[level], found.residuals), (STRAIN_SHARES[level], (linear - eye).flatten(2))]
        if level == len(RADII) - 1:
            differences.append((PLACE_SHARE, anchors - votes))
        for share, difference in differences:
            likeness, total = likeness + share * gram(difference, valid), total + share
        weights = weigh_partners(votes, likeness / total, found.misfit, valid, nuggets)
        centre = (weights[..., None] * votes).sum(1)
        shares = weights.clamp(min=0) / weights.clamp(min=0).sum(1, keepdim=True)
        slack = (shares[..., None, None] * found.slack).sum(1)
        covariance = slack @ covariance @ slack.mT + _scatter(votes - centre[:, None], shares)
        levels.append((torch.stack([(shares * found.misfit).sum(1), found.mass]), slack))
    figures, slacks = (torch.stack(parts, -1) for parts in zip(*levels, strict=True))
    looseness = torch.linalg.matrix_norm(slacks, 2, (1, 2))
    points = centre.where(answered[:, None], torch.nan)
    return Consensus(points, covariance, *figures, looseness, valid.sum(1) * answered)


def _scatter(offsets: Tensor, weights: Tensor) -> Tensor:
    return (weights[..., None, None] * outer(offsets)).sum(1)
