"""A scan made ready for geometry: centred, with outward normals and areas."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from facekit.errors import InputError
from facekit.io.media.meshes import Mesh, read_mesh
from facekit.ops.cells import merge_cells
from facekit.ops.neighbours import Neighbours
from facekit.scans.orientation import cloud_normals, mesh_normals

FEWEST_POINTS = 12
SMALL_FILE = 20e6  # bytes; half a million vertices in a binary PLY


def all_small(scans: Iterable[Path | None]) -> bool:
    """Whether memory allows for one of these scans on each core at once."""
    return all(path is None or path.stat().st_size < SMALL_FILE for path in scans)


def distance_to_piece(offsets: Tensor, normals: Tensor, areas: Tensor) -> Tensor:
    """(...) how far points lie from the flat pieces of surface around samples, at `offsets` (..., 3) from those."""
    return (offsets * normals).sum(-1).abs().maximum((offsets.square().sum(-1) - 2 * areas).clamp(min=0).sqrt())


def _renumbered(mesh: Mesh) -> Mesh:
    """Number the vertices by their distance from the centre, which neither pose nor the order of triangles changes.

    An STL file numbers none, so they come in the order of its triangles, and sampling depends a little on that.
    """
    order = np.lexsort(mesh.vertices.T)
    points = mesh.vertices[order]
    order = order[np.square(points - points.mean(0)).sum(1).argsort(kind="stable")]
    return Mesh(mesh.vertices[order], order.argsort()[mesh.faces])


@dataclass(frozen=True, eq=False)
class Surface:
    """Oriented points in the input's units and axes, shifted so that float32 holds them well.

    Attributes:
        points: (V, 3) float32, relative to `origin`.
        normals: (V, 3) of unit length, pointing outward.
        areas: (V,) the piece of surface that each point stands for.
        faces: (F, 3) wound to match the normals; empty for a cloud.
        origin: (3,) float64, the centroid of the surface in the input's frame.
        size: Root mean square distance of the surface from its centroid. Pose and sampling do not change it.
    """

    points: Tensor
    normals: Tensor
    areas: Tensor
    faces: Tensor
    origin: NDArray[np.float64]
    size: float

    @staticmethod
    def read(path: Path) -> Surface:
        mesh = read_mesh(path)
        if path.suffix.lower() == ".stl":
            mesh = _renumbered(mesh)
        return Surface.from_arrays(mesh.vertices, mesh.faces, str(path))

    @staticmethod
    def from_mesh(mesh: Mesh) -> Surface:
        return Surface.from_arrays(mesh.vertices, mesh.faces)

    @staticmethod
    def from_arrays(vertices: NDArray, faces: NDArray | None = None, name: str = "The scan") -> Surface:
        """Orient a welded mesh or a cloud. Vertices with no area around them are dropped, and so are their faces."""
        too_little = InputError(
            f"{name}: fewer than {FEWEST_POINTS} points span a surface. Export the scan again, or leave it out."
        )
        if len(vertices) < FEWEST_POINTS:
            raise too_little
        rough = vertices.mean(0, dtype=np.float64)
        points = vertices - rough
        if np.linalg.matrix_rank(points.T @ points) < 2:
            raise too_little
        if faces is None or not len(faces):
            faces = np.zeros((0, 3), np.int64)
            normals, areas = cloud_normals(points)
        else:
            normals, areas, faces = mesh_normals(points, faces.astype(np.int64, copy=False))
        lengths = np.linalg.norm(normals, axis=1)
        kept = (lengths > 0) & (areas > 0)
        if kept.sum() < FEWEST_POINTS:
            raise too_little
        if not kept.all():
            faces = (np.cumsum(kept) - 1)[faces[kept[faces].all(1)]]
            points, normals, areas, lengths = points[kept], normals[kept], areas[kept], lengths[kept]
        centre = areas @ points / areas.sum()
        points = points - centre
        return Surface(
            torch.from_numpy(points).float(),
            torch.from_numpy(normals / lengths[:, None]).float(),
            torch.from_numpy(areas).float(),
            torch.from_numpy(faces),
            rough + centre,
            float(np.sqrt(areas @ np.square(points).sum(1) / areas.sum())),
        )

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def neighbours(self) -> Neighbours:
        """Search among `points`."""
        return Neighbours(self.points)

    @property
    def spacing(self) -> float:
        """The side of a square with the mean area of a point."""
        return float(self.areas.mean().sqrt())

    def local(self, positions: NDArray[np.float64]) -> Tensor:
        """Positions (..., 3) in the input's frame, in the frame of `points`."""
        return torch.from_numpy(positions - self.origin).to(self.points)

    def world(self, positions: Tensor) -> NDArray[np.float64]:
        """The inverse of `local`."""
        return positions.detach().cpu().double().numpy() + self.origin

    def to(self, device: torch.device) -> Surface:
        points, normals, areas, faces = (t.to(device) for t in (self.points, self.normals, self.areas, self.faces))
        return replace(self, points=points, normals=normals, areas=areas, faces=faces)

    def thinned(self, spacing: float) -> Surface:
        """Merge the points in each cube of side `spacing`, keeping the two sides of a thin sheet apart.

        The cubes follow the surface's principal axes, so its pose does not matter. Areas add up, and the faces
        that still have three corners are kept.
        """
        points, weights = self.points.double(), self.areas.double()[:, None]
        axes = torch.linalg.eigh(points.T @ (weights * points)).eigenvectors
        merged, group = merge_cells(torch.cat([points, self.normals, weights], 1), spacing, axes)
        points, normals, areas = (part.float().contiguous() for part in merged.split([3, 3, 1], 1))
        faces = group[self.faces]
        faces = faces[(faces != faces.roll(1, 1)).all(1)]
        return replace(self, points=points, normals=normals, areas=areas[:, 0], faces=faces)


def principal_axes(surface: Surface) -> Tensor:
    """(3, 3) right-handed, as rows."""
    axes = torch.linalg.eigh(surface.points.T @ (surface.areas[:, None] * surface.points)).eigenvectors
    return axes.T * axes.det().sign()
