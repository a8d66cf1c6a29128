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
from facekit.io.label_formats.format import FIELDS, Format, Markup, Reading, Writing, attributes, few
from facekit.io.label_formats.table_layout import Layout, bare_header, layout_of
from facekit.io.reading.assemble import read_files
from facekit.io.reading.cells import Cells, as_numbers, split_cells
from facekit.io.reading.pairing import media_stem
from facekit.io.reading.text import NUMBER, read_text
from facekit.labels import LabelSet, Status, Visibility
from facekit.options.reading import ReadOptions

_WORDS: dict[str, dict[str, int]] = {
    "status": {status.name.lower(): status for status in Status},
    "visibility": {key: flag for flag in Visibility for key in (flag.name.lower(), str(flag.value))},
}
_BARE = rf"\s*({NUMBER}([,;\t ] *{NUMBER}){{1,2}}\s*\n){{3}}"
_TOTALS = ("total", "sum", "mean", "average")


def read_table(path: Path, options: ReadOptions) -> LabelSet:
    """Read a table that facekit wrote: every number in it is a position."""
    return read_files(FORMAT, [path], Reading(path, replace(options, missing="none")))


def write_table(labels: LabelSet, path: Path, status: bool = False) -> None:
    """Write a long table. Columns beyond scan, subject, landmark and the axes appear only if they have values.

    Args:
        status: Also write `status` and `radius90`, if some point is not simply given.
    """
    per_item, per_point = _item_columns(labels), dict(labels.point_extra)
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
    named |= _item_columns(labels)
    axes = [f"{name}_{axis}" for name in labels.scheme.names for axis in "xyz"[: labels.dimension]]
    columns = [*map(_objects, named.values()), *labels.points.reshape(len(labels), -1).T]
    write_columns([*named, *axes], columns, writing.folder / f"{writing.stem}.csv")


def _objects(values: Iterable[object]) -> NDArray[np.object_]:
    return np.fromiter(values, object)


def _item_columns(labels: LabelSet) -> dict[str, list[Any]]:
    columns = {name: [getattr(item, name) for item in labels.items] for name in FIELDS[1:]}
    columns = {name: values for name, values in columns.items() if any(values)}
    for name in dict.fromkeys(name for item in labels.items for name in attributes(item)):
        heading = f"{name}_" if name in ("scan", "landmark", "x", "y", "z", *FIELDS) else name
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
    if "" not in layout.axes:
        reading.extra["table"] = "wide"
        for row in range(len(table.rows)):
            markup = _markup(known, row, str(row + 1), points[row], layout)
            markup.names = tuple(layout.axes)
            markup.extra |= {name: cells[row] for name, cells in others.items() if cells[row]}
            yield markup
        return
    groups = _groups(known, table, path, reading)
    shared = [name for name, cells in others.items() if all(len({cells[r] for r in rows}) == 1 for rows in groups)]
    for rows in groups:
        markup = _markup(known, rows[0], path.stem, points[rows, 0], layout)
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
    if "scan" not in layout.known:
        return False
    named = "landmark" in layout.known and any(row[layout.known["landmark"] :][:1])
    lone = not any(row[1:]) and (len(row) == 1 or layout.known.get("landmark", 0) > 0)
    units = first and not any(row[layout.known["scan"] :][:1]) and not any(re.search(r"\d", cell) for cell in row)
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
        if {cell.lower() for cell in known.get(name, ["?"])} <= {"", *words}:
            flags[name] = np.array([words.get(cell.lower(), usual) for cell in known[name]])
        elif name in known:
            others[name] = known[name]
    if "status" in flags:
        absent = flags["status"] == Status.ABSENT
        flags["visibility"] = np.where(absent, Visibility.ABSENT, flags.get("visibility", Visibility.VISIBLE))
        flags["status"] = np.where(flags["status"] < Status.MISSING, flags["status"], Status.GIVEN)
    if "radius90" in known:
        flags["radius90"] = as_numbers(known["radius90"], table.separator)[0]
    if "space" in known and not set(known["space"]) <= {"", "RAS", "LPS"}:
        others["space"] = known.pop("space")
    return flags


def _groups(known: dict[str, list[str]], table: Cells, path: Path, reading: Reading) -> list[list[int]]:
    """The rows of each markup of a long table."""
    blank = [""] * len(table.rows)
    owners = known.get("scan") or known.get("subject") or [path.stem] * len(blank)
    keys = zip(owners, known.get("rater", blank), known.get("trial", blank), strict=True)
    groups: dict[tuple[str, str, str], dict[object, int]] = defaultdict(dict)
    for row, (key, name) in enumerate(zip(keys, known.get("landmark") or range(1, len(blank) + 1), strict=True)):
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


def _markup(known: dict[str, list[str]], row: int, fallback: str, points: NDArray, layout: Layout) -> Markup:
    name = (known.get("scan") or known.get("subject") or {row: ""})[row] or fallback
    markup = Markup(name, points, space=known["space"][row] if "space" in known else layout.space)
    markup.fields = {field: known[field][row] for field in FIELDS if field in known and known[field][row]}
    markup.media = name if media_stem(name, points.shape[-1]) != name else None
    return markup


def _write_long(labels: LabelSet, writing: Writing) -> None:
    write_table(labels, writing.folder / f"{writing.stem}.csv", status=True)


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
    holds=("ids", "names", "hidden", "absent", "attributes", "status", "splits"),
    first=1,
)
WIDE = replace(
    FORMAT, name="wide", recognise=r"(?!)", write=_write_wide, holds=("ids", "names", "attributes", "splits")
)
