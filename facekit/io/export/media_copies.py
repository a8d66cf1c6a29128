"""Copies of photos and scans for an export."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from facekit.errors import InputError
from facekit.io.export.file_names import file_names
from facekit.io.label_formats.format import Format, Writing
from facekit.io.media.photos import read_header, read_photo
from facekit.io.reading.pairing import media_stem
from facekit.labels import Item, LabelSet

_TRAINABLE = (".jpg", ".jpeg", ".png", ".bmp")


def with_copies(
    labels: LabelSet, form: Format, writing: Writing, place: Callable[[Item], Path], every: bool
) -> LabelSet:
    """Record the photos' sizes, copy the media that need it, and point the items at where the copies will lie.

    dlib ignores a photo's EXIF turn and the other consumers obey it. Where that is not the frame of the labels,
    the photo is saved in their frame as a PNG, so that no point has to change. Copies are never links,
    since trainers repair photos in place.

    Args:
        place: The folder of an item's copy, inside the export.
        every: Copy all media, not only those.
    """
    owners = {(item.media, place(item)): item for item in labels.items if item.media and item.media.is_file()}
    stems = file_names([media_stem(media.name, labels.dimension) for media, _ in owners])
    changes = {}
    for ((media, folder), item), stem in zip(owners.items(), stems, strict=True):
        settled = item.size and not item.stored_frame and not (form.stored_frame or form.bundled)
        header = read_header(media) if labels.dimension == 2 and not settled else None
        change: dict = (
            {"size": item.size or (header.stored if item.stored_frame else header.displayed)} if header else {}
        )
        turn = header is not None and header.orientation != 1 and item.stored_frame != form.stored_frame
        recode = turn or (form.bundled and media.suffix.lower() not in _TRAINABLE)
        if recode or every:
            name = stem + (".png" if recode else media.name[len(media_stem(media.name, labels.dimension)) :])
            (writing.folder / folder).mkdir(parents=True, exist_ok=True)
            try:
                _copy(item, media, writing.folder / folder / name, recode)
                change |= {"media": writing.home / folder / name, "stored_frame": item.stored_frame and not recode}
                writing.counts["photos_saved_in_the_frame_of_their_labels"] += turn
            except InputError as error:
                writing.warnings.append(str(error))
                change["size"] = None
        changes[media, folder] = change
    items = (replace(item, **changes.get((item.media, place(item)), {})) for item in labels.items)  # type: ignore[arg-type]
    return replace(labels, items=tuple(items))


def _copy(item: Item, source: Path, goal: Path, recode: bool) -> None:
    if recode:
        from PIL import Image

        Image.fromarray(read_photo(item)).save(goal, compress_level=1)
    else:
        shutil.copyfile(source, goal)
