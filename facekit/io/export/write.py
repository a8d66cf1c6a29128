"""Write a set in any format, with a summary that counts and carries what the format cannot hold."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from facekit.errors import InputError
from facekit.io.export.carried import carry
from facekit.io.export.file_names import distinct, file_names
from facekit.io.export.media_copies import with_copies
from facekit.io.export.near_duplicates import across_splits, warning_about
from facekit.io.label_formats.format import Format, Writing, attributes, by_photo, few, media_name, stem_of
from facekit.io.label_formats.morphometrics import in_counting_order
from facekit.io.label_formats.registry import FORMATS, format_named
from facekit.io.reading.frames import out_of_photos
from facekit.io.reading.pairing import FOLDERS, NOUN
from facekit.io.reading.tps_frame import check_tps_frame, into_tps_frame
from facekit.io.runs.work_folder import SUMMARY
from facekit.labels import Item, LabelSet, Visibility
from facekit.labels.splits import make_splits
from facekit.options.export import ExportOptions

VERSION = 1


def check_export(labels: LabelSet, name: str, options: ExportOptions) -> Format:
    """The format called `name`, if these labels can be written in it."""
    form = format_named(name, "--to")
    if labels.dimension not in form.dimensions:
        fitting = sorted(key for key, other in FORMATS.items() if other.write and labels.dimension in other.dimensions)
        raise InputError(
            f"{form.name} cannot hold labels on {NOUN[labels.dimension]}s. Choose from {', '.join(fitting)}."
        )
    if form.coordinates == "fractions" and not any(item.media or item.size for item in labels.items):
        raise InputError(f"{labels.title}: {form.name} needs the photos' sizes. Name their folder with --media.")
    if form.bundled and not any(item.media for item in labels.items):
        raise InputError(f"{labels.title}: a YOLO set includes its photos. Name their folder with --media.")
    if options.copy_media and (lost := [media_name(i) if i.media else i.id for i in labels.items if not _found(i)]):
        raise InputError(
            f"{labels.title}: --copy-media finds no {NOUN[labels.dimension]} for {few(dict.fromkeys(lost))}. "
            "Name their folder with --media, or leave out --copy-media."
        )
    check_tps_frame(labels, form)
    if not (options.max_radius90 or 0) >= 0:
        raise InputError(f"--max-radius90 is a length in the input's units, and cannot be {options.max_radius90}.")
    if options.val_share or options.test_share:
        make_splits(labels, options.val_share, options.test_share)
    return form


def export(
    labels: LabelSet,
    folder: Path,
    format: str,
    options: ExportOptions = ExportOptions(),  # noqa: B008
    home: Path | None = None,
) -> dict[str, Any]:
    """Write `labels` into a new or empty `folder`, and summary.json last. The folder is itself valid input.

    Args:
        home: Where the folder will lie in the end, if it is a draft. Paths to media start there.

    Returns:
        The summary, without the record of what the format cannot hold.
    """
    form = check_export(labels, format, options)
    folder.mkdir(parents=True, exist_ok=True)
    writing = Writing(folder, (home or folder).resolve())
    wanted = wanted_points(labels, options.estimates, options.max_radius90)
    writing.counts["estimates_left_out"] = int((labels.placed & ~wanted).sum())
    labels = labels.keep(wanted)
    if options.val_share or options.test_share:
        labels = make_splits(labels, options.val_share, options.test_share, options.seed)
    twins = across_splits(labels)
    writing.warnings += warning_about(twins)
    if form.first == 1 and "names" not in form.holds:
        labels = in_counting_order(labels)
    parts = _parts(labels, form, writing)

    def place(item: Item) -> Path:
        return Path(FOLDERS[labels.dimension][0], parts[item.split] if form.bundled else "")

    labels = _writable(with_copies(labels, form, writing, place, options.copy_media or form.bundled), form, writing)
    labels = into_tps_frame(labels, form)
    handles = _write(labels, form, writing, parts)
    if form.finish:
        form.finish(labels, writing)
    summary = _summary(labels, form, writing) | {"near_duplicates": twins}
    summary["files"] = sorted({path.name for path in folder.iterdir()} | {SUMMARY})
    carried = carry(labels, _converted(labels, form), handles, form, writing.home)
    head = json.dumps(summary, indent=2).removesuffix("\n}")
    (folder / SUMMARY).write_text(f'{head},\n  "carried": {json.dumps(carried, default=str)}\n}}\n', "ascii")
    return summary


def wanted_points(labels: LabelSet, estimates: bool, max_radius90: float | None) -> np.ndarray:
    """(N, L) the points of people, and the estimates that the user wants. One with no radius90 fails any limit."""
    certain = True if max_radius90 is None else labels.radius90 <= max_radius90
    return labels.known | (labels.placed & estimates & certain)


def _found(item: Item) -> bool:
    return bool(item.media and item.media.is_file())


def _parts(labels: LabelSet, form: Format, writing: Writing) -> dict[str, str]:
    """For each split, the name of its file or folder; "" where it needs none."""
    splits = list(dict.fromkeys(item.split for item in labels.items))
    if form.bundled:
        if others := [split for split in splits if split not in ("", "train", "val", "test")]:
            writing.warnings.append(f"YOLO knows train, val and test. data.yaml does not name {few(others)}.")
        return dict(zip(splits, file_names(splits), strict=True)) | {"": "train"}
    if "splits" in form.holds:
        return dict.fromkeys(splits, "")
    return {split: split and name for split, name in zip(splits, file_names(splits), strict=True)}


def _writable(labels: LabelSet, form: Format, writing: Writing) -> LabelSet:
    """Without the items whose coordinates cannot be stated, because the size of their photo is unknown."""
    if not len(labels.scheme) and ("boxes" not in form.holds or form.bundled):
        raise InputError(f"{labels.title} has no landmarks to write as {form.name}. Run `facekit transfer` first.")
    if form.coordinates != "fractions":
        return labels
    copied = [not form.bundled or (item.media and item.media.is_relative_to(writing.home)) for item in labels.items]
    kept = np.array([bool(item.size and there) for item, there in zip(labels.items, copied, strict=True)])
    if not kept.any():
        raise InputError(f"{labels.title}: {form.name} needs the photos, and none can be read. Give --media.")
    if lost := [item.id for item, keep in zip(labels.items, kept, strict=True) if not keep]:
        writing.counts["items_left_out_for_want_of_a_photo"] = len(lost)
        writing.warnings.append(f"{form.name} needs each photo, so {len(lost)} items are left out: {few(lost)}.")
    return labels.select(kept)


def _converted(labels: LabelSet, form: Format) -> LabelSet:
    return out_of_photos(labels, form) if labels.dimension == 2 else labels


def _write(labels: LabelSet, form: Format, writing: Writing, parts: dict[str, str]) -> list[str]:
    """Write each split. Returns the id under which the format's reader will find each item."""
    assert form.write is not None
    photos = [stem_of(media_name(item)) for item in labels.items]
    keys = ["_".join(filter(None, item.key)) for item in labels.items]
    if form.unit == "set":
        names = distinct([" ".join(key.split()) for key in keys])
    elif form.unit == "photo":
        groups = by_photo(labels)
        stems = file_names(photos[rows[0]] for rows in groups)
        names = [
            stem for _, stem in sorted((row, stem) for rows, stem in zip(groups, stems, strict=True) for row in rows)
        ]
    else:
        pictured = [labels.dimension == 2 and (item.media or "_media" in item.extra) for item in labels.items]
        choices = zip(labels.items, pictured, photos, keys, strict=True)
        names = file_names(item.extra.get("_stem") or (photo if seen else key) for item, seen, photo, key in choices)
    converted, where = _converted(labels, form), np.array([parts[item.split] for item in labels.items])
    for part in dict.fromkeys(where.tolist()):
        rows = np.flatnonzero(where == part)
        inside = Path("labels", part) if form.bundled else Path("" if form.unit == "set" else part)
        (writing.folder / inside).mkdir(parents=True, exist_ok=True)
        places = {"folder": writing.folder / inside, "home": writing.home / inside, "stem": part or "labels"}
        writing.names, writing.parts[part or "labels"] = names, rows.tolist()
        form.write(converted.select(rows), replace(writing, names=[names[row] for row in rows], **places))  # type: ignore[arg-type]
    return photos if form.by_photo else [item.id for item in labels.items] if "ids" in form.holds else names


def _summary(labels: LabelSet, form: Format, writing: Writing) -> dict[str, Any]:
    points = labels.count_statuses()
    unheld = {
        "hidden": int((labels.visibility == Visibility.HIDDEN).sum()),
        "absent": points["absent"],
        "status": points["estimated"] + points["corrected"] + points["reviewed"],
        "boxes": sum(item.box is not None for item in labels.items),
        "attributes": sum(len(attributes(item)) for item in labels.items),
        "names": len(labels.scheme),
    }
    splits = Counter(item.split for item in labels.items if item.split)
    counts = {"items": len(labels), "landmarks": len(labels.scheme), "points": points, "splits": dict(splits)}
    return {
        "format_version": VERSION,
        "format": form.name,
        "counts": counts | dict(+writing.counts),
        "not_held_by_the_format": {what: total for what, total in unheld.items() if total and what not in form.holds},
        "warnings": list(dict.fromkeys([*labels.warnings, *writing.warnings])),
    }
