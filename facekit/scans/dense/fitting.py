"""Non-rigid ICP from the template to a scan, guided by landmarks. Lengths are shares of the template's size."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from facekit.ops.neighbours import Neighbours
from facekit.ops.procrustes import Similarity, fit_similarity
from facekit.scans.dense.field import Field
from facekit.scans.dense.template import SITES, UNCHECKED, Guides, Rig, nodes_of, search_keys
from facekit.scans.sampling import moved_cloud
from facekit.scans.surface import Surface


class Level(NamedTuple):
    """Some rounds of ICP.

    Attributes:
        deviation: Of a good match's distance from the map.
        reach: A match this far away has a quarter of the weight.
    """

    sites: int
    rounds: int
    deviation: float
    reach: float


LEVELS = Level(300, 4, 0.03, 0.15), Level(800, 3, 0.02, 0.06), Level(SITES, 2, 0.02, 0.06)
DETAIL_REACH, DETAIL_PASSES = 0.08, (12, 6, 3)  # of smoothing, in each round after the field is fitted
BEYOND = 2.0  # spacings to the side of its match, at which a point is past the scan's edge
LEAST_DEVIATION, NO_GUIDE = 0.003, 10.0  # the second is a variance
CROWD_WIDTH = 0.1  # guides this close together share their errors, so each counts for less
MIRRORED_COST = 1.2  # a mirror image, or a scan that faces inward, has to fit this much better
HAND_POINTS = 300
LEAST_SCALE = 0.08  # of the scan's size, even if its labels all lie on one spot
PRIOR_FREEDOM, MOST_AMPLITUDE = 6, 4.0


class SurfaceMap(NamedTuple):
    """The template on one scan.

    Attributes:
        motion: From the template's frame to the surface's. It may mirror.
        facing: () -1 where the scan's normals point the other way than the template's, else 1.
        amplitude: The factor on the process's deviation.
        changes: (N, 6) of the nodes' positions and normals, before that motion.
        misfit: (N,) how far the smooth field alone leaves each node from the scan; NaN where it has no match.
    """

    motion: Similarity
    facing: Tensor
    field: Field
    amplitude: float
    changes: Tensor
    misfit: Tensor

    def carry(self, oriented: Tensor, changes: Tensor) -> Tensor:
        """(P, 6) in the surface's frame, from the template's points (P, 6) and their share (P, 6) of `changes`."""
        points, normals = (oriented + changes).split(3, 1)
        return torch.cat([self.motion(points), self.facing * normalize(normals, dim=1) @ self.motion.rotation], 1)


def fit_map(rig: Rig, surface: Surface, guides: Guides) -> SurfaceMap:
    """Fit a similarity to the guides, then the smooth field to them and to the surface, then the detail.

    Args:
        guides: In the frame of the surface's points. Three or more must be finite, and not in a line.
    """
    template, goals = rig.template, guides.points[rig.guides]
    own, spacing = template.landmarks[rig.guides, :3], float(template.spacing)
    motion, variances = _similarity(rig, surface, goals, guides.deviations[rig.guides])
    target = moved_cloud(nodes_of(surface, spacing * float(motion.scale)), motion.inverse())[:, :6]
    pulls = (motion.inverse()(goals) - own).nan_to_num()
    axes = torch.eye(3).to(own).repeat(len(own), 1)

    def fitted(variances: Tensor, directions: Tensor, offsets: Tensor, noise: Tensor) -> tuple[Field, Tensor]:
        count = len(axes) + len(noise)
        field = Field.fit(
            rig.site_kernel[:count, :count],
            torch.cat([axes, directions]),
            torch.cat([pulls.repeat_interleave(3, 0), offsets]),
            torch.cat([variances.repeat_interleave(3), noise]),
        )
        return field, rig.node_kernel[:, :count] @ field.weights

    field, moves = fitted(variances, axes[:0], axes[:0], variances[:0])
    amplitude = _amplitude(field, pulls, int(goals[:, 0].isfinite().sum()))
    variances = variances / amplitude**2
    facing = _facing(rig.displaced(moves, HAND_POINTS), target)
    target[:, 3:] *= facing
    for level in LEVELS:
        search = Neighbours(search_keys(target, level.reach))
        for _ in range(level.rounds):
            moved = rig.displaced(moves, level.sites)
            gaps, across, weights = _matches(moved, target, search, level.reach, spacing)
            noise = (level.deviation / amplitude) ** 2 / (weights + 1e-6)
            field, moves = fitted(variances, across, moves[: len(gaps)] + gaps, noise)

    search, misfits = Neighbours(search_keys(target, DETAIL_REACH)), []
    for passes in DETAIL_PASSES:
        gaps, across, weights = _matches(rig.displaced(moves), target, search, DETAIL_REACH, spacing)
        heights = (gaps * across).sum(1)
        misfits.append(heights.abs().where(weights > 0.1, torch.nan))
        sums = torch.cat([heights[:, None] * across, torch.ones_like(across[:, :1])], 1) * weights[:, None]
        for _ in range(passes):
            sums = rig.smoothing(sums)
        moves = moves + sums[:, :3] / (sums[:, 3:] + 0.05)
    return SurfaceMap(motion, facing, field, amplitude, rig.displaced(moves) - template.nodes, misfits[0])


def _similarity(rig: Rig, surface: Surface, goals: Tensor, deviations: Tensor) -> tuple[Similarity, Tensor]:
    """The guides' similarity, in the hand that suits them and the surface better, and their variances (G,).

    Guides that lie in a plane fit both hands. Of a symmetric surface, only the guides can tell.
    """
    template, hands = rig.template, goals.new_tensor([[[1, 1, 1]], [[-1, 1, 1]]])
    own, least = template.landmarks[rig.guides, :3], LEAST_SCALE * surface.size
    scale = fit_similarity(own, goals, reflection=True).scale.clamp(min=least)
    crowding = ((-(torch.cdist(own, own) / CROWD_WIDTH).square()).exp() * goals[:, 0].isfinite()).sum(1)
    variances = crowding * (template.deviations[rig.guides] ** 2 + (deviations / scale).nan_to_num(UNCHECKED) ** 2)
    variances = variances.where(goals[:, 0].isfinite(), NO_GUIDE).clamp(LEAST_DEVIATION**2, NO_GUIDE)
    weights = goals[:, 0].isfinite() / (variances + LEVELS[0].deviation ** 2)
    rotation, scale, shift = fit_similarity(own * hands, goals, weights)
    both = Similarity(hands.mT * rotation, scale.clamp(min=least), shift)
    gaps = ((both(own) - goals).norm(dim=-1).nan_to_num() * weights).sum(1) / weights.sum()
    heights = surface.neighbours.nearest(both(template.nodes[:HAND_POINTS, :3]))[0].quantile(0.3, dim=1)
    best = int(((gaps + heights) / both.scale * goals.new_tensor([1, MIRRORED_COST])).argmin())
    return Similarity(*(part[best] for part in both)), variances


def _amplitude(field: Field, pulls: Tensor, count: int) -> float:
    """The likeliest factor on the process, from a field through `count` guides. Species differ more than faces."""
    squares = float((field.weights * pulls.repeat_interleave(3, 0)).sum())
    return min(max((squares + PRIOR_FREEDOM) / (max(3 * count - 7, 0) + PRIOR_FREEDOM), 1) ** 0.5, MOST_AMPLITUDE)


def _facing(moved: Tensor, target: Tensor) -> Tensor:
    """Whether the normals of points (P, 6) agree with the target's, or oppose them. Only an open scan is in doubt."""
    search = Neighbours(search_keys(target, LEVELS[0].reach))
    turned = search_keys(moved, LEVELS[0].reach), search_keys(moved, -LEVELS[0].reach)
    same, opposed = search.nearest(torch.stack(turned))[0].quantile(0.3, dim=1)
    return torch.where(MIRRORED_COST * opposed < same, -1.0, 1.0)


def _matches(
    moved: Tensor, target: Tensor, search: Neighbours, reach: float, spacing: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Match points (P, 6) by position and normal, so that none takes the other wall of a thin bone.

    Returns:
        gaps: (P, 3) from each point to its match.
        across: (P, 3) the mean of their normals, along which two points of one circle are level.
        weights: (P,) near 0 for a match that is far, tilted, or off to the side, as at the rim of a hole.
    """
    match = target[search.nearest(search_keys(moved, reach))[1]]
    gaps, across = match[:, :3] - moved[:, :3], normalize(match[:, 3:] + moved[:, 3:], dim=1)
    squares, cosines = gaps.square().sum(1), (match[:, 3:] * moved[:, 3:]).sum(1)
    aside = (squares - (gaps * across).sum(1).square()) / (BEYOND * max(spacing, reach / 3)) ** 2
    return gaps, across, cosines.clamp(min=0).square() / (1 + squares / reach**2).square() / (1 + aside.square())
