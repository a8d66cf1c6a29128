"""Even samples of a surface. A cloud is (V, 7): position, unit normal and area."""

import torch
from torch import Tensor

from facekit.ops.procrustes import Similarity
from facekit.scans.preprocess import tangent_frames
from facekit.scans.surface import Surface

SAMPLES_PER_CELL = 3
MOST_SAMPLES = 2_000_000
PLASTIC = 1.324717957244746  # the plastic number: its inverse powers step evenly over a square


def as_cloud(surface: Surface) -> Tensor:
    return torch.cat([surface.points, surface.normals, surface.areas[:, None]], 1)


def moved_cloud(cloud: Tensor, motion: Similarity) -> Tensor:
    return torch.cat([motion(cloud[:, :3]), cloud[:, 3:6] @ motion.rotation, cloud[:, 6:] * motion.scale**2], 1)


def triangle_corners(cloud: Tensor, faces: Tensor) -> Tensor:
    """(F, 3, 6) the positions and normals of faces (F, 3); if F is 0, of a tangent triangle with each point's area."""
    if len(faces):
        return cloud[:, :6].index_select(0, faces.flatten()).view(-1, 3, 6)
    outline = cloud.new_tensor([[0.877, 0], [-0.439, 0.76], [-0.439, -0.76]])  # of unit area
    offsets = outline @ tangent_frames(cloud[:, 3:6]).mT[:, :2] * cloud[:, None, 6:].sqrt()
    return cloud[:, None, :6] + torch.nn.functional.pad(offsets, (0, 3))


def sample_triangles(corners: Tensor, spacing: float) -> tuple[Tensor, Tensor]:
    """A cloud (S, 7) spread over triangles (F, 3, 6), and the triangle (S,) of each sample.

    A triangle's samples depend on that triangle alone, so moving or cropping the surface leaves them in place.
    """
    first, sides = corners[:, 0], corners[:, 1:] - corners[:, :1]
    areas = torch.linalg.cross(sides[:, 0, :3], sides[:, 1, :3]).norm(dim=1) / 2
    counts = (areas / max(spacing**2 / SAMPLES_PER_CELL, float(areas.sum()) / MOST_SAMPLES)).ceil().long()
    face = torch.repeat_interleave(counts)
    rank = torch.arange(len(face), device=face.device) - (counts.cumsum(0) - counts)[face]
    shares = (1 / 3 + rank[:, None] * corners.new_tensor([PLASTIC**-1, PLASTIC**-2])) % 1
    shares = torch.where(shares.sum(1, keepdim=True) > 1, 1 - shares, shares)
    sides = sides.index_select(0, face)
    samples = first.index_select(0, face) + shares[:, :1] * sides[:, 0] + shares[:, 1:] * sides[:, 1]
    return torch.cat([samples, (areas / counts)[face, None]], 1), face


def sample_evenly(cloud: Tensor, faces: Tensor, spacing: float) -> Tensor:
    """A cloud spread over the `triangle_corners` of another."""
    return sample_triangles(triangle_corners(cloud, faces), spacing)[0]


def without_slivers(cloud: Tensor) -> Tensor:
    """Drop the merged cells that the surface only grazes."""
    return cloud[cloud[:, 6] >= cloud[:, 6].median() / 4]
