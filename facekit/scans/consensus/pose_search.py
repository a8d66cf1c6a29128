"""Guess where the template lies on a scan with no labels: in any pose, handedness, unit or crop."""

import math

import torch
from torch import Tensor

from facekit.ops.cells import merge_cells
from facekit.ops.chunks import chunk_size
from facekit.ops.neighbours import Neighbours
from facekit.ops.procrustes import Similarity
from facekit.scans.consensus.template_fit import Placements
from facekit.scans.preprocess import tangent_frames
from facekit.scans.sampling import as_cloud
from facekit.scans.surface import Surface, principal_axes

SPACING, RADIUS, NEIGHBOURS = 0.17, 0.8, 112  # of a descriptor, in the template's units
RINGS, SECTORS, TURNS = 3, 8, 16
KEYPOINTS = 14  # on each seed scan
EXTENTS = 2.0, 12.0  # least and most root of a scan's area, in the template's units
SCALE_STEP = 1.22
GUESSES_PER_SCALE, CENTRES_AT_ONCE = 256, 256


def describe_keypoints(cloud: Tensor, landmarks: Tensor) -> tuple[Tensor, Tensor]:
    """Describe the most curved places near landmarks (L, 3) of a cloud, in every turn, hand and facing.

    Returns:
        descriptors: (Q, C).
        frames: (Q, 13) each one's axes as rows, its centre and its facing.
    """
    cloud = merge_cells(cloud, SPACING)[0]
    centres = cloud[Neighbours(landmarks).nearest(cloud[:, :3])[0].argsort()[: len(cloud) // 4 + 1]]
    near, axes = _neighbourhoods(cloud, centres)
    saliency, picks = _describe(near, axes).norm(dim=1), []
    spread = torch.ones_like(saliency)
    for _ in range(KEYPOINTS):
        picks.append((saliency * spread).argmax(0, keepdim=True))
        spread = spread.minimum((centres[:, :3] - centres[picks[-1], :3]).norm(dim=1))
    chosen = torch.cat(picks)
    angles = torch.arange(TURNS).to(cloud) * 2 * math.pi / TURNS
    turns = torch.linalg.matrix_exp(angles[:, None, None] * cloud.new_tensor([[0, 1, 0], [-1, 0, 0], [0, 0, 0]]))
    descriptors, frames = [], []
    for hand, facing in ((1, 1), (-1, 1), (1, -1), (-1, -1)):
        variants = (cloud.new_tensor([[1], [hand], [facing]]) * turns @ axes[chosen, None]).flatten(0, 1)
        seen = (near[chosen] * cloud.new_tensor([1, 1, 1, *[facing] * 3, 1])).repeat_interleave(TURNS, 0)
        places = torch.nn.functional.pad(centres[chosen, :3], (0, 1), value=facing).repeat_interleave(TURNS, 0)
        descriptors.append(_describe(seen, variants))
        frames.append(torch.cat([variants.flatten(1), places], 1))
    return torch.cat(descriptors), torch.cat(frames)


def likely_extents(usual: float) -> list[list[float]]:
    """The roots of a scan's area to try, in the template's units: a seed's, near ones, and all the rest."""
    least, most = min(EXTENTS[0], usual), max(EXTENTS[1], 1.5 * usual)
    steps = range(math.floor(math.log(least / usual, SCALE_STEP)), math.ceil(math.log(most / usual, SCALE_STEP)) + 1)
    extents = [usual * SCALE_STEP**step for step in sorted(steps, key=abs)]
    return [extents[:1], extents[1:3], extents[3:]]


def guess_by_descriptors(descriptors: Tensor, frames: Tensor, surface: Surface, extents: list[float]) -> Placements:
    """Look for the keypoints all over the scan, at each of some scales. One match fixes a whole similarity."""
    cloud, root = as_cloud(surface), float(surface.areas.sum().sqrt())
    principal = principal_axes(surface)
    energy = descriptors.square().sum(1, keepdim=True).clamp(min=1e-6)
    keys = torch.cat([-2 * descriptors, torch.ones_like(energy)], 1) / energy
    guesses = []
    for scale in (root / extent for extent in extents):
        thinned = merge_cells(cloud, SPACING * scale, principal.T)[0]
        thinned = thinned / cloud.new_tensor([scale] * 3 + [1] * 3 + [scale**2])
        centres = thinned[thinned[:, 6] >= thinned[:, 6].median()]
        found = []
        for part in centres.split(chunk_size(cloud.device, 4 * (len(keys) + 30 * NEIGHBOURS), CENTRES_AT_ONCE)):
            near, axes = _neighbourhoods(thinned, part, principal)
            descriptor = _describe(near, axes)
            costs = torch.cat([descriptor, descriptor.square().sum(1, keepdim=True)], 1) @ keys.T
            found.append((*costs.min(1), axes))
        cost, keypoint, axes = map(torch.cat, zip(*found, strict=True))
        best = cost.argsort()[:GUESSES_PER_SCALE]
        own, places, facing = frames[keypoint[best]].split([9, 3, 1], 1)
        rotation = own.view(-1, 3, 3).mT @ axes[best]
        shift = scale * (centres[best, :3] - (places[:, None] @ rotation)[:, 0])
        guesses.append(Placements.of(Similarity(rotation, torch.full_like(cost[best], scale), shift), facing[:, 0]))
    return Placements.joined(guesses)


def _neighbourhoods(cloud: Tensor, centres: Tensor, basis: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The points (C, K, 7) around each centre, relative to it, and axes (C, 3, 3) whose last is a smooth normal."""
    distance, index = Neighbours(cloud[:, :3]).k_nearest(centres[:, :3], NEIGHBOURS)
    near = cloud[index] - torch.nn.functional.pad(centres[:, None, :3], (0, 4))
    same_side = (near[..., 3:6] * centres[:, None, 3:6]).sum(-1) > -0.3
    weights = near[..., 6] * same_side * (-(2.5 * distance / RADIUS).square()).exp()
    normals = torch.nn.functional.normalize((weights[..., None] * near[..., 3:6]).sum(1), dim=1)
    return near, tangent_frames(normals).mT if basis is None else tangent_frames(normals @ basis.T).mT @ basis


def _describe(near: Tensor, axes: Tensor) -> Tensor:
    """The local shape descriptor (C, 4 RINGS SECTORS): the mean height and tilt in each bin of a polar grid."""
    points, normals = axes @ near[..., :3].mT / RADIUS, axes @ near[..., 3:6].mT
    distance = points.square().sum(1).sqrt()
    ring = (distance * (RINGS + 1) - 1).long().clamp(0, RINGS - 1)
    sector = ((torch.atan2(points[:, 1], points[:, 0]) / (2 * math.pi) + 1) * SECTORS).long() % SECTORS
    weights = near[..., 6] * ((distance < 1) & (distance > 0.1))
    values = torch.stack(
        [2 * points[:, 2], normals[:, 0], normals[:, 1], normals[:, 2] - 1, torch.ones_like(weights)], 1
    )
    bins = (ring * SECTORS + sector)[:, None].expand_as(values)
    sums = values.new_zeros(len(near), 5, RINGS * SECTORS).scatter_add_(2, bins, values * weights[:, None])
    return (sums[:, :4] / (sums[:, 4:] + SPACING**2 / 10)).flatten(1)
