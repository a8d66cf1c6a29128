"""Helen's text files: the photo's stem, then one `x , y` row for each point."""

from collections.abc import Iterator
from pathlib import Path

from facekit.io.label_formats.format import Format, Markup, Reading, Writing, media_name, stem_of
from facekit.io.reading.text import NUMBER, Lines, count, read_text, spelt
from facekit.labels import LabelSet


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    lines = Lines(read_text(path, reading), ())
    photo = lines.take()
    yield Markup(path.stem, lines.points(count(str(len(lines)), "points")), media=photo)


def _write(labels: LabelSet, writing: Writing) -> None:
    for item, name, points in zip(labels.items, writing.names, labels.points.tolist(), strict=True):
        writing.text(f"{name}.txt", [stem_of(media_name(item)), *(spelt(point, " , ") for point in points)], "\r\n")


_ROW = rf"\s*\n\s*({NUMBER}|nan)[ \t]*,[ \t]+({NUMBER}|nan)"
FORMAT = Format("helen", (".txt",), rf"\A\s*[^\n,;]+{_ROW}{_ROW}", _read, _write, unit="item")
