"""Spread new semilandmarks evenly over the template's outer surface, in mirror pairs if it is symmetric."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from facekit.labels import Scheme
from facekit.ops.farthest_points import farthest_points
from facekit.ops.neighbours import Neighbours
from facekit.ops.sphere import on_sphere
from facekit.scans.dense.projection import Projector
from facekit.scans.dense.symmetry import mirror_map
from facekit.scans.dense.template import DenseTemplate, nodes_of, search_keys
from facekit.scans.preprocess import tangent_frames
from facekit.scans.surface import Surface

CANDIDATES_EACH, FEWEST_CANDIDATES = 16, 20_000
VIEWS, FRONTAL, EXPOSED = 64, 0.3, 0.1  # an outer point is seen in a tenth of the views that face it
RELAXING_ROUNDS = 12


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
    if (symmetry := mirror_map(surface, template, mirror)) is None:
        chosen = _even(cloud, count)
        return project(cloud[chosen, :6])[0] / units, torch.full_like(chosen, -1)
    rig, found, normal = symmetry
    own = cloud[:, :6] / units
    images, shown = project(found.carry(own, rig.stencil(own)(found.changes)))
    sides = ((cloud[:, :3] - images[:, :3]) @ normal).where(shown, -torch.inf)
    half = (sides > 0).nonzero()[:, 0]
    chosen = half[_even(cloud[half], count // 2)]
    middle = cloud[sides.abs() < max(spacing, float(sides.abs().min()) * 1.01)]
    middle = middle[Neighbours(cloud[chosen, :3]).nearest(middle[:, :3])[0].topk(count % 2).indices]
    pairs = torch.stack([cloud[chosen, :6], images[chosen]], 1).flatten(0, 1)
    partners = (torch.arange(count, device=cloud.device) ^ 1).clamp(max=count - 1)
    return project(torch.cat([pairs, middle[:, :6]]))[0] / units, partners


def paired_scheme(names: tuple[str, ...], partners: Tensor) -> Scheme:
    """Of points that were spread."""
    return Scheme(
        names, tuple((names[one], names[other]) for one, other in enumerate(partners.tolist()) if one <= other)
    )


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


def _even(cloud: Tensor, count: int) -> Tensor:
    """(count,) rows of a cloud (V, 7): farthest points, relaxed by Lloyd's method toward equal shares of the area."""
    keys = search_keys(cloud, float(cloud[:, 6].sum() / count) ** 0.5 / 2)
    centres, weighted = keys[farthest_points(keys, count)], pad(keys, (0, 1), value=1) * cloud[:, 6:]
    for _ in range(RELAXING_ROUNDS):
        sums = weighted.new_zeros(count, 7).index_add_(0, Neighbours(centres).nearest(keys)[1], weighted)
        centres = (sums[:, :6] / sums[:, 6:]).where(sums[:, 6:] > 0, centres)
    return Neighbours(keys).nearest(centres)[1]
