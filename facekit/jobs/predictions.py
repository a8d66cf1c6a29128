"""Read a detector's output, and pair it with the items and landmarks of the labels."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import linear_sum_assignment

from facekit.errors import InputError
from facekit.io.formats import read_labels
from facekit.io.label_formats.registry import FORMATS
from facekit.io.reading.detections import photo_of, read_detections
from facekit.io.reading.pixel_origin import in_origin_of
from facekit.jobs.inputs import check_kind
from facekit.labels import Item, LabelSet
from facekit.labels.class_pairs import marked_classes, pair_classes
from facekit.labels.classes import split_classes
from facekit.labels.matching import match_landmarks
from facekit.labels.naming import renamed
from facekit.options.jobs import AuditOptions

SAME_OBJECT = 1.5  # in the object's radii: of several objects in a photo, a detection farther off is another one
SURE = 0.5  # of the file's median confidence: a point or an object with less is the detector's guess


class Predictions:
    """The file of `--predictions`, read once for all classes of the data."""

    def __init__(self, options: AuditOptions, data: LabelSet) -> None:
        if options.source or options.model:
            raise InputError(
                "--predictions stands in for a method, so nothing is learnt. Leave out --source and --model."
            )
        path, reading = Path(str(options.predictions)), replace(options, covariates=None)
        found = read_detections(path, data, reading) or read_labels(path, reading, check=False)
        check_kind(found.title, found.dimension, data)
        if "confidence" in found.point_extra:
            found = found.keep(_confidence(found.point_extra["confidence"]) >= SURE)
        if data.format in FORMATS:
            found = in_origin_of(found, FORMATS[data.format])
        parts = {part.name: part.labels for part in split_classes(found)}
        pairs = pair_classes(data, marked_classes(found), found.title)
        self.classes = {ours: parts[theirs] for ours, theirs in pairs.items()}
        self.title, self.match = found.title, options.match

    def of(self, name: str, data: LabelSet) -> LabelSet:
        """The detector's points and radii for each item and landmark of one class; missing where it has none."""
        if (found := self.classes.get(name)) is None:
            raise InputError(f"{self.title} has no detection of this class. Audit it without --predictions.")
        if found.scheme.index.keys().isdisjoint(data.scheme.names):
            found = _named_by_order(found, data, self.match)
        own = found.in_scheme(data.scheme)
        if not own.placed.any():
            raise InputError(
                f"{self.title} has none of the landmarks of {data.title}: it names "
                f"{', '.join(found.scheme.names[:3])}, where the labels name {', '.join(data.scheme.names[:3])}. "
                "Give both one scheme with --scheme, --rename or --match order."
            )
        rows = _matching_rows(data, own)
        if (rows < 0).all():
            raise InputError(
                f"{self.title} has no item of {data.title}. Items are matched by the names of their photos or scans, "
                "or by their ids where a file names none."
            )
        points, radius90 = np.where(rows[:, None, None] >= 0, own.points[rows], np.nan), own.radius90[rows]
        same = (points == data.points).all(-1)[data.placed & np.isfinite(points[..., 0])]
        if same.size and same.all():
            raise InputError(f"{self.title} holds the labels themselves. Give --predictions a detector's output.")
        copied = (
            f"{same.sum()} of {same.size} labels equal the points of {self.title}, which cannot check them. "
            "Where the two differ, a person may have corrected the detector."
        )
        warnings = (copied,) if same.sum() > same.size / 2 else ()
        return LabelSet.build(data.scheme, data.items, points, radius90=radius90, origin=own.origin, warnings=warnings)


def _confidence(cells: ArrayLike) -> NDArray[np.float64]:
    """Each value over the median of all, since detectors' scales differ; 1 where there is none."""
    values = pd.to_numeric(np.ravel(cells), errors="coerce").astype(np.float64).reshape(np.shape(cells))
    usual = np.median(values[values > 0]) if (values > 0).any() else np.nan
    return np.nan_to_num(values / usual, nan=1)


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
    sure = _confidence([item.extra.get("box_confidence", item.extra.get("score")) for item in found.items])
    rows = np.full(len(data), -1, dtype=np.intp)
    for (where, *_), own in markups.items():
        # The only object of a photo and its only detection are a pair however far apart, since either may be wrong.
        if len(theirs := detections[where]) == 1 == len(own) and sure[theirs[0]] >= SURE:
            rows[own] = theirs
        elif theirs:
            for one, other in _pairs(data.points[own], found.points[theirs], sure[theirs]):
                rows[own[one]] = theirs[other]
    return rows


def _pairs(labels: NDArray[np.float64], found: NDArray[np.float64], sure: NDArray[np.float64]) -> list[tuple[int, int]]:
    """Pair the objects (n, L, D) and the detections (m, L, D) of one photo.

    Their centres decide what may be a pair, since a label with its points exchanged keeps its centre. The points tell
    overlapping objects apart. Of rival detections the surer one wins, not one that happens to share a label's error.
    """
    gaps = np.ma.masked_invalid(labels[:, None] - found)
    radii = np.ma.sqrt(np.ma.masked_invalid(found).var(1).sum(-1))
    centres = (np.ma.sqrt((gaps.mean(2) ** 2).sum(-1)) / radii).filled(np.inf)
    points = (np.ma.median(np.ma.sqrt((gaps**2).sum(-1)), 2) / radii).filled(np.inf)
    near = centres < SAME_OBJECT
    gains = np.where(near, 2 * SAME_OBJECT - centres - points.clip(max=SAME_OBJECT) + sure / sure.max().clip(1), 0)
    return [pair for pair in zip(*linear_sum_assignment(gains, maximize=True), strict=True) if near[pair]]


def _media_names(item: Item) -> tuple[str, ...]:
    """The folders and the stem of an item's photo or scan."""
    path = photo_of(item)
    return tuple((path.rpartition(".")[0] or path).split("/")) if path else ()
