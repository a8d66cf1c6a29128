"""From a raw scan to the surface that descriptors see (lscu-3d, section IV-B).

A range image arrives as the mesh of its grid, so one path serves range images, meshes and clouds.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from facekit.ops.chunks import chunk_size
from facekit.scans.surface import Surface

CHUNK = 1 << 12
SPIKE_NEIGHBOURS = 12
QUADRIC_NEIGHBOURS = 20
FAN_NEIGHBOURS = 12
MOST_VERTICES = 200_000
CURTAIN = 8.0


def preprocess(surface: Surface, smoothing: float, spacing: float, decimation: float | None = None) -> Surface:
    """Remove spikes and curtains, decimate, triangulate a cloud, and smooth.

    The paper smooths before it decimates. Here decimation averages and comes first, which bounds the cost of
    smoothing however dense the scan is.

    Args:
        smoothing: Radius of the bi-quadric fits; 0 for none.
        spacing: A scan with points closer than this is decimated to about this spacing.
        decimation: Decimate by this ratio of vertices instead; the paper's is 4.
    """
    surface = cut_curtains(remove_spikes(surface))
    ratio = max(decimation or (spacing / surface.spacing) ** 2, len(surface) / MOST_VERTICES)
    if ratio > 1:
        surface = decimate(surface, ratio)
    if not len(surface.faces):
        surface = with_faces(surface, triangulate(surface))
    return smooth(surface, smoothing) if smoothing > 0 else surface


def remove_spikes(surface: Surface) -> Surface:
    """A median filter that moves only spikes: each drops to the median height of the surface beneath it."""
    points = surface.points
    reach = points.new_empty(len(points))
    index = torch.empty(len(points), SPIKE_NEIGHBOURS, dtype=torch.int32, device=points.device)
    chunks = torch.arange(len(points), device=points.device).split(CHUNK)
    for rows in chunks:
        distance, near = surface.neighbours.k_nearest(points[rows], SPIKE_NEIGHBOURS)
        reach[rows], index[rows] = distance[:, -1], near.int()
    moved = points.clone()
    for rows in chunks:
        usual, which = reach[index[rows]].median(1)
        lonely = reach[rows] > 1.2 * usual
        rows, usual, which = rows[lonely], usual[lonely], which[lonely]
        beneath = points[index[index[rows, which]]]
        centre = beneath.mean(1, keepdim=True)
        normal = torch.linalg.eigh((beneath - centre).mT @ (beneath - centre)).eigenvectors[..., 0]
        height = ((points[rows, None] - beneath) * normal[:, None]).sum(-1).median(1).values
        landed = points[rows] - height[:, None] * normal
        spike = height.abs() > torch.maximum(usual, (landed - centre[:, 0]).norm(dim=1))
        moved[rows[spike]] = landed[spike]
    if torch.equal(moved, points):
        return surface
    return Surface.from_arrays(surface.world(moved), surface.faces.cpu().numpy()).to(points.device)


def cut_curtains(surface: Surface) -> Surface:
    """Drop the long slivers that join a range image's pixels across a jump in depth."""
    faces = surface.faces
    if not len(faces):
        return surface
    blocks = (surface.points[block] for block in faces.split(CHUNK))
    sides = torch.cat([(corners - corners.roll(1, 1)).norm(dim=-1) for corners in blocks])
    shortest, longest = sides.aminmax(dim=1)
    curtain = longest > CURTAIN * shortest.clamp(min=longest.median())
    if not curtain.any():
        return surface
    return Surface.from_arrays(surface.world(surface.points), faces[~curtain].cpu().numpy()).to(faces.device)


def decimate(surface: Surface, ratio: float) -> Surface:
    """Merge vertices until about one in `ratio` is left."""
    side = surface.spacing * math.sqrt(ratio)
    trial = surface.thinned(side)
    return surface.thinned(side * math.sqrt(len(trial) * ratio / len(surface)))


def tangent_frames(normals: Tensor) -> Tensor:
    """Right-handed frames (V, 3, 3) whose columns are two tangents and the normal."""
    least = torch.eye(3, device=normals.device)[normals.abs().argmin(1)]
    first = normalize(torch.linalg.cross(normals, least), dim=1)
    return torch.stack([first, torch.linalg.cross(normals, first), normals], -1)


def smooth(surface: Surface, radius: float) -> Surface:
    """Move each vertex onto the quadric height field that fits its neighbours within `radius`, and take its normal.

    Only the 20 nearest count, and none that faces the other way. A slight ridge keeps the old normal where
    there are too few neighbours for a fit.
    """
    step = chunk_size(surface.points.device, 200 * QUADRIC_NEIGHBOURS, CHUNK)
    ridge = torch.diag(surface.points.new_tensor([0, 1e-2, 1e-2, 1e-2, 1e-2, 1e-2]))
    points, normals = [], []
    for own, normal in zip(surface.points.split(step), surface.normals.split(step), strict=True):
        distance, index = surface.neighbours.k_nearest(own, QUADRIC_NEIGHBOURS)
        frame = tangent_frames(normal)
        counts = (distance <= radius) & ((surface.normals[index] @ normal[..., None])[..., 0] > 0) | (distance == 0)
        x, y, z = ((surface.points[index] - own[:, None]) @ frame / radius).unbind(-1)
        terms = torch.stack([torch.ones_like(x), x, y, x * x, math.sqrt(2) * x * y, y * y], 1) * counts[:, None]
        fit = torch.linalg.solve_ex(terms @ terms.mT + ridge, (terms * z[:, None]).sum(-1))[0]
        points.append(own + radius * fit[:, :1] * normal)
        normals.append(normalize(normal - (frame[..., :2] * fit[:, None, 1:3]).sum(-1), dim=1))
    return replace(surface, points=torch.cat(points), normals=torch.cat(normals))


def with_faces(cloud: Surface, faces: Tensor) -> Surface:
    """Give a cloud its faces, and their normals and areas, which are sharper than those from nearest neighbours."""
    corners = cloud.points[faces]
    thirds = torch.linalg.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 6
    values = torch.cat([thirds, thirds.norm(dim=1, keepdim=True)], 1).repeat_interleave(3, 0)
    sums = values.new_zeros(len(cloud), 4).index_add_(0, faces.flatten(), values)
    covered = (sums[:, :3] * cloud.normals).sum(1) > cloud.areas / 4
    normals = torch.where(covered[:, None], normalize(sums[:, :3], dim=1), cloud.normals)
    return replace(cloud, normals=normals, areas=torch.where(covered, sums[:, 3], cloud.areas / 2), faces=faces)


def triangulate(surface: Surface) -> Tensor:
    """Faces (F, 3) for a cloud: the triangles that are Delaunay in the tangent planes of two or three corners."""
    found = []
    for rows in torch.arange(len(surface), device=surface.points.device).split(CHUNK // 4):
        index = surface.neighbours.k_nearest(surface.points[rows], FAN_NEIGHBOURS + 1)[1][:, 1:]
        frame = tangent_frames(surface.normals[rows])
        flat = (surface.points[index] - surface.points[rows, None]) @ frame[..., :2] / surface.spacing
        # Inverted about the vertex, circles through it become lines: its Delaunay fan is a convex hull.
        x, y = (flat / flat.square().sum(-1, keepdim=True)).unbind(-1)
        same_side = (surface.normals[index] @ frame[..., 2:])[..., 0] > 0
        x, y = (x * same_side).nan_to_num(), (y * same_side).nan_to_num()
        turn = x[:, :, None] * y[:, None] - y[:, :, None] * x[:, None]
        hull = (turn[:, None] - turn[:, :, None]).amin(-1) + turn >= -1e-6
        wide = turn > 0.1 * (x.hypot(y)[:, :, None] * x.hypot(y)[:, None])
        row, first, second = (hull & wide).nonzero().unbind(1)
        found.append(torch.stack([rows[row], index[row, first], index[row, second]], 1))
    faces = torch.cat(found)
    faces = faces.gather(1, (faces.argmin(1, keepdim=True) + torch.arange(3, device=faces.device)) % 3)
    edges, edge = (faces[:, 0] * len(surface) + faces[:, 1]).unique(return_inverse=True)
    keys, votes = (edge * len(surface) + faces[:, 2]).unique(return_counts=True)
    start = edges[keys[votes > 1] // len(surface)]
    return torch.stack([start // len(surface), start % len(surface), keys[votes > 1] % len(surface)], 1)
