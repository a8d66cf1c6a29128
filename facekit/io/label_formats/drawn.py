"""Faces from the loose points and boxes that people draw in an annotation tool."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from facekit.errors import InputError
from facekit.io.label_formats.format import Box, Markup
from facekit.labels import Visibility


@dataclass(frozen=True)
class Drawn:
    """A point (x, y) or a box (left, top, width, height). Shapes with one `group` belong to one face."""

    label: str
    place: tuple[float, ...]
    group: object = None
    hidden: bool = False
    extra: dict[str, Any] = field(default_factory=dict)


def between(one: Sequence[float], other: Sequence[float]) -> Box:
    """The box between two opposite corners."""
    return min(one[0], other[0]), min(one[1], other[1]), abs(other[0] - one[0]), abs(other[1] - one[1])


def named_points(name: str, points: Sequence[Drawn]) -> Markup:
    """One face from points that have labels."""
    flags = np.array([Visibility.HIDDEN if point.hidden else Visibility.VISIBLE for point in points])
    places = np.array([point.place for point in points], dtype=np.float64).reshape(len(points), 2)
    return Markup(name, places, tuple(point.label for point in points), flags)


def gather(name: str, points: Sequence[Drawn], boxes: Sequence[Drawn]) -> list[tuple[object, Markup]]:
    """The faces that loose points make, each with its group. Points with no group go by their box if labels repeat."""
    groups = defaultdict(list)
    loose = [point.label for point in points if point.group is None]
    for point in points:
        group = point.group
        if group is None and len(set(loose)) < len(loose):
            if len(around := [at for at, box in enumerate(boxes) if _holds(box, point.place)]) != 1:
                raise InputError(
                    f"{name} has several points with one label, and {point.label} is not in exactly one box. "
                    "Give the points of each face a group."
                )
            group = ("box", around[0])
        groups[group].append(point)
    return [(group, named_points(name, members)) for group, members in groups.items()]


def with_boxes(name: str, faces: Sequence[tuple[object, Markup]], boxes: Sequence[Drawn]) -> tuple[list[Markup], int]:
    """Give each face the box of its group, or else the smallest free one around it.

    Returns:
        The faces, with one more for each free box that is labelled like a face's; and the number of other boxes.
    """
    free, labels = list(boxes), {"face"}
    for group, face in faces:
        placed = face.points[np.isfinite(face.points[:, 0])]
        own = [box for box in free if group is not None and box.group == group]
        around = [box for box in free if box.group is None and len(placed) and _holds(box, placed.mean(0).tolist())]
        if box := min(own or around, key=lambda box: box.place[2] * box.place[3], default=None):
            face.box, face.extra = box.place, box.extra | face.extra  # type: ignore[assignment]
            free.remove(box)
            labels.add(box.label.lower())
    bare = [box for box in free if box.label.lower() in labels or not faces]
    more = [Markup(name, np.empty((0, 2)), (), box=box.place, extra=dict(box.extra)) for box in bare]  # type: ignore[arg-type]
    return [face for _, face in faces] + more, len(free) - len(bare)


def _holds(box: Drawn, point: Sequence[float]) -> bool:
    left, top, width, height = box.place
    return left <= point[0] <= left + width and top <= point[1] <= top + height
