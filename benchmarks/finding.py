"""How many faces a model finds on bare photos and on mosaics of 24, and how many of its objects are false.

python benchmarks/finding.py MODEL.ckpt [--share 0.25] [--sets afw lfpw_test] [--mosaics 2] [--sheet others.png]

A face is found if an object's box is centred within 0.3 face sizes of it, and is from 0.65 to 1.5 of its size: the mean
side of the box around its 68 points. Each photo is a crop around one listed face, and may show its neighbours, whole or
in part. So another object counts as a neighbour if it is centred outside that face's box and is from half to twice as
large. All the rest are false, and so is every object on the photos of wings and mice. --sheet shows both kinds.
"""

import argparse
import json
import os
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

import facekit
from facekit.io.formats import read_labels
from facekit.labels import LabelSet

DATA = Path(os.environ.get("FACEKIT_DATA", Path(__file__).parents[2] / "shared" / "data"))
ACROSS, DOWN, TILE = 6, 4, 360  # a tile holds any of the photos at its own size
THUMBNAIL, THUMBNAILS_ACROSS = 128, 10


class Photo(NamedTuple):
    """A file, the boxes (F, 4) of the faces that it lists, and the line of results that it counts in."""

    path: Path
    faces: NDArray[np.float64]
    line: str


def evenly(labels: LabelSet, share: float) -> LabelSet:
    return labels.select(np.arange(0, len(labels), 1 / share).astype(int))


def hulls(points: NDArray[np.float64]) -> NDArray[np.float64]:
    low, high = np.nanmin(points, 1), np.nanmax(points, 1)
    return np.c_[low, high - low]


def copies(labels: LabelSet, line: str, folder: Path, faces: bool = True) -> Iterator[Photo]:
    for item, box in zip(labels.items, hulls(labels.points), strict=True):
        assert item.media
        path = Path(shutil.copy(item.media, folder / f"{line}_{item.id}{item.media.suffix}"))
        yield Photo(path, box[None] if faces else np.empty((0, 4)), line)


def mosaics(labels: LabelSet, count: int, line: str, folder: Path) -> Iterator[Photo]:
    rows = np.random.default_rng(0).permutation(len(labels))[
        : min(count, len(labels) // (ACROSS * DOWN)) * ACROSS * DOWN
    ]
    corners = TILE * np.array([(x, y) for y in range(DOWN) for x in range(ACROSS)])
    for number, some in enumerate(batched(rows, ACROSS * DOWN, strict=True)):
        image, tiles = Image.new("RGB", (ACROSS * TILE, DOWN * TILE), "grey"), labels.select(some)
        for item, corner in zip(tiles.items, corners.tolist(), strict=True):
            with Image.open(str(item.media)) as tile:
                image.paste(tile.crop((0, 0, min(tile.width, TILE), min(tile.height, TILE))), tuple(corner))
        image.save(path := folder / f"{line}_{number}.png")
        yield Photo(path, hulls(tiles.points + corners[:, None]), line)


def kinds(boxes: NDArray[np.float64], faces: NDArray[np.float64]) -> list[str]:
    """What each box (M, 4) of a photo is, measured against the nearest of its faces (F, 4)."""
    if not len(faces):
        return ["false"] * len(boxes)
    names, taken = [], set()
    for box in boxes:
        gaps = np.abs(box[:2] + box[2:] / 2 - faces[:, :2] - faces[:, 2:] / 2)
        face = int(np.linalg.norm(gaps, axis=1).argmin())
        size = faces[face, 2:].mean()
        ratio = box[2:].mean() / size
        if np.linalg.norm(gaps[face]) < 0.3 * size and 0.65 < ratio < 1.5 and face not in taken:
            names.append("found")
            taken.add(face)
        else:
            names.append("neighbours" if (gaps[face] > faces[face, 2:] / 2).any() and 0.5 < ratio < 2 else "false")
    return names


def thumbnail(path: Path, points: NDArray[np.float64], kind: str) -> Image.Image:
    left, top, width, height = hulls(points[None])[0]
    side = 1.6 * max(width, height)
    corner = np.array([left + width / 2, top + height / 2]) - side / 2
    with Image.open(path) as photo:
        image = photo.convert("RGB").crop((*corner, *corner + side)).resize((THUMBNAIL, THUMBNAIL))
    draw = ImageDraw.Draw(image)
    draw.point(((points - corner) * THUMBNAIL / side).ravel().tolist(), "lime")
    draw.text((2, 2), kind, "red" if kind == "false" else "yellow")
    return image


def save_sheet(thumbnails: Sequence[Image.Image], path: Path) -> None:
    sheet = Image.new("RGB", (THUMBNAILS_ACROSS * THUMBNAIL, (len(thumbnails) // THUMBNAILS_ACROSS + 1) * THUMBNAIL))
    for number, image in enumerate(thumbnails):
        sheet.paste(image, (number % THUMBNAILS_ACROSS * THUMBNAIL, number // THUMBNAILS_ACROSS * THUMBNAIL))
    sheet.save(path)


def measure(model: Path, share: float, sets: Sequence[str], mosaic_count: int, sheet: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch).resolve() / "photos").mkdir()
        photos: list[Photo] = []
        for name in sets:
            truth = read_labels(DATA / "faces2d" / f"{name}.truth.json")
            photos += copies(evenly(truth, share), name, folder)
            photos += mosaics(truth, mosaic_count, f"{name}_mosaics", folder)
        for name in ("wings", "mice"):
            others = evenly(read_labels(DATA / "objects2d" / f"{name}.truth.json"), share / 4)
            photos += copies(others, name, folder, faces=False)
        start = time.process_time()
        found = facekit.transfer(folder, Path(scratch) / "run", model=model, progress=False).labels
        seconds = time.process_time() - start
        lines: dict[str, Counter[str]] = {photo.line: Counter() for photo in photos}
        thumbnails = []
        for path, faces, line in photos:
            shapes = found.points[[item.media == path for item in found.items]]
            names = kinds(hulls(shapes), faces)
            lines[line].update(names, photos=1, faces=len(faces), first_is_listed=int(names[:1] == ["found"]))
            thumbnails += [thumbnail(path, *pair) for pair in zip(shapes, names, strict=True) if pair[1] != "found"]
    for line, counts in lines.items():
        figures = {
            name: counts[name] for name in ("photos", "faces", "found", "first_is_listed", "neighbours", "false")
        }
        objects = counts["found"] + counts["neighbours"] + counts["false"]
        shares = {
            "share_found": counts["found"] / max(counts["faces"], 1),
            "share_false": counts["false"] / max(objects, 1),
        }
        print(json.dumps({"set": line} | figures | {name: round(value, 3) for name, value in shares.items()}))
    print(json.dumps({"photos": len(photos), "cpu_seconds": round(seconds, 1)}))
    if sheet:
        save_sheet(thumbnails, sheet)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="a model.ckpt of faces with 68 points")
    parser.add_argument("--share", type=float, default=1.0, help="of each set's photos")
    parser.add_argument("--sets", nargs="+", default=["afw"], choices=["afw", "lfpw_test"])
    parser.add_argument("--mosaics", type=int, default=2, help="how many to make of each set")
    parser.add_argument("--sheet", type=Path, help="an image of the objects that are no listed face")
    arguments = parser.parse_args()
    if not 0 < arguments.share <= 1:
        parser.error("--share is over 0 and at most 1")
    measure(arguments.model, arguments.share, arguments.sets, arguments.mosaics, arguments.sheet)
