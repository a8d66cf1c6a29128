"""Labels and media of any size, for work whose time does not depend on what they show."""

import shutil

import numpy as np
import trimesh
from PIL import Image

from benchmarks.speed.bench import Bench
from facekit.labels import Item, LabelSet, Scheme
from facekit.labels.scheme_file import load_scheme

SIDE = 200


def photo_set(bench: Bench, count: int) -> LabelSet:
    """Faces with 68 points, each on its own copy of one small photo."""
    folder, rng = bench.inputs / "plain-photos", np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)).resize((SIDE, SIDE)).save(folder / "photo.jpg")
    files = [folder / f"p{row}.jpg" for row in range(count)]
    for file in files:
        if not file.exists():
            shutil.copyfile(folder / "photo.jpg", file)
    items = [Item(str(row + 1), file, (10, 10, 180, 180), (SIDE, SIDE)) for row, file in enumerate(files)]
    points = rng.uniform(30, 170, (68, 2)) + rng.normal(0, 2, (count, 68, 2))
    return LabelSet.build(load_scheme("ibug68"), items, points.round(2))


def scan_set(count: int) -> LabelSet:
    """Markups of 50 points on the surface of `range_image`, five to a subject, with no scans."""
    rng = np.random.default_rng(0)
    points = _lifted(rng.uniform(-60, 60, (50, 2))) + rng.normal(0, 1, (count, 50, 3))
    items = [Item(f"s{row}", subject=f"p{row // 5}") for row in range(count)]
    return LabelSet.build(Scheme(tuple(f"lm{number}" for number in range(50))), items, points.round(3))


def range_image(vertices: int) -> trimesh.Trimesh:
    """A wavy sheet with about that many vertices."""
    side = int(np.ceil(vertices**0.5))
    grid = np.dstack(np.meshgrid(*[np.linspace(-80, 80, side)] * 2)).reshape(-1, 2)
    corners = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    faces = (corners + np.array([0, 1, side, 1, side + 1, side])).reshape(-1, 3)
    return trimesh.Trimesh(_lifted(grid), faces, process=False)


def _lifted(grid: np.ndarray) -> np.ndarray:
    return np.column_stack([grid, 12 * np.sin(grid[:, 0] / 17) * np.cos(grid[:, 1] / 23)])
