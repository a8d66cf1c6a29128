"""A tab that works item by item."""

import numpy as np
from numpy.typing import NDArray

from facekit.io.runs.decisions import Point
from facekit.labels import Status
from facekit.labels.progress import waiting
from facekit.review.labelling.session import LabellingSession
from facekit.review.tab import Tab


class LabellingTab(Tab):
    """Points without a proposal are clicked in turn. Enter confirms the item, and N skips it."""

    def __init__(self, session: LabellingSession) -> None:
        self._by_hand: int | None = None
        super().__init__(session)
        self.stay = self.whole = True
        if not len(self.labels.scheme):
            self.row = session.queue.most_typical()

    def command(self, key: str, seen: str, picked: int | None) -> None:
        if key == "n" and not self.placing:
            self._leave()
        elif key != "enter":
            super().command(key, seen, picked)
        elif picked is not None and self._as_seen(seen, picked):
            self._confirm()

    def place(self, column: int, position: NDArray[np.float64], seen: str, picked: int | None) -> None:
        if not self.session.offers(self.row):
            self._by_hand = self.row
        super().place(column, position, seen, picked)

    def add_object(self, box: Point, seen: str) -> None:
        if len(self.labels.scheme):
            super().add_object(box, seen)

    def go(self, row: int, column: int | None, aim: bool = True, remember: bool = True) -> None:
        self.whole = row != self.row
        if self.whole:
            self._by_hand = None
        super().go(row, column, aim, remember)

    def _to_click(self) -> NDArray[np.bool_]:
        """Proposals that arrive while an item is clicked in turn do not break that rhythm."""
        if self._by_hand == self.row:
            return waiting(self.labels.select([self.row]))[0]
        return self.labels.status[self.row] == Status.MISSING

    def _confirm(self) -> None:
        offers = self.session.offers(self.row)
        if offers and not self._record("accept", offers):
            return
        if offers and self._to_place():
            self.advance()
        else:
            self._leave()

    def _leave(self) -> None:
        self.skipped[self.row] = True
        self.advance(may_stay=False)
