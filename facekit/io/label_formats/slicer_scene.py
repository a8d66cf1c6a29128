"""Slicer's scenes, .mrml or bundled as .mrb: which markup files they hold, and on which model each one lies."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from facekit.errors import InputError
from facekit.io.label_formats.format import Markup, Reading, few
from facekit.io.media.archives import unpack
from facekit.io.reading.frames import in_space
from facekit.io.reading.placement import VertexSample
from facekit.io.reading.text import read_xml

SUFFIXES = (".mrml", ".mrb")
_MARKUPS = ("MarkupsFiducial", "MarkupsCurve", "MarkupsClosedCurve")


class _Node(NamedTuple):
    name: str
    file: Path
    transform: str


def read_scene(path: Path, reading: Reading, read: Callable[[Path, Reading], Markup]) -> Iterator[Markup]:
    """A markup for each point list and curve, named after its specimen. `read` reads one markup file."""
    scene = path
    if path.suffix.lower() == ".mrb":
        folder = unpack(path)
        reading.archives[folder] = path
        if len(scenes := sorted(folder.rglob("[!.]*.mrml"))) != 1:
            raise InputError(f"holds {len(scenes)} .mrml scenes, where a bundle has one. Save it again in Slicer.")
        scene = scenes[0]
    models = _nodes(scene, ("Model",))
    for node in _nodes(scene, _MARKUPS):
        with reading.at(path, node.file.name):
            markup = read(node.file, reading)
            if not markup.lists or not len(markup.points):
                continue
            model, name = (models[0] if models else None), path.stem
            if len(models) > 1:
                named = _named_model(node, models)
                model = named or _closest_model(markup, models)
                name = model.name if named else f"{path.stem}_{model.name}"
            if model and model.transform != node.transform:
                raise InputError(
                    f"{node.name} and {model.name} lie under different transforms, which their files do not include. "
                    "Harden the transforms in Slicer, and save the scene again."
                )
            lists = markup.lists._replace(title=node.name, in_scene=True)
            yield replace(markup, id=name, file=path / node.file.name, found=model and model.file, lists=lists)


def _nodes(scene: Path, tags: Sequence[str]) -> list[_Node]:
    """The nodes of these kinds that are stored in a file. Slicer's helpers, such as its slice planes, are not."""
    root = read_xml(scene, "MRML")
    files = {node.get("id"): node.get("fileName") for node in root}
    nodes = []
    for node in root:
        links = dict(re.findall(r"(\w+):([^; ]*)", node.get("references", "")))
        if node.tag in tags and (name := files.get(links.get("storage") or node.get("storageNodeRef", ""))):
            file = Path(os.path.normpath(scene.parent.resolve() / unquote(name)))
            transform = links.get("transform") or node.get("transformNodeRef", "")
            nodes.append(_Node(node.get("name") or file.stem, file, transform))
    return nodes


def _named_model(node: _Node, models: Sequence[_Node]) -> _Node | None:
    fitting = [model for model in models if re.match(rf"(?i){re.escape(model.name)}([_\-. ]|$)", node.name)]
    return max(fitting, key=lambda model: len(model.name), default=None)


def _closest_model(markup: Markup, models: Sequence[_Node]) -> _Node:
    versions = [in_space(markup.points, markup.space, space) for space in ("RAS", "LPS")]
    scans = (VertexSample(model.file) for model in models)
    gaps = [min(scan.gaps(points).sum() for points in versions) for scan in scans]
    if 2 * min(gaps) >= sorted(gaps)[1]:
        raise InputError(
            f"could belong to any of the models {few(model.name for model in models)}. "
            "Start its name with that of its model, or remove the other models from the scene."
        )
    return models[gaps.index(min(gaps))]
