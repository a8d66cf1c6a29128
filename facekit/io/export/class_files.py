"""How a format that knows fewer kinds of object than a set has takes that set."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from facekit.io.export.file_names import file_names
from facekit.io.label_formats.format import Format
from facekit.labels import LabelSet
from facekit.labels.classes import Part, class_title, split_classes


def unwritable(labels: LabelSet, form: Format) -> NDArray[np.bool_]:
    """(N,) the crowds, and the items of classes without landmarks, that the format's program would take for others."""
    bare = {kind.name for kind in labels.object_classes if not len(kind.scheme) and len(labels.scheme)}
    crowds = np.array([item.crowd and "crowds" not in form.holds for item in labels.items])
    boxes = np.array([item.object_class in bare and "bare" not in form.holds for item in labels.items])
    return (crowds | boxes) & ~labels.placed.any(1)


def class_folders(labels: LabelSet, form: Format) -> list[Part]:
    """The sets to write, each named by its folder: the whole one, or each class where the format holds just one."""
    if "classes" in form.holds or not len(labels.scheme):
        return [Part("", np.arange(len(labels)), labels)]
    parts = split_classes(labels, crowds=True)
    folders = file_names(class_title(part.labels.object_classes[0]) for part in parts) if len(parts) > 1 else [""]
    return [replace(part, name=folder) for part, folder in zip(parts, folders, strict=True)]
