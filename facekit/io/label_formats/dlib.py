"""dlib's imglab XML."""

import re
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from facekit.io.label_formats.format import Format, Markup, Reading, Writing, box_of, by_photo, few, stem_of
from facekit.io.reading.empty_photos import empty_photo, empty_photos
from facekit.io.reading.text import XML_HEAD, number, read_xml
from facekit.labels import Item, LabelSet
from facekit.labels.scheme_file import MOST_LANDMARKS

_BOX = ("left", "top", "width", "height")
# The attributes that dlib reads, and the values that it can parse. Any other value makes it refuse the file.
_KEPT = {
    **dict.fromkeys(("difficult", "truncated", "occluded", "ignore"), "0|1|true|false"),
    **dict.fromkeys(("angle", "age", "pose", "detection_score"), r"-?\d+(\.\d+)?(e[+-]?\d+)?"),
    "gender": "male|female|unknown",
}
_MTFL_GENDERS = {"1": "male", "2": "female"}


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    for image in read_xml(path, "dataset").iter("image"):
        with reading.at(path, f"image {image.get('file', 'with no file')}"):
            name, markups = image.attrib["file"], []
            size = int(number(image.get("width", "0"))), int(number(image.get("height", "0")))
            for position, box in enumerate(image.findall("box"), 1):
                with reading.at(path, f"box {position} of {name}"):
                    markups.append(_markup(name, box, reading))
            for markup in markups or [empty_photo(name)]:
                markup.size = size if min(size) > 0 else None
                yield markup


def _markup(name: str, box: Element, reading: Reading) -> Markup:
    parts = [part.attrib for part in box.iter("part")]
    names = tuple(str(int(p["name"])) if p["name"].isdecimal() else p["name"] for p in parts)
    points = np.array([[number(part["x"]), number(part["y"])] for part in parts]).reshape(-1, 2)
    markup = Markup(stem_of(name), points, names, media=name)
    if reading.carried:  # The parts are named by their index in a scheme that the summary has.
        columns = [int(name) for name in names]
        markup.points, markup.names = np.full((min(max(columns, default=-1) + 1, MOST_LANDMARKS), 2), np.nan), None
        markup.points[columns] = points
    markup.box = tuple(number(box.attrib[key]) for key in _BOX)  # type: ignore[assignment]
    markup.extra = {key: value for key, value in box.attrib.items() if key not in _BOX}
    markup.fields = {"object_class": label} if (label := box.findtext("label", "").strip()) else {}
    markup.crowd = box.get("ignore") in ("1", "true") and not parts
    return markup


def _write(labels: LabelSet, writing: Writing) -> None:
    """dlib orders the parts by the text of their names, so these are the indices, padded to one width."""
    lines = [XML_HEAD, "<dataset>", f"  <name>{escape(writing.stem, False)}</name>", "  <images>"]
    width = len(str(len(labels.scheme) - 1))
    starts = [f'        <part name="{column:0{width}}"' for column in range(len(labels.scheme))]
    photos = [(labels.items[rows[0]], rows) for rows in by_photo(labels)]
    for photo, rows in photos + [(item, []) for item in empty_photos(labels) if item.media and labels.format == "dlib"]:
        size = dict(zip(("width", "height"), photo.size or (), strict=False))
        lines.append(f"    <image {_attributes({'file': writing.link(photo), **size})}>")
        for row in rows:
            item, points = labels.items[row], labels.points[row]
            edges = dict(zip(_BOX, map(round, box_of(item, points)), strict=True))
            parts = [f"      <box {_attributes(edges | _readable(item))}>"]
            if label := item.object_class or item.extra.get("label"):
                parts.append(f"        <label>{escape(str(label), False)}</label>")
            placed = zip(starts, points.tolist(), strict=True)
            parts += [f'{start} x="{round(x)}" y="{round(y)}" />' for start, (x, y) in placed if x == x]
            lines.append("\n".join([*parts, "      </box>"]))
        lines.append("    </image>")
    writing.counts["points_rounded_to_whole_pixels"] += int((labels.points[labels.placed] % 1).any(-1).sum())
    if unused := [labels.scheme.names[column] for column in np.flatnonzero(~labels.placed.any(0))]:
        writing.warnings.append(
            f"No box in {writing.stem}.xml has {few(unused)}. dlib leaves those out, and renumbers the others."
        )
    writing.text(f"{writing.stem}.xml", [*lines, "  </images>", "</dataset>"])


def _readable(item: Item) -> dict[str, str]:
    """The item's attributes that dlib understands. The others stay in the export's summary."""
    values = {key: str(item.extra[key]).lower() for key in _KEPT if key in item.extra}
    if "head_pose" in item.extra and values.get("gender") in _MTFL_GENDERS:
        values["gender"] = _MTFL_GENDERS[values["gender"]]
    values |= {"ignore": "1"} if item.crowd else {}
    return {key: value for key, value in values.items() if re.fullmatch(_KEPT[key], value)}


def _attributes(values: dict[str, Any]) -> str:
    texts = (escape(str(value), quote=False).replace('"', "&quot;") for value in values.values())
    return " ".join(f'{name}="{text}"' for name, text in zip(values, texts, strict=True))


FORMAT = Format(
    "dlib",
    (".xml",),
    r"<(\w+:)?dataset[\s>]",
    _read,
    _write,
    by_photo=True,
    holds=("boxes", "crowds"),
    origin="centre",
    stored_frame=True,
    unreadable='[&<>"]',  # Its parser leaves entities in attributes as they are.
)
