"""How far the labelling of a set has come, and what its locator may be told."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facekit.labels.label_set import LabelSet, Status


def waiting(labels: LabelSet) -> NDArray[np.bool_]:
    """(N, L) the points that a person has still to click or confirm."""
    return (labels.status == Status.MISSING) | (labels.status == Status.ESTIMATED)


def finished(labels: LabelSet) -> NDArray[np.bool_]:
    """(N,) the items that have labels, and no point that waits."""
    return labels.known.any(1) & ~waiting(labels).any(1)


def teaching(labels: LabelSet) -> NDArray[np.bool_]:
    """(N,) the items of which a person has labelled at least half."""
    known = labels.known.sum(1)
    return (known > 0) & (known >= waiting(labels).sum(1))


def exact_points(base: LabelSet, decided: LabelSet) -> LabelSet:
    """What new estimates may rest on: the input's labels, and the decisions on points that had no estimate.

    The other decisions move the estimates when they are applied, and would count twice.
    """
    return _overlaid(base.keep(base.known), decided, np.arange(len(base)), ~base.placed)


def with_estimates(base: LabelSet, found: LabelSet, rows: NDArray[np.intp], keeping: ArrayLike = False) -> LabelSet:
    """`base` with the estimates of `found`, whose items are its `rows` (n,). People's points stay.

    Args:
        keeping: (n,) True for the items whose earlier estimates stay too.
    """
    found, own = found.in_scheme(base.scheme), base.select(rows)
    open_ = waiting(own) & ~(own.placed & np.reshape(keeping, (-1, 1)))
    return _overlaid(base, found, rows, open_ & (found.status == Status.ESTIMATED))


def _overlaid(under: LabelSet, over: LabelSet, rows: NDArray[np.intp], mask: NDArray[np.bool_]) -> LabelSet:
    """`under`, with the points in the `mask` (n, L) from `over`, whose items are its `rows` (n,)."""
    arrays: dict[str, Any] = {
        name: getattr(under, name).copy() for name in ("points", "visibility", "status", "radius90")
    }
    row, column = np.nonzero(mask)
    for name, values in arrays.items():
        values[rows[row], column] = getattr(over, name)[mask]
    return replace(under, **arrays)
