"""Whether 3D labels lie on their scans, and if not, why."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.io.label_formats.format import Reading, few
from facekit.io.media.meshes import Mesh, read_mesh
from facekit.labels import LabelSet

MOST_BYTES = 300 * 2**20  # Of a larger set, an evenly spread sample of scans is checked.
MOST_VERTICES = 20_000
MOST_POINTS = 64
NEAR = 0.04  # Distances are in RMS radii of the scan.
FAR = 0.5
SCALES = (1, 1000, 0.001, 10, 0.1, 100, 0.01, 1e6, 1e-6, 25.4, 1 / 25.4)


def distance_to(mesh: Mesh) -> Callable[[NDArray[np.float64]], float]:
    """A measure of points (P, 3): their median distance beyond the vertices' own spacing, in RMS radii of the scan."""
    vertices = _sample(mesh.vertices, MOST_VERTICES).T.copy()
    centre = vertices.mean(1)
    vertices -= centre[:, None]
    squares = (vertices**2).sum(0)
    radius = np.sqrt(squares.mean()) or 1.0

    def nearest(points: NDArray[np.float64], rank: int = 0) -> float:
        """The median distance to the closest vertex, or the next one. So few points do not pay for a tree."""
        gaps = -2 * points @ vertices
        gaps += squares
        for _ in range(rank):
            gaps[np.arange(len(gaps)), gaps.argmin(1)] = np.inf
        return float(np.median(np.sqrt((gaps.min(1) + (points**2).sum(1)).clip(0))))

    spacing = nearest(_sample(vertices.T, MOST_POINTS // 2), rank=1)

    def distance(points: NDArray[np.float64]) -> float:
        placed = points[np.isfinite(points).all(1)]
        return max(nearest(_sample(placed, MOST_POINTS) - centre) - spacing, 0) / radius if len(placed) else 0.0

    return distance


def _sample(points: NDArray[np.float64], most: int) -> NDArray[np.float64]:
    return points[:: -(-len(points) // most)]


def check_placement(labels: LabelSet, reading: Reading) -> None:
    """Note as a problem each scan that its labels fit only in another frame or in other units."""
    enough = labels.placed.sum(1) >= 3
    rows = {i.media: row for row, i in enumerate(labels.items) if enough[row] and i.media and i.media.is_file()}
    step = 1 + sum(path.stat().st_size for path in rows) // MOST_BYTES
    far, checked = [], 0
    for path, row in list(rows.items())[::step]:
        try:
            distance = distance_to(read_mesh(path))
        except InputError:
            continue
        checked += 1
        points = labels.points[row]
        if (gap := distance(points)) <= NEAR:
            continue
        # Shrunk to a speck, any labels would seem to lie on a surface that passes near the origin.
        size = np.sqrt(np.nanvar(points, axis=0).sum() / read_mesh(path).vertices.var(0).sum())
        scales = [scale for scale in SCALES if scale == 1 or 0.02 < size * scale < 3]
        least, scale, sign = min(
            ((distance(points * scale * (sign, sign, 1)), scale, sign) for scale in scales for sign in (1, -1)),
            key=lambda trial: trial[0],
        )
        if least < min(NEAR, gap / 8):
            stated = labels.items[row].extra.get("_space")
            cure = f"--mesh-space {'LPS' if stated == 'RAS' else 'RAS'}" if stated else "--label-space RAS"
            causes = [f"one is in RAS and the other in LPS (if so for the whole set, give {cure})"] * (sign < 0)
            causes += [f"their units differ (if so for the whole set, give --label-scale {scale:g})"] * (scale != 1)
            reading.problems.append(f"{path}: its labels lie off the surface. Most likely {' and '.join(causes)}.")
        elif gap > FAR:
            far.append(path.name)
    if 2 * len(far) > checked:
        reading.problems.append(
            f"{labels.title}: the labels lie far from their scans ({few(far)}). They may have been aligned or "
            "rescaled since, or belong to other scans. Give the raw coordinates, or the right scans with --media."
        )
    elif far:
        reading.warn(f"the labels of {few(far)} lie far from the surface. They may belong to another scan.")
