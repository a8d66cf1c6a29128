"""DeepLabCut projects: a config.yaml, and in labeled-data a folder of frames and a table for each video."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import yaml
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.io.export.carried import nulled
from facekit.io.export.file_names import distinct, file_names
from facekit.io.label_formats.format import Format, Markup, Reading, Writing, by_photo, few
from facekit.io.reading.empty_photos import empty_photo
from facekit.io.reading.text import number, read_settings, read_text
from facekit.labels import Item, LabelSet, ObjectClass, Scheme, Status
from facekit.labels.classes import class_title

CONFIG, FRAMES = "config.yaml", "labeled-data"
SINGLE = "single"  # The individual that holds the points of which a frame has one set, such as an arena's corners.
_LEVELS = ("scorer", "individuals", "bodyparts", "coords")
_AXES = ("x", "y", "likelihood")
_HEADER = r"(?im)^\W*(scorer\W.*\n\W*(individuals|bodyparts)\W)"


class Table(NamedTuple):
    """`columns` maps individual, body part and coordinate to a column; a row has its line, its photo and its cells."""

    scorer: str
    columns: dict[str, dict[str, dict[str, int]]]
    rows: list[tuple[int, PurePosixPath, list[str]]]

    def values(self, cells: list[str], individual: str, names: Sequence[str]) -> NDArray[np.float64]:
        """(L, 3) x, y and likelihood in one row; NaN where it has none."""
        parts = (self.columns[individual][name] for name in names)
        return np.array([[number(cells[own[axis]]) if axis in own else np.nan for axis in _AXES] for own in parts])


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    if path.suffix.lower() != ".yaml":
        yield from _read_labels(path, reading)
        return
    folders = sorted(folder for folder in (path.parent / FRAMES).glob("*") if folder.is_dir())
    for file in (file for folder in folders for file in sorted(folder.glob("CollectedData*.h5"))):
        if not file.with_suffix(".csv").is_file():
            reading.problems.append(f"{file}: has no CSV beside it. Save the labels again in DeepLabCut's window.")
    for file in (file for folder in folders for file in [*_collected(folder), *folder.glob("machinelabels.csv")]):
        with reading.at(file):
            yield from _read_labels(file, reading)


def _collected(folder: Path) -> list[Path]:
    return sorted(folder.glob("CollectedData*.csv"))


def _read_labels(path: Path, reading: Reading) -> Iterator[Markup]:
    """A model's table has likelihoods. Its frames that a person has since refined are read from that person's."""
    table, folder = read_table(path, reading), path.parent.resolve()
    likelihoods = any("likelihood" in axes for parts in table.columns.values() for axes in parts.values())
    predicted = path.name.startswith("machinelabels") or (likelihoods and not path.name.startswith("CollectedData"))
    others = [file for file in _collected(path.parent) if file != path]
    refined = {photo.name for file in others if predicted for _, photo, _ in read_table(file, reading).rows}
    config = {}
    if (file := folder.parent.parent / CONFIG).is_file():
        with reading.at(file):
            config = read_settings(file)
    classes = classes_of(table, config)
    for kind in classes.values():
        reading.declare(kind)
    if unnamed := next((row for row in table.rows if not row[1].suffix), None):
        raise InputError(
            f"line {unnamed[0]}: names no photo, but {str(unnamed[1])[:40]!r}. Extract and label frames first, "
            "or give a video's table to `audit` as --predictions."
        )
    for line, photo, cells in (row for row in table.rows if row[1].name not in refined):
        with reading.at(path, f"line {line}"):
            markups = []
            for individual, kind in classes.items():
                values = table.values(cells, individual, kind.scheme.names)
                markup = Markup(photo.stem, values[:, :2], kind.scheme.names, fields={"object_class": kind.name})
                markup.extra = {"video": folder.name} | ({"individual": individual} if individual else {})
                if predicted:
                    markup.status = np.full(len(values), Status.ESTIMATED)
                if predicted and likelihoods:
                    markup.point_extra = {"confidence": nulled(values[:, 2])}
                elif others and not predicted:
                    markup.fields["rater"] = table.scorer
                if not individual or np.isfinite(markup.points).any():
                    markups.append(markup)
            places = (folder.parent.parent / photo, folder / photo.name)
            found = None if reading.options.media else next((place for place in places if place.is_file()), None)
            for markup in markups or [empty_photo(photo.name)]:
                markup.media, markup.found, markup.file = str(photo), found, path
                markup.extra["_image"] = {} if predicted else {"dlc_scorer": table.scorer}
                yield markup


def read_table(path: Path, reading: Reading) -> Table:
    text = read_text(path, reading)
    if not (start := re.search(r"""(?im)^[ "]*scorer[ "]*([,;\t])""", text)):
        raise InputError("is not a DeepLabCut table: no row starts with `scorer`.")
    reader, above = (
        csv.reader(io.StringIO(text[start.start() :]), delimiter=start[1]),
        text.count("\n", 0, start.start()),
    )
    rows = [(above + reader.line_num, cells) for row in reader if any(cells := [cell.strip() for cell in row])]
    header = {row[0].lower(): row for _, row in rows[: len(_LEVELS)] if row[0].lower() in _LEVELS}
    columns: dict[str, dict[str, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
    if not {"bodyparts", "coords"} <= header.keys():
        raise InputError("needs rows that start with `bodyparts` and `coords`, below that of `scorer`.")
    axes = [cell.lower() for cell in header["coords"]]
    coords = [(column, axis) for column, axis in enumerate(axes) if axis in _AXES]
    if "z" in axes or not coords:
        raise InputError("its row `coords` must name x and y, and no z. Give the table of one camera.")
    for column, axis in coords:
        individual, part = header["individuals"][column] if "individuals" in header else "", header["bodyparts"][column]
        if columns[individual][part].setdefault(axis, column) != column:
            raise InputError(f"has two columns for {axis} of {part}. Remove one.")
    if lacking := [part for parts in columns.values() for part, own in parts.items() if not {"x", "y"} <= set(own)]:
        raise InputError(f"needs a column for each of x and y, and lacks one for {few(lacking)}.")
    table = Table(header["scorer"][coords[0][0]], columns, [])
    seen: dict[PurePosixPath, int] = {}
    for line, row in rows[len(header) :]:
        photo = PurePosixPath(*(cell.replace("\\", "/") for cell in row[: coords[0][0]]))
        if len(row) <= coords[-1][0] and line == rows[-1][0] and not text.endswith("\n"):
            raise InputError(f"line {line}: has only {len(row)} of {coords[-1][0] + 1} cells. It may be cut short.")
        if seen.setdefault(photo, line) != line:
            raise InputError(f"lines {seen[photo]} and {line}: both label {photo.name}. Remove one.")
        table.rows.append((line, photo, row + [""] * (coords[-1][0] + 1 - len(row))))
    return table


def classes_of(table: Table, config: dict[str, Any]) -> dict[str, ObjectClass]:
    """Each individual's class, with the body parts in the project's order."""
    listed = (config.get(key) for key in ("bodyparts", "multianimalbodyparts", "uniquebodyparts"))
    order = [name for names in listed if isinstance(names, list) for name in names]
    lines = config.get("skeleton")
    skeleton = tuple((line[0], line[1]) for line in (lines if isinstance(lines, list) else ()) if len(line) == 2)
    classes = {}
    for individual, parts in table.columns.items():
        name = SINGLE if individual == SINGLE else "animal" if individual else ""
        names = tuple(dict.fromkeys([*(part for part in order if part in parts), *parts]))
        own = tuple(line for line in skeleton if set(line) <= set(names))
        classes[individual] = ObjectClass(name, Scheme(names), own)
    return classes


def _video(item: Item) -> str:
    """The folder of an item's frame."""
    return file_names([str(item.extra.get("video") or "photos")])[0]


def _individuals(labels: LabelSet, photos: Sequence[list[int]]) -> dict[int, str]:
    """Each row's individual: its own, or else its class and a count on its photo."""
    titles = {kind.name: class_title(kind) for kind in labels.object_classes}
    names: dict[int, str] = {}
    for rows in photos:
        wanted, counts = [], Counter[str]()
        for item in (labels.items[row] for row in rows):
            counts[item.object_class] += 1
            wanted.append(
                str(item.extra.get("individual") or f"{titles[item.object_class]}{counts[item.object_class]}")
            )
        names |= dict(zip(rows, distinct(wanted), strict=True))
    return names


def _write(labels: LabelSet, writing: Writing) -> None:
    photos = by_photo(labels)
    owners = _individuals(labels, photos)
    scorer = file_names([labels.items[0].extra.get("_image", {}).get("dlc_scorer", "facekit")])[0]
    several = len(photos) < len(labels) or any("individual" in item.extra for item in labels.items)
    unique = [name for kind in labels.object_classes if kind.name == SINGLE and several for name in kind.scheme.names]
    parts = [name for name in labels.scheme.names if name not in unique]
    animals = [name for name in dict.fromkeys(owners.values()) if name != SINGLE] if several else [""]
    columns = [(animal, name) for animal in animals for name in parts] + [(SINGLE, name) for name in unique]
    header = zip(*((scorer, animal, name, axis) for animal, name in columns for axis in "xy"), strict=True)
    head = [[level, "", "", *cells] for level, cells in zip(_LEVELS, header, strict=True) if any(cells)]
    tables: dict[str, list[list]] = defaultdict(lambda: list(head))
    sizes = {}
    for rows in photos:
        item, points = labels.items[rows[0]], {owners[r] if several else "": labels.points[r].tolist() for r in rows}
        assert item.media is not None and item.size is not None
        places = (points[one][labels.scheme.index[name]] if one in points else [np.nan] * 2 for one, name in columns)
        cells = [value if value == value else "" for place in places for value in place]
        tables[_video(item)].append([FRAMES, _video(item), item.media.name, *cells])
        sizes[_video(item)] = item.size
    for video, table in tables.items():
        with (writing.folder / FRAMES / video / f"CollectedData_{scorer}.csv").open(
            "w", encoding="utf-8", newline=""
        ) as file:
            csv.writer(file, lineterminator="\n").writerows(table)
    config: dict[str, Any] = {"Task": "facekit", "scorer": scorer, "date": f"{date.today():%b%d}"}
    config |= {"project_path": str(writing.home), "multianimalproject": several, "identity": False, "engine": "pytorch"}
    config["video_sets"] = {f"videos/{name}.mp4": {"crop": f"0, {w}, 0, {h}"} for name, (w, h) in sizes.items()}
    many = {"individuals": animals, "uniquebodyparts": unique, "multianimalbodyparts": parts, "bodyparts": "MULTI!"}
    config |= many if several else {"bodyparts": parts}
    config["skeleton"] = [[k.scheme.names[end] for end in edge] for k in labels.object_classes for edge in k.edges]
    writing.text(CONFIG, [yaml.safe_dump(config | _SETTINGS, sort_keys=False)], "")
    writing.warnings.append("DeepLabCut trains on HDF5 tables: run deeplabcut.convertcsv2h5 on config.yaml first.")
    if any(item.split == "test" for item in labels.items):
        writing.warnings.append("DeepLabCut draws its own splits, so it will also train on the items of `test`.")


# What DeepLabCut reads from a project to check its labels and to train.
_SETTINGS = {
    "start": 0,
    "stop": 1,
    "numframes2pick": 20,
    "skeleton_color": "black",
    "pcutoff": 0.6,
    "dotsize": 6,
    "alphavalue": 0.7,
    "colormap": "rainbow",
    "TrainingFraction": [0.95],
    "iteration": 0,
    "default_net_type": "resnet_50",
    "snapshotindex": -1,
    "detector_snapshotindex": -1,
    "batch_size": 8,
    "cropping": False,
}

FORMAT = Format(
    "dlc",
    (".csv", ".yaml"),
    rf"{_HEADER}|^(multianimal)?bodyparts\s*:",
    _read,
    _write,
    by_photo=True,
    holds=("names", "classes", "splits"),
    origin="centre",
    flagged=True,
    project=CONFIG,
    photo_folder=lambda item, _: Path(FRAMES, _video(item)),
)
