"""CSV files whose text stays text when a spreadsheet opens them."""

import io
import json
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from pandas import DataFrame

ROWS_AT_ONCE = 50_000
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def guard(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Numbers stay as they are."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unguard(cell: str) -> str:
    """The inverse of `guard`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_csv(table: DataFrame, path: Path) -> None:
    """Write a table without its index."""
    columns = [one.to_numpy(None if one.dtype.kind == "f" else object, na_value=np.nan) for _, one in table.items()]
    write_columns(list(table), columns, path)


def write_columns(header: Sequence[str], columns: Sequence[NDArray], path: Path) -> None:
    """Write columns of equal length, with guarded text. pandas is slow to import, and slower at this.

    Floats keep every digit, NaN and None are empty cells, and a list or dict becomes JSON.
    """
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(map(_cell, header)) + "\n")
        for start in range(0, len(columns[0]) if columns else 0, ROWS_AT_ONCE):
            cells = (_cells(column[start : start + ROWS_AT_ONCE]) for column in columns)
            file.write("\n".join(map(",".join, zip(*cells, strict=True))) + "\n")


def _cells(column: NDArray) -> list[str]:
    if column.dtype == np.float64:
        cells, filled = np.full(len(column), "", object), ~np.isnan(column)
        cells[filled] = list(map(repr, column[filled].tolist()))
        return cells.tolist()
    values = list(column)
    return list(map(_text if set(map(type, values)) == {str} else _cell, values))


def _cell(value: object) -> str:
    if isinstance(value, int | float | np.number):
        return str(value) if value == value else ""
    return "" if value is None else _text(json.dumps(value) if isinstance(value, list | dict) else str(value))


@lru_cache(1 << 16)
def _text(text: str) -> str:
    """Guarded, and quoted as RFC 4180 says."""
    text = guard(text)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",\r\n]', text) else text


def read_csv(path: Path) -> DataFrame:
    """Read what `write_csv` wrote. Every cell is text, so `007` and `NA` stay as they are; an empty one is ""."""
    import pandas as pd

    content = path.read_bytes()
    table = pd.read_csv(io.BytesIO(content), dtype=str, na_filter=False, encoding="utf-8-sig").rename(columns=unguard)
    return table.map(unguard) if b"'" in content else table
