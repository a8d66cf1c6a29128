"""A run folder whose estimates are replaced while it is reviewed."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facekit.io.runs.decisions import Decision
from facekit.jobs.label import Labelling
from facekit.jobs.likeness import Likeness
from facekit.labels import LabelSet, Status
from facekit.labels.progress import finished, with_estimates
from facekit.review.labelling.queue import ItemQueue
from facekit.review.session import Session


class Agreement(NamedTuple):
    """Of one finished item: how far (n,) its proposals lay from what was confirmed, and how many were clicked."""

    distances: NDArray[np.float64]
    clicked: int


class LabellingSession(Session):
    """Until the landmarks have names, nothing can be decided, and the folder stays empty.

    Attributes:
        fresh: The rows that the latest model has been asked about.
        on_show: The row of each open page.
        activity: What the background is doing, in words.
    """

    queue: ItemQueue

    def __init__(self, labelling: Labelling) -> None:
        self.labelling, self.activity = labelling, ""
        self.fresh: set[int] = set()
        self.on_show: dict[object, int] = {}
        self._likeness = Likeness(np.arange(0), np.zeros((0, 0)))
        super().__init__(labelling.folder, unwritten=labelling.start())

    @property
    def examples(self) -> LabelSet:
        return self.labels

    def shown(self) -> set[int]:
        return set(self.on_show.values())

    def compare(self, likeness: Likeness) -> None:
        self._likeness = self.queue.likeness = likeness

    def name_landmarks(self, names: Sequence[str]) -> None:
        """Write the folder anew. The tabs are then out of date."""
        self.labelling.rename(names, self.reviewed.base.labels)
        self.fresh.clear()
        self.on_show.clear()
        self._read(None)

    def decide_together(
        self, action: str, row: int, positions: Mapping[int, NDArray[np.float64] | None]
    ) -> list[Decision]:
        """A point that had no label gets its first."""
        new = action == "move" and not self.reviewed.base.labels.known[row, list(positions)].any()
        return super().decide_together("click" if new else action, row, positions)

    def take(self, found: LabelSet, rows: Sequence[int]) -> None:
        """Make the estimates for these rows their proposals.

        An item that is on show, or has had a decision, only gains the proposals that it lacks.
        """
        before, shown = self.reviewed.base.labels, self.shown()
        busy = [row in shown or bool(self.reviewed.applied.get(row)) for row in rows]
        base = with_estimates(before, found, np.array(rows), keeping=busy)
        changed = [row for row in rows if not np.array_equal(base.points[row], before.points[row], equal_nan=True)]
        self.fresh.update(rows)
        if changed:
            self.reviewed.rebase(base, changed)
            self.changes.update(changed)
            self.queue = self._new_queue()
            self.unsaved, self.last_change = True, time.monotonic()

    def agreement(self, count: int) -> list[Agreement]:
        """Of the last items that were finished with proposals, oldest first."""
        base, labels, applied = self.reviewed.base.labels, self.labels, self.reviewed.applied
        proposed = (base.status == Status.ESTIMATED) & labels.known
        rows = np.flatnonzero(finished(labels) & proposed.any(1)).tolist()
        rows.sort(key=lambda row: max(decision.time for decision in applied[row].values()))
        return [
            Agreement(
                np.linalg.norm(labels.points[row] - base.points[row], axis=1)[proposed[row]],
                sum(applied[row][column].action != "accept" for column in np.flatnonzero(proposed[row]).tolist()),
            )
            for row in rows[-count:]
        ]

    def typical(self, row: int, column: int) -> int | None:
        """The item of this class on which the person first placed the landmark."""
        items, decided = self.labels.items, self.reviewed.applied
        rows = np.flatnonzero(self.labels.known[:, column]).tolist()
        rows = [other for other in rows if other != row and items[other].object_class == items[row].object_class]
        return min(rows, key=lambda other: getattr(decided.get(other, {}).get(column), "time", ""), default=None)

    def _new_queue(self) -> ItemQueue:
        return ItemQueue(self.reviewed, self._likeness, self.fresh)
