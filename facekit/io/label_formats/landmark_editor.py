"""The .pts files of IDAV's Landmark Editor: single points S000, curves C000-000 and patches P000-000."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from facekit.io.label_formats.format import Format, Markup, Reading, Writing
from facekit.io.label_formats.morphometrics import open_or_closed
from facekit.io.reading.text import Lines, count, read_text, spelt, word
from facekit.labels import LabelSet

MISSING = 9999


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    lines = Lines(read_text(path, reading), ())
    lines.take("the version")
    names, rows, curves = [], [], defaultdict(list)
    for position in range(count(lines.take("the number of points"), "points")):
        name, *rest = lines.take(f"point {position + 1}").split(maxsplit=1)
        names.append(name)
        rows.append(lines.row("".join(rest), (3,)))
        if curve := re.fullmatch(r"(C\d+)-\d+", name):
            curves[curve[1]].append(name)
    lines.end()
    points = np.reshape(rows, (-1, 3))
    points[(points == MISSING).all(1)] = np.nan
    along = tuple(open_or_closed(tuple(on)) for on in curves.values())
    patches = tuple(name for name in names if re.fullmatch(r"P\d{3}-\d{3}", name))
    yield Markup(path.stem, points, tuple(names), curves=along, surface_sliding=patches)


def _write(labels: LabelSet, writing: Writing) -> None:
    for stem, points in zip(writing.names, labels.points.tolist(), strict=True):
        named = zip(labels.scheme.names, points, strict=True)
        rows = (f"{word(name)} {spelt(point, missing=str(MISSING))}" for name, point in named)
        writing.text(f"{stem}.pts", ["Version 1.0", str(len(points)), *rows])


FORMAT = Format("landmark-editor", (".pts",), r"(?i)\A\s*Version\s+\d", _read, _write, dimensions=(3,), unit="item")
