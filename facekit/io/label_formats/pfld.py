"""The list that PFLD's scripts make of WFLW: a crop's path, fractions of its size, six flags and three angles."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from facekit.errors import InputError
from facekit.io.label_formats.format import Format, Markup, Reading, stem_of
from facekit.io.label_formats.mtfl import PATH, named_rows
from facekit.io.label_formats.wflw import FLAGS
from facekit.io.reading.text import NUMBER


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    for line, name, values in named_rows(path, reading):
        with reading.at(path, f"line {line}"):
            if len(values) % 2 == 0 or not set(values[-9:-3]) <= {0, 1}:
                raise InputError("expected a path, x y for each point, six flags of 0 or 1, and three angles.")
            extra = dict(zip(FLAGS, map(int, values[-9:-3]), strict=True)) | {"angles": values[-3:]}
            yield Markup(stem_of(name), np.reshape(values[:-9], (-1, 2)), media=name, extra=extra)


FORMAT = Format(
    "pfld", (".txt",), rf"(?m)^{PATH}(?:[ \t]+{NUMBER}){{19}}", _read, None, by_photo=True, coordinates="fractions"
)
