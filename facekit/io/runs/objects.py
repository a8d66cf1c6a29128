"""The decisions that add an object to a photo, or delete one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from facekit.io.reading.empty_photos import empty_photos, with_objects_on
from facekit.io.runs.decisions import Conflict, Decision, Point, in_order, standing
from facekit.io.runs.recognition import Finder, media_name, near, same_media
from facekit.io.runs.result import Result
from facekit.labels import Item, LabelSet

# The entries of `Item.extra` that speak of the photo, and so hold for each of its objects.
OF_THE_PHOTO = ("_image", "_media", "_archive", "_member", "_origin", "tps_scale")


class Objects:
    """Finds their rows. A deleted object keeps its row, and an added one that the run lacks gets the next.

    Attributes:
        held: For each row, its decisions that were not undone, oldest first.
        drawn: The rows that a person added, even if that was undone.
        strays: The decisions that fit nothing in this run.
    """

    def __init__(self, base: Result, log: Sequence[Decision]) -> None:
        self.finder, self._old_points, self._labels = Finder(base.labels.items), base.old_points, base.labels
        self._classes = {kind.name for kind in base.labels.object_classes}
        self.held: dict[int, list[Decision]] = {}
        self.drawn: set[int] = set()
        self.strays: list[Conflict] = []
        self._rows: dict[tuple[str, ...], int] = {}
        self._gone: dict[tuple[str, ...], Decision] = {}
        self._retired = {decision.item for decision in log}
        holding = {decision.id for decision in standing(log)}
        for decision in in_order(log):
            if decision.id in holding:
                if (row := (self._added if decision.action == "add" else self._deleted)(decision)) is not None:
                    self.held.setdefault(row, []).append(decision)
            elif decision.action == "add":
                self.drawn |= set(self._with_box(decision)) & {self.finder.named(decision)}

    @cached_property
    def empty_photos(self) -> list[Item]:
        """The run's photos that had no object, each as the item that an added one starts from."""
        return [
            replace(
                item,
                stored_frame=(record := item.extra["_image"]).get("frame") == "stored",
                extra={
                    "_image": {key: record[key] for key in record.keys() - {"file_name", "width", "height", "frame"}}
                },
            )
            for item in empty_photos(self._labels)
            if item.media
        ]

    @property
    def deleted(self) -> set[int]:
        return set(filter(self.is_deleted, self.drawn | self.held.keys()))

    def with_empty_photos(self, labels: LabelSet) -> LabelSet:
        """A photo is no empty one while it has an added object. One that had only those is empty again without them."""
        items, gone = self.finder.items, self.drawn & self.deleted
        vacated = [items[row] for row in sorted(gone) if items[row].media and gone.issuperset(self.finder.beside(row))]
        occupied = {items[row].media for row in self.drawn - gone}
        return with_objects_on(replace(labels, extra=self._labels.extra), occupied, vacated)

    def is_deleted(self, row: int) -> bool:
        """An object whose addition was undone is deleted too."""
        return held[-1].action == "delete" if (held := self.held.get(row)) else row in self.drawn

    def is_gone(self, decision: Decision) -> bool:
        """Whether the decision's object was deleted before this run's input was written."""
        return (gone := self._gone.get(_object(decision))) is not None and near(gone.box, decision.box)

    def row_of(self, decision: Decision) -> int | None:
        return self._rows[key] if (key := _object(decision)) in self._rows else self.finder.row_of(decision)

    def item(self, row: int) -> Item:
        """The empty photos count down from row -1."""
        return self.finder.items[row] if row >= 0 else self.empty_photos[-1 - row]

    def apply(self, decision: Decision, row: int) -> int:
        """Follow a new decision that was drafted on `row`. Returns that row, or the added object's."""
        if decision.action == "undo":
            self.held[row].pop()
            return row
        if decision.action == "add":
            row = self._draw(decision, self.finder.append(self._new_item(decision, self.item(row))))
        self.held.setdefault(row, []).append(decision)
        return row

    def new_id(self) -> str:
        """Never that of an object which an earlier run lost, since the log still speaks of it."""
        return self.finder.unused_id(retired=self._retired)

    def marked(self, decision: Decision, row: int) -> Decision:
        """A deletion or an addition, with what tells its object from the others of the photo."""
        if decision.action == "add":
            return replace(decision, alike=len(self._with_box(decision)))
        decision = replace(decision, original=self._centre(row))
        return replace(decision, alike=len(self._alike(decision)))

    def _added(self, decision: Decision) -> int | None:
        photo, same = self._on_photo(decision), self._with_box(decision)
        if not photo or decision.object_class not in self._classes:
            self.strays.append(Conflict(decision, f"this run does not have the {'class' if photo else 'photo'}"))
            return None
        if (row := self.finder.named(decision)) is None or row not in same:
            free = [other for other in same if other not in self.drawn and not self.is_deleted(other)]
            row = free[0] if free else self.finder.append(self._new_item(decision, photo[0]))
        return self._draw(decision, row)

    def _on_photo(self, decision: Decision) -> list[Item]:
        return [self.finder.items[row] for row in self.finder.on_photo(decision)] or [
            item for item in self.empty_photos if media_name(item) == decision.media and same_media(decision, item)
        ]

    def _draw(self, decision: Decision, row: int) -> int:
        self.drawn.add(row)
        self._rows[_object(decision)] = row
        return row

    def _deleted(self, decision: Decision) -> int | None:
        """Of an object that was entered twice, one is deleted once: never its twin, when the result is read again."""
        if (row := self._rows.get(_object(decision))) is not None:
            return row
        alike, named = self._alike(decision), self.finder.named(decision)
        if len(alike) >= decision.alike and (named in alike or len(alike) == 1):
            return named if named in alike else alike[0]
        if len(alike) < decision.alike and (alike or named is None):
            self._gone[_object(decision)] = decision
        else:
            self.strays.append(Conflict(decision, "the deleted object has changed"))
        return None

    def _alike(self, decision: Decision) -> list[int]:
        rows = [row for row in self.finder.on_photo(decision) if row not in self.drawn]
        centres = {row: self._centre(row) for row in self.finder.in_box(decision, rows)}
        return [
            row for row, at in centres.items() if bool(at) == bool(decision.original) and near(at, decision.original)
        ]

    def _with_box(self, decision: Decision) -> list[int]:
        """An added object may be one that a later run finds, unless the person drew it over a found one."""
        items = {row: self.finder.items[row] for row in self.finder.on_photo(decision)}
        rows = [row for row, item in items.items() if item.box and item.object_class == decision.object_class]
        return self.finder.in_box(decision, (r for r in rows if not decision.alike or near(items[r].box, decision.box)))

    def _centre(self, row: int) -> Point | None:
        """Of the object's points, as they came in."""
        points = self._old_points[row : row + 1].reshape(-1, self._old_points.shape[2])
        placed = points[np.isfinite(points[:, 0])]
        return tuple(placed.mean(0).tolist()) if len(placed) else None

    def _new_item(self, decision: Decision, beside: Item) -> Item:
        return replace(
            beside,
            id=self.finder.unused_id(decision.item),
            box=decision.box,  # type: ignore[arg-type]
            subject="",
            extra={key: beside.extra[key] for key in OF_THE_PHOTO if key in beside.extra},
            object_class=decision.object_class,
            crowd=False,
        )


def _object(decision: Decision) -> tuple[str, ...]:
    return decision.item, decision.rater, decision.trial, decision.media
