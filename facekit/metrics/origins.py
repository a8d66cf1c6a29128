"""Whether the items that a person labelled differ in shape from those that were estimated."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facekit.labels import LabelSet, Status
from facekit.metrics.shape_change import LEAST, superimposed
from facekit.metrics.shape_statistics import group_distance, procrustes_anova, procrustes_variance

ORIGINS = {"estimated": [Status.ESTIMATED], "clicked": [Status.GIVEN, Status.CORRECTED], "reviewed": [Status.REVIEWED]}


class Origin(NamedTuple):
    """The items of one origin: their Procrustes variance, and the distance of their mean from the estimated ones'."""

    items: int
    variance: float
    distance: float


class OriginTest(NamedTuple):
    origins: dict[str, Origin]
    r_squared: float
    p_value: float


def compare_origins(labels: LabelSet) -> OriginTest | None:
    """Test shape against origin, which for an item is that of most of its points.

    None unless there are `LEAST` estimated items, and as many of another origin.
    """
    origin = np.argmax([np.isin(labels.status, statuses).sum(1) for statuses in ORIGINS.values()], 0)
    origin[~labels.placed.any(1)] = -1
    rows = np.flatnonzero(np.isin(origin, _large_enough(origin)))
    if not len(rows) or (found := superimposed(labels.points[None, rows])) is None:
        return None
    origin, deviations = origin[rows[found.rows]], found.deviations[0]
    groups = {list(ORIGINS)[number]: deviations[origin == number] for number in _large_enough(origin)}
    if not groups:
        return None
    origins = {
        name: Origin(len(own), procrustes_variance(own), group_distance(own, groups["estimated"]))
        for name, own in groups.items()
    }
    return OriginTest(origins, *procrustes_anova(list(groups.values())))


def _large_enough(origin: NDArray[np.intp]) -> list[int]:
    """The origins to compare, by their place in `ORIGINS`; none if there is nothing to compare."""
    numbers = [number for number in range(len(ORIGINS)) if (origin == number).sum() >= LEAST]
    return numbers if len(numbers) > 1 and numbers[0] == 0 else []
