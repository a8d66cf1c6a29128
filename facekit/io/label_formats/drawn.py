"""Objects from the loose points and boxes that people draw in an annotation tool."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from facekit.errors import InputError
from facekit.io.label_formats.format import Box, Markup
from facekit.labels import Status, Visibility


@dataclass(frozen=True)
class Drawn:
    """A point (x, y) or a box (left, top, width, height). Shapes with one `group` belong to one object."""

    label: str
    place: tuple[float, ...]
    group: object = None
    hidden: bool = False
    estimated: bool = False
    extra: dict[str, Any] = field(default_factory=dict)


def between(one: Sequence[float], other: Sequence[float]) -> Box:
    """The box between two opposite corners."""
    return min(one[0], other[0]), min(one[1], other[1]), abs(other[0] - one[0]), abs(other[1] - one[1])


def named_points(name: str, points: Sequence[Drawn]) -> Markup:
    """One object from points that have labels."""
    flags = np.array([Visibility.HIDDEN if point.hidden else Visibility.VISIBLE for point in points])
    status = np.array([Status.ESTIMATED if point.estimated else Status.GIVEN for point in points])
    places = np.array([point.place for point in points], dtype=np.float64).reshape(len(points), 2)
    return Markup(name, places, tuple(point.label for point in points), flags, status)


def gather(name: str, points: Sequence[Drawn], boxes: Sequence[Drawn]) -> list[tuple[object, Markup]]:
    """The objects that loose points make, each with its group. Those with none go by their box if labels repeat."""
    groups = defaultdict(list)
    loose = [point.label for point in points if point.group is None]
    for point in points:
        group = point.group
        if group is None and len(set(loose)) < len(loose):
            if len(around := [at for at, box in enumerate(boxes) if _holds(box, point.place)]) != 1:
                raise InputError(
                    f"{name} has several points with one label, and {point.label} is not in exactly one box. "
                    "Give the points of each object a group."
                )
            group = ("box", around[0])
        groups[group].append(point)
    return [(group, named_points(name, members)) for group, members in groups.items()]


def with_boxes(name: str, objects: Sequence[tuple[object, Markup]], boxes: Sequence[Drawn]) -> list[Markup]:
    """Give each object the box of its group, or else the smallest free one around it. Each other box is an object.

    A box's label is the class of an object that has none, and is noted in its extra field `_box`.
    """
    free, pairs = list(boxes), []
    for group, markup in objects:
        placed = markup.points[np.isfinite(markup.points[:, 0])]
        own = [box for box in free if group is not None and box.group == group]
        around = [box for box in free if box.group is None and len(placed) and _holds(box, placed.mean(0).tolist())]
        if box := min(own or around, key=lambda box: box.place[2] * box.place[3], default=None):
            free.remove(box)
        pairs.append((markup, box))
    pairs += [(Markup(name, np.empty((0, 2)), ()), box) for box in free]
    for markup, box in pairs:
        if box:
            markup.box, markup.extra = box.place, box.extra | markup.extra | {"_box": box.label}  # type: ignore[assignment]
            markup.fields.setdefault("object_class", box.label)
    return [markup for markup, _ in pairs]


def _holds(box: Drawn, point: Sequence[float]) -> bool:
    left, top, width, height = box.place
    return left <= point[0] <= left + width and top <= point[1] <= top + height
