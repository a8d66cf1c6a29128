"""Photos that a label file lists with nothing on them. A set keeps them as COCO's records of images."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from facekit.io.label_formats.format import Markup, Reading, stem_of
from facekit.labels import Item, LabelSet

KEY = "other_images"


def empty_photo(name: str, **fields: Any) -> Markup:
    """What a reader yields for such a photo, so that it is sought like the others."""
    return Markup(stem_of(name), np.empty((0, 2)), media=name, extra={"_image": fields}, empty=True)


def without_empty_photos(markups: Sequence[Markup], reading: Reading) -> list[Markup]:
    """The other markups. The empty photos go into the set's `extra`."""
    for markup in (markup for markup in markups if markup.empty):
        record = _record(markup.found or markup.media, markup.size, markup.fields.get("split", ""))
        reading.extra.setdefault(KEY, []).append(record | markup.extra["_image"])
    return [markup for markup in markups if not markup.empty]


def with_empty_photos(labels: LabelSet, photos: Sequence[Item]) -> LabelSet:
    """The set with the photos of these items as empty ones."""
    records = [
        _record(item.media, item.size, item.split)
        | item.extra.get("_image", {})
        | ({"frame": "stored"} if item.stored_frame else {})
        for item in photos
    ]
    return with_image_records(labels, image_records(labels) + records) if records else labels


def with_objects_on(labels: LabelSet, occupied: Collection[Path | None], vacated: Sequence[Item]) -> LabelSet:
    """The set in which the `occupied` photos are no longer empty ones, and those of the `vacated` items are."""
    records = {Path(record["file_name"]): record for record in image_records(labels)}
    if any(path in occupied for path in records):
        labels = with_image_records(labels, [record for path, record in records.items() if path not in occupied])
    return with_empty_photos(labels, list({item.media: item for item in vacated if item.media not in records}.values()))


def with_image_records(labels: LabelSet, records: list[dict[str, Any]]) -> LabelSet:
    """The set with these records of empty photos in place of its own."""
    extra = {key: value for key, value in labels.extra.items() if key != "merged"}
    return replace(labels, extra=extra | {KEY: records})


def _record(path: Path | str | None, size: tuple[int, int] | None, split: str) -> dict[str, Any]:
    width, height = size or (0, 0)
    return {"id": None, "file_name": str(path), "width": width, "height": height} | ({"split": split} if split else {})


def image_records(labels: LabelSet) -> list[dict[str, Any]]:
    """The records of a set's empty photos. A `file_name` is absolute, unless none of the set's photos was found."""
    return [record for part in labels.extra.get("merged", [labels.extra]) for record in part.get(KEY, [])]


def empty_photos(labels: LabelSet) -> list[Item]:
    """A set's empty photos, as items."""
    items = []
    for record in image_records(labels):
        path, size = Path(record["file_name"]), (record.get("width") or 0, record.get("height") or 0)
        media = path if path.is_absolute() and path.is_file() else None
        extra = {"_image": record, "_media": path.name if path.is_absolute() else record["file_name"]}
        items.append(
            Item(path.stem, media, size=size if all(size) else None, split=record.get("split", ""), extra=extra)
        )
    return items
