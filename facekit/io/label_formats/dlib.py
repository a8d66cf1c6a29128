"""dlib's imglab XML."""

from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from facekit.io.label_formats.format import Format, Markup, Reading, Writing, box_of, by_photo, few, stem_of
from facekit.io.reading.text import XML_HEAD, number, read_xml
from facekit.labels import LabelSet

_BOX = ("left", "top", "width", "height")
_KEPT = ("difficult", "truncated", "occluded", "ignore", "angle", "age", "gender", "pose", "detection_score")


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    for image in read_xml(path, "dataset").iter("image"):
        boxes = image.findall("box")
        reading.ignored += {"photos with no faces": not boxes}
        for position, box in enumerate(boxes, 1):
            with reading.at(path, f"box {position} of {image.get('file', 'an image')}"):
                parts = [part.attrib for part in box.iter("part")]
                names = tuple(str(int(p["name"])) if p["name"].isdecimal() else p["name"] for p in parts)
                points = np.array([[number(part["x"]), number(part["y"])] for part in parts]).reshape(-1, 2)
                markup = Markup(stem_of(image.attrib["file"]), points, names, media=image.attrib["file"])
                if reading.carried:
                    markup.points, markup.names = np.full((len(reading.carried["scheme"]["names"]), 2), np.nan), None
                    markup.points[[int(name) for name in names]] = points
                markup.box = tuple(number(box.attrib[key]) for key in _BOX)  # type: ignore[assignment]
                size = int(image.get("width", 0)), int(image.get("height", 0))
                markup.size = size if min(size) > 0 else None
                markup.extra = {key: value for key, value in box.attrib.items() if key not in _BOX}
                markup.extra |= {"label": label.strip()} if (label := box.findtext("label")) else {}
                yield markup


def _write(labels: LabelSet, writing: Writing) -> None:
    """dlib orders the parts by the text of their names, so these are the indices, padded to one width."""
    lines = [XML_HEAD, "<dataset>", f"  <name>{escape(writing.stem, False)}</name>", "  <images>"]
    width = len(str(len(labels.scheme) - 1))
    starts = [f'        <part name="{column:0{width}}"' for column in range(len(labels.scheme))]
    for rows in by_photo(labels):
        item = labels.items[rows[0]]
        size = dict(zip(("width", "height"), item.size or (), strict=False))
        lines.append(f"    <image {_attributes({'file': writing.link(item), **size})}>")
        for row in rows:
            item, points = labels.items[row], labels.points[row]
            edges = dict(zip(_BOX, map(round, box_of(item, points)), strict=True))
            parts = [f"      <box {_attributes(edges | {key: item.extra[key] for key in _KEPT if key in item.extra})}>"]
            if "label" in item.extra:
                parts.append(f"        <label>{escape(str(item.extra['label']), False)}</label>")
            placed = zip(starts, points.tolist(), strict=True)
            parts += [f'{start} x="{round(x)}" y="{round(y)}" />' for start, (x, y) in placed if x == x]
            lines.append("\n".join([*parts, "      </box>"]))
        lines.append("    </image>")
    writing.counts["points_rounded_to_whole_pixels"] += int((labels.points[labels.placed] % 1).any(-1).sum())
    if unused := [labels.scheme.names[column] for column in np.flatnonzero(~labels.placed.any(0))]:
        writing.warnings.append(
            f"No face in {writing.stem}.xml has {few(unused)}. dlib leaves those out, and renumbers the others."
        )
    writing.text(f"{writing.stem}.xml", [*lines, "  </images>", "</dataset>"])


def _attributes(values: dict[str, Any]) -> str:
    texts = (escape(str(value), quote=False).replace('"', "&quot;") for value in values.values())
    return " ".join(f'{name}="{text}"' for name, text in zip(values, texts, strict=True))


FORMAT = Format(
    "dlib", (".xml",), r"<(\w+:)?dataset[\s>]", _read, _write, by_photo=True, holds=("boxes",), stored_frame=True
)
