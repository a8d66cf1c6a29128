"""The order of the items while a set is labelled."""

import numpy as np
from numpy.typing import NDArray

from facekit.io.runs.reviewed import Reviewed
from facekit.jobs.likeness import Likeness
from facekit.labels import Status
from facekit.labels.progress import finished, waiting
from facekit.metrics.representatives import representatives
from facekit.report.doubt import doubt
from facekit.review.queue import Queue

NO_PROPOSAL = np.finfo(float).max  # the doubt of a missing point


class ItemQueue(Queue):
    """Next comes the item that would teach the most: unlike those done, like many others, and in doubt.

    Args:
        fresh: The rows that the latest model has been asked about, even if it found nothing there.
    """

    def __init__(self, reviewed: Reviewed, likeness: Likeness, fresh: set[int]) -> None:
        super().__init__(reviewed)
        self.likeness, self.fresh = likeness, fresh

    def most_typical(self) -> int:
        return self._best(np.zeros(len(self.doubt)), 1)[0]

    def upcoming(self, count: int) -> list[int]:
        """The items that need proposals next: those that are begun, and then the best, whatever they have now."""
        return self._best(np.where(waiting(self.reviewed.labels).any(1), ~self._begun(), np.inf), count)

    def _first(self, ranks: NDArray[np.float64], count: int) -> list[int]:
        """Items that are begun, then those that the latest model has seen, then those with older proposals."""
        labels = self.reviewed.labels
        tiers = np.where((labels.status == Status.ESTIMATED).any(1), 2.0, 3.0)
        tiers[list(self.fresh)] = 1
        tiers[self._begun() | (ranks == np.inf).any(1)] = 0
        tiers[~waiting(labels).any(1) & (tiers > 0)] = 4
        return self._best(np.where((ranks > -np.inf).any(1), tiers, np.inf), count)

    def _best(self, tiers: NDArray[np.float64], count: int) -> list[int]:
        """By tier (N,). In each, the items that were not compared come last."""
        rows, distances = self.likeness
        done = finished(self.reviewed.labels)
        chosen = rows[representatives(distances, done[rows], count, tiers[rows], self._relative_doubt(rows))]
        places = np.full(len(tiers), count)
        places[chosen] = np.arange(len(chosen))
        return [row for row in np.lexsort([places, tiers])[:count].tolist() if np.isfinite(tiers[row])]

    def _relative_doubt(self, rows: NDArray[np.intp]) -> NDArray[np.float64]:
        """Each item's mean doubt over the median item's; 1 if it has no proposals."""
        own = np.ma.masked_array(self.doubt[rows], self.reviewed.labels.status[rows] != Status.ESTIMATED).mean(1)
        return np.ones(len(rows)) if not own.count() else (own / np.ma.median(own)).filled(1)

    def _begun(self) -> NDArray[np.bool_]:
        begun = np.zeros(len(self.doubt), dtype=bool)
        begun[[row for row, held in self.reviewed.applied.items() if held]] = True
        return begun & waiting(self.reviewed.labels).any(1)

    def _weighed(self, rows: slice) -> NDArray[np.float64]:
        labels = self.reviewed.labels
        return np.where(labels.status[rows] == Status.MISSING, NO_PROPOSAL, doubt(labels, None, self.sizes, rows))
