"""The .pts files of 300-W: one object each, with `1 1` at the first pixel."""

import re
from collections.abc import Iterator
from pathlib import Path

from facekit.errors import InputError
from facekit.io.label_formats.format import Format, Markup, Reading, Writing
from facekit.io.reading.text import Lines, count, read_text, spelt
from facekit.labels import LabelSet


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    lines = Lines(read_text(path, reading), ("#", "//"))
    total = None
    while header := re.fullmatch(r"([A-Za-z_]+)\s*:\s*(\S*?)\s*\{?", lines.peek()):
        lines.take()
        total = count(header[2], "points") if header[1].lower() == "n_points" else total
    if braced := lines.peek() == "{":
        lines.take()
    points = lines.points(count(str(len(lines) - braced), "points") if total is None else total, (2, 3))
    if lines.peek() == "}":
        lines.take()
    elif braced and not lines:
        raise InputError("has no closing brace. It may be cut short.")
    lines.end()
    yield Markup(path.stem, points)


def _write(labels: LabelSet, writing: Writing) -> None:
    for name, points in zip(writing.names, labels.points.tolist(), strict=True):
        writing.text(f"{name}.pts", ["version: 1", f"n_points: {len(points)}", "{", *map(spelt, points), "}"])


FORMAT = Format("pts", (".pts",), "", _read, _write, unit="item", coordinates="one_based", origin="centre")
