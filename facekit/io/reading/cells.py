"""The cells of a table as spreadsheets save it: any usual separator, title rows, empty rows, decimal commas."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.io.export.spreadsheet import unguard
from facekit.io.reading.text import NO_VALUE, number

SEPARATORS = ",;\t| "
MOST_TITLE_ROWS = 30
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{other}\d{{3}})+(\{mark}\d*)?") for mark, other in (".,", ",.")}
_BLANKS = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(\D|$))")


class Cells(NamedTuple):
    """A table's first row, the rows below it, and the line on which each of those ends."""

    first: list[str]
    rows: list[list[str]]
    lines: list[int]
    separator: str


def split_cells(text: str, is_first: Callable[[list[str]], bool], separators: str = SEPARATORS) -> Cells | None:
    """Split from the first row that `is_first` accepts, under whichever separator; None if there is no such row."""
    head = text[: 2**20].split("\n")
    for start, line in enumerate(islice(head, MOST_TITLE_ROWS)):
        for separator in separators:
            first = _clean(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
            if any(first) and is_first(first):
                body = io.StringIO(text.split("\n", start + 1)[-1] if start + 1 < len(head) else "")
                reader = csv.reader(body, delimiter=separator, skipinitialspace=True)
                rows, lines = [], []
                for row in map(_clean, reader):
                    if any(row):
                        rows.append(row)
                        lines.append(start + 1 + reader.line_num)
                return _with_row_names(Cells(first, rows, lines, separator))
    return None


def _with_row_names(table: Cells) -> Cells:
    """R's write.table gives the column of row names no heading. A decimal comma in each row would look the same."""
    header = table.first[: max(column for column, cell in enumerate(table.first) if cell) + 1]
    if not table.rows or not all(any(row[len(header) :]) and not any(row[len(header) + 1 :]) for row in table.rows):
        return table
    names = [row[0] for row in table.rows]
    counted = names == [str(number + 1) for number in range(len(names))] and len(names) > 1
    split_number = table.separator == "," and not counted and not any("." in cell for cell in table.rows[0][1:])
    return table if split_number or len(set(names)) < len(names) else table._replace(first=["", *header])


def as_numbers(cells: Sequence[str], separator: str) -> tuple[NDArray[np.float64], dict[int, str]]:
    """The cells' values, NaN for empty ones, and for each cell that is no number its position and the reason."""
    try:
        values = np.array([cell or "nan" for cell in cells], dtype=np.float64)
        if not np.isinf(values).any():
            return values, {}
    except ValueError:
        pass
    cells = [_BLANKS.sub("", cell.lstrip("'")) for cell in cells]
    # A mark that cannot be parting thousands in some cell is the table's decimal mark.
    marks = [
        m for m, o in (".,", ",.") if any(m in c and not _GROUPED[o].fullmatch(c) and _has_digit(c) for c in cells)
    ]
    if not marks and separator == ";" and not any("." in cell for cell in cells):
        marks = [","]
    values, problems = np.full(len(cells), np.nan), {}
    for position, cell in enumerate(cells):
        try:
            values[position] = _value(cell, marks)
        except InputError as error:
            problems[position] = str(error)
    return values, problems


def _value(cell: str, marks: list[str]) -> float:
    if cell.lower() in NO_VALUE:
        return np.nan
    if re.fullmatch(r"\([\d.,]+\)", cell):
        return -_value(cell[1:-1], marks)
    for mark, other in (".,", ",."):
        if _GROUPED[mark].fullmatch(cell):
            if marks == [mark] or mark in cell or cell.count(other) > 1:
                return number(cell.replace(other, ""))
            if other == "," and marks != [","]:
                raise InputError(f"the comma in {cell} may part thousands or decimals. Write it with a decimal point.")
    return number(cell)


def _has_digit(cell: str) -> bool:
    return cell[-1:].isdigit()


def _clean(row: list[str]) -> list[str]:
    cells = list(map(str.strip, row))
    return list(map(unguard, cells)) if "'" in "".join(cells) else cells
