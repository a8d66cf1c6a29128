"""A table with a row for each specimen, joined to a set's items."""

import csv
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from facekit.errors import InputError
from facekit.io.label_formats.format import Reading, few, media_name
from facekit.io.label_formats.table_layout import HEADINGS, known_columns, plain_heading
from facekit.io.reading.cells import SEPARATORS, Cells, as_numbers, split_cells
from facekit.io.reading.pairing import media_stem
from facekit.io.reading.text import read_text
from facekit.labels import Item, LabelSet
from facekit.labels.splits import split_name
from facekit.options.reading import ReadOptions

_KEYS = (*HEADINGS["scan"], *HEADINGS["subject"], "name", "sample", "sampleid", "individual")
_FIELDS = ("subject", "rater", "trial", "dataset", "split")
_EMPTY = ("", "na", "n/a", "#n/a", "nan", "null")
# How a table may call an item, the surest first.
_NAMES: tuple[Callable[[Item], str], ...] = (
    lambda item: item.id,
    lambda item: media_name(item) if item.media or "_media" in item.extra else "",
    lambda item: item.extra.get("_stem", ""),
    lambda item: item.subject,
    lambda item: item.id.removeprefix(f"{item.dataset}:"),
)


def with_covariates(labels: LabelSet, options: ReadOptions) -> LabelSet:
    """Add the columns of `--covariates` to the items, as if the labels' own table had them."""
    if not options.covariates:
        return labels
    reading = Reading(Path(options.covariates), options)
    with reading.at(reading.path):
        table = _read_table(reading, labels.items)
        key, found = _join(table, labels.items)
        fields = {column: name for name, column in known_columns(table.first).items() if name in _FIELDS}
        items = [_with_rows(item, rows, table, key, fields) for item, rows in zip(labels.items, found, strict=True)]
    reading.stop_on_problems()
    if lacking := dict.fromkeys(item.id for item, rows in zip(labels.items, found, strict=True) if not rows):
        reading.warn(f"has no row for {len(lacking)} items: {few(lacking)}.")
    return replace(labels, items=tuple(items), warnings=(*labels.warnings, *reading.warnings))


def _read_table(reading: Reading, items: Sequence[Item]) -> Cells:
    """Its headings may be any words, so the separator is the one that sets the most specimens' names apart."""
    if reading.path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError("is a workbook. Save the sheet as CSV.")
    text, names = read_text(reading.path, reading), {_loose(name(item)) for item in items for name in _NAMES} - {""}

    def named_rows(separator: str) -> list[list[str]]:
        rows = csv.reader(text.split("\n"), delimiter=separator, skipinitialspace=True)
        return [row for row in rows if len(row) > 1 and not names.isdisjoint(map(_loose, row))]

    separator, rows = max(((one, named_rows(one)) for one in SEPARATORS), key=lambda pair: len(pair[1]))
    width = max((sum(map(bool, row)) for row in rows), default=0)

    def is_header(row: list[str]) -> bool:
        """R leaves the column of row names without a heading. A title has fewer cells still."""
        return sum(map(bool, row)) >= width - 1 and len(row) > 1 and not row[0].startswith(("#", "sep="))

    table = split_cells(text, lambda row: is_header(row) and sum(map(bool, row)) > 1, separator) if rows else None
    if rows and (table is None or table.first in rows):
        table = split_cells(text, is_header, separator)
    if table and table.rows and not all(table.first[1:width]) and _is_key_row(table.rows[0]):
        table = Cells(table.rows[0], table.rows[1:], table.lines[1:], separator)  # Titles over groups of columns.
    if table is None or not table.rows:
        raise InputError(
            f"names none of the specimens, such as {few((item.id for item in items), 3)}. "
            "It needs a row of headings, a column with those names and at least one more."
        )
    if any(cell and _loose(cell) in names and not cell.isdecimal() for cell in table.first):
        raise InputError("has no row of headings. Add one, such as: specimen, sex, age.")
    headings = [name.lstrip("_") for name in table.first]
    if repeated := [name for name in headings if name and headings.count(name) > 1]:
        raise InputError(f"has two columns named {repeated[0]}. Remove or rename one.")
    for row, line in zip(table.rows, table.lines, strict=True):
        if any(row[len(headings) :]):
            raise InputError(
                f"line {line} has {len(row)} cells, and the header has {len(headings)}. "
                f"Put quotes around a value that holds a {separator!r}."
            )
    columns = zip(*(row + [""] * (len(headings) - len(row)) for row in table.rows), strict=False)
    rows = list(map(list, zip(*(_with_points(cells, separator) for cells in columns), strict=True)))
    return table._replace(first=headings, rows=rows)


def _is_key_row(row: Sequence[str]) -> bool:
    return any(plain_heading(cell) in _KEYS for cell in row)


def _join(table: Cells, items: Sequence[Item]) -> tuple[int, list[list[int]]]:
    """The column that names the specimens, and each item's rows. A column of numbers has to be first, or called so."""
    joins = []
    for column, heading in enumerate(table.first):
        cells, called = [row[column] for row in table.rows], plain_heading(heading) in _KEYS
        if called or not column or not all(map(str.isdecimal, filter(None, cells))):
            for name in _NAMES:
                found = _rows_of([name(item) for item in items], cells)
                # Row numbers match numbered ids by chance, so any other column that matches goes before them.
                meant = called or not all(map(str.isdecimal, cells))
                joins.append(((meant and any(found), sum(map(bool, found))), column, found))
    (_, matched), column, found = max(joins, key=lambda join: join[0])
    if not matched:
        raise InputError(f"no column names the specimens, such as {items[0].id}. Call that column `specimen`.")
    return column, found


def _rows_of(names: Sequence[str], cells: Sequence[str]) -> list[list[int]]:
    """Names match exactly or, where only one name could be meant, loosely."""
    exact, loose, meanings = defaultdict(list), defaultdict(list), defaultdict(set)
    for row, cell in enumerate(cells):
        exact[cell].append(row)
        loose[_loose(cell)].append(row)
    for name in names:
        meanings[_loose(name)].add(name)
    return [(exact[n] or loose[_loose(n)] * (len(meanings[_loose(n)]) == 1)) if n else [] for n in names]


@lru_cache(2**16)
def _loose(name: str) -> str:
    """A name without its folder, its suffix, its letter case, and the leading zeros that spreadsheets drop."""
    name = re.sub(r"(?i)^.*[/\\]|\.(mrk\.json|fcsv)$", "", unicodedata.normalize("NFC", name.strip()))
    name = media_stem(media_stem(name, 2), 3).casefold()
    return (number[1] or "0") if (number := re.fullmatch(r"(?=\d)0*(\d*)(\.0)?", name)) else name


def _with_rows(item: Item, rows: Sequence[int], table: Cells, key: int, fields: dict[int, str]) -> Item:
    for column, field in fields.items():  # A table may have a row for each rater or trial.
        if field in ("rater", "trial") and getattr(item, field):
            rows = [row for row in rows if table.rows[row][column] in ("", getattr(item, field))]
    extra, changes = dict(item.extra), {}
    for column, heading in enumerate(table.first):
        values = {_value(table.rows[row][column]): table.lines[row] for row in rows if heading and column != key}
        values.pop("", None)
        if len(values) > 1:
            (one, line), (other, other_line), *_ = values.items()
            raise InputError(f"lines {line} and {other_line} give {item.id} the {heading} {one} and {other}. Keep one.")
        for value, line in values.items():
            value = split_name(value) if fields.get(column) == "split" else value
            own = getattr(item, fields[column]) if column in fields else extra.get(heading, "")
            if _value(str(own)) not in ("", value):
                raise InputError(
                    f"line {line} gives {item.id} the {heading} {value}, and its labels say {own}. "
                    "Mend one, or rename the column."
                )
            if column in fields:
                changes[fields[column]] = value
            else:
                extra[heading] = value
    return replace(item, extra=extra, **changes)  # type: ignore[arg-type]


def _value(cell: str) -> str:
    return "" if cell.lower() in _EMPTY else cell


def _with_points(cells: Sequence[str], separator: str) -> Sequence[str]:
    """A column of numbers with decimal commas or parted thousands, as R reads numbers. Any other stays as it is."""
    if not any(re.search(r"\d,\d", cell) for cell in cells):
        return cells
    values, problems = as_numbers(cells, separator)
    return cells if problems else ["" if math.isnan(value) else f"{value:.15g}" for value in values.tolist()]
