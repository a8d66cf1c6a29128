"""Read a detector's output, and pair it with the items and landmarks of the labels."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from facekit.errors import InputError
from facekit.io.formats import read_labels
from facekit.jobs.inputs import check_kind
from facekit.labels import Item, LabelSet
from facekit.labels.matching import match_landmarks
from facekit.labels.naming import renamed
from facekit.options.jobs import AuditOptions

SAME_OBJECT = 1.5  # in the object's radii: of several objects in a photo, a detection farther off is another one


def read_predictions(options: AuditOptions, data: LabelSet) -> LabelSet:
    """The detector's points and radii for each item and landmark of the data; missing where it has none."""
    if options.source or options.model:
        raise InputError("--predictions stands in for a method, so nothing is learnt. Leave out --source and --model.")
    found = read_labels(str(options.predictions), replace(options, covariates=None), check=False)
    check_kind(found.title, found.dimension, data)
    if found.scheme.index.keys().isdisjoint(data.scheme.names):
        found = _named_by_order(found, data, options.match)
    own = found.in_scheme(data.scheme)
    if not own.placed.any():
        raise InputError(
            f"{found.title} has none of the landmarks of {data.title}: it names {', '.join(found.scheme.names[:3])}, "
            f"where the labels name {', '.join(data.scheme.names[:3])}. Give both one scheme with --scheme, --rename "
            "or --match order."
        )
    rows = _matching_rows(data, own)
    if (rows < 0).all():
        raise InputError(
            f"{found.title} has no item of {data.title}. Items are matched by the names of their photos or scans, "
            "or by their ids where a file names none."
        )
    points, radius90 = np.where(rows[:, None, None] >= 0, own.points[rows], np.nan), own.radius90[rows]
    if np.array_equal(points[data.placed], data.points[data.placed]):
        raise InputError(f"{found.title} holds the labels themselves. Give --predictions a detector's output.")
    return LabelSet.build(data.scheme, data.items, points, radius90=radius90, origin=found.origin)


def _named_by_order(found: LabelSet, data: LabelSet, match: str | None) -> LabelSet:
    """A detector that only numbers its points takes the labels' names, whichever of the two is named better."""
    ours, theirs = match_landmarks([data, found], match)
    return renamed(theirs, dict(zip(ours.scheme.names, data.scheme.names, strict=True)))


def _matching_rows(data: LabelSet, found: LabelSet) -> NDArray[np.intp]:
    """(N,) each item's row of `found`, or -1. A detector numbers its objects anew, so only their places pair them."""
    by_media = all(any(_media_names(item) for item in labels.items) for labels in (data, found))
    depth = 1
    if by_media:  # As many folders of a path count as it takes to tell the photos apart.
        paths = {_media_names(item) for item in data.items}
        depth = next(n for n in range(1, 1 + max(map(len, paths))) if len({path[-n:] for path in paths}) == len(paths))

    def place(item: Item) -> tuple[str, ...]:
        return _media_names(item)[-depth:] if by_media else (item.id,)

    detections, markups = defaultdict(list), defaultdict(list)
    for row in np.flatnonzero(found.placed.any(1)).tolist():
        detections[place(found.items[row])].append(row)
    for row, item in enumerate(data.items):
        markups[place(item), item.rater, item.trial].append(row)
    rows = np.full(len(data), -1, dtype=np.intp)
    for (where, *_), own in markups.items():
        if len(theirs := detections[where]) == 1 == len(own):
            rows[own] = theirs
        elif theirs:
            labels, points = (np.ma.masked_invalid(values) for values in (data.points[own], found.points[theirs]))
            distances = np.ma.sqrt(((labels[:, None] - points).mean(2) ** 2).sum(-1) / points.var(1).sum(-1))
            costs = distances.filled(SAME_OBJECT).clip(max=SAME_OBJECT)
            for one, other in zip(*linear_sum_assignment(costs), strict=True):
                rows[own[one]] = theirs[other] if costs[one, other] < SAME_OBJECT else -1
    return rows


def _media_names(item: Item) -> tuple[str, ...]:
    """The folders and the stem of an item's photo or scan, also if that file is not there."""
    path = str(item.media or item.extra.get("_media", "")).replace("\\", "/")
    return tuple((path.rpartition(".")[0] or path).split("/")) if path else ()
