"""YOLO pose: a data.yaml, and for each photo a text file with one row for each face."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from facekit.errors import InputError
from facekit.io.label_formats.format import Format, Markup, Reading, Writing, box_of, by_photo
from facekit.io.media.photos import PHOTO_SUFFIXES
from facekit.io.reading.pairing import walk
from facekit.io.reading.text import Lines, count, read_text, spelt
from facekit.labels import LabelSet
from facekit.labels.scheme_file import read_yaml

SPLITS = ("train", "val", "test")
MARGIN = 0.01  # The trainer drops a photo that has a point further outside than this share of its size.
DECIMALS = 8


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    try:
        record = read_yaml(path)
    except InputError as error:
        raise InputError(str(error).removeprefix(f"{path}: ")) from error
    shape = record["kpt_shape"]
    if not isinstance(shape, list) or len(shape) != 2 or shape[1] not in ("2", "3"):
        raise InputError("kpt_shape must be the number of points and 2 or 3, such as [68, 3].")
    total, width = count(shape[0], "points"), int(shape[1])
    stated = record.get("kpt_names") or {}
    names = tuple(next(iter(stated.values()), ())) if isinstance(stated, dict) else ()
    names = names if len(names) == total else tuple(map(str, range(total)))
    order = [int(value) for value in record.get("flip_idx") or ()]
    if sorted(order) == list(range(total)) != order and all(order[other] == one for one, other in enumerate(order)):
        reading.mirror += [(names[one], names[other]) for one, other in enumerate(order) if one <= other]
    reading.extra["classes"] = record.get("names")
    # Without a validation set, people name their training or test photos twice.
    seen, splits = set(), ["train", "test", "val"]
    if reading.carried:
        splits = sorted(folder.name for folder in (path.parent / "labels").iterdir() if folder.is_dir())
        record = {split: f"images/{split}" for split in splits}
    # A set without splits is exported as `train`, since the trainer needs that.
    unsplit = reading.carried and not any("split" in entry for entry in reading.carried["items"])
    for split in splits:
        for file, photo in _files(path, record, split):
            if file not in seen:
                seen.add(file)
                with reading.at(file):
                    for markup in _read_rows(file, total, width, reading):
                        markup.names, markup.found = names, None if reading.options.media else photo
                        markup.media = photo.name if photo else None
                        markup.fields = {} if unsplit and split == "train" else {"split": split}
                        yield markup


def _files(path: Path, record: dict[str, Any], split: str) -> Iterator[tuple[Path, Path | None]]:
    """The label files of a split, each with its photo."""
    home, entries = path.resolve().parent, record.get(split) or []
    roots = [home / record.get("path", ""), home, home.parent / record.get("path", "")]
    for entry in [entries] if isinstance(entries, str) else entries:
        if entry in ("null", "~", "None"):
            continue
        entry = entry.replace("\\", "/")
        places = [Path(os.path.normpath(root / name)) for root in roots for name in (entry, entry.removeprefix("../"))]
        place = next((one for one in places if one.exists() or _label_place(one).exists()), None)
        if place is None:
            raise InputError(f"`{split}: {entry}` is not there. Give a path from the folder of this file.")
        if place.is_file():
            listed = [
                (place.parent / line.strip()).resolve() for line in place.read_text("utf-8-sig").split("\n") if line
            ]
            yield from ((file, photo) for photo in listed if (file := _label_place(photo).with_suffix(".txt")).exists())
            continue
        folder = _label_place(place)
        photos = {f.relative_to(place).with_suffix(""): f for f in walk(place) if f.suffix.lower() in PHOTO_SUFFIXES}
        for file in walk(folder):
            if file.suffix == ".txt" and file.name != "classes.txt":
                yield file, photos.get(file.relative_to(folder).with_suffix(""))


def _label_place(photos: Path) -> Path:
    """The trainer's rule: the last `images` in the path becomes `labels`."""
    head, found, tail = f"{photos.as_posix()}/".rpartition("/images/")
    return Path(f"{head}/labels/{tail}") if found else photos


def _read_rows(file: Path, total: int, width: int, reading: Reading) -> Iterator[Markup]:
    lines = Lines(read_text(file, reading) if file.read_bytes().strip() else "")
    reading.ignored += {"photos with no faces": not lines}
    while lines:
        kind, x, y, across, down, *values = lines.row(lines.take(), [5 + total * width])
        rows = np.reshape(values, (total, width))
        if np.abs([x, y, across, down]).max() > 2:
            raise InputError(f"line {lines.at}: its box is not in fractions of the photo's size.")
        flags: np.ndarray = np.ceil(rows[:, 2]).clip(0, 2) if width == 3 else np.where((rows > 0).any(1), 2, 0)
        points = np.where(flags[:, None] > 0, rows[:, :2], np.nan)
        box = (x - across / 2, y - down / 2, across, down)
        extra = {"class": int(kind)} if kind else {}
        yield Markup(file.stem, points, visibility=np.nan_to_num(flags), box=box, extra=extra, file=file)


def _write(labels: LabelSet, writing: Writing) -> None:
    for rows in by_photo(labels):
        lines = []
        for row in rows:
            item, points = labels.items[row], labels.points[row]
            assert item.size is not None
            box = np.reshape(box_of(item, points * item.size), (2, 2)) / item.size
            low, high = box[0].clip(0, 1), box.sum(0).clip(0, 1)
            inside = ((points >= -MARGIN) & (points <= 1 + MARGIN)).all(1)
            writing.counts["points_outside_the_photo"] += int((np.isfinite(points[:, 0]) & ~inside).sum())
            shown = zip(*points.round(DECIMALS).T.tolist(), labels.visibility[row].tolist(), inside, strict=True)
            cells = [f"{x} {y} {flag}" if kept else "0 0 0" for x, y, flag, kept in shown]
            centre_and_size = np.concatenate([(low + high) / 2, high - low]).round(DECIMALS)
            lines.append(" ".join([str(_class(item.extra)), spelt(centre_and_size), *cells]))
        writing.text(f"{item.media.stem if item.media else item.id}.txt", lines)


def _class(extra: Any) -> int:
    return kind if isinstance(kind := extra.get("class"), int) and 0 <= kind < 1000 else 0


def _write_yaml(labels: LabelSet, writing: Writing) -> None:
    from facekit.labels.flip_order import flip_order
    from facekit.labels.mean_shape import mean_shape
    from facekit.labels.sigmas import oks_sigmas

    present = [split for split in SPLITS if (writing.folder / "labels" / split).is_dir()]
    if "train" not in present:
        writing.warnings.append("No item is in the training split, so the export cannot be trained on.")
    elif "val" not in present:
        writing.warnings.append("`val` in data.yaml names the training photos. Give --val-share for a fair check.")
    record: dict[str, Any] = {split: f"images/{split if split in present else 'train'}" for split in SPLITS[:2]}
    record |= {"test": "images/test"} if "test" in present else {}
    stated = labels.extra.get("classes") or ["face"]
    stated = list(stated.values()) if isinstance(stated, dict) else stated
    classes = range(max(len(stated), *(_class(item.extra) + 1 for item in labels.items)))
    record["names"] = {kind: stated[kind] if kind < len(stated) else f"class{kind}" for kind in classes}
    record["kpt_shape"] = [len(labels.scheme), 3]
    if (order := flip_order(labels)) is not None:
        record["flip_idx"] = order.tolist()
    else:
        writing.warnings.append(
            "Not every landmark has a mirror partner, so data.yaml has no flip_idx and the trainer will not flip. "
            "State the pairs in a scheme file to allow it."
        )
    record["kpt_names"] = {kind: list(labels.scheme.names) for kind in classes}
    record["kpt_oks_sigmas"] = oks_sigmas(labels, mean_shape(labels)).round(4).tolist()
    writing.text("data.yaml", [yaml.safe_dump(record, default_flow_style=None, sort_keys=False, width=120)], "")


FORMAT = Format(
    "yolo",
    (".yaml", ".yml"),
    r"""(?m)(^|[{,])\s*["']?kpt_shape["']?\s*:""",
    _read,
    _write,
    unit="photo",
    by_photo=True,
    holds=("names", "hidden", "boxes"),
    coordinates="fractions",
    flagged=True,
    bundled=True,
    finish=_write_yaml,
)
