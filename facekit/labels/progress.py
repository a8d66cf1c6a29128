"""How far the labelling of a set has come, and what its locator may be told."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from facekit.labels.label_set import LabelSet, Status


def waiting(labels: LabelSet) -> NDArray[np.bool_]:
    """(N, L) the points that a person has still to click or confirm."""
    return (labels.status == Status.MISSING) | (labels.status == Status.ESTIMATED)


def teaching(labels: LabelSet) -> NDArray[np.bool_]:
    """(N,) the items of which a person has labelled at least half."""
    known = labels.known.sum(1)
    return (known > 0) & (known >= waiting(labels).sum(1))


def overlaid(under: LabelSet, over: LabelSet, mask: NDArray[np.bool_]) -> LabelSet:
    """`under`, with the points of `over` in the `mask` (N, L). Both have the same items and scheme."""
    return replace(
        under,
        points=np.where(mask[..., None], over.points, under.points),
        visibility=np.where(mask, over.visibility, under.visibility),
        status=np.where(mask, over.status, under.status),
        radius90=np.where(mask, over.radius90, under.radius90),
    )


def exact_points(base: LabelSet, decided: LabelSet) -> LabelSet:
    """What new estimates may rest on: the input's labels, and the decisions on points that had no estimate.

    The other decisions move the estimates when they are applied, and would count twice.
    """
    return overlaid(base.keep(base.known), decided, ~base.placed)


def with_estimates(base: LabelSet, found: LabelSet, rows: NDArray[np.intp], gaps_only: bool = False) -> LabelSet:
    """`base` with the estimates of `found`, whose items are its `rows`. People's points stay.

    Args:
        gaps_only: Earlier estimates stay too.
    """
    place = np.full(len(base), -1)
    place[rows] = np.arange(len(rows))
    found = found.in_scheme(base.scheme)
    arrays = {name: getattr(found, name)[place] for name in ("points", "visibility", "status", "radius90")}
    open_ = base.status == Status.MISSING if gaps_only else waiting(base)
    return overlaid(
        base, replace(base, **arrays), open_ & (place >= 0)[:, None] & (arrays["status"] == Status.ESTIMATED)
    )
