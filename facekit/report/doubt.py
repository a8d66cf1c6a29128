"""Which points a person should look at first. The report and the review page share this order."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from facekit.io.runs.result import Result, Suspects
from facekit.judge.reasons import FAULTS, KEPT
from facekit.labels import LabelSet, Status
from facekit.labels.error_model import ErrorModel
from facekit.metrics.errors import face_size

MOST_FOLLOWERS = 300  # With more landmarks, the model of their errors takes gigabytes.

Place = tuple[int, int]


def item_sizes(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """(N,) the size of each item of points (N, L, D); the set's median for one whose points give none."""
    sizes = face_size(points) if points.size else np.zeros(len(points))
    return np.where(sizes > 0, sizes, np.median(sizes[sizes > 0]) if (sizes > 0).any() else 1.0)


def doubt(
    labels: LabelSet, suspects: Suspects | None, sizes: NDArray[np.float64], rows: slice = slice(None)
) -> NDArray[np.float64]:
    """For each point of some rows, how soon a person should look at it. Only the order means anything.

    After an audit, faults come first, then the unusual labels that were kept, then the rest, each by its score.
    After a transfer it is an estimate's radius90 as a share of its item's size. It is NaN where nothing is in doubt:
    the point has no position, a person has reviewed it, or no job judged it.
    """
    status = labels.status[rows]
    if suspects is None:
        return np.where(status == Status.ESTIMATED, np.nan_to_num(labels.radius90[rows] / sizes[rows, None]), np.nan)
    part = Suspects(suspects.score[rows], suspects.reason[rows], suspects.suggested[rows])
    return np.where(status < Status.REVIEWED, 2 * part.wrong + part.kept + np.arctan(part.score) / np.pi + 0.5, np.nan)


def with_followers(own: NDArray[np.float64], model: Callable[[], ErrorModel]) -> NDArray[np.float64]:
    """The `doubt` (N, L) of estimates, each counting for more, the more other estimates would follow a fix of it."""
    if own.shape[1] > MOST_FOLLOWERS or np.isnan(own).all():
        return own
    return own * (~np.isnan(own) @ model().pull)


def review_order(result: Result) -> list[Place]:
    """The row and the most doubtful column of each item that has a point to check, as the review page opens them."""
    labels = result.labels
    ranks = doubt(labels, result.ranking, item_sizes(labels.points))
    if result.ranking is None:
        ranks = with_followers(ranks, lambda: ErrorModel.fit(labels))
    ranks = np.where(conflicts(result), np.inf, np.where(np.isnan(ranks), -np.inf, ranks))
    worst = ranks.max(1, initial=-np.inf)
    rows = np.argsort(-worst, kind="stable")[: (worst > -np.inf).sum()]
    return [(row, int(ranks[row].argmax())) for row in rows.tolist()]


def first_to_check(result: Result, order: list[Place]) -> list[Place]:
    """The places of the `review_order` that wait for a person: conflicts, faults, unusual labels and estimates."""
    ranking = result.ranking
    named = result.labels.status == Status.ESTIMATED if ranking is None else ranking.wrong | ranking.kept
    waiting = named | conflicts(result)
    return [place for place in order if waiting[place]]


def conflicts(result: Result) -> NDArray[np.bool_]:
    """(N, L) the points whose earlier decision was not applied."""
    labels, found = result.labels, np.zeros(result.labels.status.shape, bool)
    ids = np.array([item.id for item in labels.items], str)
    for conflict in result.summary.get("review", {}).get("conflicts", []):
        if (column := labels.scheme.index.get(conflict["landmark"])) is not None:
            found[ids == conflict["item"], column] = True
    return found


def proposals(labels: LabelSet, suspects: Suspects | None, row: int) -> NDArray[np.float64]:
    """(L, D) the suggested position of each label that stands out and that the job left in place; else NaN."""
    if suspects is None:
        return np.full_like(labels.points[row], np.nan)
    open_ = np.isin(suspects.reason[row], FAULTS + KEPT) & (labels.status[row] == Status.GIVEN)
    return np.where(open_[:, None], suspects.suggested[row], np.nan)
