"""What a run folder's files say of an item, beside its labels."""

from dataclasses import replace
from pathlib import Path

from facekit.io.label_formats.format import relative
from facekit.io.reading.empty_photos import image_records, with_image_records
from facekit.labels import Item, LabelSet


def readers_notes(item: Item) -> dict[str, str]:
    """What a reader noted for its format's writer, such as the frame of the item's own file."""
    return {key: value for key, value in item.extra.items() if key.startswith("_") and isinstance(value, str)}


def seen_from(labels: LabelSet, draft: Path, home: Path) -> LabelSet:
    """Shift the media paths so that relative ones, written in `draft`, hold once the files have moved to `home`."""
    draft, home = draft.resolve(), home.resolve()
    if draft == home:
        return labels
    shifted = (replace(i, media=i.media and draft / relative(i.media, home)) for i in labels.items)
    records = [
        record | {"file_name": str(draft / relative(path, home))}
        if (path := Path(record["file_name"])).is_absolute()
        else record
        for record in image_records(labels)
    ]
    return with_image_records(replace(labels, items=tuple(shifted)), records)
