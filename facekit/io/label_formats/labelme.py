"""LabelMe: one JSON file for each photo, with points and rectangles among other shapes."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from facekit.io.label_formats.drawn import Drawn, between, gather, with_boxes
from facekit.io.label_formats.format import Format, Markup, Reading, Writing, attributes, box_of, by_photo, stem_of
from facekit.io.reading.empty_photos import empty_photo
from facekit.io.reading.text import keyword, read_json
from facekit.labels import LabelSet, Status, Visibility
from facekit.labels.classes import class_title

_KINDS = ("point", "rectangle", "polygon", "line", "linestrip", "circle", "points", "mask", "oriented_rectangle")
_HIDDEN = ("hidden", "occluded")


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    record = read_json(path)
    points, boxes = [], []
    for shape in record["shapes"]:
        kind = keyword(shape.get("shape_type") or "polygon", _KINDS, "a shape_type")
        label, group = str(shape["label"]), shape.get("group_id")
        corners, flags = [tuple(map(float, point)) for point in shape["points"]], shape.get("flags") or {}
        if kind == "point":
            points.append(Drawn(label, corners[0], group, any(flags.get(flag) for flag in _HIDDEN)))
        elif kind == "rectangle":
            boxes.append(Drawn(label, between(corners[0], corners[len(corners) // 2]), group, extra=flags))
        else:
            reading.ignored["shapes that are not points"] += 1
    photo = record.get("imagePath") or path.stem
    size = int(record.get("imageWidth") or 0), int(record.get("imageHeight") or 0)
    for markup in with_boxes(stem_of(photo), gather(stem_of(photo), points, boxes), boxes) or [empty_photo(photo)]:
        markup.media, markup.size = photo, size if min(size) > 0 else None
        markup.extra = (record.get("flags") or {}) | markup.extra
        markup.extra.pop("_box", None)
        yield markup


def _write(labels: LabelSet, writing: Writing) -> None:
    def shape(kind: str, label: str, points: list, group: int, flags: dict[str, Any]) -> dict[str, Any]:
        return {"label": label, "points": points, "group_id": group, "shape_type": kind, "flags": flags}

    titles = {kind.name: class_title(kind) for kind in labels.object_classes}
    for rows in by_photo(labels):
        shapes = []
        for group, row in enumerate(rows, 1):
            item, points = labels.items[row], labels.points[row]
            if item.box or len(titles) > 1 or not (labels.status[row] < Status.MISSING).any():
                left, top, width, height = box_of(item, points)
                flags = {key: value for key, value in attributes(item).items() if isinstance(value, bool)}
                corners = [[left, top], [left + width, top + height]]
                shapes.append(shape("rectangle", titles[item.object_class], corners, group, flags))
            for name, point, flag in zip(labels.scheme.names, points.tolist(), labels.visibility[row], strict=True):
                if flag in (Visibility.HIDDEN, Visibility.VISIBLE):
                    shapes.append(shape("point", name, [point], group, {"hidden": bool(flag == Visibility.HIDDEN)}))
        size = item.size or (None, None)
        record: dict[str, Any] = {"version": "5.0.0", "flags": {}, "shapes": shapes, "imagePath": writing.link(item)}
        record |= {"imageData": None, "imageHeight": size[1], "imageWidth": size[0]}
        writing.text(f"{writing.names[rows[0]]}.json", [json.dumps(record, indent=1)])


FORMAT = Format(
    "labelme",
    (".json",),
    r'"(shapes|imagePath|imageData)"\s*:',
    _read,
    _write,
    unit="photo",
    by_photo=True,
    holds=("names", "hidden", "boxes", "classes", "bare"),
    origin="corner",
    flagged=True,
)
