"""One run folder under review: what every tab shares."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facekit.io.run_folder import as_the_job_left, read_written
from facekit.io.runs.decisions import Decision, Point, append_log, as_one_action, read_log
from facekit.io.runs.result import Result
from facekit.io.runs.reviewed import Reviewed
from facekit.io.runs.rows import selected
from facekit.io.runs.unreviewed import UNREVIEWED
from facekit.judge.reasons import Reason
from facekit.labels import Item, LabelSet
from facekit.report.doubt import proposals
from facekit.report.wording import length_unit, number
from facekit.review.queue import Queue
from facekit.review.saving import Saver
from facekit.review.typical import Typical


class Session:
    """Decides points, and keeps the folder's files up to date. The caller is the folder's `sole_writer`.

    Attributes:
        changed: The folder has had decisions, so its report may be out of date.
        unsaved: The labels' file may lack decisions that the log holds.
        changes: For each row, how many actions have changed it since the start.
        undone: The row and the columns of each action that was undone since the start.
        writing: Held while the folder is written beside the page.
    """

    def __init__(self, folder: Path, media: str | None = None, unwritten: Result | None = None) -> None:
        """`unwritten` stands in for a folder that has no result yet. Nothing can be decided on it."""
        self.folder, self.writing = folder, asyncio.Lock()
        self.changed = self.unsaved = False
        self.last_change = time.monotonic()
        self.changes: Counter[int] = Counter()
        self.undone: list[tuple[int, list[int]]] = []
        if unwritten is None:
            self._read(media)
        else:
            self._open(Reviewed(unwritten, []))
        self.unit = length_unit(self.labels)

    def _read(self, media: str | None) -> None:
        written, log = read_written(self.folder, media), read_log(self.folder)
        self._saver = Saver(self.folder, written.labels)
        self._open(Reviewed(as_the_job_left(written, media), log))
        self.changed = self.unsaved = bool(log) or (self.folder / UNREVIEWED).exists()

    def _open(self, reviewed: Reviewed) -> None:
        self.reviewed = reviewed
        self.queue = self._new_queue()
        self._typical = Typical(reviewed.base.labels, self.queue.doubt)

    def _new_queue(self) -> Queue:
        return Queue(self.reviewed)

    @property
    def examples(self) -> LabelSet:
        """The labels that a `typical` item is shown with."""
        return self.reviewed.base.labels

    @property
    def labels(self) -> LabelSet:
        return self.reviewed.labels

    def proposal(self, row: int, column: int) -> NDArray[np.float64]:
        """(D,) where accepting puts a point: at the audit's suggestion, or else where it is. NaN if it has no place."""
        suggested = proposals(self.labels, self.reviewed.base.ranking, row)[column]
        return suggested if np.isfinite(suggested).all() else self.labels.points[row, column]

    def offers(self, row: int) -> dict[int, NDArray[np.float64]]:
        """Where accepting puts each of an item's points that look wrong or, after a transfer, are estimates."""
        return {column: self.proposal(row, column) for column in np.flatnonzero(self.queue.pressing(row)).tolist()}

    def part(self, row: int, column: int) -> dict[int, NDArray[np.float64]]:
        """The `offers` of the part that slipped with this point: those that lead back in much the same way."""
        slipped = {c: p for c, p in self.offers(row).items() if self.queue.reason(row, c) == Reason.PART_SLIPPED}
        if column not in slipped:
            return {}
        points, old = self.labels.points[row], self.reviewed.base.old_points[row]
        shifts = {c: point - (old[c] if (point == points[c]).all() else points[c]) for c, point in slipped.items()}
        reach = np.linalg.norm(shifts[column]) / 2
        return {c: point for c, point in slipped.items() if np.linalg.norm(shifts[c] - shifts[column]) <= reach}

    def other_marks(self, row: int, column: int) -> dict[str, NDArray[np.float64]]:
        """Where the item's other markups have this landmark, by rater and trial."""
        items, placed = self.labels.items, np.isfinite(self.labels.points[:, column, 0])
        rows = [other for other in self._markups.get(items[row].id, ()) if other != row and placed[other]]
        return {" ".join(filter(None, items[other].key[1:])): self.labels.points[other, column] for other in rows}

    def may_delete(self) -> bool:
        """A scan has one object, and a run at least one."""
        return self.labels.dimension == 2 and len(self.labels) > len(self.reviewed.objects.deleted) + 1

    def neighbours(self, row: int) -> list[int]:
        """The objects that the item's rater has on its photo, itself among them."""
        objects = self.reviewed.objects
        return [other for other in objects.finder.beside(row) if not objects.is_deleted(other)]

    def item(self, row: int) -> Item | None:
        """That of any row, those of the empty photos included."""
        objects = self.reviewed.objects
        return objects.item(row) if -len(objects.empty_photos) <= row < len(self.labels) else None

    def counts(self) -> dict[str, Any]:
        """Those of the result, which is copied only if an object is deleted."""
        result = replace(self.reviewed.base, labels=self.labels)
        return (selected(result, self.reviewed.remaining()) if self.reviewed.objects.deleted else result).counts()

    def length(self, value: float) -> str:
        return number(value) + self.unit

    def decide(self, action: str, row: int, column: int, position: NDArray[np.float64] | None = None) -> Decision:
        return self.decide_together(action, row, {column: position})[0]

    def decide_together(
        self, action: str, row: int, positions: Mapping[int, NDArray[np.float64] | None]
    ) -> list[Decision]:
        """Decide points of one item in one action. Return once that is on the disk and the item is solved again."""
        decisions = as_one_action([self.reviewed.draft(action, row, *place) for place in positions.items()])
        self._record(row, decisions)
        return decisions

    def delete(self, row: int) -> int:
        return self._record(row, [self.reviewed.draft("delete", row, None)])

    def add_object(self, beside: int, box: Point, object_class: str) -> int:
        """Add an object with no points to the photo of a row, and return its own."""
        return self._record(beside, [self.reviewed.draft_object(beside, box, object_class)])

    def undo(self) -> tuple[int, int | None] | None:
        """Take back the newest action that holds, and say which point was its first; none for a whole object."""
        if (latest := self.reviewed.latest()) is None:
            return None
        row, held = latest
        self._record(row, [self.reviewed.draft("undo", row, column, undoes=d.id) for column, d in held.items()])
        self.undone.append((row, [column for column in held if column is not None]))
        return row, next(iter(held))

    def _record(self, row: int, decisions: list[Decision]) -> int:
        append_log(self.folder, decisions)
        row = self.reviewed.add(row, *decisions)
        self.changes[row] += 1
        if row == len(self.queue.doubt):
            self.queue = self._new_queue()
        self.queue.update(row)
        self.changed = self.unsaved = True
        self.last_change = time.monotonic()
        return row

    def snapshot(self) -> Result:
        """What `save` is to write. Decisions that come later leave it alone, so it can be saved in another thread."""
        self.unsaved = False
        return self.reviewed.result()

    def catch_up(self) -> Result:
        """Write everything that decisions change: the exports and the report too."""
        return self.save(self.snapshot(), products=True)

    def save(self, result: Result, products: bool = False) -> Result:
        return self._saver.save(self.reviewed.base, result, products)

    def typical(self, row: int, column: int) -> int | None:
        """Another item of the class that has this landmark, lies near the mean shape and is in little doubt."""
        item = self.labels.items[row]
        return self._typical.example(item.object_class, column, other_than=item.id)

    @cached_property
    def _markups(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, item in enumerate(self.labels.items):
            rows[item.id].append(row)
        return rows
