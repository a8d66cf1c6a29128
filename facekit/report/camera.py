"""Where the report and the review page look at an item from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def framing(points: Floats) -> tuple[Floats, float]:
    """The centre and the side of a square that shows points (P, D), at least one of them finite, with a margin."""
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    centre = (low + high) / 2
    return centre, float(
        max(1.35 * (high - low).max(), 2.1 * np.nanmax(np.linalg.norm(points - centre, axis=1)))
    ) or 100.0


def viewing_axes(vertices: Floats, spot: Floats, reach: float) -> Floats:
    """Look at a spot from its open side, square to the surface within `reach` of it.

    Normals are not used, since a file's winding may be reversed or mixed, and a point cloud has none.

    Returns:
        (3, 3) rows: the picture's right, its down, and the direction towards the viewer.
    """
    offsets = vertices[:: len(vertices) // 20_000 + 1] - spot
    distances = np.linalg.norm(offsets, axis=1)
    patch = offsets[distances <= max(reach, np.quantile(distances, 0.02))]
    normal = np.linalg.eigh((patch - patch.mean(0)).T @ (patch - patch.mean(0)))[1][:, 0]
    heights = offsets @ normal
    covering = (distances**2 - heights**2 < (reach / 4) ** 2) & (np.abs(heights) > reach / 2)
    if (np.sign(heights[covering]).sum() if covering.sum() > 5 else heights.mean()) > 0:
        normal = -normal
    # Scanners put y up, and medical images z: take z if the item is longer along it and is not seen along it.
    extent = np.ptp(offsets, axis=0) * np.sqrt((1 - normal**2).clip(0))
    right = np.cross(np.eye(3)[2 if extent[2] > 1.1 * extent[1] else 1], normal)
    right = right / np.linalg.norm(right) if np.linalg.norm(right) > 1e-6 else np.eye(3)[0]
    return np.stack([right, np.cross(right, normal), normal])


@dataclass(frozen=True)
class Camera:
    """A parallel projection onto a square picture whose side spans `span` in the item's units."""

    centre: Floats
    axes: Floats
    span: float
    side: int

    def project(self, points: Floats) -> Floats:
        """(..., D) column, row and, for scans, height towards the viewer, all in pixels."""
        seen = (points - self.centre) @ self.axes.T * (self.side / self.span)
        seen[..., :2] += self.side / 2
        return seen
