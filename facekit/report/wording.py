"""How the pages write numbers and names."""

import math
from collections.abc import Mapping
from typing import Any

from facekit.labels import Item

MOST_LISTED = 6


def number(value: float | None) -> str:
    """Three significant digits, or a dash for what was not measured."""
    if value is None or not math.isfinite(value):
        return "\N{EN DASH}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}".removesuffix(".") if value else "0"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def item_name(item: Item) -> str:
    """The id, with the rater and the trial where there are any."""
    details = [f"{kind} {value}" for kind, value in (("rater", item.rater), ("trial", item.trial)) if value]
    return f"{item.id} ({', '.join(details)})" if details else item.id


def landmark_name(name: str) -> str:
    """A bare number would read as a count."""
    return f"point {name}" if name.isdigit() else name


def own_unit(dimension: int) -> str:
    """The unit of the labels themselves. A scan's file does not name it."""
    return " px" if dimension == 2 else " units"


def error_unit_name(dimension: int) -> str:
    """The unit in which errors of different items compare."""
    return "% of face size" if dimension == 2 else " units"


def describe_offsets(pair: Mapping[str, Any]) -> str:
    """The warning about an entry of the summary's `shared_landmarks`."""
    (one, other), offsets = pair["sets"], pair["offsets"]
    listed = [
        f"{landmark_name(offset['landmark'])} by {offset['offset']:.1f}{pair['unit']}, {offset['direction']}"
        + ", on turned faces" * bool(offset["turned_share"])
        for offset in offsets[:MOST_LISTED]
    ]
    more = f"; and {len(offsets) - MOST_LISTED} more" * (len(offsets) > MOST_LISTED)
    return (
        f"{one} and {other} disagree about {counted(len(offsets), 'shared landmark')}. The second has an offset at "
        f"{'; '.join(listed)}{more}. If they mean different points, give each its own name with --rename."
    )
