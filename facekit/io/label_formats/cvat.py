"""CVAT's XML for images and for video: skeletons, or else points, among other shapes."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from facekit.io.label_formats.drawn import Drawn, between, gather, named_points, with_boxes
from facekit.io.label_formats.format import Format, Markup, Reading, Writing, attributes, box_of, by_photo, stem_of
from facekit.io.reading.text import number, read_xml, spelt, write_xml
from facekit.labels import LabelSet, Status, Visibility


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    root = read_xml(path, "annotations")
    skeletons = root.find(".//skeleton") is not None
    for image in [*root.findall("image"), *_frames(root)]:
        with reading.at(path, f"image {image.get('name', image.get('id'))}"):
            name = stem_of(image.attrib["name"])
            faces, points, boxes = [], [], []
            for shape in (shape for shape in image if shape.get("outside") != "1"):
                group = shape.get("group_id") if shape.get("group_id") != "0" else None
                extra = {field.attrib["name"]: field.text or "" for field in shape.findall("attribute")}
                if shape.tag == "box":
                    corners = [number(shape.attrib[key]) for key in ("xtl", "ytl", "xbr", "ybr")]
                    boxes.append(Drawn(shape.get("label", ""), between(corners[:2], corners[2:]), group, extra=extra))
                elif shape.tag == "skeleton":
                    faces.append((group, named_points(name, [_point(point) for point in shape.findall("points")])))
                    faces[-1][1].extra = extra
                elif shape.tag != "points" or skeletons:
                    reading.ignored["other shapes"] += 1
                elif len(places := _places(shape)) > 1:
                    flags = np.full(len(places), Visibility.HIDDEN if shape.get("occluded") == "1" else 2)
                    faces.append((group, Markup(name, np.array(places), visibility=flags, extra=extra)))
                else:
                    points.append(_point(shape, group))
            markups, others = with_boxes(name, faces + gather(name, points, boxes), boxes)
            reading.ignored += {"boxes around no points": others, "photos with no faces": not markups}
            size = int(image.get("width") or 0), int(image.get("height") or 0)
            for markup in markups:
                markup.media, markup.size = image.attrib["name"], size if min(size) > 0 else None
                markup.fields = {"split": split} if (split := image.get("subset", "default")) != "default" else {}
                yield markup


def _places(shape: Element) -> list[tuple[float, float]]:
    pairs = (pair.split(",") for pair in shape.attrib["points"].split(";") if pair.strip())
    return [(number(x), number(y)) for x, y in pairs]


def _point(shape: Element, group: object = None) -> Drawn:
    place = (np.nan, np.nan) if shape.get("outside") == "1" else _places(shape)[0]
    return Drawn(shape.attrib["label"], place, group, shape.get("occluded") == "1")


def _frames(root: Element) -> list[Element]:
    """The shapes of a video's tracks, as one <image> for each frame. CVAT calls the frames frame_000000."""
    frames = defaultdict(list)
    for track in root.findall("track"):
        parts = defaultdict(list)
        for part in track.findall("track"):
            for point in part.findall("points"):
                point.set("label", part.attrib["label"])
                parts[point.get("frame")].append(point)
        for shape in (shape for shape in track if shape.tag != "track"):
            shape.attrib |= {key: track.attrib[key] for key in ("label", "group_id") if key in track.attrib}
            shape.extend(parts[shape.get("frame")])
            frames[int(shape.attrib["frame"])].append(shape)
    size = {key: root.findtext(f".//original_size/{key}", "") for key in ("width", "height")}
    images = [Element("image", size, name=f"frame_{frame:06}") for frame in sorted(frames)]
    for image, frame in zip(images, sorted(frames), strict=True):
        image.extend(frames[frame])
    return images


def _write(labels: LabelSet, writing: Writing) -> None:
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    listed = SubElement(SubElement(SubElement(root, "meta"), "task"), "labels")
    kinds = [("face", "rectangle", ""), ("landmarks", "skeleton", "")]
    for fields in kinds + [(name, "points", "landmarks") for name in labels.scheme.names]:
        label = SubElement(listed, "label")
        for tag, text in zip(("name", "type", "parent"), fields, strict=True):
            if text:
                SubElement(label, tag).text = text
    for position, rows in enumerate(by_photo(labels)):
        first = labels.items[rows[0]]
        width, height = map(str, first.size or (0, 0))
        image = SubElement(root, "image", id=str(position), name=writing.link(first), width=width, height=height)
        for group, row in enumerate(rows, 1):
            item, common = labels.items[row], {"occluded": "0", "z_order": "0", "group_id": str(group)}
            if item.box:
                left, top, across, down = box_of(item, labels.points[row])
                edges = {"xtl": left, "ytl": top, "xbr": left + across, "ybr": top + down}
                SubElement(image, "box", {key: str(edge) for key, edge in edges.items()} | common, label="face")
            skeleton = SubElement(image, "skeleton", common, label="landmarks")
            for key, value in attributes(item).items():
                SubElement(skeleton, "attribute", name=key).text = str(value)
            for column, name in enumerate(labels.scheme.names):
                outside = labels.status[row, column] >= Status.MISSING
                hidden = labels.visibility[row, column] == Visibility.HIDDEN
                place = spelt(labels.points[row, column], ",", missing="0")
                SubElement(skeleton, "points", label=name, outside=f"{outside:d}", occluded=f"{hidden:d}", points=place)
    write_xml(root, writing.folder / f"{writing.stem}.xml")


FORMAT = Format(
    "cvat",
    (".xml",),
    r"<(\w+:)?annotations[\s>]",
    _read,
    _write,
    by_photo=True,
    holds=("names", "hidden", "boxes", "attributes"),
    flagged=True,
)
