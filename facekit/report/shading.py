"""A shaded picture of a surface, without a display or a GPU."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from facekit.io.media.meshes import Mesh
from facekit.report.camera import Camera

MOST_FACES = 200_000
CLAY = (214, 205, 192)
BACKDROP = (32, 38, 48)
LIGHT = np.array([-0.3, -0.4, 0.87])
SPANS_AT_ONCE = 20_000


class Shaded(NamedTuple):
    """A picture (side, side, 3), and the surface's height towards the viewer at each pixel, or -inf."""

    pixels: NDArray[np.uint8]
    height: NDArray

    def hides(self, seen: NDArray) -> NDArray[np.bool_]:
        """(P,) True for the projected points (P, 3) that lie well behind the surface."""
        side = len(self.height)
        column, row = np.nan_to_num(seen[:, :2]).clip(0, side - 1).astype(np.intp).T
        return self.height[row, column] > seen[:, 2] + side / 10


def shade(mesh: Mesh, camera: Camera) -> Shaded:
    """What lies more than half the picture's side before the camera's centre is cut away, so that it hides nothing."""
    seen = camera.project(mesh.vertices)
    behind = seen[:, 2] < camera.side / 2
    colours = np.broadcast_to(CLAY, seen.shape) if mesh.colours is None else mesh.colours
    faces = mesh.faces[behind[mesh.faces].any(1)]
    if len(faces) > MOST_FACES:
        inside = np.abs(seen[:, :2] - camera.side / 2).max(1) < 0.6 * camera.side
        faces = faces[inside[faces[:, 0]]]
    if 0 < len(faces) <= MOST_FACES:
        return _paint_triangles(seen, faces, colours, camera.side)
    return _paint_points(seen[behind], colours[behind], camera.side)


def _brightness(normals: NDArray) -> NDArray:
    facing = normals @ LIGHT / np.sqrt(np.einsum("...d,...d", normals, normals)).clip(1e-12)
    return 0.25 + 0.75 * facing.clip(0, 1)[..., None]


def _paint_triangles(seen: NDArray, faces: NDArray[np.int64], colours: NDArray, side: int) -> Shaded:
    """Light the vertices, with each normal turned towards the viewer, and blend their colours across the faces."""
    corners = np.ascontiguousarray(faces.T)
    x, y, z = (axis[corners] for axis in np.ascontiguousarray((seen - (0.5, 0.5, 0)).T))
    (x1, x2), (y1, y2), (z1, z2) = (axis[1:] - axis[0] for axis in (x, y, z))
    area = x1 * y2 - y1 * x2
    normals = np.stack([y1 * z2 - z1 * y2, z1 * x2 - x1 * z2, area]) * np.sign(area)
    smooth = [sum(np.bincount(corner, part, len(seen)) for corner in corners) for part in normals]
    lit = (colours * _brightness(np.stack(smooth, axis=1))).astype(np.float32)

    front, height = _front_faces(x, y, z[0], normals, side)
    covered = np.flatnonzero(front >= 0)
    face, (row, column) = front[covered], np.divmod(covered, side)
    across, down = (column - x[0, face]) / area[face], (row - y[0, face]) / area[face]
    second, third = across * y2[face] - down * x2[face], down * x1[face] - across * y1[face]
    weights = np.stack([1 - second - third, second, third], dtype=np.float32).clip(0, 1)
    pixels = np.tile(np.array(BACKDROP, np.uint8), (side * side, 1))
    blends = (lit.take(corner[face], axis=0) * weight[:, None] for corner, weight in zip(corners, weights, strict=True))
    pixels[covered] = np.minimum(sum(blends), 255)
    return Shaded(pixels.reshape(side, side, 3), height.reshape(side, side))


def _front_faces(x: NDArray, y: NDArray, z: NDArray, normals: NDArray, side: int) -> tuple[NDArray[np.intp], NDArray]:
    """Fill each triangle row by row into a depth buffer. Pixel centres lie at whole numbers.

    Args:
        x, y: (3, F) the corners.
        z: (F,) the height of the first corner.
        normals: (3, F), towards the viewer.

    Returns:
        (side * side,) the face in front at each pixel, or -1, and its height.
    """
    top, bottom = (np.ceil(edge).clip(0, side).astype(np.intp) for edge in (y.min(0), y.max(0)))
    faces, rows = _runs(top, np.where(normals[2] > 0, bottom, top))
    front, height = np.full(side * side, -1), np.full(side * side, -np.inf)
    for start in range(0, len(faces), SPANS_AT_ONCE):
        face, row = faces[start : start + SPANS_AT_ONCE], rows[start : start + SPANS_AT_ONCE]
        xs, ys = x.take(face, axis=1), y.take(face, axis=1) - row
        next_xs, next_ys = xs[[1, 2, 0]], ys[[1, 2, 0]]
        crossings = xs + (next_xs - xs) * ys / np.where((ys <= 0) != (next_ys <= 0), ys - next_ys, np.nan)
        ends = (np.ceil(end.reduce(crossings)).clip(0, side).astype(np.intp) for end in (np.fmin, np.fmax))
        span, column = _runs(*ends)
        slope_x, slope_y = normals[:2].take(face, axis=1) / normals[2, face]
        level = z[face] + slope_x * xs[0] + slope_y * ys[0]
        pixel, here = row[span] * side + column, level[span] - slope_x[span] * column
        np.maximum.at(height, pixel, here)
        nearest = here == height[pixel]
        front[pixel[nearest]] = face[span[nearest]]
    return front, height


def _runs(starts: NDArray[np.intp], stops: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Every number of every range, after the index of its range."""
    counts = stops - starts
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) - (counts.cumsum() - stops)[index]


def _paint_points(seen: NDArray, colours: NDArray, side: int) -> Shaded:
    """Keep the nearest point in each cell of a grid about as fine as the points, and shade its height map."""
    from scipy import ndimage

    shown = np.flatnonzero(((seen[:, :2] >= 0) & (seen[:, :2] < side)).all(1))
    cells = int(np.clip(np.sqrt(len(shown) / 2.5), 16, side))
    column, row = (seen[shown, :2] * cells / side).astype(np.intp).clip(0, cells - 1).T
    height = np.full((cells, cells), -np.inf)
    np.maximum.at(height, (row, column), seen[shown, 2] * cells / side)
    front = seen[shown, 2] * cells / side == height[row, column]
    paint = np.zeros((cells, cells, 3))
    paint[row[front], column[front]] = colours[shown[front]]
    gaps, nearest = ndimage.distance_transform_edt(np.isinf(height), return_indices=True)
    down, right = np.gradient(ndimage.gaussian_filter(np.nan_to_num(height[*nearest], neginf=0), 0.8))
    lit = paint[*nearest] * _brightness(np.stack([-right, -down, np.ones_like(down)], axis=-1))
    closed = ndimage.binary_erosion((gaps < 1.5) & bool(len(shown)), np.ones((3, 3)), border_value=1)
    picture = np.where(closed[..., None], lit, BACKDROP).astype(np.uint8)
    cell = np.arange(side) * cells // side
    smooth = Image.fromarray(picture).resize((side, side), Image.Resampling.BILINEAR)
    return Shaded(np.asarray(smooth), height[cell[:, None], cell] * side / cells)
