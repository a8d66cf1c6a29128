"""Range scans of made-up faces, in millimetres: +x is the subject's left, +y up and +z forward."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from trimesh import Trimesh

from facekit.labels import Item, LabelSet
from facekit.synthetic.layout import both_sides

Array = NDArray[np.float64]

SCHEME, MEAN = both_sides(
    {"ex": (45, 33), "en": (17, 32), "n": (0, 38), "prn": (0, 0), "ac": (19, -7), "ch": (25, -36), "pg": (0, -68)}
)
# Gaussian bumps on both sides of the midline: x, y, width, height, depth.
BUMPS = np.array(
    [
        (0, 0, 8, 8, 9),  # tip of the nose
        (0, 16, 7, 14, 6),  # bridge
        (12, -6, 5, 5, 8),  # wings
        (21, -7, 3, 5, -3),  # their creases
        (27, 50, 20, 6, 6),  # brows
        (30, 33, 17, 9, -11),  # eye sockets
        (31, 33, 8, 5, 7),  # eyeballs
        (17, 32, 4, 4, -3),  # inner corners
        (45, 33, 4, 4, -3),  # outer corners
        (42, 6, 14, 13, 6),  # cheekbones
        (0, -29, 15, 4.5, 4),  # upper lip
        (0, -43, 13, 4.5, 4),  # lower lip
        (25, -36, 4, 4, -4),  # corners of the mouth
        (0, -68, 14, 9, 6),  # chin
    ]
)
HALF_AXES = np.array([66.0, 88.0])
DEPTH_NOISE = 0.1
SLIP = (8.0, 16.0)


@dataclass(frozen=True)
class Face:
    """A depth map: bumps on a dome, over a smoothly distorted plane.

    Attributes:
        bumps: As `BUMPS`.
        waves: (W, 5) of the distortion: frequencies in x and y, phase, amplitudes in x and y.
    """

    bumps: Array
    waves: Array

    @staticmethod
    def draw(rng: np.random.Generator) -> Face:
        bumps = BUMPS * rng.normal(1, (0, 0, 0.06, 0.06, 0.12), BUMPS.shape)
        return Face(bumps, rng.normal(0, (0.02, 0.02, np.pi, 1.3, 1.3), (8, 5)))

    def distortion(self, plane: Array) -> Array:
        return np.sin(plane @ self.waves[:, :2].T + self.waves[:, 2]) @ self.waves[:, 3:]

    def surface(self, plane: Array) -> Array:
        """The surface's points (P, 3) above (P, 2)."""
        x, y = (plane - self.distortion(plane)).T[..., None]
        bump_x, bump_y, width, height, depth = self.bumps.T
        across = np.exp(-0.5 * ((x - bump_x) / width) ** 2) + np.exp(-0.5 * ((x + bump_x) / width) ** 2)
        relief = (across * np.exp(-0.5 * ((y - bump_y) / height) ** 2)) @ depth
        return np.c_[plane, relief - x[:, 0] ** 2 / 110 - y[:, 0] ** 2 / 420]

    def landmarks(self) -> Array:
        """(L, 3). The distortion is a contraction, so iterating it finds where each landmark went."""
        plane = MEAN
        for _ in range(30):
            plane = MEAN + self.distortion(plane)
        return self.surface(plane)

    def click(self, distances: Array, rng: np.random.Generator) -> Array:
        """Points on the surface at `distances` (L,) from the landmarks, in random directions."""
        truth, angles = self.landmarks(), rng.uniform(0, 2 * np.pi, len(distances))
        step = distances[:, None] * np.c_[np.cos(angles), np.sin(angles)]
        for _ in range(5):
            reached = np.linalg.norm(self.surface(truth[:, :2] + step) - truth, axis=1)
            step *= (distances / reached.clip(1e-9))[:, None]
        return self.surface(truth[:, :2] + step)


def make_scans(
    folder: Path,
    subjects: int = 6,
    replicates: int = 2,
    seed: int = 0,
    noise: float = 3.0,
    slips: float = 0.03,
    pitch: float = 2.0,
) -> tuple[LabelSet, LabelSet]:
    """Write `replicates` scans of each subject into `folder`, each in its own pose and on its own grid.

    Args:
        noise: Mean error of the labels that are not slips.
        slips: The share of labels that are 8 to 16 mm off.
        pitch: The distance between neighbouring vertices; 2 mm gives 4,500 of them.

    Returns:
        The exact landmarks, and labels with errors. Scans and landmarks do not depend on `noise` or `slips`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    items, truth, labels = [], [], []
    for subject, rng in enumerate(np.random.default_rng(seed).spawn(subjects)):
        face, [hand] = Face.draw(rng), rng.spawn(1)
        for visit in range(replicates):
            name = f"s{subject:02d}_{visit:02d}"
            pose = Rotation.from_euler("yxz", rng.uniform(-1, 1, 3) * (15, 15, 7), degrees=True)
            shift = rng.uniform(-40, 40, 3) - (0, 0, 800)
            plane, triangles = oval_grid(pitch, rng)
            vertices = face.surface(plane) + rng.normal(0, (0, 0, DEPTH_NOISE), (len(plane), 3))
            path = (folder / f"{name}.ply").resolve()
            Trimesh(pose.apply(vertices) + shift, triangles, process=False).export(path)
            errors = noise * hand.rayleigh(np.sqrt(2 / np.pi), len(MEAN))
            errors = np.where(hand.random(len(MEAN)) < slips, hand.uniform(*SLIP, len(MEAN)), errors)
            items.append(Item(name, path, subject=f"s{subject:02d}"))
            truth.append(pose.apply(face.landmarks()) + shift)
            labels.append(pose.apply(face.click(errors, hand)) + shift)
    return LabelSet.build(SCHEME, items, np.round(truth, 3)), LabelSet.build(SCHEME, items, np.round(labels, 3))


def oval_grid(pitch: float, rng: np.random.Generator) -> tuple[Array, NDArray[np.intp]]:
    """The points (V, 2) and triangles (F, 3) of a randomly shifted grid within the face's outline."""
    axes = [np.arange(-half, half, pitch) + rng.uniform(0, pitch) for half in HALF_AXES]
    plane = np.stack(np.meshgrid(*axes, indexing="ij"), -1)
    grid = np.arange(plane.size // 2).reshape(plane.shape[:2])
    quads = np.stack([grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]], -1)
    triangles, plane = quads[..., [0, 1, 2, 0, 2, 3]].reshape(-1, 3), plane.reshape(-1, 2)
    inside = np.linalg.norm(plane / HALF_AXES, axis=1) < 1
    used, triangles = np.unique(triangles[inside[triangles].all(1)], return_inverse=True)
    return plane[used], triangles.reshape(-1, 3)
