"""What detectors write. Those files name neither photos, classes nor points in full, so the labels supply them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facekit.errors import InputError
from facekit.io.label_formats import dlc, yolo
from facekit.io.label_formats.format import Reading, media_name, stem_of
from facekit.io.label_formats.registry import recognise
from facekit.io.reading.pairing import walk
from facekit.io.reading.text import read_json
from facekit.io.runs.work_folder import SUMMARY
from facekit.labels import Item, LabelSet, ObjectClass, Scheme, Status
from facekit.options.reading import ReadOptions

_START = 1 << 12  # bytes of a file that show its kind
_RESULTS = re.compile(rb"\W*?\[\s*[{\]]")
_DLC_HEAD = re.compile(rb"(?im)^\W*scorer\W")
_YOLO_ROW = re.compile(rb"\W*\d+([ \t]+[-+.\de]+){6}")


class Detection(NamedTuple):
    """One object on a photo: its points (L, 2) in its class's scheme, their confidences (L,) and its own, or NaN."""

    photo: str
    kind: ObjectClass
    points: NDArray[np.float64]
    confidence: ArrayLike
    score: float = np.nan
    origin: str = ""


def read_detections(path: Path, labels: LabelSet, options: ReadOptions) -> LabelSet | None:
    """A COCO results list, Ultralytics' label files or DeepLabCut's tables. None if `path` is something else."""
    if labels.dimension != 2 or not path.exists() or (path / SUMMARY).is_file():
        return None
    files, reading = list(walk(path)) if path.is_dir() else [path], Reading(path, options)
    if any(file.suffix == ".yaml" and recognise(file, options.encoding) is yolo.FORMAT for file in files):
        return None
    kinds = (
        (_coco_results, ".json", lambda file: _RESULTS.match(_start(file))),
        (_yolo_rows, ".txt", lambda file: _YOLO_ROW.match(_start(file)) and not recognise(file, options.encoding)),
        (
            _dlc_tables,
            ".csv",
            lambda file: _DLC_HEAD.search(_start(file)) and not file.name.startswith("CollectedData"),
        ),
    )
    for reader, suffix, fits in kinds:
        if own := [file for file in files if file.suffix.lower() == suffix and fits(file)]:
            found = list(reader(own, labels, reading))
            reading.stop_on_problems()
            if not found:
                example = media_name(labels.items[0])
                raise InputError(f"{path} has no detection on a photo of {labels.title}, such as {example}.")
            return _as_set(found, path)
    return None


def photo_of(item: Item) -> str:
    """The path of an item's photo or scan, also if that file is not there."""
    return str(item.media or item.extra.get("_media", "")).replace("\\", "/")


def _start(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(_START)


def _coco_results(files: Sequence[Path], labels: LabelSet, reading: Reading) -> Iterator[Detection]:
    """mmpose and others repeat the ids of the labels' file. Ultralytics gives a photo's stem, and counts from 1."""
    by_stem = _photos_by(labels, lambda item: _plain(stem_of(photo_of(item))))
    by_id = _photos_by(labels, lambda item: _plain(item.extra.get("_image", {}).get("id")))
    for file in files:
        with reading.at(file):
            records = read_json(file)
            ids = [_plain(record["image_id"]) for record in records]
            photos = max(by_id, by_stem, key=lambda known: sum(key in known for key in ids))
            ultralytics = photos is by_stem or any("file_name" in record for record in records)
            classes = _classes(labels, {int(record.get("category_id", 1)) for record in records}, 1, not ultralytics)
            for position, (record, key) in enumerate(zip(records, ids, strict=True), 1):
                with reading.at(file, f"detection {position}"):
                    item = (
                        by_stem.get(_plain(stem_of(record["file_name"]))) if "file_name" in record else photos.get(key)
                    )
                    if item and (kind := classes.get(int(record.get("category_id", 1)))):
                        rows = _own_rows(record["keypoints"], kind, labels.scheme, ultralytics)
                        points = np.where(rows[:, :2].any(1, keepdims=True), rows[:, :2], np.nan)
                        yield Detection(photo_of(item), kind, points, rows[:, 2], float(record.get("score", np.nan)))


def _own_rows(keypoints: Any, kind: ObjectClass, whole: Scheme, padded: bool) -> NDArray[np.float64]:
    """(L, 3) for a class. Ultralytics pads each to the largest, and mmpose gives each the landmarks of all."""
    values, own = np.array(keypoints, dtype=np.float64).ravel(), len(kind.scheme)
    if not np.isinf(values).any():
        if len(values) == 3 * len(whole) and not padded:
            return values.reshape(-1, 3)[[whole.index[name] for name in kind.scheme.names]]
        if len(values) % 3 == 0 and 3 * own <= len(values) <= 3 * (len(whole) if padded else own):
            return values.reshape(-1, 3)[:own]
    raise InputError(f"needs {3 * own} finite values in `keypoints`: x, y and a score for each point of the labels.")


def _yolo_rows(files: Sequence[Path], labels: LabelSet, reading: Reading) -> Iterator[Detection]:
    """The text files of `save_txt`. Their frame is the displayed one, so labels on turned, stored pixels get none."""
    photos = _photos_by(labels, lambda item: stem_of(photo_of(item)))
    total, rows = max(len(kind.scheme) for kind in labels.object_classes), []
    for file in files:
        if (item := photos.get(file.stem)) and not item.stored_frame:
            with reading.at(file):
                if not item.size:
                    raise InputError("is in fractions of its photo, whose size is unknown. Give --media.")
                width = 3 if len(file.read_bytes().strip().splitlines()[0].split()) >= 5 + 3 * total else 2
                rows += [(item, *row) for row in yolo.read_rows(file, total, width, reading)]
    classes = _classes(labels, {number for _, number, _ in rows}, 0, False)
    for item, number, markup in rows:
        if kind := classes.get(number):
            own, confidence = len(kind.scheme), markup.point_extra.get("confidence", [np.nan] * total)
            points, score = markup.points[:own] * np.array(item.size), markup.extra.get("box_confidence", np.nan)
            yield Detection(photo_of(item), kind, points, confidence[:own], score, "corner")


def _dlc_tables(files: Sequence[Path], labels: LabelSet, reading: Reading) -> Iterator[Detection]:
    """A row names a photo, or a frame of the video whose name starts the table's. Its photo is VIDEO/imgFRAME."""
    frames: dict[str, dict[str, str]] = defaultdict(dict)
    for item in labels.items:
        if named := re.search(r"([^/]+)/img(\d+)\.\w+$", photo_of(item)):
            frames[str(item.extra.get("video", named[1]))][_plain(named[2])] = photo_of(item)
    for file in files:
        with reading.at(file):
            table, video = dlc.read_table(file, reading), frames.get(file.stem.rsplit("DLC", 1)[0], {})
            classes = dlc.classes_of(table, {})
            for line, row, cells in table.rows:
                if photo := video.get(_plain(row.name)) if row.name.isdecimal() else str(file.resolve().parent / row):
                    with reading.at(file, f"line {line}"):
                        for individual, kind in classes.items():
                            values = table.values(cells, individual, kind.scheme.names)
                            yield Detection(photo, kind, values[:, :2], values[:, 2], origin="centre")


def _plain(key: object) -> str:
    """An id as text, in which 12, 12.0 and 0012 are the same."""
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", "" if key is None else str(key))


def _photos_by(labels: LabelSet, key: Callable[[Item], str]) -> dict[str, Item]:
    """An item of each photo. A key that fits several photos tells nothing, and is left out."""
    photos: dict[str, dict[str, Item]] = defaultdict(dict)
    for item in labels.items:
        photos[key(item)][photo_of(item)] = item
    return {name: next(iter(own.values())) for name, own in photos.items() if name and len(own) == 1}


def _classes(labels: LabelSet, numbers: set[int], first: int, by_id: bool) -> dict[int, ObjectClass]:
    """The classes with landmarks, by the detector's numbers: COCO's ids, or their places counted from `first`."""
    classes = labels.object_classes
    if len(numbers) == 1 == len(marked := [kind for kind in classes if len(kind.scheme)]):
        return dict.fromkeys(numbers, marked[0])
    keys: Iterable[int] = range(start := min(numbers | {first}), start + len(classes))
    if by_id and all("id" in kind.extra for kind in classes):
        keys = (int(kind.extra["id"]) for kind in classes)
    return {key: kind for key, kind in zip(keys, classes, strict=True) if len(kind.scheme)}


def _as_set(found: Sequence[Detection], path: Path) -> LabelSet:
    classes = tuple({one.kind.name: one.kind for one in found}.values())
    scheme = Scheme.union(dict.fromkeys(one.kind.scheme for one in found))
    points, confidence = np.full((len(found), len(scheme), 2), np.nan), np.full((len(found), len(scheme)), None)
    items = []
    for row, one in enumerate(found):
        own = [scheme.index[name] for name in one.kind.scheme.names]
        points[row, own], confidence[row, own] = one.points, one.confidence
        extra = {"_media": one.photo, "_origin": one.origin, "box_confidence": one.score}
        items.append(Item(str(row), extra=extra, object_class=one.kind.name))
    fields: dict[str, Any] = {"point_extra": {"confidence": confidence}, "origin": path, "classes": classes}
    return LabelSet.build(scheme, items, points, status=Status.ESTIMATED, **fields)
