"""Map a symmetric template onto its mirror image. Lengths are shares of its size."""

import math

import numpy as np
import torch
from torch import Tensor

from facekit.ops.neighbours import Neighbours
from facekit.ops.sphere import on_sphere
from facekit.scans.dense.fitting import SurfaceMap, fit_map
from facekit.scans.dense.template import DenseTemplate, Guides, Rig, search_keys
from facekit.scans.surface import Surface, principal_axes

STARTS, PROBES, ROUNDS, NORMAL_WEIGHT, REACH = 40, 400, 30, 0.05, 0.1
MATCHED = 0.7  # of the surface has to lie near its mirror image; a scan may lack the rest
SYMMETRIC_WITH_PAIRS, SYMMETRIC_WITHOUT = 2.5, 0.9  # how near, in spacings of the nodes
GUIDES, GUIDE_DEVIATION = 24, 0.05


def mirror_map(surface: Surface, template: DenseTemplate, mirror: Tensor) -> tuple[Rig, SurfaceMap, Tensor] | None:
    """The map, and the mirror's normal (3,); None if the surface is not symmetric.

    The search starts between paired landmarks, or else from many directions, of which ever fewer go on.

    Args:
        mirror: (L,) the landmarks' partners, or -1.
    """
    nodes, points = template.nodes, template.landmarks[:, :3]
    partners = points[mirror].where(mirror[:, None] >= 0, torch.nan)
    if paired := bool((points - partners).nan_to_num().any()):
        normals, centres = _plane(
            points.nan_to_num(), partners.nan_to_num()[None], (points + partners)[None, :, 0].isfinite()
        )
    else:
        partners = torch.full_like(partners, torch.nan)
        directions = np.r_[np.eye(3), on_sphere(2 * STARTS)[: STARTS - 3]]
        normals = torch.from_numpy(directions).to(nodes) @ principal_axes(surface)
        centres = torch.zeros_like(normals)
    search, probes = Neighbours(search_keys(nodes, NORMAL_WEIGHT)), nodes[:PROBES]
    for number in range(ROUNDS):
        images = _reflected(probes, normals, centres)
        distance, index = search.nearest(search_keys(images, NORMAL_WEIGHT))
        heights = ((nodes[index, :3] - images[..., :3]) * nodes[index, 3:]).sum(-1)
        feet = images[..., :3] + heights[..., None] * nodes[index, 3:]
        weights = (1 + (distance / REACH) ** 2) ** -2
        best = weights.sum(1).argsort(descending=True)[: math.ceil(STARTS ** (1 - (number + 1) / ROUNDS))]
        normals, centres = _plane(probes[:, :3], feet.lerp(nodes[index, :3], 0.5)[best], weights[best])
    gap = heights.abs().maximum(distance - template.spacing)[best].quantile(MATCHED)
    if gap > template.spacing * (SYMMETRIC_WITH_PAIRS if paired else SYMMETRIC_WITHOUT):
        return None
    own = template.with_semilandmarks(probes[:GUIDES], GUIDE_DEVIATION)
    goals, rig = torch.cat([partners, images[best[0], :GUIDES, :3]]), Rig(own)
    return rig, fit_map(rig, surface, Guides(goals * surface.size, own.deviations * surface.size)), normals[0]


def _plane(points: Tensor, partners: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The normals and centres (H, 3) of the mirrors that best take points (P, 3) to partners (H, P, 3)."""
    shares = (weights / weights.sum(1, keepdim=True))[..., None]
    centres = (shares * (points + partners)).sum(1) / 2
    products = (shares * (points - centres[:, None])).mT @ (partners - centres[:, None])
    return torch.linalg.eigh(products + products.mT).eigenvectors[..., 0], centres


def _reflected(oriented: Tensor, normals: Tensor, centres: Tensor) -> Tensor:
    """(H, P, 6) positions and normals (P, 6) in each of those mirrors."""
    points, directions = oriented[:, :3] - centres[:, None], oriented[:, 3:]
    turn = torch.eye(3).to(normals) - 2 * normals[:, :, None] * normals[:, None]
    return torch.cat([points @ turn + centres[:, None], directions @ turn], -1)
