"""Where the photos and label files of a YOLO set lie. Links to photos are never resolved: labels go by their place."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from facekit.errors import InputError
from facekit.io.label_formats.format import Reading, few
from facekit.io.media.photos import PHOTO_SUFFIXES
from facekit.io.reading.pairing import walk
from facekit.io.reading.text import read_text
from facekit.labels.splits import split_name

# Without a validation set, people name their training or test photos twice. The earlier split keeps them.
_SPLITS = ("train", "test", "val")


def label_files(path: Path, record: dict[str, Any], reading: Reading) -> Iterator[tuple[Path, Path | None, str]]:
    """Each label file of a data.yaml once, with its photo and its split. Either may not exist."""
    home = path.parent.resolve()
    roots = [home / record.get("path", ""), home, home.parent / record.get("path", "")]
    seen = set()
    for key, split, entry in _entries(home, record, reading):
        places = [Path(os.path.normpath(root / name)) for root in roots for name in (entry, entry.removeprefix("../"))]
        place = next((one for one in places if one.exists() or _label_place(one).exists()), None)
        if place is None and split != "test":
            raise InputError(f"`{key}: {entry}` is not there. Give a path from the folder of this file.")
        if place is None:
            reading.warn(f"`{key}: {entry}` is not there, so the set has no test split.")
            continue
        pairs = _listed(place, roots, reading) if place.is_file() else _in_folder(place)
        if pairs and not any(file.is_file() for file, _ in pairs) and split != "test":
            raise InputError(f"no photo of `{key}: {entry}` has a label file, such as {pairs[0][0]}. Put them there.")
        for file, photo in pairs:
            if file not in seen:
                seen.add(file)
                yield file, photo, split


def _entries(home: Path, record: dict[str, Any], reading: Reading) -> list[tuple[str, str, str]]:
    """Each path with its key and its split. CVAT makes a key of any subset's name, and gives it a list of photos."""
    if reading.carried:
        # The trainer needs `train` and `val`, so an export has them even if its set did not.
        made = {"train", "val"} - {entry.get("split") for entry in reading.carried["items"]}
        names = sorted(folder.name for folder in (home / "labels").iterdir() if folder.is_dir())
        return [(name, "" if name in made else name, f"images/{name}") for name in names]
    entries = [
        (key, "" if key == "default" else split_name(key), entry.replace("\\", "/"))
        for key, value in record.items()
        for entry in (value if isinstance(value, list) else [value])
        if isinstance(entry, str) and entry not in ("", "null", "~", "None")
        if split_name(key) in _SPLITS or entry == f"{key}.txt"
    ]
    return sorted(entries, key=lambda entry: (*_SPLITS, entry[1]).index(entry[1]))


def _in_folder(place: Path) -> list[tuple[Path, Path | None]]:
    folder = next((one for one in map(_label_place, (place, place.resolve())) if one.is_dir()), _label_place(place))
    photos = [file for file in walk(place) if file.suffix.lower() in PHOTO_SUFFIXES]
    pairs: dict[Path, Path | None] = {f: None for f in walk(folder) if f.suffix == ".txt" and f.name != "classes.txt"}
    return list((pairs | {folder / photo.relative_to(place).with_suffix(".txt"): photo for photo in photos}).items())


def _listed(listing: Path, roots: Sequence[Path], reading: Reading) -> list[tuple[Path, Path | None]]:
    """The photos of a text file. Their paths may start with folders of another machine, or with CVAT's `data/`."""
    pairs: list[tuple[Path, Path | None]] = []
    lost = []
    text = read_text(listing, reading) if listing.read_bytes().strip() else ""
    for line in filter(None, (line.strip().replace("\\", "/") for line in text.split("\n"))):
        ends = (line.split("/", dropped)[-1] for dropped in range(line.count("/") + 1))
        for photo in (Path(os.path.normpath(root / end)) for end in ends for root in (listing.parent, *roots)):
            file = _label_place(photo).with_suffix(".txt")
            if photo.is_file() or (file.is_file() and file != listing):
                pairs.append((file, photo))
                break
        else:
            lost.append(line)
    if lost and not pairs:
        raise InputError(f"none of the photos in {listing.name} is there: {few(lost, 2)}. Mend their paths.")
    if lost:
        reading.warn(f"{len(lost)} photos in {listing.name} are not there, and have no labels: {few(lost)}.")
    return pairs


def _label_place(photos: Path) -> Path:
    """The trainer's rule: the last `images` in the path becomes `labels`."""
    head, found, tail = f"{photos.as_posix()}/".rpartition("/images/")
    return Path(f"{head}/labels/{tail}") if found else photos
