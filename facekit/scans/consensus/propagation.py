"""Patch consensus: choose where to look and whom to ask, and carry the labels of other scans onto one."""

from typing import NamedTuple

import torch
from torch import Tensor

from facekit.scans.consensus.bank import Partners
from facekit.scans.consensus.coarse_to_fine import LEVELS, Consensus, Level, coarse_to_fine_icp, scatter
from facekit.scans.consensus.patches import Pyramid

SCOUTS, SCOUTING = 6, (Level(0.3, 0.15, 4), LEVELS[1])
ELSEWHERE = 0.25  # a start this far from the first is worth a try
CLEARLY_BETTER = 0.6  # and is taken if it leaves this share of the misfit


class Panel(NamedTuple):
    """Which partners are asked.

    Attributes:
        size: How many for each landmark.
        raw: Their anchors are labels as given. All scans then ask the same partners, so that their noise becomes one
            common error, and how much of it there is has to be found. Otherwise a scan asks those most like it.
    """

    size: int
    raw: bool = False

    @property
    def nuggets(self) -> tuple[float, ...]:
        return (0.5, 3.0, 20.0) if self.raw else (0.5,)


def carry(pyramid: Pyramid, starts: Tensor, partners: Partners, preference: Tensor, panel: Panel) -> Consensus:
    """Find each landmark on a scan.

    Args:
        starts: (S, L, 3) where to look, the likeliest place first.
        preference: (R,) inf for a scan that must be asked, -inf for one that must not, else its rank, highest first.
    """
    bank, landmarks = partners.bank, torch.arange(starts.shape[1], device=starts.device)
    merit = preference.where(bank.anchors[..., 0].isfinite(), -torch.inf)
    usable = merit > -torch.inf
    count = max(1, min(panel.size, int(usable.sum(1).max())))
    start = _scout(pyramid, starts, partners, merit, min(count, SCOUTS), panel)
    if count < merit.shape[1] - 1 and not panel.raw:
        merit = merit.where(merit.isinf(), -partners.unlikeness(pyramid, start))
    chosen = merit.topk(count, dim=1).indices
    found = coarse_to_fine_icp(pyramid, start, bank, landmarks, chosen, usable.gather(1, chosen), LEVELS, panel.nuggets)

    offsets = bank.offsets.where(usable[..., None], torch.nan)
    mean, seen = offsets.nanmean(1).nan_to_num(), offsets[..., 0].isfinite().sum(1, keepdim=True).clamp(min=1)
    doubt = scatter((offsets - mean[:, None]).nan_to_num(), seen.pow(-2.0) * torch.ones_like(offsets[..., 0]))
    return found._replace(points=found.points + mean, covariance=found.covariance + doubt)


def _scout(pyramid: Pyramid, starts: Tensor, partners: Partners, merit: Tensor, count: int, panel: Panel) -> Tensor:
    """(L, 3) the rough place of each landmark, by the few scans that are most like this one on the whole.

    Where those have a landmark elsewhere than the first start, as one species of many may, their place comes first.
    Any other start wins only if the surface clearly fits better from there.
    """
    bank, landmarks = partners.bank, torch.arange(starts.shape[1], device=starts.device)
    merit, scouts = merit.where(merit.isinf(), -partners.unlikeness(pyramid, starts[0]).mean(0)).topk(count, dim=1)
    valid, theirs = merit > -torch.inf, bank.anchors[landmarks[:, None], scouts]
    apart = ((theirs[:, None] - theirs[:, :, None]).norm(dim=-1).nan_to_num() * valid[:, None]).sum(-1)
    medoid = theirs[landmarks, apart.where(valid, torch.inf).argmin(1)]
    elsewhere = ((medoid - starts[0]).norm(dim=-1) > ELSEWHERE) & valid[:, 0]
    starts = torch.cat([medoid.where(elsewhere[:, None], starts[0])[None], starts])

    tried = (starts - starts[0]).norm(dim=-1) > ELSEWHERE
    tried[0] = True
    trial, some = tried.nonzero().T
    found = coarse_to_fine_icp(
        pyramid, starts[trial, some], bank, some, scouts[some], valid[some], SCOUTING, panel.nuggets[:1]
    )
    costs = torch.full_like(starts[..., 0], torch.inf)
    starts[trial, some], costs[trial, some] = found.points, found.misfit.log().mean(1).exp()
    costs[0] *= CLEARLY_BETTER
    return starts[costs.argmin(0), landmarks]
