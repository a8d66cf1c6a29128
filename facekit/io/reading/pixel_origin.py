"""Programs put (0, 0) at the centre of the first pixel, or at its corner.

Labels keep their numbers, and note which it is. They move by half a pixel only on their way to a program of the other
kind. Formats that do not say, such as COCO and tables, move nothing. A box covers the same pixels either way.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from facekit.io.label_formats.format import Format, Markup, Reading
from facekit.io.reading.tps_frame import DECIMALS
from facekit.labels import LabelSet

_SHIFTS = {("centre", "corner"): 0.5, ("corner", "centre"): -0.5}


def settle_origin(markups: Sequence[Markup], form: Format, reading: Reading) -> None:
    """Note the origin of new labels, and undo the shift of an export's."""
    for markup in markups if form.origin else ():
        if not reading.carried:
            markup.extra["_origin"] = form.origin
        elif shift := _shift(markup.extra, form):
            markup.points = (markup.points - shift).round(DECIMALS)


def in_origin_of(labels: LabelSet, form: Format) -> LabelSet:
    """The labels, with each point on the same spot of its photo as this format's program sees it."""
    shifts = np.array([_shift(item.extra, form) for item in labels.items])[:, None, None]
    return replace(labels, points=(labels.points + shifts).round(DECIMALS)) if shifts.any() else labels


def _shift(extra: Mapping[str, Any], form: Format) -> float:
    return _SHIFTS.get((extra.get("_origin", ""), form.origin), 0.0)
