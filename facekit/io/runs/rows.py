"""A result with fewer or more items."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from facekit.io.runs.result import Result, Suspects
from facekit.labels import Item, LabelSet
from facekit.labels.classes import with_absent

ARRAYS = ("points", "visibility", "status", "radius90")


def selected(result: Result, rows: Sequence[int]) -> Result:
    ranking = result.ranking and result.ranking.select(rows)
    return replace(result, labels=result.labels.select(rows), old_points=result.old_points[rows], ranking=ranking)


def joined(result: Result, more: Result) -> Result:
    """`result`, followed by the items of another in its scheme."""
    ranking = result.ranking
    if ranking and more.ranking:
        ranking = Suspects(*map(np.concatenate, zip(_arrays(ranking), _arrays(more.ranking), strict=True)))
    old_points = np.concatenate([result.old_points, more.old_points])
    return replace(result, labels=joined_labels(result.labels, more.labels), old_points=old_points, ranking=ranking)


def joined_labels(labels: LabelSet, more: LabelSet) -> LabelSet:
    both = (labels, more)
    arrays: dict[str, Any] = {name: np.concatenate([getattr(one, name) for one in both]) for name in ARRAYS}
    columns = {
        name: np.concatenate([one.point_extra.get(name, np.full(one.status.shape, None)) for one in both])
        for name in {**labels.point_extra, **more.point_extra}
    }
    return replace(labels, items=labels.items + more.items, point_extra=columns, **arrays)


def blank(result: Result, items: Sequence[Item]) -> Result:
    """Items with no points, that no job has judged, in the scheme and the classes of `result`."""
    like = result.labels
    points = np.full((len(items), *like.points.shape[1:]), np.nan)
    labels = with_absent(LabelSet.build(like.scheme, items, points, classes=like.object_classes))
    unjudged = Suspects(points[..., 0], np.full(points.shape[:2], "", dtype=object), points)
    return Result(result.folder, labels, points, {}, unjudged)


def _arrays(ranking: Suspects) -> tuple[np.ndarray, ...]:
    return ranking.score, ranking.reason, ranking.suggested
