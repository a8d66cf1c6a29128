"""YOLO pose: a data.yaml, and for each photo a text file with one row for each object."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from facekit.errors import InputError
from facekit.io.export.file_names import distinct
from facekit.io.label_formats.format import Format, Markup, Reading, Writing, box_of, by_photo
from facekit.io.label_formats.yolo_layout import label_files
from facekit.io.reading.empty_photos import empty_photo, empty_photos
from facekit.io.reading.text import Lines, count, read_settings, read_text, spelt
from facekit.labels import Item, LabelSet, ObjectClass, Scheme, Status, Visibility
from facekit.labels.classes import class_title, split_classes

MARGIN = 0.01  # The trainer drops a photo that has a point further outside than this share of its size.
DECIMALS = 8
SEEN = 0.5  # A predicted point's confidence is the probability that it can be seen.
MOST_CLASSES = 100_000


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    record = read_settings(path)
    shape = record["kpt_shape"]
    if not isinstance(shape, list) or len(shape) != 2 or shape[1] not in ("2", "3"):
        raise InputError("kpt_shape must be the number of points and 2 or 3, such as [68, 3].")
    total, width = count(shape[0], "points"), int(shape[1])
    titles = _class_names(record)
    members: dict[int, list[Markup]] = {number: [] for number in titles}
    markups = []
    for file, photo, split in label_files(path, record, reading):
        with reading.at(file):
            found = []
            for number, markup in read_rows(file, total, width, reading):
                if titles and number not in titles:
                    raise InputError(f"has the class {number}, which is not among the `names` of {path.name}.")
                members.setdefault(number, []).append(markup)
                found.append(markup)
            for markup in found or ([empty_photo(photo.name, background=True)] if photo else []):
                markup.file, markup.found = file, None if reading.options.media else photo
                markup.media, markup.fields = photo.name if photo else None, {"split": split} if split else {}
                markups.append(markup)
    flags = [markup.visibility for markup in markups if markup.status is None and markup.visibility is not None]
    if not reading.carried and not any(Visibility.VISIBLE in own for own in flags):
        for own in flags:  # To the trainer, any flag but 0 means labelled. A set with only 0 and 1 hides nothing.
            own *= Visibility.VISIBLE
    for number, group in sorted(members.items()):
        title = titles.get(number, f"class_{number}" if len(members) > 1 else "")
        names = _point_names(record, number, title, group, total, alone=len(members) == 1)
        reading.declare(ObjectClass(title, Scheme(names, _mirror(record, names))))
        for markup in group:
            _name_points(markup, title, names)
    yield from markups


def _class_names(record: dict[str, Any]) -> dict[int, str]:
    stated = record.get("names") or {}
    if not isinstance(stated, dict):
        stated = dict(enumerate([stated] if isinstance(stated, str) else stated))
    return dict(zip(map(int, stated), distinct([str(name) for name in stated.values()]), strict=True))


def _point_names(
    record: dict[str, Any], number: int, title: str, markups: Sequence[Markup], total: int, alone: bool
) -> tuple[str, ...]:
    """A class's landmarks. All rows are as long as those of the largest class, so the last ones may be padding."""
    stated = record.get("kpt_names") or {}
    names = stated.get(str(number), stated.get(title)) if isinstance(stated, dict) else stated
    used = np.flatnonzero(np.isfinite(np.array([markup.points[:, 0] for markup in markups])).any(0))
    if isinstance(names, list) and len(names) <= total:
        uses, needed = Counter(names), used.max(initial=-1) + 1
        own = max((at + 1 for at, name in enumerate(names) if name and uses[name] == 1), default=0)
        if needed <= own:
            return tuple(names[:own])
    return tuple(map(str, range(total))) if len(used) or alone else ()


def _mirror(record: dict[str, Any], names: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """The pairs of flip_idx. Tools write the identity where they know none."""
    order, own = [int(value) for value in record.get("flip_idx") or ()][: len(names)], list(range(len(names)))
    if sorted(order) == own != order and all(order[other] == one for one, other in enumerate(order)):
        return tuple((names[one], names[other]) for one, other in enumerate(order) if one <= other)
    return ()


def _name_points(markup: Markup, title: str, names: tuple[str, ...]) -> None:
    markup.fields["object_class"], markup.names, own = title, names, slice(len(names))
    markup.points, markup.visibility = markup.points[own], np.asarray(markup.visibility)[own]
    markup.status = None if markup.status is None else markup.status[own]
    markup.point_extra = {name: cells[own] for name, cells in markup.point_extra.items()}


def read_rows(file: Path, total: int, width: int, reading: Reading) -> Iterator[tuple[int, Markup]]:
    """Each row's class and markup. Predictions have confidences for flags, and may end in the box's and a track."""
    lines = Lines(
        read_text(file, reading) if file.is_file() and file.read_bytes().strip(b"\xef\xbb\xbf \t\r\n") else ""
    )
    end = 5 + total * width
    while lines:
        values = lines.row(lines.take(), [end, end + 1, end + 2])
        (kind, x, y, across, down), tail = values[:5], values[end:]
        rows = np.reshape(values[5:end], (total, width))
        if not np.abs([x, y, across, down]).max() <= 2:
            raise InputError(f"line {lines.at}: its box is not in fractions of the photo's size.")
        if kind % 1 or not 0 <= kind < MOST_CLASSES:
            raise InputError(f"line {lines.at}: starts with {kind:g}, which is not the number of a class.")
        third = np.nan_to_num(rows[:, 2]) if width == 3 else np.where((rows >= 0).all(1) & rows.any(1), 2, 0)
        markup = Markup(file.stem, rows[:, :2], box=(x - across / 2, y - down / 2, across, down))
        if tail or (third % 1).any():
            markup.extra = {"track": int(tail.pop())} if len(tail) == 2 or (tail and tail[0] > 1) else {}
            if not all(0 <= value <= 1 for value in [*tail, *(third if width == 3 else ())]):
                raise InputError(
                    f"line {lines.at}: is neither {end} numbers with flags of 0, 1 or 2, nor a prediction."
                )
            markup.extra |= {"box_confidence": tail[0]} if tail else {}
            markup.status = np.full(total, Status.ESTIMATED)
            markup.point_extra = {"confidence": third.tolist()} if width == 3 else {}
            third = np.where(third < SEEN, Visibility.HIDDEN, Visibility.VISIBLE) * rows[:, :2].any(1)
        markup.visibility = third.clip(0, 2).astype(np.int8)
        markup.points[third <= 0] = np.nan
        yield int(kind), markup


def _write(labels: LabelSet, writing: Writing) -> None:
    numbers = {kind.name: number for number, kind in enumerate(labels.object_classes)}
    most, lines = max(len(kind.scheme) for kind in labels.object_classes), {}
    for part in split_classes(labels, crowds=True):
        own, padding = part.labels, ["0 0 0"] * (most - len(part.labels.scheme))
        for row, item, points, flags in zip(part.rows.tolist(), own.items, own.points, own.visibility, strict=True):
            assert item.size is not None
            box = np.reshape(box_of(item, points * item.size), (2, 2)) / item.size
            low, high = box[0].clip(0, 1), box.sum(0).clip(0, 1)
            inside = ((points >= -MARGIN) & (points <= 1 + MARGIN)).all(1)
            writing.counts["points_outside_the_photo"] += int((np.isfinite(points[:, 0]) & ~inside).sum())
            shown = zip(*points.round(DECIMALS).T.tolist(), flags.tolist(), inside, strict=True)
            cells = [f"{x} {y} {flag}" if kept else "0 0 0" for x, y, flag, kept in shown]
            centre_and_size = np.concatenate([(low + high) / 2, high - low]).round(DECIMALS)
            lines[row] = " ".join([str(numbers[part.name]), spelt(centre_and_size), *cells, *padding])
    for rows in by_photo(labels):
        item = labels.items[rows[0]]
        writing.text(f"{item.media.stem if item.media else item.id}.txt", [lines[row] for row in rows])


def _copy_backgrounds(photos: Sequence[Item], folder: Path) -> None:
    """Only the photos that a YOLO set gave as empty. Those of other formats may just not have been labelled yet."""
    for split in ("train", "val", "test"):
        own = [i for i in photos if (i.split or "train") == split and i.extra["_image"].get("background")]
        if files := [item.media for item in own if item.media]:
            images, texts = folder / "images" / split, folder / "labels" / split
            taken = [file.stem for file in texts.glob("*.txt")]
            for place in (images, texts):
                place.mkdir(parents=True, exist_ok=True)
            for file, stem in zip(files, distinct(taken + [file.stem for file in files])[len(taken) :], strict=True):
                shutil.copyfile(file, images / f"{stem}{file.suffix}")
                (texts / f"{stem}.txt").touch()


def _write_yaml(labels: LabelSet, writing: Writing) -> None:
    from facekit.labels.flip_order import flip_order
    from facekit.labels.sigmas import oks_sigmas

    _copy_backgrounds(empty_photos(labels), writing.folder)
    record: dict[str, Any] = {"train": "images/train", "val": "images/train"}
    record |= {split: f"images/{split}" for split in ("val", "test") if (writing.folder / "labels" / split).is_dir()}
    remarks = []
    if not (writing.folder / "labels/train").is_dir():
        remarks.append("No item is in the training split, so the export cannot be trained on.")
    elif record["val"] == record["train"]:
        remarks.append("No photo is held out, so `val` names the training photos, and its scores mean nothing.")
    classes = labels.object_classes
    most = max(len(kind.scheme) for kind in classes)
    record |= {"names": dict(enumerate(map(class_title, classes))), "kpt_shape": [most, 3]}
    # The trainer has one flip_idx and one list of sigmas for all classes.
    parts = [part.labels for part in split_classes(labels) if part.labels.placed.any()]
    orders = [flip_order(part) for part in parts]
    partners = [set(column) - {None} for column in zip_longest(*(o.tolist() for o in orders if o is not None))]
    if parts and all(order is not None for order in orders) and all(len(column) == 1 for column in partners):
        record["flip_idx"] = [*(column.pop() for column in partners), *range(len(partners), most)]
    else:
        writing.warnings.append(
            "Not every landmark has one mirror partner in all classes, so data.yaml has no flip_idx and the trainer "
            "will not flip. State the pairs in a scheme file to allow it."
        )
    record["kpt_names"] = {number: list(kind.scheme.names) for number, kind in enumerate(classes)}
    record["kpt_oks_sigmas"] = oks_sigmas([(part, range(len(part.scheme))) for part in parts], most)
    writing.warnings += remarks
    text = yaml.safe_dump(record, default_flow_style=None, sort_keys=False, width=120)
    writing.text("data.yaml", [*(f"# {remark}\n" for remark in remarks), text], "")


FORMAT = Format(
    "yolo",
    (".yaml", ".yml"),
    r"""(?m)(^|[{,])\s*["']?kpt_shape["']?\s*:""",
    _read,
    _write,
    unit="photo",
    by_photo=True,
    holds=("names", "hidden", "boxes", "classes", "bare"),
    coordinates="fractions",
    origin="corner",
    flagged=True,
    bundled=True,
    photo_folder=lambda _, split: Path("images", split),
    finish=_write_yaml,
)
