"""The shape files of the IMM face database, whose coordinates are fractions of the photo's size."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from facekit.io.label_formats.format import Format, Markup, Reading, Writing, media_name
from facekit.io.reading.text import Lines, count, read_text, spelt
from facekit.labels import Curve, LabelSet

_OPEN = 4  # The bit of a point's type that marks its path as open.


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    lines = Lines(read_text(path, reading))
    rows = lines.points(count(lines.take("the number of points"), "points"), (7, 10))
    photo = lines.take() if lines else None
    lines.end()
    paths = [np.flatnonzero(rows[:, 0] == number) for number in np.unique(rows[:, 0])]
    curves = tuple(Curve(tuple(map(str, on)), (), not int(rows[on[0], 1]) & _OPEN) for on in paths if len(on) > 1)
    yield Markup(path.stem, rows[:, 2:4], curves=curves, media=photo)


def _write(labels: LabelSet, writing: Writing) -> None:
    index, curves = labels.scheme.index, labels.scheme.curves
    links = [(len(curves) + column, _OPEN, column, column) for column in range(len(index))]
    for number, curve in enumerate(curves):
        on = [index[name] for name in curve.points if name in index]
        around = on[-1:] + on + on[:1] if curve.closed else on[:1] + on + on[-1:]
        for at, column in enumerate(on):
            links[column] = (number, 0 if curve.closed else _OPEN, around[at], around[at + 2])
    for item, name, points in zip(labels.items, writing.names, labels.points.tolist(), strict=True):
        rows = (
            "\t".join([str(number), str(kind), spelt(point, "\t"), str(column), str(before), str(after), "0\t0\t0"])
            for column, (point, (number, kind, before, after)) in enumerate(zip(points, links, strict=True))
        )
        head = ["# number of model points", str(len(points)), "# path, type, x, y, point, from, to, three user fields"]
        writing.text(f"{name}.asf", [*head, *rows, "# host image", media_name(item)])


FORMAT = Format("asf", (".asf",), "", _read, _write, unit="item", coordinates="fractions")
