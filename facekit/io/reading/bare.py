"""Photos or scans that have no labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from facekit.io.label_formats.format import Reading
from facekit.io.media.photos import read_header
from facekit.io.reading.pairing import media_stem
from facekit.labels import Item, LabelSet, Scheme
from facekit.labels.found import UNLABELLED, bare_photos
from facekit.labels.splits import splits_of_paths


def read_bare(files: Sequence[Path], dimension: int, reading: Reading) -> LabelSet:
    """One item for each scan or photo. An id is the file's stem, or its path if stems repeat."""
    root = reading.path if reading.path.is_dir() else reading.path.parent
    home, stems = root.resolve(), Counter(media_stem(file.name, dimension) for file in files)
    splits = splits_of_paths([file.relative_to(root).parent for file in files], reading.options.splits_by_name)
    items = []
    for file, split in zip(files, splits, strict=True):
        stem, inside = media_stem(file.name, dimension), file.relative_to(root)
        item = Item(stem if stems[stem] == 1 else inside.as_posix(), home / inside, split=split)
        items.append(_with_size(item, reading.options.frame == "stored") if dimension == 2 else item)
    points, extra = np.empty((len(items), 0, dimension)), {UNLABELLED: True} if dimension == 2 else {}
    return LabelSet.build(Scheme(()), items, points, extra=extra, origin=reading.path, warnings=tuple(reading.warnings))


def with_whole_photos(labels: LabelSet) -> LabelSet:
    """Give each bare photo its own outline as the box of one object."""
    items = list(labels.items)
    for row in np.flatnonzero(bare_photos(labels)):
        item = items[row] if items[row].size else _with_size(items[row], items[row].stored_frame)
        items[row] = replace(item, box=item.size and (0, 0, *item.size))
    return replace(labels, items=tuple(items))


def _with_size(item: Item, stored: bool) -> Item:
    """A photo that cannot be read stays as it is, for the job to skip and count."""
    if (header := read_header(item.media)) is None:
        return item
    stored = stored and header.orientation != 1
    return replace(item, stored_frame=stored, size=header.stored if stored else header.displayed)
