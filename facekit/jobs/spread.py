"""Put a locator's answers for the readable items back among all items."""

from dataclasses import fields, replace

import numpy as np
from numpy.typing import NDArray

from facekit.judge.findings import Findings

NOTHING = {"f": np.nan, "b": False}
DIGITS = 3  # kept beyond the first digit of a point's uncertainty


def spread[Answer: Findings](answer: Answer, readable: NDArray[np.bool_], others: Answer | None = None) -> Answer:
    """Give each (n, L, ...) array of an estimate or a verdict one row for every item, and renumber its flags.

    Args:
        others: An answer on all items, from which the unreadable ones take theirs.
    """
    rows = np.flatnonzero(readable)
    flags = {row: why for row, why in others.flags.items() if not readable[row]} if others else {}
    changes: dict = {"flags": flags | {int(rows[row]): why for row, why in answer.flags.items()}}
    for field in fields(answer):
        if isinstance(values := getattr(answer, field.name), np.ndarray) and values.ndim > 1:
            rest = getattr(others, field.name) if others else NOTHING[values.dtype.kind]
            changes[field.name] = np.full((len(readable), *values.shape[1:]), rest, values.dtype)
            changes[field.name][readable] = values
    return replace(answer, **changes)


def rounded(values: NDArray[np.float64], radius90: NDArray[np.float64]) -> NDArray[np.float64]:
    """Drop the digits of estimated lengths that lie far below the least of their uncertainties."""
    radii = radius90[np.isfinite(radius90) & (radius90 > 0)]
    return values.round(DIGITS - int(np.floor(np.log10(radii.min())))) if radii.size else values
