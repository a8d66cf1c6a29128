"""CVAT's XML for images and for video: skeletons, or else points, and boxes, among other shapes.

CVAT puts an imported <image> on the frame of that name, or else on the frame whose number is its id, and it knows only
the labels of its task. So all three go back as they came.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from html import escape, unescape
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from facekit.io.label_formats.drawn import Drawn, between, gather, named_points, with_boxes
from facekit.io.label_formats.format import Format, Markup, Reading, Writing, attributes, by_photo, media_name, stem_of
from facekit.io.reading.empty_photos import empty_photo, empty_photos
from facekit.io.reading.text import number, read_xml, spelt, write_xml
from facekit.labels import Item, LabelSet, ObjectClass, Scheme, Status, Visibility
from facekit.labels.classes import class_title, split_classes

_CORNERS = ("xtl", "ytl", "xbr", "ybr")
_IMAGE = ("id", "name", "subset", "task_id")


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    root = read_xml(path, "annotations")
    skeletons = root.find(".//skeleton") is not None
    images = [*root.findall("image"), *_frames(root)]
    subsets = {image.get("subset") for image in images}
    markups = []
    for image in images:
        with reading.at(path, f"image {image.get('name', image.get('id'))}"):
            name, subset = image.attrib["name"], image.get("subset", "")
            size = int(number(image.get("width") or "0")), int(number(image.get("height") or "0"))
            for markup in _objects(image, skeletons, reading) or [empty_photo(name)]:
                # A project keeps its photos in images/SUBSET.
                markup.media = f"{subset}/{name}" if subset and len(subsets) > 1 else name
                markup.size = size if min(size) > 0 else None
                markup.fields |= {"split": subset} if subset not in ("", "default") else {}
                markup.extra["_image"] = {"cvat": {key: image.attrib[key] for key in _IMAGE if key in image.attrib}}
                markups.append(markup)
    _settle_classes(root, markups, reading)
    yield from markups


def _objects(image: Element, skeletons: bool, reading: Reading) -> list[Markup]:
    name = stem_of(image.attrib["name"])
    objects, points, boxes = [], [], []
    for shape in (shape for shape in image if shape.get("outside") != "1"):
        label, group = shape.get("label", ""), shape.get("group_id") if shape.get("group_id") != "0" else None
        extra = {field.attrib["name"]: field.text or "" for field in shape.findall("attribute")}
        extra |= {"track": shape.attrib["track"]} if "track" in shape.attrib else {}
        if shape.tag == "box":
            corners = [number(shape.attrib[key]) for key in _CORNERS]
            boxes.append(Drawn(label, between(corners[:2], corners[2:]), group, extra=extra))
        elif shape.tag not in ("skeleton", "points") or (shape.tag == "points" and skeletons):
            reading.ignored["other shapes"] += 1
        elif shape.tag == "points" and len(_places(shape)) == 1:
            points.append(_point(shape, shape, group))
        else:
            if shape.tag == "skeleton":
                markup = named_points(name, [_point(point, shape) for point in shape.findall("points")])
            else:
                markup = named_points(name, [replace(_point(shape, shape), place=place) for place in _places(shape)])
                markup.names = None
            markup.fields, markup.extra = {"object_class": label}, extra | {"_shape": shape.tag}
            objects.append((group, markup))
    return with_boxes(name, objects + gather(name, points, boxes), boxes)


def _places(shape: Element) -> list[tuple[float, float]]:
    pairs = (pair.split(",") for pair in shape.attrib["points"].split(";") if pair.strip())
    return [(number(x), number(y)) for x, y in pairs]


def _point(shape: Element, whole: Element, group: object = None) -> Drawn:
    """No person placed a point between two keyframes, nor one whose source is `auto`: an edit makes it `semi-auto`."""
    place = (np.nan, np.nan) if shape.get("outside") == "1" else _places(shape)[0]
    automatic = "auto" in (shape.get("source"), whole.get("source")) and shape.get("source") != "semi-auto"
    estimated = automatic or shape.get("keyframe", whole.get("keyframe")) == "0"
    return Drawn(shape.attrib["label"], place, group, shape.get("occluded") == "1", estimated)


def _frames(root: Element) -> list[Element]:
    """The shapes of a video's tracks, as one <image> for each frame. CVAT calls the frames frame_000000."""
    frames: dict[tuple[str, int], Element] = {}
    tasks = {task.findtext("id"): task for task in root.iterfind("meta//task")}
    for track in root.findall("track"):
        task = tasks.get(track.get("task_id"), root)
        common = {key: task.findtext(f".//original_size/{key}", "") for key in ("width", "height")}
        common |= {key: track.attrib[key] for key in _IMAGE[2:] if key in track.attrib}
        parts = defaultdict(list)
        for part in track.findall("track"):
            for point in part.findall("points"):
                point.set("label", part.attrib["label"])
                parts[point.get("frame")].append(point)
        for shape in (shape for shape in track if shape.tag != "track"):
            shape.attrib |= {key: track.attrib[key] for key in ("label", "group_id", "source") if key in track.attrib}
            shape.set("track", track.get("id", ""))
            shape.extend(parts[shape.get("frame")])
            # A track ends on a frame where it, or each point of its skeleton, is outside.
            if any(point.get("outside") != "1" for point in shape.findall("points") or [shape]):
                frame = int(shape.attrib["frame"])
                image = Element("image", common, id=str(frame), name=f"frame_{frame:06}")
                frames.setdefault((track.get("task_id", ""), frame), image).append(shape)
    return [frames[key] for key in sorted(frames)]


def _settle_classes(root: Element, markups: Sequence[Markup], reading: Reading) -> None:
    """Note how each class is drawn. A box with no points is of the class whose boxes have that label."""
    drawings: dict[str, dict[str, str]] = defaultdict(dict)
    for markup in (markup for markup in markups if len(markup.points)):
        drawing = drawings[markup.fields.get("object_class", "")]
        drawing.setdefault("shape", markup.extra.pop("_shape", "point"))
        if "_box" in markup.extra:
            drawing.setdefault("box", markup.extra["_box"])
    owners = {drawing.get("box", f"{name}_box"): name for name, drawing in drawings.items()}
    owners = (dict.fromkeys(["face"], *drawings) if len(drawings) == 1 else {}) | owners
    for markup in markups:
        if (label := markup.extra.pop("_box", None)) is not None and not len(markup.points):
            markup.fields["object_class"] = owners.get(label, label)
            drawings[owners.get(label, label)].setdefault("box", label)
    pictures = {label.findtext("name"): label.findtext("svg") for label in root.iterfind("meta//label")}
    for name in filter(None, drawings):
        reading.declare(ObjectClass(name, Scheme(()), _lines(pictures.get(name) or ""), {"cvat": drawings[name]}))


def _lines(svg: str) -> tuple[tuple[str, str], ...]:
    """The skeleton in a label's picture."""
    tags = [dict(re.findall(r'data-([\w-]{1,20})="([^"]*)"', tag)) for tag in svg.split("<")]
    names = {tag.get("node-id"): unescape(tag["label-name"]) for tag in tags if "label-name" in tag}
    ends = [(tag["node-from"], tag.get("node-to")) for tag in tags if "node-from" in tag]
    return tuple((names[one], names[other]) for one, other in ends if one in names and other in names)


def _write(labels: LabelSet, writing: Writing) -> None:
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    listed = SubElement(SubElement(SubElement(root, "meta"), "task"), "labels")
    shapes: dict[int, list[Element]] = {}
    for part in split_classes(labels, crowds=True):
        own, kind = part.labels, part.labels.object_classes[0]
        title, drawing = class_title(kind), kind.extra.get("cvat", {})
        box, shape = drawing.get("box", f"{title}_box" if len(kind.scheme) else title), drawing.get("shape", "skeleton")
        # A shape of several points has no names, so it cannot skip one.
        shape = "skeleton" if shape == "points" and (own.placed.any(1) != own.placed.all(1)).any() else shape
        _declare(listed, own, box, shape)
        shapes |= {row: _shapes(own, at, title, box, shape) for at, row in enumerate(part.rows.tolist())}
    photos = [(labels.items[rows[0]], rows) for rows in by_photo(labels)] + [(i, []) for i in empty_photos(labels)]
    for place, (item, rows) in _in_order_of_frames(photos):
        image = SubElement(
            root, "image", place | dict(zip(("width", "height"), map(str, item.size or (0, 0)), strict=True))
        )
        for group, row in enumerate(rows, 1):
            for element in shapes[row]:
                element.attrib |= {"z_order": "0", "group_id": str(group)}
                image.append(element)
    write_xml(root, writing.folder / f"{writing.stem}.xml")


def _in_order_of_frames[T: tuple[Item, list[int]]](photos: Sequence[T]) -> list[tuple[dict[str, str], T]]:
    """Each photo with its name and id: CVAT's own, or those that it gives the photos of an uploaded folder."""
    places = [item.extra.get("_image", {}).get("cvat", {}) for item, _ in photos]
    if len({(place.get("task_id"), place["id"]) for place in places if "id" in place}) < len(places):
        folders = [item.media.parent for item, _ in photos if item.media]
        top = os.path.commonpath(folders) if len({folder.drive for folder in folders}) == 1 else None
        names = [i.media.relative_to(top).as_posix() if i.media and top else media_name(i) for i, _ in photos]
        frames = {name: str(frame) for frame, name in enumerate(sorted(names))}
        places = [{"id": frames[name], "name": name} for name in names]
    return sorted(zip(places, photos, strict=True), key=lambda pair: (len(pair[0]["id"]), pair[0]["id"]))


def _declare(listed: Element, labels: LabelSet, box: str, shape: str) -> None:
    """The labels of one class."""

    def label(name: str, kind: str, **more: str) -> None:
        element = SubElement(listed, "label")
        for tag, text in {"name": name, "type": kind, **more}.items():
            SubElement(element, tag).text = text

    kind = labels.object_classes[0]
    if any(item.box for item in labels.items):
        label(box, "rectangle")
    if len(kind.scheme) and shape != "point":
        label(class_title(kind), shape, **({"svg": _picture(labels)} if shape == "skeleton" else {}))
    for name in kind.scheme.names if shape != "points" else ():
        label(name, "points", **({"parent": class_title(kind)} if shape == "skeleton" else {}))


def _picture(labels: LabelSet) -> str:
    """The skeleton as CVAT draws it, in a square of 100, from the most complete item."""
    points = labels.points[labels.placed.sum(1).argmax()]
    points = np.nan_to_num(points - np.fmin.reduce(points))
    x, y = (10 + 80 * points / (points.max() or 1)).round(1).T
    lines = [
        f'<line x1="{x[a]}" y1="{y[a]}" x2="{x[b]}" y2="{y[b]}" data-type="edge" data-node-from="{a + 1}" '
        f'data-node-to="{b + 1}"></line>'
        for a, b in labels.object_classes[0].edges
    ]
    circles = [
        f'<circle r="1.5" cx="{x[at]}" cy="{y[at]}" data-type="element node" data-element-id="{at + 1}" '
        f'data-node-id="{at + 1}" data-label-name="{escape(name)}"></circle>'
        for at, name in enumerate(labels.scheme.names)
    ]
    return "".join(lines + circles)


def _shapes(labels: LabelSet, row: int, title: str, box: str, shape: str) -> list[Element]:
    """The box and the points of one item. Its attributes go on the skeleton, or else on the first shape."""
    item, placed = labels.items[row], (labels.status[row] < Status.MISSING).tolist()
    hidden, estimated = labels.visibility[row] == Visibility.HIDDEN, labels.status[row] == Status.ESTIMATED
    places = [spelt(point, ",", missing="0") for point in labels.points[row].tolist()]
    points = [
        Element("points", label=name, outside=f"{not there:d}", occluded=f"{covered:d}", points=place)
        for name, there, covered, place in zip(labels.scheme.names, placed, hidden.tolist(), places, strict=True)
    ]
    for column in np.flatnonzero(estimated):
        points[column].set("source", "auto")
    shapes = []
    if shape == "point":
        shapes = [point for point, there in zip(points, placed, strict=True) if there]
    elif shape == "points" and any(placed):
        shapes = [Element("points", label=title, occluded=f"{bool(hidden.all()):d}", points=";".join(places))]
    elif shape == "skeleton" and points:
        shapes = [Element("skeleton", label=title, occluded="0")]
        shapes[0].extend(points)
    if item.box:
        left, top, across, down = item.box
        edges = dict(zip(_CORNERS, map(str, (left, top, left + across, top + down)), strict=True))
        shapes.insert(0, Element("box", edges, label=box, occluded="0"))
    for key, value in attributes(item).items() if shapes else ():
        SubElement(shapes[0 if shape == "point" else -1], "attribute", name=key).text = str(value)
    return shapes


FORMAT = Format(
    "cvat",
    (".xml",),
    r"<(\w+:)?annotations[\s>]",
    _read,
    _write,
    by_photo=True,
    holds=("names", "hidden", "boxes", "attributes", "classes", "bare"),
    origin="corner",
    flagged=True,
)
