"""What a format cannot hold travels in the summary.json of its export, and comes back when that is read."""

import json
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.io.label_formats.format import FIELDS, Format, Markup, Reading, relative
from facekit.io.runs.journal import require_whole
from facekit.io.runs.work_folder import SUMMARY
from facekit.labels import Item, LabelSet, ObjectClass, Scheme, Status, Visibility
from facekit.labels.classes import class_title

VERSION = 2
_FAR, _SLIGHT = 1e7, 1e-4  # Beyond any distance on a photo, and a gap that only breaks ties.
DEPTH = 3  # An export's label files lie at most this many folders below its summary.


def carry(
    labels: LabelSet, written: LabelSet, handles: Sequence[str], form: Format, home: Path, aside: LabelSet
) -> dict[str, Any]:
    """The record of a set.

    Args:
        written: The same set in the format's coordinates.
        handles: For each item, the id under which the format's reader will find it.
        aside: Items with no points that are in no file.
    """
    entries = []
    for row, item in enumerate(labels.items):
        entry = {"handle": handles[row], "centre": _centre(written.points[row]), **_entry(item, home)}
        if "status" not in form.holds:
            entry["status"] = _digits(labels.status[row], Status.GIVEN)
            entry["visibility"] = _digits(labels.visibility[row], Visibility.VISIBLE)
            entry["point_extra"] = {name: values[row].tolist() for name, values in labels.point_extra.items()}
            if np.isfinite(labels.radius90[row]).any():
                entry["radius90"] = nulled(labels.radius90[row])
        entries.append({key: value for key, value in entry.items() if value or key == "id"})
    record = {"version": VERSION, "format": form.name, "scheme": asdict(labels.scheme), "items": entries}
    classes = [asdict(kind) for kind in labels.object_classes]
    return record | {"classes": classes, "aside": [_entry(item, home) for item in aside.items]}


def _entry(item: Item, home: Path) -> dict[str, Any]:
    entry = {name: getattr(item, name) for name in (*FIELDS, "box", "size", "stored_frame", "crowd")}
    entry |= {"media": item.media and relative(item.media, home), "extra": dict(item.extra)}
    return {"id": item.id} | {key: value for key, value in entry.items() if value}


def nulled(values: NDArray[np.float64]) -> list:
    """An array for JSON, which has no NaN."""
    return np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]


def find_carried(path: Path) -> dict[str, Any] | None:
    """The record of the export that `path` is, or is a part of, with its `folder`."""
    require_whole(path)
    path = path.resolve()
    for folder in [path, *path.parents][: DEPTH + 1]:
        if not (folder / SUMMARY).is_file() or b'"format_version"' not in (data := (folder / SUMMARY).read_bytes()):
            continue
        try:
            summary = json.loads(data)
        except ValueError as error:
            raise InputError(
                f"{folder / SUMMARY} is damaged ({error}), and it tells estimates from labels. Export again."
            ) from error
        if "carried" in summary and (folder == path or path.relative_to(folder).parts[0] in summary["files"]):
            if summary["carried"]["version"] > VERSION:
                raise InputError(f"{folder}: a later facekit wrote it. Upgrade facekit.")
            return summary["carried"] | {"folder": folder}
    return None


def restore(markups: list[Markup], form: Format, reading: Reading) -> None:
    """Give markups back what their files do not hold. Whatever the files do hold may have been edited, and stays.

    If the whole export was read, `markups` gains the items that are in no file.
    """
    assert reading.carried is not None
    scheme = Scheme.from_dict(reading.carried["scheme"])
    classes = {kind.name: kind for kind in map(ObjectClass.from_dict, reading.carried.get("classes", ()))}
    # A file has to call an unnamed class something, and DeepLabCut's tables call every class an animal.
    titles = {class_title(kind): name for name, kind in classes.items()} | {name: name for name in classes}
    reading.classes = classes or reading.classes
    entries, found = defaultdict(list), defaultdict(list)
    for entry in reading.carried["items"]:
        entries[_plain(entry.get("handle", ""))].append(entry)
    for markup in (markup for markup in markups if not markup.empty):
        found[_plain(markup.id)].append(markup)
        markup.curves = ()
        if classes and (title := markup.fields.pop("object_class", None)) in titles:
            markup.fields["object_class"] = titles[title]
    estimates = any(str(Status.ESTIMATED.value) in entry.get("status", "") for entry in reading.carried["items"])
    for handle, group in found.items():
        if not entries[handle] and estimates:
            reading.problems.append(
                f"{group[0].file}: {group[0].id} is not in the {SUMMARY} that tells this export's estimates from "
                "labels. Give it back its name, or move it out of the folder."
            )
        matches = _matched(group, entries[handle], reading.carried["folder"])
        for markup, entry in zip(group, matches, strict=True):
            if entry:
                _restore_item(markup, entry, form, reading)
            kind = classes.get(markup.fields.get("object_class", ""))
            _restore_names(markup, kind.scheme if kind else scheme, form)
            if entry and "status" not in form.holds and markup.names is not None:
                _add_lacking(markup, scheme)
                _restore_points(markup, entry, form, scheme)
    whole = reading.path.resolve() == reading.carried["folder"] or all(handle in found for handle in entries)
    for entry in reading.carried.get("aside", ()) if whole else ():
        markups.append(Markup(entry["id"], markups[0].points[:0], (), file=reading.carried["folder"] / SUMMARY))
        _restore_item(markups[-1], entry, replace(form, holds=()), reading)


def _matched(markups: list[Markup], entries: list[dict[str, Any]], folder: Path) -> list[dict[str, Any] | None]:
    """Each markup's entry. Those of one name are told apart by their photo, class and position, since a user may
    have removed or reordered some."""
    if len(markups) == 1 == len(entries):
        return [entries[0]]
    matches: list[dict[str, Any] | None] = [None] * len(markups)
    if not entries:
        return matches
    nowhere = [_FAR] * markups[0].points.shape[1]
    here = np.array([_centre(markup.points) or nowhere for markup in markups])
    gaps = np.abs(here[:, None] - [entry.get("centre", nowhere) for entry in entries]).sum(-1)
    photos = [os.path.normpath(folder / entry.get("media", "")) for entry in entries]
    gaps += _FAR * np.not_equal.outer(np.array([str(markup.found) for markup in markups]), np.array(photos))
    kinds = np.array([entry.get("object_class", "") for entry in entries])
    gaps += _SLIGHT * np.not_equal.outer(np.array([m.fields.get("object_class", "") for m in markups]), kinds)
    for _ in range(min(gaps.shape)):
        one, other = np.unravel_index(gaps.argmin(), gaps.shape)
        matches[one], gaps[one], gaps[:, other] = entries[other], np.inf, np.inf
    return matches


def _restore_item(markup: Markup, entry: dict[str, Any], form: Format, reading: Reading) -> None:
    assert reading.carried is not None
    if "ids" not in form.holds:
        markup.id = entry["id"]
    markup.fields = {name: entry[name] for name in FIELDS if name in entry} | markup.fields
    markup.extra = entry.get("extra", {}) | markup.extra
    markup.size = markup.size or ("size" in entry and tuple(entry["size"])) or None  # type: ignore[assignment]
    markup.stored_frame, markup.crowd = entry.get("stored_frame", False), markup.crowd or entry.get("crowd", False)
    if "box" in entry and "boxes" not in form.holds:
        scale = markup.size * 2 if form.coordinates == "fractions" and markup.size else 1
        markup.box = tuple(np.divide(entry["box"], scale).tolist())
    if "media" in entry:
        path = Path(os.path.normpath(reading.carried["folder"] / entry["media"]))
        markup.media = markup.media or entry["media"]
        markup.found = path if path.is_file() and not reading.options.media else None


def _restore_names(markup: Markup, scheme: Scheme, form: Format) -> None:
    """dlib leaves out the last points if they have no position."""
    if markup.names is None or "names" not in form.holds:
        short = form.name == "dlib" and len(markup.points) < len(scheme)
        markup.names = (
            scheme.names[: len(markup.points)] if short or len(markup.points) == len(scheme) else markup.names
        )


def _add_lacking(markup: Markup, scheme: Scheme) -> None:
    """Some formats leave out a point that has no position."""
    present = set(markup.names or ())
    if lacking := [name for name in scheme.names if name not in present]:
        markup.names = (*(markup.names or ()), *lacking)
        markup.points = np.pad(markup.points, [(0, len(lacking)), (0, 0)], constant_values=np.nan)
        markup.visibility = None if markup.visibility is None else np.pad(markup.visibility, (0, len(lacking)))
        markup.point_extra = {key: [*cells, *[None] * len(lacking)] for key, cells in markup.point_extra.items()}


def _restore_points(markup: Markup, entry: dict[str, Any], form: Format, scheme: Scheme) -> None:
    columns = np.array([scheme.index.get(name, -1) for name in markup.names or ()], dtype=np.intp)
    placed = np.isfinite(markup.points).all(1)

    def flags(name: str, usual: int) -> NDArray:
        digits = entry.get(name, str(usual) * len(scheme)) + str(usual)
        return (np.frombuffer(digits.encode(), np.uint8) - ord("0"))[columns]

    status, visibility = flags("status", Status.GIVEN.value), flags("visibility", Visibility.VISIBLE.value)
    hidden = markup.visibility if "hidden" in form.holds and markup.visibility is not None else visibility
    shown = np.where(hidden == Visibility.HIDDEN, Visibility.HIDDEN, Visibility.VISIBLE)
    if "absent" in form.holds and markup.visibility is not None:
        visibility = markup.visibility
    markup.visibility = np.where(placed, shown, np.where(visibility == Visibility.ABSENT, Visibility.ABSENT, 0))
    markup.status = np.where(status < Status.MISSING, status, Status.GIVEN)
    if "radius90" in entry:
        markup.radius90 = np.array([*entry["radius90"], None], dtype=np.float64)[columns]
    for name, values in entry.get("point_extra", {}).items():
        markup.point_extra.setdefault(name, [[*values, None][column] for column in columns])


def _digits(flags: NDArray[np.int8], usual: int) -> str:
    return "" if (flags == usual).all() else (flags + ord("0")).tobytes().decode()


def _centre(points: NDArray[np.float64]) -> list[float]:
    placed = points[np.isfinite(points).all(1)]
    return placed.mean(0).round(6).tolist() if len(placed) else []


def _plain(handle: str) -> str:
    """A name as it survives file systems and formats without blanks."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFC", handle))
