"""Multi-atlas label fusion: select atlases, propagate their labels onto a scan, and fuse them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from facekit.scans.consensus.bank import Atlases, Bank
from facekit.scans.consensus.coarse_to_fine import LEVELS, Level, Queries, coarse_to_fine_icp
from facekit.scans.consensus.patches import RADII, Pyramid, centre_heights, cut_patches, stored_patches
from facekit.shape.covariances import outer

COARSE_ATLASES, COARSE_LEVELS = 6, (Level(0.3, 0.15, 4), LEVELS[1])
ELSEWHERE = 0.25  # a start this far from the first is worth a try
CLEARLY_BETTER = 0.6  # and is taken if it leaves this share of the misfit
PROJECTION_POINTS = 32


class AtlasSelection(NamedTuple):
    """Which atlases are registered.

    Attributes:
        size: How many for each landmark.
        raw: Their anchors are labels as given. All scans then use the same atlases, so that their noise becomes one
            common error, and how much of it there is has to be found. Otherwise a scan uses those most like it.
    """

    size: int
    raw: bool = False

    @property
    def nuggets(self) -> tuple[float, ...]:
        return (0.5, 3.0, 20.0) if self.raw else (0.5,)


class FusedLabels(NamedTuple):
    """Where the atlases' anchors put the landmarks of one scan.

    Attributes:
        points: (L, 3) NaN for a landmark that no atlas has.
        covariance: (L, 3, 3) of the error, as far as the atlases' disagreement shows it.
        misfit: (L, levels) of the better atlases.
        mass: (L, levels) how much surface there is around the point.
        slack: (L, levels) the share of an error that the surface could not remove, in the worst direction.
        height: (L,) how far the point lies off the surface, beyond twice as far as it does in the atlases.
        displacement: (L,) from the nearest place where an atlas has the landmark.
        atlases: (L,) how many took part.
        patches: (L, 7, M) the scan's finest patch around each point, in half precision.
    """

    points: Tensor
    covariance: Tensor
    misfit: Tensor
    mass: Tensor
    slack: Tensor
    height: Tensor
    displacement: Tensor
    atlases: Tensor
    patches: Tensor


def propagate_labels(
    pyramid: Pyramid, starts: Tensor, atlases: Atlases, preference: Tensor, selection: AtlasSelection
) -> FusedLabels:
    """Find each landmark on a scan.

    Args:
        starts: (S, L, 3) where to look, the likeliest place first.
        preference: (R,) inf for an atlas that must be used, -inf for one that must not, else its rank, highest first.
    """
    bank, landmarks = atlases.bank, torch.arange(starts.shape[1], device=starts.device)
    merit = preference.where(bank.anchors[..., 0].isfinite(), -torch.inf)
    usable = merit > -torch.inf
    count = max(1, min(selection.size, int(usable.sum(1).max())))
    start = _initialise(pyramid, starts, atlases, merit, min(count, COARSE_ATLASES), selection.nuggets[:1])
    if count < merit.shape[1] - 1 and not selection.raw:
        merit = merit.where(merit.isinf(), -atlases.dissimilarity(pyramid, start))
    chosen = merit.topk(count, dim=1).indices
    chunks = Queries(start, landmarks, chosen, usable.gather(1, chosen)).chunks()
    parts = [_fuse(pyramid, queries, bank, selection.nuggets) for queries in chunks]
    return FusedLabels(*map(torch.cat, zip(*parts, strict=True)))


def _initialise(
    pyramid: Pyramid, starts: Tensor, atlases: Atlases, merit: Tensor, count: int, nuggets: Sequence[float]
) -> Tensor:
    """(L, 3) the rough place of each landmark, by the few atlases that are most like this scan on the whole.

    Where those have a landmark elsewhere than the first start, as one species of many may, their place comes first.
    Any other start wins only if the surface clearly fits better from there.
    """
    bank, landmarks = atlases.bank, torch.arange(starts.shape[1], device=starts.device)
    merit, chosen = merit.where(merit.isinf(), -atlases.dissimilarity(pyramid, starts[0]).mean(0)).topk(count, dim=1)
    valid, theirs = merit > -torch.inf, bank.anchors[landmarks[:, None], chosen]
    apart = ((theirs[:, None] - theirs[:, :, None]).norm(dim=-1).nan_to_num() * valid[:, None]).sum(-1)
    medoid = theirs[landmarks, apart.where(valid, torch.inf).argmin(1)]
    elsewhere = ((medoid - starts[0]).norm(dim=-1) > ELSEWHERE) & valid[:, 0]
    starts = torch.cat([medoid.where(elsewhere[:, None], starts[0])[None], starts])

    tried = (starts - starts[0]).norm(dim=-1) > ELSEWHERE
    tried[0] = True
    trial, some = tried.nonzero().T
    points, misfits = [], []
    for queries in Queries(starts[trial, some], some, chosen[some], valid[some]).chunks():
        levels = list(coarse_to_fine_icp(pyramid, queries, bank, COARSE_LEVELS, nuggets))
        points.append(levels[-1].points.where(queries.answerable[:, None], torch.nan))
        misfits.append(torch.stack([level.misfit for level in levels]).log().mean(0).exp())
    costs = torch.full_like(starts[..., 0], torch.inf)
    starts[trial, some], costs[trial, some] = torch.cat(points), torch.cat(misfits)
    costs[0] *= CLEARLY_BETTER
    return starts[costs.argmin(0), landmarks]


def _fuse(pyramid: Pyramid, queries: Queries, bank: Bank, nuggets: Sequence[float]) -> FusedLabels:
    """Find the anchor.

    The covariance starts as the scatter of the anchors. Each level leaves the share S of an error, its slack, and adds
    the scatter of its own votes: C <- S C S' + scatter.
    """
    anchors, valid = queries.anchors(bank)
    covariance = _scatter(anchors - queries.start.nan_to_num()[:, None], valid / valid.sum(1, keepdim=True))
    levels = []
    for level in coarse_to_fine_icp(pyramid, queries, bank, LEVELS, nuggets):
        slack = (level.shares[..., None, None] * level.registered.slack).sum(1)
        covariance = slack @ covariance @ slack.mT + _scatter(level.votes - level.points[:, None], level.shares)
        levels.append((level.misfit, level.registered.mass, slack))
    misfit, mass, slacks = (torch.stack(parts, -1) for parts in zip(*levels, strict=True))
    points = level.points.where(queries.answerable[:, None], torch.nan)
    return FusedLabels(
        points,
        covariance,
        misfit,
        mass,
        torch.linalg.matrix_norm(slacks, 2, (1, 2)),
        _excess_height(pyramid, points, queries, bank),
        (anchors - points[:, None]).norm(dim=-1).where(valid, torch.inf).amin(1),
        valid.sum(1) * queries.answerable,
        stored_patches(level.cloud, points, RADII[-1], PROJECTION_POINTS),
    )


def _excess_height(pyramid: Pyramid, points: Tensor, queries: Queries, bank: Bank) -> Tensor:
    """Measured at the finest level that holds all of the surface, since a landmark may lie far from it."""
    level = len(RADII) - 2
    own = centre_heights(cut_patches(pyramid.clouds[level], points.nan_to_num(), RADII[level], 1))
    theirs = centre_heights(bank.patches[level, ..., :1][queries.landmarks[:, None], queries.atlases])
    usual = theirs.where(queries.valid, torch.nan).nanmedian(1).values
    return (RADII[level] * (own - 2 * usual)).where(queries.answerable, 0)


def _scatter(offsets: Tensor, weights: Tensor) -> Tensor:
    """(B, 3, 3) the sum of the outer products of offsets (B, K, 3), by weights (B, K)."""
    return (weights[..., None, None] * outer(offsets)).sum(1)
