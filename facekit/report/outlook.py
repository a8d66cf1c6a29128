"""From where a point of a scan is best seen."""

import numpy as np
from numpy.typing import NDArray

from facekit.io.media.meshes import Mesh
from facekit.labels import Item
from facekit.ops.sphere import on_sphere

Floats = NDArray[np.float64]

DIRECTIONS = 300
MOST_VERTICES = 20_000
NEIGHBOURS = 8  # so many of the nearest vertices are the spot's own place, and hide nothing
OUTWARD, LEVEL = 0.4, 0.3  # radians of free view that are given up to look from outside, and not from above or below


def up_axis(item: Item, vertices: Floats) -> Floats:
    """(3,) z in a medical image's frame. Scanners put y or z up, so otherwise it is the longer of the two."""
    extent = np.ptp(vertices, axis=0)
    return np.eye(3)[2 if item.extra.get("_space") or extent[2] > extent[1] else 1]


def facing(vertices: Floats, spot: Floats, up: Floats) -> Floats:
    """Look at a spot, upright, along the widest cone that holds none of the surface's vertices (V, 3).

    Normals are not used, since a file's winding may be reversed or mixed, and a point cloud has none.

    Returns:
        (3, 3) rows: the picture's right, its down, and the direction towards the viewer.
    """
    vertices = vertices[:: len(vertices) // MOST_VERTICES + 1]
    foot = vertices[np.linalg.norm(vertices - spot, axis=1).argmin()]
    distances = np.linalg.norm(vertices - foot, axis=1)
    far = distances > np.sort(distances)[:NEIGHBOURS][-1]
    rays = (vertices[far] - foot) / distances[far, None]
    directions = on_sphere(DIRECTIONS)
    free = np.arccos((rays.astype(np.float32) @ directions.T.astype(np.float32)).max(0, initial=-1).clip(-1, 1))
    outward = foot - vertices.mean(0)
    outward /= np.linalg.norm(outward) or 1
    out = directions[(free + OUTWARD * directions @ outward - LEVEL * (directions @ up) ** 2).argmax()]
    return _upright(out, up)


def overall_view(mesh: Mesh, up: Floats) -> Floats:
    """As `facing`, for a whole mesh: where it is thinnest, and an open one from the side to which it bulges."""
    corners, directions = (mesh.vertices - mesh.vertices.mean(0))[mesh.faces], on_sphere(DIRECTIONS)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    bulge = normals.sum(0) * np.sign(np.vdot(corners[:, 0], normals)) / np.linalg.norm(normals, axis=1).sum()
    depth = np.vecdot(directions @ np.cov(mesh.vertices.T), directions)
    merit = 2 * directions @ bulge - depth / depth.max() - LEVEL * (directions @ up) ** 2
    return _upright(directions[merit.argmax()], up)


def _upright(out: Floats, up: Floats) -> Floats:
    right = np.cross(up, out)
    right /= np.linalg.norm(right)
    return np.stack([right, np.cross(right, out), out])
