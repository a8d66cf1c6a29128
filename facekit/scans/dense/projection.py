"""The last step of a map: put points exactly on the scan, tell which it does not show, and fold nothing."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from facekit.ops.chunks import chunk_size
from facekit.ops.neighbours import Neighbours
from facekit.ops.triangles import closest_on_triangles, triangle_normals
from facekit.scans.dense.template import search_keys
from facekit.scans.sampling import as_cloud, sample_triangles, triangle_corners
from facekit.scans.surface import Surface

CANDIDATES, POINTS_AT_ONCE = 6, 4096
NORMAL_WEIGHT, REACH = 0.01, 0.04  # shares of the object's size
OVERHANG = 0.5  # a point this many of the local spacings past the scan's edge still counts as shown
UPRIGHT, UNTANGLING_ROUNDS = 0.6, 8  # the least cosine between a triangle before and after


class Projector:
    """Finds the nearest point of a surface that faces the same way. `size` is the object's, in the surface's units."""

    def __init__(self, surface: Surface, size: float) -> None:
        self.size = size
        corners = triangle_corners(as_cloud(surface), surface.faces)
        samples, self.face = sample_triangles(corners, 1.5 * surface.spacing)
        self.search = Neighbours(search_keys(samples, NORMAL_WEIGHT * size))
        self.corners, self.normals = corners[..., :3].contiguous(), normalize(corners[..., 3:].sum(1), dim=1)
        self.on_rim = _on_rim(surface)
        self.overhang = OVERHANG * triangle_normals(self.corners).norm(dim=1).sqrt().clamp(min=surface.spacing)

    def __call__(self, oriented: Tensor) -> tuple[Tensor, Tensor]:
        """Positions and normals (P, 6) on the scan, for such (P, 6) near it, and (P,) whether it shows each.

        A point that it does not show stays where it is, and one that overhangs its edge is only levelled with it.
        """
        step = chunk_size(oriented.device, 400 * CANDIDATES, POINTS_AT_ONCE)
        landed, shown = map(torch.cat, zip(*map(self._project, oriented.split(step)), strict=True))
        return landed, shown

    def _project(self, oriented: Tensor) -> tuple[Tensor, Tensor]:
        points, normals = oriented.split(3, 1)
        faces = self.face[self.search.k_nearest(search_keys(oriented, NORMAL_WEIGHT * self.size), CANDIDATES)[1]]
        gaps = closest_on_triangles(points[:, None], self.corners[faces]) - points[:, None]
        alike = (self.normals[faces] * normals[:, None]).sum(-1) > 0
        distance, best = gaps.norm(dim=-1).where(alike, torch.inf).min(1, keepdim=True)
        face, gap = faces.gather(1, best)[:, 0], gaps.take_along_dim(best[..., None], 1)[:, 0]
        plane = normalize(triangle_normals(self.corners[face]), dim=1, eps=1e-30)
        level = torch.where(self.on_rim[face, None], plane * (gap * plane).sum(1, keepdim=True), gap)
        shown = (distance[:, 0] < REACH * self.size) & ((gap - level).norm(dim=1) < self.overhang[face])
        return torch.cat([points + level, self.normals[face]], 1).where(shown[:, None], oriented), shown


def untangled(smooth: Tensor, projected: Tensor, faces: Tensor) -> Tensor:
    """(V, 3) the projected vertices, but drawn back toward the smooth map wherever that turned a face (F, 3) over."""
    before = normalize(triangle_normals(smooth[faces]), dim=1, eps=1e-30)
    offsets = projected - smooth
    for number in range(UNTANGLING_ROUNDS):
        now = triangle_normals((smooth + offsets)[faces])
        turned = (now * before).sum(1) < UPRIGHT * now.norm(dim=1) * before.square().sum(1)
        if not turned.any():
            break
        offsets[faces[turned].flatten()] *= 0.5 * (number < UNTANGLING_ROUNDS // 2)
    return smooth + offsets


def _on_rim(surface: Surface) -> Tensor:
    """(F,) the faces that touch an edge of the scan. Around any other vertex, each neighbour follows and leads once."""
    faces = surface.faces
    if not len(faces):
        return torch.ones_like(surface.areas, dtype=torch.bool)
    turns = faces.roll(-1, 1) - faces.roll(1, 1)
    return (faces.new_zeros(len(surface)).index_add_(0, faces.flatten(), turns.flatten()) != 0)[faces].any(1)
