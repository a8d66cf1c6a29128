"""How the pages write numbers and names."""

import base64
import math
from collections.abc import Mapping, Sequence
from typing import Any

from facekit.labels import Item, LabelSet
from facekit.metrics.errors import eye_corners

MOST_LISTED = 6


def number(value: float | None) -> str:
    """Three significant digits, or a dash for what was not measured."""
    if value is None or not math.isfinite(value):
        return "\N{EN DASH}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}".removesuffix(".") if value else "0"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], separator: str = ", ") -> str:
    """The first few, and how many more there are."""
    more = len(names) - MOST_LISTED
    return separator.join(names[:MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def item_name(item: Item) -> str:
    """The id, with the rater and the trial where there are any."""
    details = [f"{kind} {value}" for kind, value in (("rater", item.rater), ("trial", item.trial)) if value]
    return f"{item.id} ({', '.join(details)})" if details else item.id


def landmark_name(name: str) -> str:
    """A bare number would read as a count."""
    return f"point {name}" if name.isdigit() else name


def shortened(name: str, most: int = 18) -> str:
    """A name that fits a picture, without the characters that SVG forbids."""
    name = "".join(filter(str.isprintable, name))
    return name if len(name) <= most else f"{name[: (most - 1) // 2]}…{name[-(most // 2) :]}"


def item_noun(labels: LabelSet) -> str:
    """What to call one item."""
    if len({item.id for item in labels.items}) < len(labels):
        return "markup"
    return "scan" if labels.dimension == 3 else _object_noun(labels)


def _object_noun(labels: LabelSet) -> str:
    return "face" if eye_corners(labels.scheme) and len(labels.object_classes) == 1 else "item"


def length_unit(labels: LabelSet) -> str:
    """The unit of the labels themselves, after a space. Of the formats for scans, only those with a frame have one."""
    if labels.dimension == 2:
        return " px"
    stated = {item.extra.get("_units", "mm") if "_space" in item.extra else None for item in labels.items}
    return f" {stated.pop()}" if len(stated) == 1 and all(stated) else " units"


def error_unit_name(labels: LabelSet) -> str:
    """The unit in which errors of different items compare."""
    if labels.dimension == 3:
        return length_unit(labels)
    return f"% of {_object_noun(labels)} size"


def data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def both_sets(pair: Mapping[str, Any]) -> str:
    """The sets of an entry of the summary's `shared_landmarks`."""
    return " and ".join(pair["sets"]) + (f" (class {pair['class']})" if pair.get("class") else "")


def describe_offsets(pair: Mapping[str, Any]) -> str:
    """The warning about such an entry."""
    offsets = pair["offsets"]
    each = [
        f"{landmark_name(offset['landmark'])} by {offset['offset']:.1f}{pair['unit']}, {offset['direction']}"
        + (", in turned poses" if offset["turned_share"] else "")
        for offset in offsets
    ]
    return (
        f"{both_sets(pair)} disagree about {counted(len(offsets), 'shared landmark')}. The second has an offset at "
        f"{listed(each, '; ')}. If they mean different points, give each its own name with --rename."
    )
