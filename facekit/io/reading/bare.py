"""Photos or scans that have no labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from facekit.errors import InputError
from facekit.io.label_formats.format import Box, Reading, few
from facekit.io.media.photos import read_header
from facekit.io.reading.pairing import media_stem
from facekit.labels import Item, LabelSet, Scheme
from facekit.labels.splits import splits_of_paths


def read_bare(files: Sequence[Path], dimension: int, reading: Reading) -> LabelSet:
    """One item for each scan, or for each face in the photos. An id is the file's stem, or its path if stems repeat."""
    root = reading.path if reading.path.is_dir() else reading.path.parent
    home, stems = root.resolve(), Counter(media_stem(file.name, dimension) for file in files)
    splits = splits_of_paths([file.relative_to(root).parent for file in files], reading.options.splits_by_name)
    items = []
    for file, split in zip(files, splits, strict=True):
        stem, inside = media_stem(file.name, dimension), file.relative_to(root)
        items.append(Item(stem if stems[stem] == 1 else inside.as_posix(), home / inside, split=split))
    if dimension == 2:
        items = with_boxes(items, reading)
    points = np.empty((len(items), 0, dimension))
    return LabelSet.build(Scheme(()), items, points, origin=reading.path, warnings=tuple(reading.warnings))


def with_boxes(photos: Sequence[Item], reading: Reading) -> list[Item]:
    """An item for each face found. A photo that cannot be read stays as it is, for the job to skip and count."""
    from facekit.io.media.face_finder import find_faces

    items, empty, doubtful = [], [], []
    for item in photos:
        if header := read_header(item.media):
            stored = header.orientation != 1 and (item.stored_frame or reading.options.frame == "stored")
            item = replace(item, stored_frame=stored, size=header.stored if stored else header.displayed)
        boxes: Sequence[Box | None] = [(0, 0, *item.size) if item.size else None]
        if reading.options.boxes == "face":
            try:
                boxes, sure = find_faces(item)
                doubtful += [item.id] * (not sure)
            except InputError:
                boxes = [None]
        empty += [item.id] * (not boxes)
        for position, box in enumerate(boxes, 1):
            items.append(replace(item, id=f"{item.id}#{position}" if len(boxes) > 1 else item.id, box=box))
    if not items:
        raise InputError(f"{reading.path}: no face was found. If each photo shows one object, give --boxes photo.")
    if empty:
        reading.warn(f"no face was found in {len(empty)} photos, which are left out: {few(empty, 20)}.")
    if doubtful:
        reading.warn(f"the detector is unsure of {len(doubtful)} faces, so look at their boxes: {few(doubtful, 20)}.")
    return items
