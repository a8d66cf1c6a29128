"""Split a set by class, and join what was done to each part.

A set with several classes has the landmarks of them all. Those that an item's class lacks are absent on that item,
and so are all those of a crowd.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facekit.labels.label_set import LabelSet, Status, Visibility
from facekit.labels.object_class import ObjectClass
from facekit.labels.scheme import Scheme
from facekit.labels.scheme_file import builtin_names, load_scheme

_ARRAYS = ("points", "visibility", "status", "radius90")


@dataclass(frozen=True)
class Part:
    """The items of one class.

    Attributes:
        name: The class's name in the whole set.
        rows: (n,) where they lie in the whole set.
        labels: A set of one class, in that class's scheme.
    """

    name: str
    rows: NDArray[np.intp]
    labels: LabelSet


def split_classes(labels: LabelSet, crowds: bool = False) -> list[Part]:
    """A part for each class that has items, even if it has no landmarks. A set of one class is its own part.

    Args:
        crowds: Include the crowds.
    """
    parts = []
    for kind, rows in zip(labels.object_classes, labels.class_rows, strict=True):
        rows = rows if crowds else rows[[not labels.items[row].crowd for row in rows]]
        if len(rows) == len(labels) and len(labels.object_classes) == 1:
            parts.append(Part(kind.name, rows, labels))
        elif len(rows):
            own = replace(labels.select(rows).in_scheme(kind.scheme), classes=(kind,))
            parts.append(Part(kind.name, rows, own))
    return parts


def join_classes(labels: LabelSet, parts: Sequence[Part]) -> LabelSet:
    """`labels`, with the parts in place of their rows. A part may have gained or renamed landmarks, or a name."""
    if len(labels.object_classes) == 1 == len(parts) and len(parts[0].rows) == len(labels):
        return parts[0].labels
    changed = {part.name: part.labels.object_classes[0] for part in parts}
    classes = [changed.get(kind.name, kind) for kind in labels.object_classes]
    whole = labels.in_scheme(Scheme.union(kind.scheme for kind in classes))
    items, columns = list(whole.items), dict(whole.point_extra)
    for part in parts:
        wide = part.labels.in_scheme(whole.scheme)
        for name in _ARRAYS:
            getattr(whole, name)[part.rows] = getattr(wide, name)  # `in_scheme` made these arrays anew.
        for name, cells in wide.point_extra.items():
            columns.setdefault(name, np.full(whole.status.shape, None))[part.rows] = cells
        for row, item in zip(part.rows, wide.items, strict=True):
            items[row] = item
    warnings = tuple(dict.fromkeys(text for one in (labels, *(p.labels for p in parts)) for text in one.warnings))
    return with_absent(replace(whole, items=tuple(items), point_extra=columns, classes=(*classes,), warnings=warnings))


def by_class(labels: LabelSet, change: Callable[[LabelSet], LabelSet]) -> LabelSet:
    """Apply a change that keeps a set's items to each class, crowds included."""
    parts = split_classes(labels, crowds=True)
    return join_classes(labels, [replace(part, labels=change(part.labels)) for part in parts])


def join_arrays(whole: LabelSet, pieces: Iterable[tuple[Part, NDArray]], fill: Any) -> NDArray:
    """(N, L, ...) for the whole set, from at least one array (n, l, ...) in the rows and the scheme of a part."""
    pieces = list(pieces)
    kind = np.result_type(*(values for _, values in pieces))
    joined = np.full((*whole.status.shape, *pieces[0][1].shape[2:]), fill, kind)
    for part, values in pieces:
        joined[np.ix_(part.rows, [whole.scheme.index[name] for name in part.labels.scheme.names])] = values
    return joined


def with_absent(labels: LabelSet) -> LabelSet:
    """Mark as absent the missing points that an item cannot have."""
    if not (foreign := ~applicable(labels) & ~labels.placed).any():
        return labels
    return _marked(replace(labels, classes=labels.object_classes), foreign, Status.ABSENT, Visibility.ABSENT)


def share_classes(sets: Sequence[LabelSet]) -> list[LabelSet]:
    """The sets in one scheme and with the same classes. Where only one class has landmarks, no name means that one."""
    named = {kind.name for labels in sets for kind in labels.object_classes if kind.name and len(kind.scheme)}
    sets = [with_class_name(labels, *named) for labels in sets] if len(named) == 1 else sets
    classes: dict[str, ObjectClass] = {}
    for kind in (kind for labels in sets for kind in labels.object_classes):
        classes[kind.name] = classes[kind.name].union(kind) if kind.name in classes else kind
    scheme, shared = Scheme.union(kind.scheme for kind in classes.values()), []
    for labels in sets:
        opened = _marked(labels, ~applicable(labels) & ~labels.placed, Status.MISSING, Visibility.UNLABELLED)
        shared.append(with_absent(replace(opened.in_scheme(scheme), classes=tuple(classes.values()))))
    return shared


def with_class_name(labels: LabelSet, name: str) -> LabelSet:
    """Name the class of a set that has just one, unless it has a name."""
    if [kind.name for kind in labels.object_classes] != [""]:
        return labels
    items = tuple(replace(item, object_class=name) for item in labels.items)
    return replace(labels, items=items, classes=(replace(labels.object_classes[0], name=name),))


def class_of(labels: LabelSet, row: int) -> ObjectClass:
    return next(kind for kind in labels.object_classes if kind.name == labels.items[row].object_class)


def class_title(kind: ObjectClass) -> str:
    """What files and messages call a class. One with no name is a `face` only if it has points of a face scheme."""
    if kind.name:
        return kind.name
    known = (name for scheme in builtin_names() for name in load_scheme(scheme).names)
    return "object" if kind.scheme.index.keys().isdisjoint(known) else "face"


def applicable(labels: LabelSet) -> NDArray[np.bool_]:
    """(N, L) True where the item's class has the landmark, and the item is no crowd."""
    mask = np.zeros(labels.status.shape, dtype=bool)
    for kind, rows in zip(labels.object_classes, labels.class_rows, strict=True):
        mask[rows] = [name in kind.scheme.index for name in labels.scheme.names]
    mask[[item.crowd for item in labels.items]] = False
    return mask


def _marked(labels: LabelSet, mask: NDArray[np.bool_], status: Status, visibility: Visibility) -> LabelSet:
    return replace(
        labels,
        status=np.where(mask, status, labels.status).astype(np.int8),
        visibility=np.where(mask, visibility, labels.visibility).astype(np.int8),
    )
