"""MTFL's list: a path, five x, five y and four attributes on each line."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from facekit.errors import InputError
from facekit.io.label_formats.format import Format, Markup, Reading, Writing, stem_of
from facekit.io.reading.text import NUMBER, Lines, numbers, read_text, spelt
from facekit.labels import LabelSet
from facekit.labels.scheme_file import load_scheme

PATH = r"[^\n]{1,1000}?\.[A-Za-z]\w{1,3}"
ATTRIBUTES = ("gender", "smile", "glasses", "head_pose")


def named_rows(path: Path, reading: Reading) -> Iterator[tuple[int, str, list[float]]]:
    """For each line of a list that starts with a photo's path: its number, the path and the numbers after it."""
    lines = Lines(read_text(path, reading))
    while lines:
        line = lines.take()
        with reading.at(path, f"line {lines.at}"):
            if not (match := re.match(rf"({PATH})\s+(?=[-+.\d]|nan)", line)):
                raise InputError("expected a photo's path, and then numbers.")
            yield lines.at, match[1], numbers(line[match.end() :])


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    names = None if reading.carried else load_scheme("mtfl5").names
    for line, name, values in named_rows(path, reading):
        with reading.at(path, f"line {line}"):
            if len(values) not in (10, 14) or not set(values[10:]) <= set(range(6)):
                raise InputError("expected a path, five x, five y, and four attributes from 1 to 5.")
            extra = dict(zip(ATTRIBUTES, map(int, values[10:]), strict=False))
            yield Markup(stem_of(name), np.reshape(values[:10], (2, 5)).T, names, media=name, extra=extra)


def _write(labels: LabelSet, writing: Writing) -> None:
    if len(labels.scheme) != 5:
        raise InputError(f"MTFL's list holds 5 points, and these labels have {len(labels.scheme)}. Try --to wflw.")
    lines = []
    for item, points in zip(labels.items, labels.points, strict=True):
        known = [str(item.extra.get(name)) for name in ATTRIBUTES]
        known = known if set(known) <= set("012345") else []
        lines.append(" ".join([writing.link(item), spelt(points.T.ravel().tolist()), *known]))
    writing.text(f"{writing.stem}.txt", lines)


FORMAT = Format("mtfl", (".txt",), rf"(?m)^{PATH}(?:[ \t]+(?:{NUMBER}|nan)){{10}}", _read, _write, by_photo=True)
