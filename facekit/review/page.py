"""One browser tab: the queue, the item and the commands."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from nicegui import background_tasks
from nicegui.events import GenericEventArguments
from numpy.typing import NDArray

from facekit.io.runs.reviewed import Conflict
from facekit.labels import STATUS_NAMES, Status
from facekit.report.wording import counted, item_name, landmark_name, number, own_unit
from facekit.review.layout import QUEUE_ROWS, Layout
from facekit.review.media import Media, load_media
from facekit.review.queue import ANY_STATUS, Entry, Filter
from facekit.review.session import Session

DONE = {"move": "placed", "accept": "accepted", "keep": "kept as given", "absent": "marked absent"}


class Page:
    """The state of one tab. Decisions belong to the session, and `changed` makes the other tabs show them."""

    def __init__(self, session: Session, changed: Callable[[Page], None]) -> None:
        self.session, self.labels, self.changed = session, session.labels, changed
        self.filter = Filter()
        self.skipped = np.zeros(self.labels.status.shape, dtype=bool)
        self.entries: list[Entry] = []
        self.visited: list[tuple[int, int]] = []
        self.commands: dict[str, Callable[[], Any]] = {
            "a": self.accept,
            "enter": self.accept,
            "k": self.keep,
            "x": partial(self.decide, "absent"),
            "r": self.repeat,
            "u": self.undo,
            "ctrl+z": self.undo,
            "n": self.skip,
            "p": self.back,
            ",": partial(self.step, -1),
            ".": partial(self.step, 1),
        }
        self.layout = layout = Layout(session, self.commands, self.set_filter, self.open_entry)
        layout.viewer.on("place", self.place).on("pick", lambda e: self.go(e.args["row"], e.args["column"], aim=False))
        layout.viewer.on("command", lambda event: self.commands[event.args["key"]]())
        if not session.queue.head(self.filter, 1)[1]:
            self.filter = Filter(status=ANY_STATUS)
            layout.status.value = ANY_STATUS
        self.row, self.column = -1, 0
        self.advance()

    def media(self, row: int) -> Media:
        return load_media(self.labels.items[row], self.labels.dimension)

    def go(self, row: int, column: int, aim: bool = True, remember: bool = True) -> None:
        if remember and self.row >= 0 and (row, column) != (self.row, self.column):
            self.visited.append((self.row, self.column))
        self.row, self.column = row, column
        if aim:
            self.layout.viewer.aim(self.labels, row, column, self.media(row), self.extras())
        other = self.session.typical(row, column)
        shown = (self.session.reviewed.base.labels, row if other is None else other, column)
        self.layout.typical.aim(*shown, self.media(shown[1]), {})
        self.layout.typical.show(*shown, self.media(shown[1]), {})
        self.layout.typical_box.visible = other is not None
        self.refresh()

    def advance(self) -> None:
        """Go to the head of the queue, and start reading the item that will probably follow."""
        entries, _ = self.session.queue.head(self.filter, 2, self.skipped)
        if entries:
            self.go(entries[0].row, entries[0].column)
            background_tasks.create(asyncio.to_thread(self.media, entries[-1].row))
        else:
            self.go(max(self.row, 0), self.column, aim=self.row < 0)

    def skip(self) -> None:
        self.skipped[self.row, self.column] = True
        self.advance()

    def back(self) -> None:
        if self.visited:
            self.skipped[self.visited[-1]] = False
            self.go(*self.visited.pop(), remember=False)

    def step(self, by: int) -> None:
        self.go(self.row, (self.column + by) % len(self.labels.scheme))

    def open_entry(self, position: int) -> None:
        for entry in self.entries[position : position + 1]:
            self.go(entry.row, entry.column)

    def set_filter(self, **changes: Any) -> None:
        if (chosen := replace(self.filter, **changes)) != self.filter:
            self.filter = chosen
            self.skipped[:] = False
            self.advance()

    def place(self, event: GenericEventArguments) -> None:
        """The person stays on the item, to see the other points follow."""
        position = np.array(event.args["position"], dtype=float)
        if position.shape == (self.labels.dimension,) and np.isfinite(position).all():
            row, column = event.args["row"], event.args["column"]
            digits = 5 - int(np.ceil(np.log10(self.session.queue.sizes[row])))
            self.record("move", row, column, position.round(digits))
            self.go(row, column, aim=row != self.row)

    def accept(self) -> None:
        position = self.session.proposal(self.row, self.column)
        if self.column in self.session.reviewed.applied.get(self.row, {}) or np.isnan(position).any():
            self.skip()
        else:
            self.decide("accept", position)

    def keep(self) -> None:
        if original := self.session.reviewed.original(self.row, self.column):
            self.decide("keep", np.array(original))

    def repeat(self) -> None:
        """Make a decision that is in conflict again, on the input as it is now."""
        if conflict := self.conflict():
            position = conflict.decision.position
            if position is None or len(position) == self.labels.dimension:
                self.decide("absent" if position is None else "move", position and np.array(position))

    def decide(self, action: str, position: Any = None) -> None:
        if self.record(action, self.row, self.column, position):
            self.skip()

    def undo(self) -> None:
        if place := self.write(self.session.undo):
            self.skipped[place] = False
            self.layout.confirm(f"Saved: undid {self.describe(*place)}")
            self.go(place[0], place[1], aim=place != (self.row, self.column))

    def record(self, action: str, row: int, column: int, position: NDArray | None) -> bool:
        if saved := self.write(partial(self.session.decide, action, row, column, position)):
            self.layout.confirm(f"Saved: {self.describe(row, column)} {DONE[action]}")
        return bool(saved)

    def write(self, change: Callable[[], Any]) -> Any:
        """Nothing is confirmed, and nothing changes, unless the log took it."""
        try:
            outcome = change()
        except OSError as error:
            self.layout.confirm(f"NOT saved: {error}", failed=True)
            return None
        self.changed(self)
        return outcome

    def describe(self, row: int, column: int) -> str:
        return f"{landmark_name(self.labels.scheme.names[column])} on {item_name(self.labels.items[row])}"

    def conflict(self) -> Conflict | None:
        return self.session.reviewed.conflicts.get(self.row, {}).get(self.column)

    def extras(self) -> dict[str, NDArray[np.float64]]:
        """The other positions of the picked point, where they differ from its own."""
        conflict, now = self.conflict(), self.labels.points[self.row, self.column]
        positions = {
            "original": self.session.reviewed.original(self.row, self.column),
            "suggested": self.session.proposal(self.row, self.column),
            "earlier": conflict and conflict.decision.position,
        }
        arrays = {kind: np.array(point, dtype=float) for kind, point in positions.items()}
        return {
            kind: p for kind, p in arrays.items() if p.shape == now.shape and np.isfinite(p).all() and (p != now).any()
        }

    def refresh(self) -> None:
        """Show the session as it is now. NiceGUI sends only what has changed."""
        layout, labels, queue, row, column = self.layout, self.labels, self.session.queue, self.row, self.column
        extras, item, conflict = self.extras(), labels.items[row], self.conflict()
        layout.viewer.show(labels, row, column, self.media(row), extras)
        self.entries, waiting = queue.head(self.filter, QUEUE_ROWS, self.skipped)
        layout.list_entries(
            [
                (
                    item_name(labels.items[entry.row]),
                    self.and_others(entry),
                    self.brief(entry.row, entry.column),
                    entry.row == row,
                )
                for entry in self.entries
            ]
        )
        layout.waiting.text = self.left_to_do(waiting)
        decided = sum(map(len, self.session.reviewed.applied.values()))
        layout.progress.text = f"{counted(decided, 'point')} reviewed"
        layout.landmark.text = landmark_name(labels.scheme.names[column])
        layout.item.text = item_name(item) + f" · {item.media.name}" if item.media else item_name(item)
        status = STATUS_NAMES[labels.status[row, column]]
        layout.badge.text = status
        layout.badge.classes(replace=f"badge {status}")
        unit, point = own_unit(labels.dimension), labels.points[row, column]
        gaps = {kind: f"{number(math.dist(other, point))}{unit} away" for kind, other in extras.items()}
        facts = {
            "Reason": queue.reason(row, column),
            "Suggestion": gaps.get("suggested"),
            "Original": gaps.get("original") if labels.placed[row, column] else None,
            "90% radius": number(radius) + unit if (radius := labels.radius90[row, column]) > 0 else None,
            "Item": queue.flags.get(item.id),
        }
        layout.list_facts(facts)
        layout.conflict_box.visible = conflict is not None
        if conflict:
            layout.conflict.text = f"This point was {DONE[conflict.decision.action]} earlier, but {conflict.cause}."
        layout.buttons["k"].enabled = self.session.reviewed.original(row, column) is not None
        layout.buttons["u"].enabled = decided > 0
        layout.buttons["p"].enabled = bool(self.visited)

    def left_to_do(self, waiting: int) -> str:
        """After an audit most of the queue is sound, so say where the person may stop."""
        if not waiting:
            return "No point is left here."
        if self.session.reviewed.base.ranking is None or self.filter != Filter():
            return f"{counted(waiting, 'point')}, most doubtful first"
        wrong = int((self.session.queue.pressing() & ~self.skipped).sum())
        return f"{wrong:,} of {counted(waiting, 'point')} look{'s' * (wrong == 1)} wrong"

    def and_others(self, entry: Entry) -> str:
        """An entry's landmark, and how many more of its item need a look."""
        pressing = self.session.queue.pressing(entry.row)
        more = pressing.sum() - pressing[entry.column] if self.filter == Filter() else entry.count - 1
        return landmark_name(self.labels.scheme.names[entry.column]) + f" +{more}" * bool(more)

    def brief(self, row: int, column: int) -> str:
        """A few words on a point, for the queue."""
        queue, status = self.session.queue, self.labels.status[row, column]
        if np.isnan(queue.doubt[row, column]):
            return STATUS_NAMES[status]
        if (
            self.session.reviewed.base.ranking is None
            and status == Status.ESTIMATED
            and queue.doubt[row, column] < np.inf
        ):
            return f"± {number(self.labels.radius90[row, column])}{own_unit(self.labels.dimension)}"
        return queue.reason(row, column)
