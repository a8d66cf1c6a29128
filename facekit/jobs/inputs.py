"""Read a job's labels, and try their media before any long work starts."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from facekit.errors import InputError
from facekit.io.digests import file_digest
from facekit.io.formats import read_labels
from facekit.io.media.meshes import read_mesh
from facekit.io.media.photos import read_header, read_photo, read_reduced
from facekit.labels import Item, LabelSet, Status
from facekit.options.reading import ReadOptions

KIND = {2: "photos", 3: "scans"}
READERS = min(4, os.cpu_count() or 1)


@dataclass(frozen=True)
class Input:
    """A set whose media have been tried.

    Attributes:
        readable: (N,) True where the item's photo or scan can be read.
        skipped: For each other item's id, the reason.
        digest: Changes with the labels and with the content of their media.
    """

    labels: LabelSet
    readable: NDArray[np.bool_]
    skipped: dict[str, str]
    digest: str

    @property
    def usable(self) -> LabelSet:
        return self.labels.select(self.readable)

    def require_media(self) -> None:
        if not self.readable.any():
            raise InputError(
                f"{self.labels.title}: none of its {KIND[self.labels.dimension]} can be read. "
                f"The first: {next(iter(self.skipped.values()))} If they lie elsewhere, name the folder with --media."
            )


def read_input(path: Path | str, options: ReadOptions, progress: bool = False) -> Input:
    """Read labels, and decode each of their photos or scans once."""
    labels = read_labels(Path(path), options)
    if not len(labels):
        raise InputError(f"{labels.title} holds no items. Name a file with at least one object or scan.")
    by_media = {item.media: item for item in labels.items if item.media}
    with ThreadPoolExecutor(READERS) as pool:
        tried = pool.map(lambda item: _try_media(item, labels.dimension), by_media.values())
        bar = tqdm(tried, f"Reading {Path(path).name}", len(by_media), leave=False, disable=not progress, delay=2)
        outcomes: dict[Path | None, tuple[str, str, tuple[int, int] | None]] = dict(zip(by_media, bar, strict=True))
    outcomes[None] = (f"No {KIND[labels.dimension][:-1]} was found for it.", "", None)
    problems, hashes, sizes = zip(*(outcomes[item.media] for item in labels.items), strict=True)
    items = tuple(replace(item, size=item.size or size) for item, size in zip(labels.items, sizes, strict=True))
    described = repr((labels.scheme, [replace(item, media=None) for item in items], hashes)).encode()
    digest = hashlib.sha256(described + labels.points.tobytes() + labels.status.tobytes() + labels.visibility.tobytes())
    skipped = {item.id: problem for item, problem in zip(items, problems, strict=True) if problem}
    return Input(replace(labels, items=items), np.array(problems) == "", skipped, digest.hexdigest())


def _try_media(item: Item, dimension: int) -> tuple[str, str, tuple[int, int] | None]:
    """Return the problem or "", the file's hash, and a photo's (width, height)."""
    assert item.media is not None
    size = None
    try:
        if dimension == 2:
            size = _try_photo(item)
        else:
            read_mesh(item.media)
    except InputError as error:
        return str(error), "", None
    return "", file_digest(item.media), size


def _try_photo(item: Item) -> tuple[int, int]:
    """Decode a photo to its end, and return its (width, height). For a JPEG an eighth of that size will do."""
    if item.media and item.media.suffix.lower() in (".jpg", ".jpeg") and (header := read_header(item.media)):
        size = header.stored if item.stored_frame else header.displayed
        if tuple(item.size or size) == size:
            read_reduced(item, min(size) // 8 or 1)
            return size
    height, width, _ = read_photo(item).shape
    return width, height


def check_kind(what: str, dimension: int, data: LabelSet) -> None:
    """Refuse a source, model or method for photos on scans, or the reverse."""
    if dimension != data.dimension:
        raise InputError(f"{what} is for {KIND[dimension]}, but {data.title} holds {KIND[data.dimension]}.")


def fit_to_learn_from(labels: LabelSet, include_test: bool) -> LabelSet:
    """The people's labels outside the test split. A machine's estimates teach nothing."""
    return labels.keep(labels.known).select([include_test or item.split != "test" for item in labels.items])


def as_own_source(target: Input) -> Input:
    """A target that comes with no source teaches itself, if some of its items have landmarks that others lack."""
    labels = target.labels
    if not (labels.known.any(0) & (~labels.known & (labels.status != Status.ABSENT)).any(0)).any():
        raise InputError(
            f"There is nothing to transfer from: no item of {labels.title} has a landmark that another lacks. "
            "Name a labelled set with --source, or give --model."
        )
    return target


def learning_sets(sources: Sequence[Input], include_test: bool = False) -> list[LabelSet]:
    """What a locator may learn from each source."""
    sets = []
    for source in sources:
        source.require_media()
        labels = fit_to_learn_from(source.usable, include_test)
        if not labels.placed.any():
            raise InputError(
                f"{labels.title} has no labels to learn from. Estimated points do not count, "
                "nor do items of the test split without --include-test."
            )
        sets.append(labels.select(labels.placed.any(1)))
    return sets
