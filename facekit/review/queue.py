"""The order in which a person is shown the points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from facekit.io.runs.reviewed import Reviewed
from facekit.labels import STATUS_NAMES, Status
from facekit.labels.classes import applicable
from facekit.labels.error_model import ErrorModel
from facekit.report.doubt import doubt, item_sizes, with_followers

TO_CHECK, ANY_STATUS = "to check", "any"
CONFLICT, FLAGGED, UNCERTAIN, NO_FAULT = "conflict", "flagged item", "uncertain estimate", "no fault found"
STATUSES = [TO_CHECK, *STATUS_NAMES, ANY_STATUS]


@dataclass(frozen=True)
class Filter:
    """Which points are in the queue. None lets everything through. `item` is a part of a name."""

    landmark: int | None = None
    reason: str | None = None
    status: str = TO_CHECK
    item: str | None = None
    rater: str | None = None
    object_class: str | None = None


@dataclass(frozen=True)
class Entry:
    """An item's most doubtful point, and how many of its points pass the filter."""

    row: int
    column: int
    count: int


class Queue:
    """Conflicts first, then the highest doubt. `update` follows each decision.

    Attributes:
        doubt: (N, L) NaN where a point needs no check.
        present: (N, L) False for the landmarks that an item's class lacks, and for those of a deleted object.
    """

    def __init__(self, reviewed: Reviewed) -> None:
        self.reviewed = reviewed
        labels, suspects = reviewed.labels, reviewed.base.ranking
        self.sizes = item_sizes(labels.points)
        self.flags = {flag["item"]: flag["reason"] for flag in reviewed.flags}
        self._applicable = applicable(reviewed.base.labels) | reviewed.base.labels.placed
        self.present = self._applicable.copy()
        self._conflict = np.zeros(labels.status.shape, dtype=bool)
        self._masks = {CONFLICT: self._conflict}
        if suspects is None:
            self._masks[UNCERTAIN] = self._named = reviewed.base.labels.status == Status.ESTIMATED
        else:
            self._named, named = suspects.wrong, suspects.wrong | suspects.kept | suspects.unchecked
            self._masks |= {reason: suspects.reason == reason for reason in sorted(set(suspects.reason[named]))}
            self._masks[NO_FAULT] = suspects.checked & ~named
        flagged = np.array([item.id in self.flags for item in labels.items], dtype=bool)
        self._masks[FLAGGED] = np.broadcast_to(flagged[:, None], labels.status.shape)
        self.doubt = self._weighed(slice(None))
        for row in reviewed.conflicts:  # Each row that has had a decision.
            self.update(row)

    @cached_property
    def _model(self) -> ErrorModel:
        """Like the sizes, it is that of the labels as they are at the start, which the report was made from too."""
        return ErrorModel.fit(self.reviewed.labels.select(self.reviewed.remaining()))

    def update(self, row: int) -> None:
        self.doubt[row] = self._weighed(slice(row, row + 1))[0]
        self.present[row] = self._applicable[row] & (not self.reviewed.objects.is_deleted(row))
        self._conflict[row] = False
        self._conflict[row, list(self.reviewed.conflicts.get(row, {}))] = True
        self.doubt[row, self._conflict[row]] = np.inf

    def _weighed(self, rows: slice) -> NDArray[np.float64]:
        suspects = self.reviewed.base.ranking
        own = doubt(self.reviewed.labels, suspects, self.sizes, rows)
        return with_followers(own, lambda: self._model) if suspects is None else own

    def pressing(self, rows: int | slice = slice(None)) -> NDArray[np.bool_]:
        """The undecided points that look wrong or, after a transfer, are estimates."""
        return self._named[rows] & ~np.isnan(self.doubt[rows])

    def reasons(self) -> list[str]:
        """Those that some point has."""
        return [reason for reason, mask in self._masks.items() if mask.any()]

    def reason(self, row: int, column: int) -> str:
        return next((reason for reason, mask in self._masks.items() if mask[row, column]), "")

    def head(self, chosen: Filter, count: int, skipped: NDArray[np.bool_] | None = None) -> tuple[list[Entry], int]:
        """The first `count` items, and the number of points that pass the filter and are not `skipped` (N, L)."""
        passing = self._passing(chosen, slice(None), skipped)
        ranks = np.where(passing, np.fmax(self.doubt, np.finfo(float).min), -np.inf)
        rows = (row for row in self._first(ranks, count) if passing[row].any())
        entries = [Entry(row, int(ranks[row].argmax()), int(passing[row].sum())) for row in rows]
        return entries, int(np.count_nonzero(passing))

    def _first(self, ranks: NDArray[np.float64], count: int) -> list[int]:
        """The first rows, by their points' ranks (N, L). Those of the points that are filtered out are -inf."""
        return np.argsort(-ranks.max(1), kind="stable")[:count].tolist()

    def next_in(self, row: int, chosen: Filter, skipped: NDArray[np.bool_]) -> int | None:
        """The most doubtful of an item's pressing points and conflicts that pass the filter."""
        passing = self._passing(chosen, slice(row, row + 1), skipped)[0] & (self.pressing(row) | self._conflict[row])
        return int(np.where(passing, self.doubt[row], -np.inf).argmax()) if passing.any() else None

    def worst_of(self, row: int) -> int | None:
        """An item's most doubtful point, whatever the filter."""
        ranks = np.where(self.present[row], np.fmax(self.doubt[row], np.finfo(float).min), -np.inf)
        return int(ranks.argmax()) if self.present[row].any() else None

    def _passing(self, chosen: Filter, rows: slice, skipped: NDArray[np.bool_] | None) -> NDArray[np.bool_]:
        status = self.reviewed.labels.status[rows]
        if chosen.status == TO_CHECK:
            passing = ~np.isnan(self.doubt[rows])
        else:
            passing = status >= 0 if chosen.status == ANY_STATUS else status == Status[chosen.status.upper()]
            passing &= self.present[rows]
        if chosen.landmark is not None:
            passing &= np.arange(status.shape[1]) == chosen.landmark
        if chosen.reason is not None:
            passing &= self._masks[chosen.reason][rows]
        if chosen.item or chosen.rater or chosen.object_class is not None:
            passing &= self._items(chosen)[rows, None]
        return passing if skipped is None else passing & ~skipped[rows]

    def _items(self, chosen: Filter) -> NDArray[np.bool_]:
        """(N,) the chosen items. A name is an id or, if none has it, a part of an id, a subject or a file's name."""
        items, text = self.reviewed.labels.items, (chosen.item or "").strip().casefold()
        found = [item.id.casefold() == text for item in items]
        if not any(found):
            found = [text in f"{i.id}\n{i.subject}\n{i.media.name if i.media else ''}".casefold() for i in items]
        fitting = [chosen.rater in (None, i.rater) and chosen.object_class in (None, i.object_class) for i in items]
        return np.array(found) & fitting
