"""Inputs and models that the groups on photos share, and the error of a result."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

from benchmarks.speed.bench import DATA, Bench, facekit
from facekit.io.formats import read_labels
from facekit.io.label_formats.coco import write_coco
from facekit.labels import Item, LabelSet
from facekit.metrics.errors import item_errors, point_errors

FACES = DATA / "faces2d"
SOURCES = "helen68", "lfpw68"
QUICK = f"--config={Path(__file__).parents[2] / 'configs' / 'heatmap_quick.yaml'}"
BRIEF = "--heatmap.effort=0.06", "--heatmap.tokens=4"  # with votes this coarse, the network is the better estimator
SHIFTED_EVERY = 20


def first_faces(bench: Bench, name: str, count: int) -> Path:
    """A file with the first faces of a shared set."""
    path = bench.inputs / f"{name}-{count}.json"
    if not path.exists():
        labels = read_labels(FACES / f"{name}.json")
        write_coco(labels.select(np.arange(min(count, len(labels)))), path)
    return path


def sources(bench: Bench, each: int = 1000) -> list[Path]:
    return [first_faces(bench, name, bench.size(each, 20)) for name in SOURCES]


def source_options(paths: list[Path]) -> list[str]:
    return [f"--source={path}" for path in paths]


def model(bench: Bench, name: str, each: int, *options: str) -> Path:
    """The model that `options` learn from `each` faces of both sources."""
    out = bench.inputs / f"{name}-{bench.size(each, 20)}"
    if not (out / "summary.json").exists():
        target = first_faces(bench, "afw.known0", 1)
        facekit("transfer", target, *source_options(sources(bench, each)), "--out", out, *options)
    return out / "model.ckpt"


def error(result: Path, truth: Path) -> str:
    return f"{np.nanmean(item_errors(point_errors(read_labels(result), read_labels(truth)))):.2f}"


def variants(bench: Bench, count: int) -> Path:
    """A folder of distinct photos: test faces, each turned, scaled and lit at random and saved anew.

    `truth.json` has their points, `bare.json` their boxes alone, and in `faulty.json` one face in twenty is shifted.
    """
    folder = bench.inputs / f"photos-{count}"
    if (folder / "truth.json").exists():
        return folder
    folder.mkdir(exist_ok=True)
    random, faces = np.random.default_rng(0), read_labels(FACES / "lfpw_test.truth.json")
    draws = random.uniform([-0.2, 0.85, 0.8], [0.2, 1.15, 1.2], (count, 3))

    def make(number: int) -> tuple[Item, np.ndarray]:
        row, (turn, zoom, light) = number % len(faces), draws[number]
        item = faces.items[row]
        assert item.media and item.box
        linear = zoom * np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
        box = np.reshape(item.box, (2, 2))
        centre, back = box[0] + box[1] / 2, np.linalg.inv(linear)
        with Image.open(item.media) as photo:
            # Pillow's whole numbers are the pixels' corners.
            matrix = np.c_[back.T, centre + 0.5 - (centre + 0.5) @ back].ravel().tolist()
            moved = photo.transform(photo.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
        path = folder / f"{number}.jpg"
        ImageEnhance.Brightness(moved).enhance(light).save(path, quality=90)
        box = np.r_[centre - zoom * box[1] / 2, zoom * box[1]].round(1)
        item = replace(item, id=str(number + 1), media=path, box=tuple(box.tolist()), extra={})
        return item, (faces.points[row] - centre) @ linear + centre

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        items, shapes = zip(*pool.map(make, range(count)), strict=True)
    truth = LabelSet.build(faces.scheme, items, np.round(shapes, 2))
    shifts = (np.arange(count) % SHIFTED_EVERY == 0)[:, None, None] * random.integers(15, 30, (count, 1, 2))
    write_coco(replace(truth, points=np.round(truth.points + shifts, 2)), folder / "faulty.json")
    write_coco(truth.keep(np.zeros_like(truth.placed)), folder / "bare.json")
    write_coco(truth, folder / "truth.json")
    return folder
