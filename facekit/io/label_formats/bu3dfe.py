"""The .bnd files of BU-3DFE: on each line a vertex's number and its position."""

from collections.abc import Iterator
from pathlib import Path

from facekit.io.label_formats.format import Format, Markup, Reading
from facekit.io.reading.text import Lines, count, read_text


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    lines = Lines(read_text(path, reading))
    rows = lines.points(count(str(len(lines)), "points"), (4,))
    yield Markup(path.stem, rows[:, 1:], point_extra={"vertex": rows[:, 0].astype(int).tolist()})


FORMAT = Format("bnd", (".bnd",), "", _read, None, (3,), "item", first=1)
