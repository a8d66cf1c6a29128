"""unreviewed.json: the objects that the labels' file lacks, as the job left them, so that a deletion can be undone.

It is a COCO file. What else the job knew of them lies in fields whose names start with `job_`.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from facekit.io.label_formats.coco import read_coco, write_coco
from facekit.io.media.archives import unpacked_again
from facekit.io.runs.long_table import axes
from facekit.io.runs.result import Result, Suspects
from facekit.io.runs.rows import joined, selected
from facekit.io.runs.stored_items import readers_notes, seen_from
from facekit.labels import Item, LabelSet
from facekit.options.reading import ReadOptions

SET_ASIDE = "unreviewed.json"


def write_set_aside(base: Result, versions: Sequence[LabelSet], folder: Path) -> None:
    """Keep the items of `base` that are not in all the versions that the labels' file may hold after a kill."""
    kept = set.intersection(*({item.key for item in version.items} for version in versions))
    if not (rows := [row for row, item in enumerate(base.labels.items) if item.key not in kept]):
        return
    own = selected(base, rows)
    numbers, columns = axes("job_old_", own.old_points), dict(own.labels.point_extra)
    if own.ranking:
        numbers |= axes("job_suggested_", own.ranking.suggested) | {"job_score": own.ranking.score}
        columns["job_reason"] = own.ranking.reason
    for name, values in numbers.items():
        columns[name] = values.astype(object)
        columns[name][~np.isfinite(values)] = None
    items = [
        replace(item, extra={**item.extra, "job_row": row, "job_notes": readers_notes(item)})
        for row, item in zip(rows, own.labels.items, strict=True)
    ]
    labels = replace(own.labels, items=tuple(items), point_extra=columns, extra={}, classes=base.labels.object_classes)
    write_coco(seen_from(labels, folder, base.folder), folder / SET_ASIDE)


def with_set_aside(result: Result, media: str | None = None) -> Result:
    """The result of a folder's other files, with these objects back in their rows."""
    if not (path := result.folder / SET_ASIDE).exists():
        return result
    stored, present = read_coco(path, ReadOptions(media=media)), {item.key for item in result.labels.items}
    stored = stored.select([item.key not in present for item in stored.items]).in_scheme(result.labels.scheme)
    columns, nothing = dict(stored.point_extra), np.full(stored.status.shape, None)

    def points(name: str) -> NDArray[np.float64]:
        return np.stack([columns.pop(name + axis, nothing).astype(float) for axis in "xy"], -1)

    reason = columns.pop("job_reason", nothing)
    score, old_points = columns.pop("job_score", nothing).astype(float), points("job_old_")
    ranking = Suspects(score, np.where(reason.astype(bool), reason, ""), points("job_suggested_"))
    labels = replace(stored, items=tuple(map(_as_it_was, stored.items)), point_extra=columns)
    order = list(range(len(result.labels)))
    for number, item in enumerate(stored.items, len(order)):
        order.insert(item.extra["job_row"], number)
    return selected(joined(result, Result(result.folder, labels, old_points, {}, ranking)), order)


def _as_it_was(item: Item) -> Item:
    extra = {key: value for key, value in item.extra.items() if key not in ("job_row", "job_notes")}
    return unpacked_again(replace(item, extra=extra | item.extra.get("job_notes", {})))
