"""MeshLab's picked points."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from facekit.io.label_formats.format import Format, Markup, Reading, Writing
from facekit.io.reading.text import number, read_xml, write_xml
from facekit.labels import LabelSet


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    root = read_xml(path, "PickedPoints")
    picked = [point.attrib for point in root.iter("point")]
    rows = [[np.nan if point.get("active") == "0" else number(point[axis]) for axis in "xyz"] for point in picked]
    names = tuple(point.get("name", "").strip() for point in picked)
    markup = Markup(
        path.stem, np.reshape(rows, (-1, 3)), names if all(names) and len(set(names)) == len(names) else None
    )
    if (scan := root.find("DocumentData/DataFileName")) is not None:
        markup.media = scan.get("name") or None
    yield markup


def _write(labels: LabelSet, writing: Writing) -> None:
    for item, stem, points in zip(labels.items, writing.names, labels.points, strict=True):
        root = Element("PickedPoints")
        scan = item.media.name if item.media else item.extra.get("_media", "")
        SubElement(SubElement(root, "DocumentData"), "DataFileName", name=scan)
        for name, point in zip(labels.scheme.names, points, strict=True):
            place = dict(zip("xyz", map(repr, np.nan_to_num(point).tolist()), strict=True))
            SubElement(root, "point", place, active="0" if np.isnan(point[0]) else "1", name=name)
        write_xml(root, writing.folder / f"{stem}.pp", "<!DOCTYPE PickedPoints>")


FORMAT = Format("pp", (".pp",), "", _read, _write, (3,), "item", holds=("names",), first=1, flagged=True)
