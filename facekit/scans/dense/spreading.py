"""Spread new semilandmarks evenly over the template's outer surface, in mirror pairs if it is symmetric."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from facekit.ops.farthest_points import farthest_points
from facekit.ops.neighbours import Neighbours
from facekit.ops.sphere import on_sphere
from facekit.scans.dense.fitting import SurfaceMap, fit_map
from facekit.scans.dense.projection import Projector
from facekit.scans.dense.template import DenseTemplate, Guides, Rig, nodes_of, search_keys
from facekit.scans.preprocess import tangent_frames
from facekit.scans.surface import Surface, principal_axes

CANDIDATES_EACH, FEWEST_CANDIDATES = 16, 20_000
VIEWS, FRONTAL, EXPOSED = 64, 0.3, 0.1  # an outer point is seen in a tenth of the views that face it
RELAXING_ROUNDS = 12
SYMMETRIC_WITH_PAIRS, SYMMETRIC_WITHOUT = 0.08, 0.03  # the median distance from the mirror image, for a size of 1
MIRROR_GUIDES, MIRROR_DEVIATION = 24, 0.05


def spread_points(surface: Surface, template: DenseTemplate, mirror: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Of a symmetric surface, one side gets half of the points, and its map onto its mirror image gives the others.

    Args:
        mirror: (L,) the partners of the template's landmarks, or -1.

    Returns:
        oriented: (count, 6) positions and normals in the template's frame.
        partners: (count,) or -1. One point of an odd count lies on the midline, and has itself.
    """
    spacing = float(surface.areas.sum() / max(FEWEST_CANDIDATES, CANDIDATES_EACH * count)) ** 0.5
    cloud, project = nodes_of(surface, spacing), Projector(surface, surface.size)
    cloud = cloud[exposed(cloud, spacing)]
    units = cloud.new_tensor([surface.size] * 3 + [1] * 3)
    if (symmetry := _symmetry(surface, template, mirror)) is None:
        chosen = even_points(cloud, count)
        return project(cloud[chosen, :6])[0] / units, torch.full_like(chosen, -1)
    rig, found, normal = symmetry
    own = cloud[:, :6] / units
    images, shown = project(found.carry(own, rig.stencil(own)(found.changes)))
    sides = ((cloud[:, :3] - images[:, :3]) @ normal).where(shown, -torch.inf)
    half = (sides > 0).nonzero()[:, 0]
    chosen = half[even_points(cloud[half], count // 2)]
    middle = cloud[sides.abs() < max(spacing, float(sides.abs().min()) * 1.01)]
    middle = middle[Neighbours(cloud[chosen, :3]).nearest(middle[:, :3])[0].topk(count % 2).indices]
    pairs = torch.stack([cloud[chosen, :6], images[chosen]], 1).flatten(0, 1)
    partners = (torch.arange(count, device=cloud.device) ^ 1).clamp(max=count - 1)
    return project(torch.cat([pairs, middle[:, :6]]))[0] / units, partners


def exposed(cloud: Tensor, spacing: float) -> Tensor:
    """(V,) the points of an even cloud (V, 7) that can be seen from outside, by depth buffers from all around."""
    seen, facing = torch.zeros_like(cloud[:, 0]), torch.zeros_like(cloud[:, 0])
    for frame in tangent_frames(torch.from_numpy(on_sphere(VIEWS)).to(cloud)):
        places = cloud[:, :3] @ frame / (2 * spacing)
        column, row = (places[:, :2] - places[:, :2].amin(0)).long().unbind(1)
        pixel = (row * (column.max() + 1) + column).unique(return_inverse=True)[1]
        front = torch.full_like(seen, -torch.inf).scatter_reduce_(0, pixel, places[:, 2], "amax")
        cosines = cloud[:, 3:6] @ frame[:, 2]
        facing += cosines > FRONTAL
        seen += (cosines > FRONTAL) & ((front[pixel] - places[:, 2]) * cosines < 1)
    return seen >= EXPOSED * facing


def even_points(cloud: Tensor, count: int) -> Tensor:
    """(count,) rows of a cloud (V, 7): farthest points, relaxed by Lloyd's method toward equal shares of the area."""
    keys = search_keys(cloud, float(cloud[:, 6].sum() / count) ** 0.5 / 2)
    centres, weighted = keys[farthest_points(keys, count)], pad(keys, (0, 1), value=1) * cloud[:, 6:]
    for _ in range(RELAXING_ROUNDS):
        sums = weighted.new_zeros(count, 7).index_add_(0, Neighbours(centres).nearest(keys)[1], weighted)
        centres = (sums[:, :6] / sums[:, 6:]).where(sums[:, 6:] > 0, centres)
    return Neighbours(keys).nearest(centres)[1]


def _symmetry(surface: Surface, template: DenseTemplate, mirror: Tensor) -> tuple[Rig, SurfaceMap, Tensor] | None:
    """The map from the surface onto its mirror image, and the mirror's normal (3,), if the two are alike.

    The mirror lies between paired landmarks. With none it lies across a principal axis, and has to fit more closely.
    """
    nodes, points = template.nodes, template.landmarks[:, :3]
    partners = points[mirror].where(mirror[:, None] >= 0, torch.nan)
    if (chords := (points - partners).nan_to_num()).any():
        normals, limit = torch.linalg.eigh(chords.T @ chords).eigenvectors.T[-1:], SYMMETRIC_WITH_PAIRS
        centre = (points + partners).nanmean(0) / 2
    else:
        normals, limit, centre = principal_axes(surface), SYMMETRIC_WITHOUT, torch.zeros_like(points[0])
        partners = torch.full_like(partners, torch.nan)
    heights = ((nodes - pad(centre, (0, 3))).view(-1, 2, 3) @ normals.T).permute(2, 0, 1)
    images = nodes - 2 * (heights[..., None] * normals[:, None, None]).flatten(2)
    gap, best = Neighbours(search_keys(nodes, limit)).nearest(search_keys(images, limit))[0].median(1).values.min(0)
    if gap > limit:
        return None
    own = template.with_semilandmarks(nodes[:MIRROR_GUIDES], MIRROR_DEVIATION)
    goals, rig = torch.cat([partners, images[best, :MIRROR_GUIDES, :3]]), Rig(own)
    return rig, fit_map(rig, surface, Guides(goals * surface.size, own.deviations * surface.size)), normals[best]
