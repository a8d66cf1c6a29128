"""WebMorph's templates: a count, that many points, and the lines that join them."""

from collections.abc import Iterator
from pathlib import Path

from facekit.io.label_formats.format import Format, Markup, Reading, Writing
from facekit.io.reading.text import Lines, count, read_text, spelt
from facekit.labels import LabelSet


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    lines = Lines(read_text(path, reading))
    points = lines.points(count(lines.take("the number of points"), "points"))
    if lines:
        count(lines.peek(), "lines after the points that the first line announces")
    # Every file of a set has the same lines.
    reading.extra["tem"] = {"points": len(points), "lines": [lines.take() for _ in range(len(lines))]}
    yield Markup(path.stem, points)


def _write(labels: LabelSet, writing: Writing) -> None:
    index = labels.scheme.index
    curves = [curve for curve in labels.scheme.curves if set(curve.points) <= set(index)]
    paths = [[index[name] for name in (*curve.points, *curve.points[: curve.closed])] for curve in curves]
    joins = [str(len(paths)), *(line for path in paths for line in ("0", str(len(path)), " ".join(map(str, path))))]
    if (own := labels.extra.get("tem")) and own["points"] == len(index):
        joins = own["lines"]
    for name, points in zip(writing.names, labels.points.tolist(), strict=True):
        writing.text(f"{name}.tem", [str(len(points)), *(spelt(point, "\t") for point in points), *joins])


FORMAT = Format("tem", (".tem",), "", _read, _write, unit="item")
