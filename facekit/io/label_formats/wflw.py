"""WFLW's list: on each line the coordinates, a box, six flags and the photo's path."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from facekit.errors import InputError
from facekit.io.label_formats.format import Format, Markup, Reading, Writing, box_of, stem_of
from facekit.io.reading.text import NUMBER, Lines, numbers, read_text, spelt
from facekit.labels import LabelSet

FLAGS = ("pose", "expression", "illumination", "make_up", "occlusion", "blur")
_LEADING = re.compile(rf"(?:(?:{NUMBER}|nan)\s+)*+")


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    lines = Lines(read_text(path, reading))
    while lines:
        line = lines.take()
        with reading.at(path, f"line {lines.at}"):
            name = _LEADING.sub("", f"{line} ", count=1).strip()
            values = numbers(line.removesuffix(name))
            if not name or len(values) < 10 or len(values) % 2 or not set(values[-6:]) <= {0, 1}:
                raise InputError("expected x y for each point, a box, six flags of 0 or 1, and the photo's path.")
            left, top, right, bottom = values[-10:-6]
            yield Markup(
                stem_of(name),
                np.reshape(values[:-10], (-1, 2)),
                media=name,
                box=(left, top, right - left, bottom - top),
                extra=dict(zip(FLAGS, map(int, values[-6:]), strict=True)),
            )


def _write(labels: LabelSet, writing: Writing) -> None:
    lines = []
    for item, points in zip(labels.items, labels.points, strict=True):
        left, top, width, height = box_of(item, points)
        box = " ".join(str(round(edge)) for edge in (left, top, left + width, top + height))
        flags = " ".join("1" if str(item.extra.get(flag)) == "1" else "0" for flag in FLAGS)
        path = writing.link(item)
        lines.append(f"{spelt(points.ravel().tolist())} {box} {flags} {'./' * bool(re.match(_LEADING, path)[0])}{path}")  # type: ignore[index]
    writing.text(f"{writing.stem}.txt", lines)


FORMAT = Format(
    "wflw",
    (".txt",),
    rf"(?m)^[ \t]*(?:(?:{NUMBER}|nan)[ \t]+){{12,}}+\S[^\n]*\.[A-Za-z]",
    _read,
    _write,
    by_photo=True,
    holds=("boxes",),
)
