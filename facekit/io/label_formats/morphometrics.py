"""What the formats of geometric morphometrics share: one order of points, curves, and a file of names."""

import re
from dataclasses import replace
from pathlib import Path

from facekit.io.label_formats.format import Reading, Writing
from facekit.io.reading.text import read_text
from facekit.labels import Curve, LabelSet

NAMES = ".names.txt"


def in_counting_order(labels: LabelSet) -> LabelSet:
    """Sort names that are one word with a number, such as lm1, lm10 and lm2, by that number. Others stay in order."""
    matches = [re.fullmatch(r"(\D*)(\d{1,9})", name) for name in labels.scheme.names]
    if not all(matches) or len({match[1] for match in matches if match}) != 1:
        return labels
    names = tuple(match[0] for match in sorted(filter(None, matches), key=lambda match: int(match[2])))
    return labels.in_scheme(replace(labels.scheme, names=names))


def open_or_closed(names: tuple[str, ...], closed: bool = False) -> Curve:
    """A curve on which every point slides, apart from the ends of an open one."""
    return Curve(names, names if closed else names[1:-1], closed)


def names_beside(path: Path, reading: Reading) -> tuple[str, ...] | None:
    """The landmarks' names from `STEM.names.txt`, one on each line, if there is such a file."""
    file = path.with_suffix(NAMES)
    return tuple(filter(None, map(str.strip, read_text(file, reading).split("\n")))) if file.is_file() else None


def write_names(labels: LabelSet, writing: Writing) -> None:
    writing.text(writing.stem + NAMES, (" ".join(name.split()) for name in labels.scheme.names))
