"""The .lm3 files of the Bosphorus database: a count, then a name and a position in turn."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from facekit.io.label_formats.format import Format, Markup, Reading, Writing
from facekit.io.reading.text import NUMBER, Lines, count, read_text, spelt
from facekit.labels import LabelSet


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    # A line that starts with # is a comment, unless a position follows it: then it is that point's name.
    comment = rf"(?m)^[ \t]*#.*$(?!\n[ \t]*{NUMBER}([ \t]+{NUMBER}){{2}})"
    lines = Lines(re.sub(comment, "", read_text(path, reading)), ())
    total = count(lines.take("the number of points").split()[0], "points")
    named = [(lines.take("a landmark's name"), lines.points(1, (3,))) for _ in range(total)]
    lines.end()
    yield Markup(path.stem, np.reshape([point for _, point in named], (-1, 3)), tuple(name for name, _ in named))


def _write(labels: LabelSet, writing: Writing) -> None:
    for stem, points, placed in zip(writing.names, labels.points.tolist(), labels.placed, strict=True):
        rows = [f"{labels.scheme.names[column]}\n{spelt(points[column])}" for column in np.flatnonzero(placed)]
        writing.text(f"{stem}.lm3", ["# 3D landmarks", "", f"{len(rows)} landmarks", "", *rows])


FORMAT = Format("lm3", (".lm3",), "", _read, _write, (3,), "item", holds=("names",))
