"""Several sets as one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from facekit.errors import InputError
from facekit.labels.classes import share_classes
from facekit.labels.label_set import LabelSet


def merge(sets: Sequence[LabelSet]) -> LabelSet:
    """Keep every markup and every landmark. Each item remembers its data set, whose name precedes a colliding id."""
    if len(sets) == 1:
        return sets[0]
    if len({labels.dimension for labels in sets}) > 1:
        raise InputError(f"Photos and scans cannot be merged: {', '.join(labels.title for labels in sets)}.")
    warnings = [*(warning for labels in sets for warning in labels.warnings), *_unshared(sets)]
    sets = share_classes(sets)
    owners = Counter(name for labels in sets for name in {item.id for item in labels.items})
    items = [
        replace(item, id=f"{name}:{item.id}" if owners[item.id] > 1 else item.id, dataset=item.dataset or name)
        for labels, name in zip(sets, _set_names(sets), strict=True)
        for item in labels.items
    ]
    arrays = ("points", "visibility", "status", "radius90")
    columns = dict.fromkeys(name for labels in sets for name in labels.point_extra)
    points, visibility, status, radius90 = (np.concatenate([getattr(one, name) for one in sets]) for name in arrays)
    return LabelSet(
        sets[0].scheme,
        tuple(items),
        points,
        visibility,
        status,
        radius90,
        point_extra={
            name: np.concatenate([s.point_extra.get(name, np.full(s.status.shape, None)) for s in sets])
            for name in columns
        },
        extra={"merged": [dict(labels.extra) for labels in sets]},
        warnings=tuple(warnings),
        classes=sets[0].classes,
    )


def _unshared(sets: Sequence[LabelSet]) -> Iterator[str]:
    """A word on the sets of one class that have no landmark in common."""
    for one, other in combinations((labels for labels in sets if len(labels.scheme)), 2):
        classes = {kind.name for labels in (one, other) for kind in labels.object_classes} - {""}
        if len(classes) < 2 and one.scheme.index.keys().isdisjoint(other.scheme.names):
            yield (
                f"{one.title} and {other.title} share no landmark's name, so each lacks all those of the other. "
                "--rename matches them, and `facekit transfer` fills them."
            )


def _set_names(sets: Sequence[LabelSet]) -> list[str]:
    """The stems of the sets' files, or their folders' names if only those differ, or else numbered stems."""
    paths = [(labels.origin or Path("set")).absolute() for labels in sets]
    for names in ([path.stem for path in paths], [path.parent.name for path in paths]):
        if len(set(names)) == len(names):
            return names
    return [f"{path.stem}{number}" for number, path in enumerate(paths, 1)]
