"""Write a set in any format, with a summary that counts and carries what the format cannot hold."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from facekit.errors import InputError
from facekit.io.export.carried import carry
from facekit.io.export.class_files import class_folders, unwritable
from facekit.io.export.file_names import distinct, file_names
from facekit.io.export.media_copies import with_copies
from facekit.io.export.near_duplicates import across_splits, warning_about
from facekit.io.label_formats.format import Format, Writing, attributes, by_photo, few, media_name, stem_of
from facekit.io.label_formats.morphometrics import in_counting_order
from facekit.io.label_formats.registry import FORMATS, format_named
from facekit.io.reading.empty_photos import image_records, with_image_records
from facekit.io.reading.frames import out_of_photos
from facekit.io.reading.pairing import FOLDERS, NOUN
from facekit.io.reading.pixel_origin import in_origin_of
from facekit.io.reading.tps_frame import check_tps_frame, into_tps_frame
from facekit.io.runs.work_folder import SUMMARY
from facekit.labels import Item, LabelSet, Status, Visibility
from facekit.labels.classes import applicable, by_class
from facekit.labels.splits import make_splits
from facekit.options.export import ExportOptions

VERSION = 1
USUAL_VAL_SHARE = 0.1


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
    if form.photo_folder and not any(item.media for item in labels.items):
        raise InputError(f"{labels.title}: a {form.name} set includes its photos. Name their folder with --media.")
    if options.copy_media and (lost := [media_name(i) if i.media else i.id for i in labels.items if not _found(i)]):
        raise InputError(
            f"{labels.title}: --copy-media finds no {NOUN[labels.dimension]} for {few(dict.fromkeys(lost))}. "
            "Name their folder with --media, or leave out --copy-media."
        )
    check_tps_frame(labels, form)
    if not (options.max_radius90 or 0) >= 0:
        raise InputError(f"--max-radius90 is a length in the input's units, and cannot be {options.max_radius90}.")
    if options.val_share or options.test_share:
        make_splits(labels, options.val_share or 0, options.test_share)
    if form.check:
        form.check()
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
        labels = make_splits(labels, options.val_share or 0, options.test_share, options.seed)
    splits = {item.key: item.split for item in labels.items}
    if form.bundled and options.val_share is None and "val" not in splits.values():
        labels = _with_val(labels, options.seed, writing)
    twins = across_splits(labels)
    writing.warnings += warning_about(twins)
    if form.first == 1 and "names" not in form.holds:
        labels = by_class(labels, in_counting_order)
    parts = _parts(labels, form, writing)

    def place(item: Item) -> Path:
        return form.photo_folder(item, parts[item.split]) if form.photo_folder else Path(FOLDERS[labels.dimension][0])

    unwritten = unwritable(labels, form)
    writing.counts["objects_without_landmarks_kept_in_the_summary"] = int(unwritten.sum())
    labels = with_copies(labels, form, writing, place, options.copy_media or bool(form.photo_folder), ~unwritten)
    labels, aside = _writable(labels.select(~unwritten), form, writing), labels.select(unwritten)
    labels = into_tps_frame(labels, form)
    converted = out_of_photos(in_origin_of(labels, form), form) if labels.dimension == 2 else labels
    handles = _write(labels, converted, form, writing, parts)
    summary = _summary(labels, form, writing) | {"near_duplicates": twins}
    summary["files"] = sorted({path.name for path in folder.iterdir()} | {SUMMARY})
    labels, aside = (replace(s, items=tuple(replace(i, split=splits[i.key]) for i in s.items)) for s in (labels, aside))
    carried = carry(labels, converted, handles, form, writing.home, aside)
    head = json.dumps(summary, indent=2).removesuffix("\n}")
    (folder / SUMMARY).write_text(f'{head},\n  "carried": {json.dumps(carried, default=str)}\n}}\n', "ascii")
    return summary


def wanted_points(labels: LabelSet, estimates: bool, max_radius90: float | None) -> np.ndarray:
    """(N, L) the points of people, and the estimates that the user wants. One with no radius90 fails any limit."""
    certain = True if max_radius90 is None else labels.radius90 <= max_radius90
    return labels.known | (labels.placed & estimates & certain)


def _found(item: Item) -> bool:
    return bool(item.media and item.media.is_file())


def _with_val(labels: LabelSet, seed: int, writing: Writing) -> LabelSet:
    """A trainer that needs `val` must not be given its training photos for it."""
    try:
        labels = make_splits(labels, USUAL_VAL_SHARE, 0, seed)
    except InputError:
        return labels
    if held := sum(item.split == "val" for item in labels.items):
        writing.warnings.append(f"{held} of {len(labels)} items are held out as `val`. --val-share sets the share.")
    return labels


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
    if not len(labels.scheme) and ("boxes" not in form.holds or form.photo_folder):
        raise InputError(f"{labels.title} has no landmarks to write as {form.name}. Run `facekit transfer` first.")
    if not len(labels):
        raise InputError(f"{labels.title} has only crowds and boxes, which {form.name} cannot hold. Try --to coco.")
    if form.coordinates != "fractions" and not form.photo_folder:
        return labels
    copied = [
        not form.photo_folder or (item.media and item.media.is_relative_to(writing.home)) for item in labels.items
    ]
    kept = np.array([bool(item.size and there) for item, there in zip(labels.items, copied, strict=True)])
    if not kept.any():
        raise InputError(f"{labels.title}: {form.name} needs the photos, and none can be read. Give --media.")
    if lost := [item.id for item, keep in zip(labels.items, kept, strict=True) if not keep]:
        writing.counts["items_left_out_for_want_of_a_photo"] = len(lost)
        writing.warnings.append(f"{form.name} needs each photo, so {len(lost)} items are left out: {few(lost)}.")
    return labels.select(kept)


def _write(labels: LabelSet, converted: LabelSet, form: Format, writing: Writing, parts: dict[str, str]) -> list[str]:
    """Write each split of each class's folder. Returns the id under which the format's reader will find each item."""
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
    for whole, own in zip(class_folders(labels, form), class_folders(converted, form), strict=True):
        base = replace(writing, folder=writing.folder / own.name, home=writing.home / own.name)
        base.names, base.parts = [names[row] for row in own.rows], {}
        where = np.array([parts[item.split] for item in own.labels.items])
        files = list(dict.fromkeys(where.tolist()))
        for part in files:
            rows = np.flatnonzero(where == part)
            inside = Path("labels", part) if form.bundled else Path("" if form.unit == "set" else part)
            (base.folder / inside).mkdir(parents=True, exist_ok=True)
            places = {"folder": base.folder / inside, "home": base.home / inside, "stem": part or "labels"}
            base.parts[part or "labels"] = rows.tolist()
            chosen = _with_own_empty_photos(own.labels.select(rows), part, files, parts)
            form.write(chosen, replace(base, names=[base.names[row] for row in rows], **places))  # type: ignore[arg-type]
        if form.finish:
            form.finish(whole.labels, base)
    return photos if form.by_photo else [item.id for item in labels.items] if "ids" in form.holds else names


def _with_own_empty_photos(labels: LabelSet, part: str, files: list[str], parts: dict[str, str]) -> LabelSet:
    """An empty photo goes into the file of its split, or else into that of the training items."""
    usual = "train" if "train" in files else files[0]
    homes = {split: file for split, file in parts.items() if file in files}
    records = [record for record in image_records(labels) if homes.get(record.get("split", ""), usual) == part]
    return with_image_records(labels, records)


def _summary(labels: LabelSet, form: Format, writing: Writing) -> dict[str, Any]:
    points = labels.count_statuses()
    unheld = {
        "hidden": int((labels.visibility == Visibility.HIDDEN).sum()),
        "absent": int((applicable(labels) & (labels.status == Status.ABSENT)).sum()),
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
