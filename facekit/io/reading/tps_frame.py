"""The frame of TPS files, in which y points up and each record may have a scale.

Only a photo's height turns y down. An item whose photo cannot be opened keeps its points as they are, and the
attribute `y_axis: up` says so.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.io.label_formats.format import Format, few
from facekit.io.reading.text import number
from facekit.labels import Item, LabelSet

DECIMALS = 10  # A shift or a scale that is undone must not leave binary noise behind the digits that came in.
Y_UP = {"y_axis": "up"}
_APPLIED = "_applied_scale"


def scale_of(item: Item) -> float | None:
    """The length of one of the item's units, if a TPS record stated it."""
    try:
        return scale if (scale := number(str(item.extra.get("tps_scale")))) > 0 else None
    except InputError:
        return None


def flipped(points: NDArray[np.float64], height: NDArray | int) -> NDArray[np.float64]:
    """Between y down and y up. The centre of the bottom row of pixels has y = 0."""
    return np.stack([points[..., 0], (height - 1 - points[..., 1]).round(DECIMALS)], -1)


def out_of_tps_frame(labels: LabelSet) -> LabelSet:
    """Undo the scale that an export applied, and turn y down wherever the photo's height is known."""
    if not any(_APPLIED in item.extra or (_points_up(item) and item.size) for item in labels.items):
        return labels
    points, items = labels.points.copy(), []
    for row, item in enumerate(labels.items):
        extra = dict(item.extra)
        if _APPLIED in extra:
            extra["tps_scale"] = extra.pop(_APPLIED)
            points[row] = (points[row] / extra["tps_scale"]).round(DECIMALS)
        if _points_up(item) and item.size:
            points[row] = flipped(points[row], item.size[1])
            del extra["y_axis"]
        items.append(replace(item, extra=extra))
    return replace(labels, points=points, items=tuple(items))


def into_tps_frame(labels: LabelSet, form: Format) -> LabelSet:
    """For a format that has no place for a scale: the coordinates that geomorph would read from the TPS file."""
    scaled, upwards = _is_scaled(labels, form), form.coordinates != "y_up" and _wants_y_up(labels, form)
    if not scaled and not upwards:
        return labels
    points, items = labels.points.copy(), []
    for row, item in enumerate(labels.items):
        extra: Mapping[str, Any] = item.extra
        if upwards and item.size:
            points[row], extra = flipped(points[row], item.size[1]), {**extra, **Y_UP}
        if scaled and (scale := scale_of(item)):
            points[row] = np.vectorize(lambda value: float(f"{value:.15g}"))(points[row] * scale)
            extra = {key: value for key, value in extra.items() if key != "tps_scale"} | {_APPLIED: scale}
        items.append(replace(item, extra=extra))
    return replace(labels, points=points, items=tuple(items))


def check_tps_frame(labels: LabelSet, form: Format) -> None:
    """Refuse an export that would need a photo's height or a record's scale which nobody has stated."""
    upwards = [item for item in labels.items if _points_up(item)]
    if _wants_y_up(labels, form):
        pictured = (item for item in labels.items if (item.media or "_media" in item.extra) and not _points_up(item))
        unknown = [item for item in pictured if not item.size and not (item.media and item.media.is_file())]
    else:  # A table has a column that says where y points, but its items must not be each other's mirror images.
        is_table = 3 in form.dimensions and "attributes" in form.holds
        unknown = [] if is_table and len(upwards) == len(labels) else upwards
    if unknown:
        photos = (item.media.name if item.media else item.extra.get("_media", item.id) for item in unknown)
        raise InputError(
            f"{labels.title}: y points up in TPS and down on photos, so {form.name} needs the height of each photo, "
            f"and {len(unknown)} cannot be opened: {few(photos)}. Name the photos' folder with --media."
        )
    if _is_scaled(labels, form) and (lacking := [item.id for item in labels.items if not scale_of(item)]):
        raise InputError(
            f"{labels.title}: {form.name} has no place for a scale, so its coordinates are scaled, and {few(lacking)} "
            "would be in other units than the rest. Give each record its SCALE=, which is 1 if it is scaled already."
        )


def _points_up(item: Item) -> bool:
    return item.extra.get("y_axis") == "up"


def _is_scaled(labels: LabelSet, form: Format) -> bool:
    """Labels that are shown on their photos or scans stay in the units of those."""
    bare = labels.dimension == 3 and "attributes" not in form.holds and not any(item.media for item in labels.items)
    return form.name != "tps" and (form.shapes_only or bare) and any(map(scale_of, labels.items))


def _wants_y_up(labels: LabelSet, form: Format) -> bool:
    from_tps = form.shapes_only and any(_points_up(item) or scale_of(item) for item in labels.items)
    return labels.dimension == 2 and (form.coordinates == "y_up" or from_tps)
