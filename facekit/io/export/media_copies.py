"""Copies of photos and scans for an export."""

import re
import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.io.export.file_names import file_names
from facekit.io.label_formats.format import Format, Writing
from facekit.io.media.photos import read_header, read_photo
from facekit.io.reading.pairing import media_stem
from facekit.labels import Item, LabelSet

_TRAINABLE = (".jpg", ".jpeg", ".png", ".bmp")


def with_copies(
    labels: LabelSet,
    form: Format,
    writing: Writing,
    place: Callable[[Item], Path],
    every: bool,
    wanted: NDArray[np.bool_],
) -> LabelSet:
    """Record the photos' sizes, copy the media that need it, and point the items at where the copies will lie.

    dlib and SLEAP ignore a photo's EXIF turn and the other consumers obey it. Where that is not the frame of the
    labels, the photo is saved in their frame as a PNG, so that no point has to change. So is one that a trainer could
    not open, or would cut to its top 8 bits. Copies are never links, since trainers repair photos in place.

    Args:
        place: The folder of an item's copy, inside the export.
        every: Copy all media, not only those.
        wanted: (N,) the items whose media count.
    """
    items = (item for item, counts in zip(labels.items, wanted, strict=True) if counts and item.media)
    owners: dict[Path, dict[Path, Item]] = defaultdict(dict)
    for item in items:
        owners[place(item)][item.media] = item  # type: ignore[index]
    changes = {}
    for folder, own in owners.items():
        files = [media for media in own if media.is_file()]
        stems = file_names(re.sub(form.unreadable, "_", media_stem(media.name, labels.dimension)) for media in files)
        for media, stem in zip(files, stems, strict=True):
            changes[media, folder] = _change(own[media], media, folder / stem, labels.dimension, form, writing, every)
    changed = (replace(item, **changes.get((item.media, place(item)), {})) for item in labels.items)  # type: ignore[arg-type]
    return replace(labels, items=tuple(changed))


def _change(
    item: Item, media: Path, stem: Path, dimension: int, form: Format, writing: Writing, every: bool
) -> dict[str, Any]:
    """Copy one photo or scan if it needs it, and return what changes about its items."""
    trainer = form.stored_frame or bool(form.photo_folder)
    header = read_header(media) if dimension == 2 and (trainer or item.stored_frame or not item.size) else None
    change: dict = {"size": item.size or (header.stored if item.stored_frame else header.displayed)} if header else {}
    turn = header is not None and header.orientation != 1 and item.stored_frame != form.stored_frame
    recode = turn or (trainer and (media.suffix.lower() not in _TRAINABLE or bool(header and header.deep)))
    if recode or every or re.search(form.unreadable, writing.link(item)):
        name = f"{stem}{'.png' if recode else media.name[len(media_stem(media.name, dimension)) :]}"
        (writing.folder / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            _copy(item, media, writing.folder / name, recode)
            change |= {"media": writing.home / name, "stored_frame": item.stored_frame and not recode}
            writing.counts["photos_saved_in_the_frame_of_their_labels"] += turn
        except InputError as error:
            writing.warnings.append(str(error))
            change["size"] = None
    return change


def _copy(item: Item, source: Path, goal: Path, recode: bool) -> None:
    if recode:
        from PIL import Image

        Image.fromarray(read_photo(item)).save(goal, compress_level=1)
    else:
        shutil.copyfile(source, goal)
