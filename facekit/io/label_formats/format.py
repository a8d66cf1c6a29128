"""What a format's module provides, and what its reader and writer work with."""

import csv
import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.labels import Curve, Item, LabelSet, ObjectClass
from facekit.options.reading import ReadOptions

MOST_LISTED = 30
FIELDS = ("subject", "rater", "trial", "dataset", "split", "object_class")
Box = tuple[float, float, float, float]


class PointLists(NamedTuple):
    """How a file of Slicer's divides its points. Its labels may be blank, repeated or only a count.

    Attributes:
        title: The name of the file or, in a scene, of its node.
        sizes: Each list's type (Fiducial, Curve or ClosedCurve) and number of points.
        in_scene: A scene has told whose file it is.
    """

    title: str
    sizes: tuple[tuple[str, int], ...]
    in_scene: bool = False


@dataclass
class Markup:
    """One object or specimen as its file states it.

    Attributes:
        id: Its own name, or else the stem of its file or photo.
        points: (P, D) with NaN for a missing point.
        names: None where only the order tells the points apart.
        visibility: (P,) `Visibility`, where the format has flags.
        media: The photo or scan as the file names it. If None, it is found by `id`.
        fields: Any of `FIELDS`.
        extra: Other attributes. A key that starts with `_` is for one format's writer, and no other shows it.
        space: `RAS` or `LPS`, where the file says.
        units: What Slicer showed after lengths when it saved the file.
        surface_sliding: The names of the semilandmarks of its patches.
        empty: It only stands for a photo with nothing on it.
    """

    id: str
    points: NDArray[np.float64]
    names: tuple[str, ...] | None = None
    visibility: NDArray | None = None
    status: NDArray | None = None
    radius90: NDArray | None = None
    curves: tuple[Curve, ...] = ()
    media: str | None = None
    box: Box | None = None
    size: tuple[int, int] | None = None
    stored_frame: bool = False
    fields: dict[str, str] = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)
    point_extra: dict[str, Sequence] = field(default_factory=dict)
    space: str = ""
    units: str = "mm"
    lists: PointLists | None = None
    surface_sliding: tuple[str, ...] = ()
    crowd: bool = False
    empty: bool = False
    file: Path = Path()
    found: Path | None = None


@dataclass
class Reading:
    """The state of reading one set. Problems are gathered, so that one message lists them all.

    Attributes:
        carried: What an export's summary.json holds about these files, if facekit wrote them.
        mirror: Mirror pairs that the files state.
        extra: Fields of the whole set.
        archives: The archive of each folder that was unpacked.
        on_surface: The scans that were opened already, and on which their labels lie.
        classes: The classes that the files state, by name.
    """

    path: Path
    options: ReadOptions
    carried: dict[str, Any] | None = None
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    ignored: Counter[str] = field(default_factory=Counter)
    archives: dict[Path, Path] = field(default_factory=dict)
    on_surface: set[Path] = field(default_factory=set)
    mirror: list[tuple[str, str]] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)
    classes: dict[str, ObjectClass] = field(default_factory=dict)

    @contextmanager
    def at(self, file: Path, place: str = "") -> Iterator[None]:
        """Note what goes wrong in the block as a problem of this place, and go on after it."""
        where = f"{file}, {place}" if place else file
        try:
            yield
        except InputError as error:
            self.problems.append(f"{where}: {error}")
        except KeyError as error:
            self.problems.append(f"{where}: the field {error} is missing.")
        except OSError as error:
            self.problems.append(f"{where}: cannot be read ({error.strerror}).")
        except (ValueError, TypeError, IndexError, AttributeError, OverflowError, RecursionError, csv.Error) as error:
            self.problems.append(f"{where}: a value is not of the kind that the format needs ({error}).")

    def stop_on_problems(self) -> None:
        """Raise one error that lists every problem so far."""
        if len(problems := list(dict.fromkeys(self.problems))) == 1:
            raise InputError(problems[0])
        if problems:
            more = [f"and {len(problems) - MOST_LISTED} more."] * (len(problems) > MOST_LISTED)
            lines = [f"{self.path} has {len(problems)} problems:", *problems[:MOST_LISTED], *more]
            raise InputError("\n  ".join(lines))

    def declare(self, kind: ObjectClass) -> None:
        """Note a class. Several files may each tell a part of it."""
        names = {name: composed(name) for name in kind.scheme.names if composed(name) != name}
        skeleton = tuple((composed(one), composed(other)) for one, other in kind.skeleton)
        kind = ObjectClass(
            composed(kind.name), kind.scheme.renamed(names) if names else kind.scheme, skeleton, kind.extra
        )
        self.classes[kind.name] = self.classes[kind.name].union(kind) if kind.name in self.classes else kind

    def warn(self, message: str) -> None:
        self.warnings.append(f"{self.path.name or self.path.resolve().name}: {message}")


@dataclass
class Writing:
    """Where a writer puts one set.

    Attributes:
        folder: Where the files are written.
        home: Where that folder will lie in the end; paths to media start there.
        stem: The name of the file, for a format that has one for the whole set.
        names: For each item, a name that no other has: its file's stem, if it gets a file of its own.
        parts: For `Format.finish`: the rows that were written under each stem.
        counts: What the writer had to change or leave out.
    """

    folder: Path
    home: Path
    stem: str = "labels"
    names: Sequence[str] = ()
    parts: dict[str, list[int]] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)

    def link(self, item: Item) -> str:
        """The path of an item's photo or scan, as a file in this folder should state it."""
        return relative(item.media, self.home) if item.media else media_name(item)

    def text(self, name: str, lines: Iterable[str], end: str = "\n") -> None:
        """Write a text file."""
        (self.folder / name).write_text("".join(line + end for line in lines), "utf-8", newline="")


@dataclass(frozen=True)
class Format:
    """One label format.

    Attributes:
        suffixes: How the names of its files end, in lower case.
        recognise: A pattern to find in, or a test of, the start of its files; empty where the suffix is enough.
        dimensions: 2 for photos, 3 for scans.
        unit: What one file holds: a whole `set`, the objects of one `photo`, or one `item`.
        by_photo: It knows an object only by its photo.
        holds: Which of ids, names, hidden, absent, boxes, attributes, status and splits it can store; and `classes`
            for several in one file, `bare` for objects of a class without landmarks, and `crowds`.
        coordinates: On photos: `pixels` from 0, `one_based` pixels, `fractions` of the size, or pixels with `y_up`.
        origin: Where its program puts (0, 0) on the first pixel: its `centre` or its `corner`. Empty if unknown.
        first: The number of its first point.
        flagged: It marks missing points itself, so no position is taken for a placeholder.
        bundled: Its trainer wants the labels in `labels/SPLIT`, and needs a `val` split.
        photo_folder: Where its program wants a copy of an item's photo, given the item's split.
        unreadable: A pattern for the characters that its program cannot read in a photo's path.
        project: The name of a file that stands for its whole folder.
        check: Raises `InputError` if it cannot be written here.
        stored_frame: Its consumer ignores a photo's EXIF turn.
        shapes_only: Its consumers analyse the coordinates as lengths, and never open a photo or scan.
        finish: Writes the files that belong to all splits together.
    """

    name: str
    suffixes: tuple[str, ...]
    recognise: str | Callable[[str], bool]
    read: Callable[[Path, Reading], Iterable[Markup]]
    write: Callable[[LabelSet, Writing], None] | None
    dimensions: tuple[int, ...] = (2,)
    unit: Literal["set", "photo", "item"] = "set"
    by_photo: bool = False
    holds: tuple[str, ...] = ()
    coordinates: Literal["pixels", "one_based", "fractions", "y_up"] = "pixels"
    origin: Literal["", "centre", "corner"] = ""
    first: int = 0
    flagged: bool = False
    bundled: bool = False
    photo_folder: Callable[[Item, str], Path] | None = None
    unreadable: str = "(?!)"
    project: str = ""
    check: Callable[[], object] | None = None
    stored_frame: bool = False
    shapes_only: bool = False
    finish: Callable[[LabelSet, Writing], None] | None = None


def composed(text: str) -> str:
    """macOS stores an accent as a character of its own, and other systems do not."""
    return unicodedata.normalize("NFC", text)


def relative(path: Path, home: Path) -> str:
    """A path as seen from a folder. Windows has no relative path from one drive to another."""
    folder, name = os.path.split(path.absolute())
    return f"{_relative_folder(folder, home.absolute())}/{name}".removeprefix("./")


@lru_cache(1024)
def _relative_folder(folder: str, home: Path) -> str:
    return Path(os.path.relpath(folder, home) if Path(folder).drive == home.drive else folder).as_posix().rstrip("/")


def media_name(item: Item) -> str:
    """The file name of an item's photo or scan, even if that was never found."""
    return item.media.name if item.media else item.extra.get("_media", f"{item.id}.jpg")


def stem_of(name: str) -> str:
    """The stem of a path that a label file states, on whichever system that was written."""
    return PurePosixPath(name.replace("\\", "/")).stem


def attributes(item: Item) -> dict[str, Any]:
    """The item's extra fields that came from its user."""
    return {key: value for key, value in item.extra.items() if not key.startswith("_")}


def by_photo(labels: LabelSet) -> list[list[int]]:
    """The rows of each photo, in order of first appearance."""
    rows: dict[object, list[int]] = {}
    for row, item in enumerate(labels.items):
        rows.setdefault(item.media or media_name(item), []).append(row)
    return list(rows.values())


def box_of(item: Item, points: NDArray[np.float64]) -> Box:
    """The item's own box, or else the one around its points (L, 2), or else its whole photo."""
    if item.box is not None:
        return item.box
    if len(placed := points[np.isfinite(points[:, 0])]):
        return (*placed.min(0).tolist(), *np.ptp(placed, axis=0).round(10).tolist())  # type: ignore[return-value]
    return (0, 0, *(item.size or (0, 0)))


def few(names: Iterable[object], most: int = 5) -> str:
    """The first names of a list, for a message."""
    names = [str(name) for name in names]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
