"""What one browser tab is on, and what its person can do there. It knows nothing of the page's elements."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facekit.io.runs.decisions import Conflict, Point
from facekit.io.runs.recognition import near
from facekit.labels import LabelSet, Status
from facekit.labels.classes import class_of
from facekit.report.wording import counted, item_name, landmark_name
from facekit.review.queue import ANY_STATUS, Filter
from facekit.review.session import Session

DONE = {"move": "placed", "accept": "accepted", "keep": "kept as given", "absent": "marked absent"}
DONE["click"] = DONE["move"]
# The kinds of scripts/gate.js. All but `go` decide something about what the person sees.
KEYS = dict.fromkeys(["a", "enter"], "confirm") | dict.fromkeys(["shift+a", "g", "k", "x", "r", "d"], "decide")
KEYS |= dict.fromkeys(["u", "ctrl+z", "n", "p", ",", ".", "i", "o"], "go")


class Tab:
    """A request names the state and the point that the person saw, and is refused if either has changed.

    Attributes:
        column: The picked landmark; None when the queue is done, so that no key decides anything.
        empty: The row, below 0, of the empty photo that is on show in place of the item.
        aims: Counts the times that the camera should turn to the picked point.
        whole: The camera then shows the whole item.
        stay: Finish an item's doubtful points before going to another.
        raters: Show the other markups' marks.
        new_class: The class of an object that is added; None for that of the item on show.
        message: What became of the last request; `failed` if nothing was saved.
    """

    def __init__(self, session: Session) -> None:
        self.session = session
        self.filter = Filter() if session.queue.head(Filter(), 1)[1] else Filter(status=ANY_STATUS)
        self.skipped = np.zeros(self.labels.status.shape, dtype=bool)
        self.row, self.aims, self.whole = 0, 0, False
        self.column: int | None = None
        self.empty: int | None = None
        self.stay, self.raters = session.reviewed.base.ranking is not None, False
        self.new_class: str | None = None
        self.visited: list[tuple[int, int]] = []
        self.message, self.failed = "", False
        self._moves: Counter[int] = Counter()
        self._undos = len(session.undone)
        self.advance(may_stay=False)

    @property
    def labels(self) -> LabelSet:
        return self.session.labels

    @property
    def placing(self) -> bool:
        """Whether points are being clicked in turn, as those of an added object are."""
        return self.column in self._to_place()

    @property
    def seen(self) -> str:
        """Names the item and its state. This tab's own moves leave it alone, since the screen shows them at once."""
        return f"{self.empty or self.row}:{self.session.changes[self.row] - self._moves[self.row]}"

    def command(self, key: str, seen: str, picked: int | None) -> None:
        if KEYS[key] == "go":
            going: dict[str, Callable[[], None]] = {
                "n": self.skip,
                "p": self.back,
                ",": partial(self.step, -1),
                ".": partial(self.step, 1),
                "i": partial(self._switch, "stay"),
                "o": partial(self._switch, "raters"),
            }
            going.get(key, self.undo)()
        elif picked is not None and self._as_seen(seen, picked):
            deciding: dict[str, Callable[[int], None]] = {
                "shift+a": lambda _: self._accept_together(self.session.offers(self.row)),
                "g": lambda column: self._accept_together(self.session.part(self.row, column)),
                "k": self._keep,
                "x": lambda column: self._decide("absent", {column: None}),
                "r": self._repeat,
                "d": lambda _: self._delete(),
            }
            deciding.get(key, self._accept)(picked)

    def place(self, column: int, position: NDArray[np.float64], seen: str, picked: int | None) -> None:
        """The person stays on the item, to see the other points follow."""
        if self._as_seen(seen, picked if column == picked else self.column):
            in_turn = self.placing and column == self.column
            digits = 5 - int(np.ceil(np.log10(self.session.queue.sizes[self.row])))
            self._moves[self.row] += self._record("move", {column: position.round(digits)})
            self.go(self.row, next(iter(self._to_place()), column) if in_turn else column, aim=False)

    def add_object(self, box: Point, seen: str) -> None:
        """Add one to the photo on show, and go to its first landmark."""
        if not self._as_seen(seen, self.column):
            return
        items = self.labels.items
        name = items[self.row].object_class if self.new_class is None else self.new_class
        others = (items[row] for row in ([] if self.empty else self.session.neighbours(self.row)))
        if any(other.box and near(other.box, box) and other.object_class == name for other in others):
            self.say("NOT saved: an object has this box already.", failed=True)
        elif (row := self._write(partial(self.session.add_object, self.empty or self.row, box, name))) is not None:
            self.follow()
            self.say(f"Saved: {self._describe(row, [])} added. Click its points in turn.")
            self.go(row, self._columns(row)[0])

    def pick(self, column: int, seen: str) -> None:
        if seen == self.seen:
            self.go(self.row, column, aim=False)

    def go(self, row: int, column: int | None, aim: bool = True, remember: bool = True) -> None:
        if remember and self.column is not None and (row, column) != (self.row, self.column):
            self.visited.append((self.row, self.column))
        self.row, self.column, self.aims, self.empty = row, column, self.aims + (aim or bool(self.empty)), None

    def open_empty_photo(self, row: int) -> None:
        """Show it for an object to be added, or else go to the one that it has got."""
        photo, items = self.session.reviewed.objects.item(row).media, self.labels.items
        if added := [other for other in self.session.reviewed.remaining() if items[other].media == photo]:
            self.go(added[0], self.session.queue.worst_of(added[0]))
        else:
            self.go(self.row, None)
            self.empty = row

    def advance(self, may_stay: bool = True) -> None:
        """Go to the item's next doubtful point, or else to the head of the queue."""
        queue = self.session.queue
        if may_stay and (left := self._to_place()):
            self.go(self.row, left[0], aim=False)
        elif may_stay and self.stay and (column := queue.next_in(self.row, self.filter, self.skipped)) is not None:
            self.go(self.row, column)
        elif entries := queue.head(self.filter, 1, self.skipped)[0]:
            self.go(entries[0].row, entries[0].column)
        else:
            self.go(self.row, None, aim=False)

    def skip(self) -> None:
        if self.column is not None:
            self.skipped[self.row, self.column] = True
        self.advance()

    def back(self) -> None:
        if self.visited:
            self.skipped[self.visited[-1]] = False
            self.go(*self.visited.pop(), remember=False)

    def step(self, by: int) -> None:
        if columns := self._columns(self.row):
            place = columns.index(self.column) + by if self.column in columns else 0
            self.go(self.row, columns[place % len(columns)])

    def set_filter(self, **changes: Any) -> None:
        if (chosen := replace(self.filter, **changes)) != self.filter:
            self.filter = chosen
            self.skipped[:] = False
            self.advance(may_stay=False)

    def undo(self) -> None:
        if undone := self._write(self.session.undo):
            row, column = undone
            self.say(f"Saved: undid the last action on {self._describe(row, self.session.undone[-1][1])}")
            if self.session.reviewed.objects.is_deleted(row):
                row, column = next(iter(self.session.neighbours(row)), row), None
            if column is None:
                column = self.session.queue.worst_of(row)
            self.go(row, column, aim=(row, column) != (self.row, self.column))
            self.follow()

    def follow(self) -> None:
        """Put back into this tab's queue what any tab has undone, and leave an object that one has deleted."""
        if added := len(self.labels) - len(self.skipped):
            self.skipped = np.pad(self.skipped, ((0, added), (0, 0)))
        returned, self._undos = self.session.undone[self._undos :], len(self.session.undone)
        for row, columns in returned:
            self.skipped[row, columns] = False
        if (returned and self.column is None) or self.session.reviewed.objects.is_deleted(self.row):
            self.advance()

    def conflict(self) -> Conflict | None:
        return None if self.column is None else self.session.reviewed.conflicts.get(self.row, {}).get(self.column)

    def _columns(self, row: int) -> list[int]:
        """The item's landmarks, in the order of its class."""
        index = self.labels.scheme.index
        columns = (index[name] for name in class_of(self.labels, row).scheme.names)
        return [column for column in columns if self.session.queue.present[row, column]]

    def _to_place(self) -> list[int]:
        waiting = self._to_click() & ~self.skipped[self.row]
        return [column for column in self._columns(self.row) if waiting[column]]

    def _to_click(self) -> NDArray[np.bool_]:
        """(L,) the points of the item on show that come in turn."""
        return (self.labels.status[self.row] == Status.MISSING) & (self.row in self.session.reviewed.objects.drawn)

    def _delete(self) -> None:
        if self.session.may_delete() and self._write(partial(self.session.delete, self.row)) is not None:
            self.say(f"Saved: {self._describe(self.row, [])} deleted")
            self.advance(may_stay=False)

    def _switch(self, name: str) -> None:
        setattr(self, name, not getattr(self, name))

    def _as_seen(self, seen: str, picked: int | None) -> bool:
        if not (same := (seen, picked) == (self.seen, self.column)):
            self.say("NOT saved: the point changed before your decision arrived. Look again.", failed=True)
        return same

    def _accept(self, column: int) -> None:
        position = self.session.proposal(self.row, column)
        if column in self.session.reviewed.applied.get(self.row, {}) or np.isnan(position).any():
            self.skip()
        else:
            self._decide("accept", {column: position})

    def _accept_together(self, offers: Mapping[int, NDArray[np.float64]]) -> None:
        if offers:
            self._decide("accept", offers)

    def _keep(self, column: int) -> None:
        if original := self.session.reviewed.original(self.row, column):
            self._decide("keep", {column: np.array(original)})

    def _repeat(self, column: int) -> None:
        """Make a decision that is in conflict again, on the input as it is now."""
        if conflict := self.conflict():
            if (position := conflict.decision.position) is None:
                self._decide("absent", {column: None})
            elif len(position) == self.labels.dimension:
                self._decide("move", {column: np.array(position)})

    def _decide(self, action: str, positions: Mapping[int, NDArray[np.float64] | None]) -> None:
        if self._record(action, positions):
            self.skipped[self.row, list(positions)] = True
            self.advance()

    def _record(self, action: str, positions: Mapping[int, NDArray[np.float64] | None]) -> bool:
        before = self.labels.points[self.row].copy()
        if not self._write(partial(self.session.decide_together, action, self.row, positions)):
            return False
        lengths = [math.dist(before[column], new) for column, new in positions.items() if new is not None]
        longest = max(filter(math.isfinite, lengths), default=0)
        moved = f", moved by {'up to ' * (len(positions) > 1)}{self.session.length(longest)}"
        self.say(f"Saved: {self._describe(self.row, list(positions))} {DONE[action]}{moved * bool(longest)}")
        return True

    def _write[Outcome](self, change: Callable[[], Outcome]) -> Outcome | None:
        """Nothing is confirmed, and nothing changes, unless the log took it."""
        try:
            return change()
        except OSError as error:
            self.say(f"NOT saved: {error}", failed=True)
            return None

    def say(self, message: str, failed: bool = False) -> None:
        self.message, self.failed = message, failed

    def _describe(self, row: int, columns: list[int]) -> str:
        item = item_name(self.labels.items[row])
        if not columns:
            return f"object {item}"
        what = counted(len(columns), "point") if columns[1:] else landmark_name(self.labels.scheme.names[columns[0]])
        return f"{what} on {item}"
