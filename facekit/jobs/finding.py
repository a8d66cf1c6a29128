"""Ask a locator for the landmarks of a set's objects, and to find the objects on its bare photos."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.io.label_formats.format import Box, few
from facekit.io.reading.empty_photos import with_empty_photos
from facekit.jobs.inputs import Input
from facekit.jobs.spread import spread
from facekit.labels import Item, LabelSet
from facekit.labels.found import FOUND, NOT_FOUND, UNLABELLED, bare_photos
from facekit.locator.results import Estimate

if TYPE_CHECKING:
    from facekit.locator.base import Locator
    from facekit.locator.runtime import Runtime


class Located(NamedTuple):
    """A set with an item for each object, and the estimate for each.

    Attributes:
        origins: (M,) each item's row in the input, rising. A bare photo has any number of items.
        empty: The ids of the bare photos on which nothing was found.
    """

    labels: LabelSet
    estimate: Estimate
    origins: NDArray[np.intp]
    empty: tuple[str, ...] = ()


def locate_objects(locator: Locator, data: Input, runtime: Runtime) -> Located:
    """A photo without the object becomes an empty photo. If a label file has an item for it, that stays, flagged."""
    labels, given = data.labels, data.labels.keep(data.labels.known)
    bare = bare_photos(labels) & data.readable
    others, located = data.readable & ~bare, None
    if others.any():
        located = locator.locate(given.select(others), runtime)
        if not bare.any():
            return Located(labels, spread(located, others), np.arange(len(labels)))
    photos, found = locator.find(given.select(bare), runtime)
    if located is None and not len(photos):
        raise InputError(
            f"{labels.title}: no object like the learnt ones was found on any of its {bare.sum()} photos. "
            "If each shows one object that fills it, give --boxes photo. Otherwise bring boxes in a COCO file."
        )
    objects = np.bincount(np.flatnonzero(bare)[photos], minlength=len(labels))
    empty, dropped = bare & (objects == 0), bare & (objects == 0) & bool(labels.extra.get(UNLABELLED))
    origins = np.repeat(np.arange(len(labels)), np.where(dropped, 0, np.maximum(objects, 1)))
    found = found.select(np.argsort(photos, kind="stable"))
    estimate = spread(found, objects[origins] > 0, located and spread(located, others[origins]))
    names = tuple(item.id for item in labels.select(empty).items)
    warnings = [*(located.warnings if located else ()), *found.warnings]
    if names:
        warnings.append(f"No object was found on {len(names)} of {bare.sum()} photos: {few(names, 20)}.")
    estimate = replace(
        estimate,
        flags={**estimate.flags, **dict.fromkeys(np.flatnonzero(empty[origins]).tolist(), NOT_FOUND)},
        warnings=tuple(dict.fromkeys(warnings)),
        statistics={**found.statistics, **(located.statistics if located else {})},
    )
    items = [labels.items[row] for row in origins]
    for row, name in zip(np.flatnonzero(objects[origins]), _ids(labels.items, objects), strict=True):
        box = _box_around(estimate.points[row], estimate.radius90[row])
        items[row] = replace(items[row], id=name, box=box, extra={**items[row].extra, FOUND: locator.method})
    labels = with_empty_photos(labels.select(origins, items), labels.select(dropped).items)
    return Located(labels, estimate, origins, names)


def _ids(photos: tuple[Item, ...], objects: NDArray[np.intp]) -> Iterator[str]:
    """An only object has its photo's id. Several are numbered, past any id that another photo has."""
    taken = {item.id for item in photos}
    for item, total in zip(photos, objects.tolist(), strict=True):
        numbered = (name for number in count(1) if (name := f"{item.id}#{number}") not in taken)
        yield from [item.id] if total == 1 else islice(numbered, total)


def _box_around(points: NDArray[np.float64], radius90: NDArray[np.float64]) -> Box:
    """No side is shorter than the points' uncertainty, so that even a row of points has an area."""
    low, high = np.nanmin(points, 0), np.nanmax(points, 0)
    sides = np.fmax(high - low, np.fmax(2 * np.fmin.reduce(radius90), 1))
    left, top, width, height = np.r_[(low + high - sides) / 2, sides].round(1).tolist()
    return left, top, width, height
