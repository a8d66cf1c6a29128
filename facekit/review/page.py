"""One browser tab's page: it hands requests to the `Tab`, and shows what that is on."""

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

from facekit.io.label_formats.format import box_of
from facekit.io.runs.recognition import media_name
from facekit.io.runs.result import findings
from facekit.io.runs.rows import blank
from facekit.labels import STATUS_NAMES, LabelSet, Status
from facekit.labels.classes import class_of, class_title
from facekit.report.wording import counted, item_name, landmark_name
from facekit.review.layout import QUEUE_ROWS, PageLayout
from facekit.review.media import Media, load_media
from facekit.review.queue import TO_CHECK, Entry, Filter
from facekit.review.session import Session
from facekit.review.tab import DONE, KEYS, Tab


class Page:
    """Decisions belong to the session, and `changed` makes every page show them."""

    command = "review"
    tab_class: type[Tab] = Tab

    def __init__(self, session: Session, changed: Callable[[], None]) -> None:
        self.session, self.changed = session, changed
        self.tab = self.tab_class(session)
        self.entries: list[Entry] = []
        self.answered, self.aims, self.following = 0, -1, -1
        self.example: tuple[int, int | None] = -1, None
        self.layout = PageLayout(
            session,
            self.command,
            self.tab.filter,
            self.set_filter,
            self.open_entry,
            self.set_new_class,
            self.open_empty_photo,
        )
        for name in ("place", "pick", "command", "box"):
            self.layout.viewer.on(name, partial(self.answer, name))
        self.add_elements()
        self.refresh()

    def add_elements(self) -> None:
        """Fill the layout's `more`."""

    @property
    def labels(self) -> LabelSet:
        return self.session.labels

    def answer(self, name: str, event: GenericEventArguments) -> None:
        """The browser holds further input back until it sees a request's number again."""
        asked, tab, before = event.args, self.tab, self.session.changes.total()
        self.answered = asked["serial"]
        try:
            if name == "command":
                tab.command(asked["key"], asked["seen"], asked["picked"])
            elif name == "pick":
                tab.pick(asked["column"], asked["seen"])
            elif name == "box":
                tab.add_object(tuple(round(float(value), 1) for value in asked["box"]), asked["seen"])
            elif np.isfinite(position := np.array(asked["position"], dtype=float)).all():
                tab.place(asked["column"], position.reshape(self.labels.dimension), asked["seen"], asked["picked"])
        finally:
            (self.refresh if self.session.changes.total() == before else self.changed)()

    def set_filter(self, **changes: Any) -> None:
        self.tab.set_filter(**changes)
        self.refresh()

    def set_new_class(self, name: str | None) -> None:
        self.tab.new_class = name

    def open_entry(self, position: int) -> None:
        for entry in self.entries[position : position + 1]:
            self.tab.go(entry.row, entry.column)
            self.refresh()

    def open_empty_photo(self, row: int) -> None:
        self.tab.open_empty_photo(row)
        self.refresh()

    def media(self, row: int) -> Media:
        return load_media(self.session.reviewed.objects.item(row), self.labels.dimension)

    def refresh(self) -> None:
        """Show the session as it is now. NiceGUI sends only what has changed."""
        self.tab.follow()
        self.show_queue()
        extras = self.extras()
        self.show_example()
        self.show_details(extras)
        if self.tab.empty:
            self.show_empty_photo(self.tab.empty)
        else:
            self.show_item(extras)

    def extras(self) -> dict[str, NDArray[np.float64]]:
        """The other positions of the picked point, where they differ from its own."""
        row, column, conflict = self.tab.row, self.tab.column, self.tab.conflict()
        if column is None:
            return {}
        now = self.labels.points[row, column]
        positions = {
            "original": self.session.reviewed.original(row, column),
            "suggested": self.session.proposal(row, column),
            "earlier": conflict and conflict.decision.position,
        }
        arrays = {kind: np.array(point, dtype=float) for kind, point in positions.items()}
        return {
            kind: p for kind, p in arrays.items() if p.shape == now.shape and np.isfinite(p).all() and (p != now).any()
        }

    def show_item(self, extras: dict[str, NDArray[np.float64]]) -> None:
        tab, session, labels, layout = self.tab, self.session, self.labels, self.layout
        row, column, offers = tab.row, tab.column, session.offers(tab.row)
        moves = {column: point for column, point in offers.items() if (point != labels.points[row, column]).any()}
        part = {} if column is None else session.part(row, column)
        if self.aims != tab.aims:
            self.aims = tab.aims
            layout.viewer.aim(labels, row, column, self.media(row), extras, moves, tab.whole)
        if (following := next((entry.row for entry in self.entries if entry.row != row), row)) != self.following:
            self.following = following
            background_tasks.create(asyncio.to_thread(self.media, following))
        others = session.other_marks(row, column) if tab.raters and column is not None else {}
        layout.viewer.show(
            labels,
            row,
            column,
            self.media(row),
            extras={kind: point.tolist() for kind, point in extras.items()},
            offers={str(column): point.tolist() for column, point in offers.items()},
            part=list(part),
            raters=[{"name": name, "point": point.tolist()} for name, point in others.items()],
            boxes=self.boxes(),
            placing=tab.placing,
            unit=session.unit,
            keys=KEYS,
            seen=tab.seen,
            answered=self.answered,
        )
        layout.offer(self.together(len(offers), len(part)))

    def show_empty_photo(self, row: int) -> None:
        layout, media = self.layout, self.media(row)
        photo = replace(self.session.reviewed.objects.item(row), object_class=self.labels.items[0].object_class)
        shown = blank(self.session.reviewed.base, [photo]).labels, 0, None, media
        if self.aims != self.tab.aims:
            self.aims = self.tab.aims
            layout.viewer.aim(*shown)
        layout.viewer.show(*shown, number=row, keys=KEYS, seen=self.tab.seen, answered=self.answered)
        layout.landmark.text, layout.item.text = "B adds an object", media_name(photo)
        layout.buttons["b"].enabled = bool(media.content)
        layout.list_facts({})
        layout.offer({})

    def together(self, offers: int, part: int) -> dict[str, str]:
        """The captions of the buttons for a whole item, by key."""
        return {
            "shift+a": f"Accept all {offers}" * (offers > 1 and self.tab.column is not None),
            "g": f"Accept these {part}" * (1 < part < offers),
            "v": "Preview" * (offers > 1),
        }

    def boxes(self) -> list[dict[str, Any]]:
        """Those of the photo's objects."""
        labels, rows = self.labels, self.session.neighbours(self.tab.row) if self.labels.dimension == 2 else []
        return [
            {"box": box_of(labels.items[row], labels.points[row]), "own": row == self.tab.row, "name": self.title(row)}
            for row in rows
        ]

    def title(self, row: int) -> str:
        """An item's name, and its class if the set has several."""
        name, several = item_name(self.labels.items[row]), len(self.labels.object_classes) > 1
        return f"{name} · {class_title(class_of(self.labels, row))}" if several else name

    def show_example(self) -> None:
        row, column = self.tab.row, self.tab.column
        other = None if column is None else self.session.typical(row, column)
        self.layout.typical_box.visible = other is not None
        if (example := (row if other is None else other, column)) != self.example:
            self.example = example
            shown = (self.session.examples, example[0], column, self.media(example[0]))
            self.layout.typical.aim(*shown)
            self.layout.typical.show(*shown)

    def show_queue(self) -> None:
        tab, layout = self.tab, self.layout
        self.entries, waiting = self.session.queue.head(tab.filter, QUEUE_ROWS, tab.skipped)
        layout.list_entries(
            [
                (self.title(e.row), self.and_others(e), self.brief(e), e.row == (tab.empty or tab.row))
                for e in self.entries
            ]
        )
        layout.waiting.text = self.left_to_do(waiting)
        layout.progress.text = self.progress()
        layout.confirm(tab.message, tab.failed)
        layout.buttons["u"].enabled = any(self.session.reviewed.tally().values())
        layout.buttons["p"].enabled = bool(tab.visited)
        layout.switch("i", tab.stay)
        layout.switch("o", tab.raters)

    def progress(self) -> str:
        tally = self.session.reviewed.tally()
        objects = [f"{count:,} {what}" for what in ("added", "deleted") if (count := tally.pop(what))]
        return ", ".join([f"{counted(sum(tally.values()), 'point')} reviewed", *objects])

    def show_details(self, extras: dict[str, NDArray[np.float64]]) -> None:
        layout, labels, session, row, column = self.layout, self.labels, self.session, self.tab.row, self.tab.column
        item, conflict = labels.items[row], self.tab.conflict()
        layout.item.text = f"{self.title(row)} · {item.media.name}" if item.media else self.title(row)
        layout.conflict_box.visible, layout.badge.visible = conflict is not None, column is not None
        if conflict:
            layout.conflict.text = f"This point was {DONE[conflict.decision.action]} earlier, but {conflict.cause}."
        for key in "axn":
            layout.buttons[key].enabled = column is not None
        layout.buttons["k"].enabled = column is not None and session.reviewed.original(row, column) is not None
        layout.buttons["d"].enabled = column is not None and session.may_delete()
        layout.buttons["b"].enabled = bool(self.media(row).content)
        facts = {"Item": session.queue.flags.get(item.id)}
        layout.landmark.text = "No point is picked" if column is None else landmark_name(labels.scheme.names[column])
        if column is not None:
            layout.badge.text = status = STATUS_NAMES[labels.status[row, column]]
            layout.badge.classes(replace=f"badge {status}")
            point, radius = labels.points[row, column], labels.radius90[row, column]
            gaps = {kind: f"{session.length(math.dist(other, point))} away" for kind, other in extras.items()}
            facts |= {
                "Reason": session.queue.reason(row, column),
                "Suggestion": gaps.get("suggested"),
                "Original": gaps.get("original") if labels.placed[row, column] else None,
                "90% radius": session.length(radius) if radius > 0 and "suggested" not in extras else None,
            }
        layout.list_facts(facts)

    def left_to_do(self, waiting: int) -> str:
        """After an audit most of the queue is sound, so say where the person may stop."""
        if not waiting:
            return "No point is left here."
        if self.session.reviewed.base.ranking is None or self.tab.filter != Filter():
            return f"{counted(waiting, 'point')}, most doubtful first"
        return "; ".join(findings(self.session.counts()))

    def and_others(self, entry: Entry) -> str:
        """An entry's landmark, and how many more of its item need a look."""
        pressing, chosen = self.session.queue.pressing(entry.row), self.tab.filter
        all_points = (chosen.status, chosen.landmark, chosen.reason) == (TO_CHECK, None, None)
        more = pressing.sum() - pressing[entry.column] if all_points else entry.count - 1
        return landmark_name(self.labels.scheme.names[entry.column]) + f" +{more}" * bool(more)

    def brief(self, entry: Entry) -> str:
        """A few words on a point, for the queue."""
        queue, place = self.session.queue, (entry.row, entry.column)
        if np.isnan(queue.doubt[place]):
            return STATUS_NAMES[self.labels.status[place]]
        estimated = self.session.reviewed.base.ranking is None and self.labels.status[place] == Status.ESTIMATED
        if estimated and queue.doubt[place] < np.inf:
            return f"± {self.session.length(self.labels.radius90[place])}"
        return queue.reason(*place)
