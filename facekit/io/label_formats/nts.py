"""NTSYS matrices, also as Landmark Editor's .dta: a row for each specimen, or the rows of a single one."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from facekit.errors import InputError
from facekit.io.label_formats.format import Format, Markup, Reading, Writing
from facekit.io.label_formats.geomorph import write_indices
from facekit.io.label_formats.morphometrics import write_names
from facekit.io.reading.text import Lines, count, number, read_text, spelt, word
from facekit.labels import LabelSet

MISSING = "9999"
_HEADER = re.compile(r"1\s+(\d+)([LBE]?)\s+(\d+)(L?)\s+(?:0|1\s+(\S+))(?:.*?dim\s*=\s*([23]))?.*", re.IGNORECASE)


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    lines = Lines(read_text(path, reading), ('"', "'", "#"))
    if not (header := _HEADER.fullmatch(lines.take("the header"))):
        raise InputError(f"line {lines.at}: expected the header of a rectangular matrix, such as `1 20L 42 0 dim=3`.")
    rows, columns = count(header[1], "rows", 10**6), count(header[3], "columns", 10**5)
    words = [word for _ in range(len(lines)) for word in lines.take().split()]
    labelled, titles = header[2].upper(), columns * bool(header[4])
    if len(words) != (wanted := rows * (columns + bool(labelled)) + titles):
        raise InputError(f"holds {len(words):,} names and values, and its header announces {wanted:,}.")
    names = words[:rows] if labelled == "L" else [str(row + 1) for row in range(rows)]
    cells = np.array(words[rows * (labelled == "L") + titles :], dtype=object).reshape(rows, -1)
    if labelled in ("B", "E"):
        column = 0 if labelled == "B" else -1
        names, cells = cells[:, column].tolist(), np.delete(cells, column, 1)
    values = np.array([number(cell) for cell in cells.ravel()]).reshape(rows, columns)
    if header[5]:
        values[values == number(header[5])] = np.nan
    if columns in (2, 3) and not reading.carried:
        yield Markup(path.stem, values, tuple(names) if labelled else None)
        return
    stated = int(header[6] or reading.options.dimension or 0)
    if len(fitting := [size for size in (2, 3) if columns % size == 0 and stated in (0, size)]) != 1:
        raise InputError(f"its {columns} columns do not tell whether the points are in 2D or 3D. Give --dimension.")
    for name, row in zip(names, values, strict=True):
        yield Markup(name, row.reshape(-1, fitting[0]))


def _write(labels: LabelSet, writing: Writing) -> None:
    # geomorph takes for missing any value whose whole part holds the code's digits, and a quote starts a comment.
    missing, wholes = MISSING, " ".join(map(str, np.unique(labels.points[labels.placed].astype(np.int64)).tolist()))
    while missing in wholes:
        missing += "9"
    flag = "0" if labels.placed.all() else f"1 {missing}"
    header = f"1 {len(labels)}L {labels.points[0].size} {flag} dim={labels.dimension}"
    names = (re.sub("^#|[\"']", "_", word(name)) for name in writing.names)
    rows = (spelt(point, missing=missing) for point in labels.points.reshape(-1, labels.dimension).tolist())
    writing.text(f"{writing.stem}.nts", [header, *names, *rows])
    write_names(labels, writing)


FORMAT = Format(
    "nts", (".nts", ".dta"), "", _read, _write, dimensions=(2, 3), first=1, shapes_only=True, finish=write_indices
)
