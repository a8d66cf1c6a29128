"""Which points a person should look at first. The report and the review page share this order."""

import numpy as np
from numpy.typing import NDArray

from facekit.io.runs.result import Suspects
from facekit.labels import LabelSet, Status
from facekit.metrics.errors import face_size


def item_sizes(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """(N,) the size of each item of points (N, L, D); the set's median for one whose points give none."""
    sizes = face_size(points) if points.size else np.zeros(len(points))
    return np.where(sizes > 0, sizes, np.median(sizes[sizes > 0]) if (sizes > 0).any() else 1.0)


def doubt(
    labels: LabelSet, suspects: Suspects | None, sizes: NDArray[np.float64], rows: slice = slice(None)
) -> NDArray[np.float64]:
    """For each point of some rows, the audit's score or else an estimate's radius90 as a share of its item's size.

    It is NaN where nothing is in doubt: the point has no position, a person has reviewed it, or no job judged it.
    """
    status = labels.status[rows]
    if suspects is not None:
        return np.where(status < Status.REVIEWED, suspects.score[rows], np.nan)
    return np.where(status == Status.ESTIMATED, np.nan_to_num(labels.radius90[rows] / sizes[rows, None]), np.nan)


def proposals(labels: LabelSet, suspects: Suspects | None, row: int) -> NDArray[np.float64]:
    """(L, D) the suggested position of each label that looks wrong and that the job left in place; else NaN."""
    if suspects is None:
        return np.full_like(labels.points[row], np.nan)
    open_ = (suspects.reason[row] != "ok") & (labels.status[row] == Status.GIVEN)
    return np.where(open_[:, None], suspects.suggested[row], np.nan)
