"""Register a scan's patches to those of the atlases, through ever smaller radii."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from facekit.ops.chunks import chunk_size
from facekit.ops.patch_registration import FALLOFF, PatchRegistration, Stiffness, register_patches
from facekit.scans.consensus.bank import Bank
from facekit.scans.consensus.kriging import gram, weigh_atlases
from facekit.scans.consensus.patches import RADII, Pyramid, cut_patches


class Level(NamedTuple):
    """The registration at one of `RADII`.

    Attributes:
        residual_share, strain_share: How much each tells of the way in which an atlas differs from the scan.
    """

    residual_share: float
    strain_share: float
    rounds: int
    own_points: int = 48
    atlas_points: int = 96
    falloff: float = FALLOFF


# The first level is the widest, because it alone places a landmark along a featureless stretch.
LEVELS = Level(0.3, 0.15, 2, 96, 144, 1.0), Level(1.0, 0.1, 2), Level(0.6, 0.1, 1), Level(4.0, 0.5, 2)
PLACE_SHARE = 2.0  # of where the landmark lies on the whole object, beside those shares
STIFFNESS = Stiffness(0.001, 0.02, 0.015)
PAIRS_AT_ONCE, PAIR_BYTES = 768, 1 << 16


class Queries(NamedTuple):
    """B landmarks to be found on a scan, each from K atlases.

    Attributes:
        start: (B, 3) where to look.
        landmarks, atlases: (B,) and (B, K) indices into the bank.
        valid: (B, K) False for padding.
    """

    start: Tensor
    landmarks: Tensor
    atlases: Tensor
    valid: Tensor

    @property
    def answerable(self) -> Tensor:
        """(B,) True where there is a start and an atlas."""
        return self.valid.any(1) & self.start.isfinite().all(-1)

    def chunks(self) -> Iterator[Queries]:
        """Batches of bounded memory."""
        count = self.atlases.shape[1]
        step = chunk_size(self.start.device, PAIR_BYTES * count, PAIRS_AT_ONCE // count)
        return map(Queries._make, zip(*(part.split(step) for part in self), strict=True))

    def anchors(self, bank: Bank) -> tuple[Tensor, Tensor]:
        """The atlases' anchors (B, K, 3), and (B, K) those that count. One always does, so that all stays finite."""
        anchors = bank.anchors[self.landmarks[:, None], self.atlases].nan_to_num()
        return anchors, self.valid | ~self.answerable[:, None]


class LevelResult(NamedTuple):
    """The state after one radius. It means nothing for a query that is not `answerable`.

    Attributes:
        points: (B, 3) the weighted mean of the votes.
        votes: (B, K, 3) where each atlas puts the landmark.
        shares: (B, K) the positive weights, scaled to add up to 1.
        cloud: (V, 7) the scan's surface at this resolution.
    """

    points: Tensor
    votes: Tensor
    shares: Tensor
    registered: PatchRegistration
    cloud: Tensor

    @property
    def misfit(self) -> Tensor:
        """(B,) of the better atlases."""
        return (self.shares * self.registered.misfit).sum(1)


def coarse_to_fine_icp(
    pyramid: Pyramid, queries: Queries, bank: Bank, schedule: Sequence[Level], nuggets: Sequence[float]
) -> Iterator[LevelResult]:
    """Register at each radius r in turn. All atlases start each level at the point c that the one before has found.

    ICP gives the map p -> shift + linear @ p from the patch around c onto an atlas's, whose anchor is at 0. So that
    atlas votes for c - r linear^-1 shift.
    """
    (anchors, valid), centre = queries.anchors(bank), queries.start.nan_to_num()
    eye, which = torch.eye(3, device=centre.device), (queries.landmarks[:, None], queries.atlases)
    linear, kernel, total = eye.expand(*valid.shape, 3, 3), centre.new_zeros(()), 0.0
    for number, (radius, level) in enumerate(zip(RADII, schedule, strict=False)):
        cloud = pyramid.cloud(number, centre)
        own = cut_patches(cloud, centre, radius, level.own_points)
        others = bank.patches[number, ..., : level.atlas_points][which].to(own)
        found = register_patches(own, others, linear, STIFFNESS, level.rounds, level.falloff)
        linear = found.linear
        votes = centre[:, None] - radius * torch.linalg.solve_ex(linear, found.shift)[0]
        differences = [(level.residual_share, found.residuals), (level.strain_share, (linear - eye).flatten(2))]
        if number == len(RADII) - 1:
            differences.append((PLACE_SHARE, anchors - votes))
        for share, difference in differences:
            kernel, total = kernel + share * gram(difference, valid), total + share
        weights = weigh_atlases(votes, kernel / total, found.misfit, valid, nuggets)
        centre, positive = (weights[..., None] * votes).sum(1), weights.clamp(min=0)
        yield LevelResult(centre, votes, positive / positive.sum(1, keepdim=True), found, cloud)
