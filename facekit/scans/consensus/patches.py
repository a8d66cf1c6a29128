"""Even samples of a surface at several scales, and the patches cut from them.

Clouds are as in `sampling`. Lengths are in the template's frame, in which the object has size 1.
"""

from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from facekit.ops.cells import merge_cells
from facekit.ops.neighbours import square_distances
from facekit.ops.procrustes import Similarity
from facekit.scans.sampling import SAMPLES_PER_CELL, as_cloud, moved_cloud, sample_evenly, without_slivers
from facekit.scans.surface import Surface, distance_to_piece

RADII = (0.72, 0.36, 0.18, 0.09)  # each half of the one before, so that the grids nest
CELLS_PER_RADIUS = 3.5
REACH = 1.25  # of the surface that is kept around the landmarks
PATCH_REACH = 1.8  # in radii
SPARSEST = 0.75  # vertices that lie closer than this many cells are samples enough


class Pyramid(NamedTuple):
    """A surface at the resolution of each of `RADII`. The finest is wanted in few places, and is made on demand.

    Attributes:
        clouds: One for each radius; the last only if the scan's vertices are dense enough for it.
        vertices, faces: Otherwise the cloud (V, 7) and triangles (F, 3) that it is sampled from.
    """

    clouds: list[Tensor]
    vertices: Tensor
    faces: Tensor

    @staticmethod
    def of(surface: Surface, motion: Similarity, facing: float, landmarks: Tensor) -> Pyramid:
        """Keep the surface near landmarks (L, 3).

        Args:
            motion: From the surface's frame to the template's.
            facing: -1 to turn the normals over.
        """
        vertices, spacing = moved_cloud(as_cloud(surface), motion), surface.spacing * float(motion.scale)
        vertices[:, 3:6] *= facing
        near, cells = _near(vertices, landmarks, REACH), [radius / CELLS_PER_RADIUS for radius in reversed(RADII)]
        faces = surface.faces
        if spacing < cells[0] / SAMPLES_PER_CELL**0.5:
            cloud, vertices, faces = vertices[near], vertices[:0].clone(), faces[:0].clone()
        else:
            del cells[0]
            cloud = vertices[near] if spacing < SPARSEST * cells[0] else _sampled(vertices, faces, near, cells[0])
        clouds = []
        for cell in cells:
            cloud = merge_cells(cloud, cell)[0]
            clouds.append(without_slivers(cloud))
        return Pyramid(clouds[::-1], vertices, faces)

    def cloud(self, level: int, centres: Tensor) -> Tensor:
        """A cloud that holds the patches of one level around centres (L, 3)."""
        if level < len(self.clouds):
            return self.clouds[level]
        cell, near = RADII[level] / CELLS_PER_RADIUS, _near(self.vertices, centres, PATCH_REACH * RADII[level])
        return without_slivers(merge_cells(_sampled(self.vertices, self.faces, near, cell), cell)[0])


def cut_patches(cloud: Tensor, centres: Tensor, radius: float, count: int) -> Tensor:
    """The patches (L, 7, count) of the points nearest to centres (L, 3), nearest first, in units of `radius`.

    A cloud that is too small repeats its points, with no area.
    """
    found = min(count, len(cloud))
    index = torch.cat([squares.topk(found, largest=False)[1] for squares in square_distances(centres, cloud[:, :3])])
    places = torch.arange(count, device=cloud.device)
    points, normals, areas = cloud[index[:, places % found]].mT.split([3, 3, 1], 1)
    return torch.cat([(points - centres[..., None]) / radius, normals, areas * (places < found) / radius**2], 1)


def stored_patches(cloud: Tensor, centres: Tensor, radius: float, count: int) -> Tensor:
    """As `cut_patches`, in half precision, for keeping. Those around a NaN mean nothing."""
    return cut_patches(cloud, centres.nan_to_num(), radius, count).clamp(-100, 100).half()


def centre_heights(patches: Tensor) -> Tensor:
    """(...) how far the centres of patches (..., 7, M) lie from their surfaces, in radii."""
    nearest = patches[..., 0].float()
    return distance_to_piece(nearest[..., :3], nearest[..., 3:6], nearest[..., 6])


def _near(cloud: Tensor, centres: Tensor, reach: float) -> Tensor:
    """(V,) the points whose piece of surface comes within `reach` of a centre, or of the point nearest to them all."""
    least = (squares.amin(0) for squares in square_distances(centres, cloud[:, :3]))
    distance = reduce(torch.minimum, least).clamp_(min=0).sqrt_()
    return distance - 2 * cloud[:, 6].sqrt() < distance.min() + reach


def _sampled(vertices: Tensor, faces: Tensor, near: Tensor, cell: float) -> Tensor:
    if not len(faces):
        return sample_evenly(vertices[near], faces, cell)
    first, second, third = near.take(faces).unbind(1)
    return sample_evenly(vertices, faces[first | second | third], cell)
