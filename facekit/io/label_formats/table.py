"""Tables: long (a row for each point), wide (a row for each item), or the bare coordinates of one item."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.io.export.spreadsheet import write_columns
from facekit.io.label_formats.format import FIELDS, Format, Markup, PointLists, Reading, Writing, attributes, few
from facekit.io.label_formats.table_layout import Layout, bare_header, layout_of, plain_heading
from facekit.io.reading.assemble import read_files
from facekit.io.reading.cells import Cells, as_numbers, split_cells
from facekit.io.reading.pairing import media_stem
from facekit.io.reading.text import NUMBER, read_text
from facekit.labels import LabelSet, Status, Visibility
from facekit.options.reading import ReadOptions

_WORDS: dict[str, dict[str, int]] = {
    "status": {status.name.lower(): status for status in Status},
    "visibility": {key: flag for flag in Visibility for key in (flag.name.lower(), f"{flag:d}", f"{flag:.1f}")},
}
_BARE = rf"\s*({NUMBER}([,;\t ] *{NUMBER}){{1,2}}\s*\n){{3}}"
_YES_OR_NO = {"1": True, "1.0": True, "true": True, "yes": True, "0": False, "0.0": False, "false": False, "no": False}
# The headings of a column that names each item's photo or scan. facekit writes the first.
_MEDIA = {2: ("photo", "image", "file", "filename", "imagefile", "path"), 3: ("mesh", "file", "filename", "path")}
_TOTALS = ("total", "sum", "mean", "average")


def read_table(path: Path, options: ReadOptions) -> LabelSet:
    """Read a table that facekit wrote: every number in it is a position."""
    return read_files(FORMAT, [path], Reading(path, replace(options, missing="none")))


def write_table(labels: LabelSet, path: Path, status: bool = False, writing: Writing | None = None) -> None:
    """Write a long table. Columns beyond scan, subject, landmark and the axes appear only if they have values.

    Args:
        status: Also write `status` and `radius90`, if some point is not simply given.
        writing: The export that the table is a part of. It then names the photos, and the scans that no id names.
    """
    per_item, per_point = item_columns(labels, writing), dict(labels.point_extra)
    if np.isin(labels.visibility, (Visibility.HIDDEN, Visibility.ABSENT)).any():
        per_point["visibility"] = np.array([flag.name.lower() for flag in Visibility], object)[labels.visibility]
    if status and ((labels.placed & (labels.status != Status.GIVEN)).any() or np.isfinite(labels.radius90).any()):
        words = np.array(list(_WORDS["status"]), dtype=np.object_)
        own: dict[str, NDArray] = {"status": words[labels.status], "radius90": labels.radius90}
        per_point = {f"{name}_" if name in own else name: cells for name, cells in per_point.items()} | own
    others = [f"{name}_" if name in per_point else name for name in per_item]
    count = len(labels.scheme)
    columns = [
        *(_objects(getattr(item, name) for item in labels.items).repeat(count) for name in ("id", "subject")),
        np.tile(_objects(labels.scheme.names), len(labels)),
        *labels.points.reshape(-1, labels.dimension).T,
        *(_objects(values).repeat(count) for values in per_item.values()),
        *(cells.ravel() for cells in per_point.values()),
    ]
    write_columns(["scan", "subject", "landmark", *"xyz"[: labels.dimension], *others, *per_point], columns, Path(path))


def _write_wide(labels: LabelSet, writing: Writing) -> None:
    named = {"scan": [item.id for item in labels.items], "subject": [item.subject for item in labels.items]}
    named |= item_columns(labels, writing)
    axes = [f"{name}_{axis}" for name in labels.scheme.names for axis in "xyz"[: labels.dimension]]
    columns = [*map(_objects, named.values()), *labels.points.reshape(len(labels), -1).T]
    write_columns([*named, *axes], columns, writing.folder / f"{writing.stem}.csv")


def _objects(values: Iterable[object]) -> NDArray[np.object_]:
    return np.fromiter(values, object)


def item_columns(labels: LabelSet, writing: Writing | None = None) -> dict[str, list[Any]]:
    """The columns that have one value for each item, but for its id."""
    columns = {name: [getattr(item, name) for item in labels.items] for name in FIELDS[1:]}
    columns = {name: values for name, values in columns.items() if any(values)}
    if writing:
        links = [writing.link(item) if item.media or "_media" in item.extra else "" for item in labels.items]
        stems = (media_stem(Path(link).name, 3) for link in links)
        if any(link and stem != item.id for link, stem, item in zip(links, stems, labels.items, strict=True)):
            columns[_MEDIA[labels.dimension][0]] = links
    for name in dict.fromkeys(name for item in labels.items for name in attributes(item)):
        heading = f"{name}_" if name in ("scan", "landmark", "x", "y", "z", *FIELDS, *columns) else name
        columns[heading] = [item.extra.get(name) for item in labels.items]
    return columns


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    text = read_text(path, reading)
    table = split_cells(text, lambda row: layout_of(row) is not None)
    if table is None and (bare := split_cells(text, lambda row: bare_header(row) is not None)):
        lines = [bare.lines[0] - 1 if bare.lines else 1, *bare.lines]
        table = Cells(bare_header(bare.first) or [], [bare.first, *bare.rows], lines, bare.separator)
    if table is None or (layout := layout_of(table.first)) is None:
        raise InputError(
            "has no header that names the coordinates. Use the columns scan, landmark, x, y, z; "
            "or one row for each scan, with columns such as nasion_x, nasion_y, nasion_z."
        )
    table = _rectangular(table, layout, path, reading)
    if not table.rows:
        raise InputError("has a header and no rows.")
    points = _coordinates(table, layout, path, reading)
    known = {key: [row[column] for row in table.rows] for key, column in layout.known.items()}
    taken = {column for columns in layout.axes.values() for column in columns} | set(layout.known.values())
    others = {
        name or f"column{column + 1}": cells
        for column, name in enumerate(table.first)
        if column not in taken and any(cells := [row[column] for row in table.rows])
    }
    flags = _flags(known, others, table)
    media = _media(others, points.shape[-1]) or known.get("scan") or known.get("subject") or [""] * len(table.rows)
    if "" not in layout.axes:
        reading.extra["table"] = "wide"
        for row in range(len(table.rows)):
            markup = _markup(known, row, str(row + 1), points[row], layout, media[row])
            markup.names = tuple(layout.axes)
            markup.extra |= {name: cells[row] for name, cells in others.items() if cells[row]}
            yield markup
        return
    from_slicer = bool(layout.space) and "landmark" in known and known.keys() <= {"landmark", "defined"}
    groups = _groups(known, table, path, reading, from_slicer)
    shared = [name for name, cells in others.items() if all(len({cells[r] for r in rows}) == 1 for rows in groups)]
    shared = [name for name in shared if name != "description" or not {"Fixed", "Semi"} & set(others[name])]
    for rows in groups:
        markup = _markup(known, rows[0], path.stem, points[rows, 0], layout, media[rows[0]])
        markup.lists = PointLists(path.stem, (("Fiducial", len(rows)),)) if from_slicer else None
        markup.names = tuple(known["landmark"][row] for row in rows) if "landmark" in known else None
        for name in FIELDS:
            if len(values := {known[name][row] for row in rows if name in known} - {""}) > 1:
                reading.problems.append(f"{path}: {markup.id} has more than one {name}: {few(sorted(values))}.")
            markup.fields |= dict.fromkeys([name] * len(values), min(values, default=""))
        markup.extra |= {name: others[name][rows[0]] for name in shared if others[name][rows[0]]}
        markup.point_extra = {name: [cells[r] for r in rows] for name, cells in others.items() if name not in shared}
        for name, column in flags.items():
            setattr(markup, name, column[rows])
        yield markup


def _rectangular(table: Cells, layout: Layout, path: Path, reading: Reading) -> Cells:
    """Pad short rows, and drop comments and repeats of the header."""
    width, last = len(table.first), max(max(columns) for columns in layout.axes.values())
    rows, lines = [], []
    ends = table.lines[:1] + table.lines[-1:]
    for row, line in zip(table.rows, table.lines, strict=True):
        if row == table.first or (row[0].startswith("#") and len(row) <= last):
            continue
        if len(row) > width and any(row[width:]):
            reading.problems.append(
                f"{path}, line {line}: has {len(row)} cells, and the header has {width}. "
                f"Put quotes around a value that holds a {table.separator!r}."
            )
        elif len(row) <= last and line == table.lines[-1] and sum(map(bool, row)) > 1:
            reading.problems.append(f"{path}, line {line}: has only {len(row)} of {width} cells. It may be cut short.")
        elif (line in ends or not any(row[1:])) and _is_remark(row, layout, line == ends[0], line == ends[1]):
            reading.ignored["rows of remarks, units or totals"] += 1
        else:
            rows.append(row if len(row) >= width else row + [""] * (width - len(row)))
            lines.append(line)
    return table._replace(rows=rows, lines=lines)


def _is_remark(row: list[str], layout: Layout, first: bool, last: bool) -> bool:
    if (key := layout.known.get("scan", layout.known.get("landmark"))) is None:
        return False
    of_one_item = "scan" not in layout.known
    named = not of_one_item and "landmark" in layout.known and any(row[layout.known["landmark"] :][:1])
    lone = not any(row[1:]) and (len(row) == 1 or layout.known.get("landmark", 0) > 0)
    lone &= not (of_one_item and row[0][:1].isalnum())  # A landmark's name alone is a missing point.
    units = first and not "".join(row[key:][:1]).strip("-") and not any(re.search(r"\d", cell) for cell in row)
    return lone or units or (last and row[0].lower().rstrip(":") in _TOTALS and not named)


def _coordinates(table: Cells, layout: Layout, path: Path, reading: Reading) -> NDArray[np.float64]:
    """(rows, landmarks in a row, D)."""
    columns = [column for group in layout.axes.values() for column in group]
    values, problems = as_numbers([row[column] for row in table.rows for column in columns], table.separator)
    for position, why in problems.items():
        row, column = divmod(position, len(columns))
        reading.problems.append(f"{path}, line {table.lines[row]}, column {table.first[columns[column]]}: {why}")
    points = values.reshape(len(table.rows), len(layout.axes), -1)
    if points.shape[2] == 3 and np.isnan(points[..., 2]).all() and np.isfinite(points).any():
        points = points[..., :2]
    gaps = np.isnan(points)
    halves = np.isin(gaps.sum(-1), range(1, points.shape[2]))
    for row in [] if problems else np.flatnonzero(halves.any(1)).tolist():
        reading.problems.append(
            f"{path}, line {table.lines[row]}: a point has only some of its coordinates. Give all of them, or none."
        )
    points[gaps.any(-1)] = np.nan
    return points


def _flags(known: dict[str, list[str]], others: dict[str, list[str]], table: Cells) -> dict[str, NDArray]:
    """Status, visibility and radius90 for each row. A column of that name with other values is the user's own."""
    flags: dict[str, NDArray] = {}
    for name, words in _WORDS.items():
        usual = Status.GIVEN if name == "status" else Visibility.VISIBLE
        cells = [cell.lower() for cell in known.get(name, ["?"])]
        if name == "visibility" and set(cells) <= {"", *_YES_OR_NO}:  # Only a 2 among them shows COCO's flags.
            flags[name] = np.where([_YES_OR_NO.get(cell, True) for cell in cells], usual, Visibility.HIDDEN)
        elif set(cells) <= {"", *words}:
            flags[name] = np.array([words.get(cell, usual) for cell in cells])
        elif name in known:
            others[name] = known[name]
    if {cell.lower() for cell in known.get("defined", ["?"])} <= {"", *_YES_OR_NO}:
        defined = [_YES_OR_NO.get(cell.lower(), True) for cell in known["defined"]]
        flags["visibility"] = np.where(defined, flags.get("visibility", Visibility.VISIBLE), Visibility.UNLABELLED)
    elif "defined" in known:
        others["defined"] = known["defined"]
    if "status" in flags:
        absent = flags["status"] == Status.ABSENT
        flags["visibility"] = np.where(absent, Visibility.ABSENT, flags.get("visibility", Visibility.VISIBLE))
        flags["status"] = np.where(flags["status"] < Status.MISSING, flags["status"], Status.GIVEN)
    if "radius90" in known:
        flags["radius90"] = as_numbers(known["radius90"], table.separator)[0]
    if "space" in known and not set(known["space"]) <= {"", "RAS", "LPS"}:
        others["space"] = known.pop("space")
    return flags


def _media(others: dict[str, list[str]], dimension: int) -> list[str] | None:
    """The cells of a column that names photos or scans. facekit's own column is taken out, since exports renew it."""
    for name, cells in others.items():
        if plain_heading(name) in _MEDIA[dimension] and all(media_stem(c, dimension) != c for c in set(cells) - {""}):
            return others.pop(name) if plain_heading(name) == _MEDIA[dimension][0] else cells
    return None


def _groups(known: dict[str, list[str]], table: Cells, path: Path, reading: Reading, by_order: bool) -> list[list[int]]:
    """The rows of each markup of a long table."""
    blank = [""] * len(table.rows)
    owners = known.get("scan") or known.get("subject") or [path.stem] * len(blank)
    # Slicer's own table may leave labels blank, or repeat them.
    names = range(1, len(blank) + 1) if by_order or "landmark" not in known else known["landmark"]
    keys = zip(owners, known.get("rater", blank), known.get("trial", blank), strict=True)
    groups: dict[tuple[str, str, str], dict[object, int]] = defaultdict(dict)
    for row, (key, name) in enumerate(zip(keys, names, strict=True)):
        if not (key[0] and name):
            reading.problems.append(f"{path}, line {table.lines[row]}: names no {'landmark' if key[0] else 'scan'}.")
        elif (first := groups[key].setdefault(name, row)) != row:
            if table.rows[first] == table.rows[row]:
                reading.ignored["repeated rows"] += 1
            else:
                reading.problems.append(
                    f"{path}, lines {table.lines[first]} and {table.lines[row]}: both give {name} of {key[0]}. "
                    "Remove one, or tell them apart in a column named rater or trial."
                )
    return [list(rows.values()) for rows in groups.values()]


def _markup(
    known: dict[str, list[str]], row: int, fallback: str, points: NDArray, layout: Layout, media: str
) -> Markup:
    name = (known.get("scan") or known.get("subject") or {row: ""})[row] or fallback
    markup = Markup(name, points, space=known["space"][row] if "space" in known else layout.space)
    markup.fields = {field: known[field][row] for field in FIELDS if field in known and known[field][row]}
    markup.media = media if media_stem(media, points.shape[-1]) != media else None
    return markup


def _write_long(labels: LabelSet, writing: Writing) -> None:
    write_table(labels, writing.folder / f"{writing.stem}.csv", status=True, writing=writing)


def _recognise(head: str) -> bool:
    try:
        return bool(split_cells(head, lambda row: layout_of(row) is not None) or re.match(_BARE, head))
    except InputError:
        return True


FORMAT = Format(
    "csv",
    (".csv", ".tsv", ".txt"),
    _recognise,
    _read,
    _write_long,
    dimensions=(2, 3),
    holds=("ids", "names", "hidden", "absent", "attributes", "status", "splits", "classes"),
    first=1,
)
WIDE = replace(
    FORMAT, name="wide", recognise=r"(?!)", write=_write_wide, holds=("ids", "names", "attributes", "splits", "classes")
)
