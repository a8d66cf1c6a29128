"""A result under a person's decisions. The labels are always a function of the job's own result and the log."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from facekit.io.runs.decisions import Decision, Point, standing
from facekit.io.runs.result import Result
from facekit.io.runs.unreviewed import copied
from facekit.labels import Item, Status, Visibility

if TYPE_CHECKING:
    from facekit.labels.error_model import ErrorModel

DIGESTED_BYTES = 1 << 16


@dataclass(frozen=True)
class Conflict:
    """A decision that is not applied, because the input has changed since it was made."""

    decision: Decision
    cause: str


class Reviewed:
    """The labels of `base` with decisions applied, kept up to date one item at a time.

    Attributes:
        base: The result as the job left it.
        labels: Its arrays change in place.
        applied: For each row, the decision that holds on each of its columns.
        conflicts: For each row, the columns whose latest decision does not fit the input.
        strays: Decisions on items or landmarks that this run does not have.
    """

    def __init__(self, base: Result, log: Iterable[Decision]) -> None:
        self.base = base
        self.labels = copied(base.labels)
        self.applied: dict[int, dict[int, Decision]] = {}
        self.conflicts: dict[int, dict[int, Conflict]] = {}
        self.strays: list[Conflict] = []
        self._standing: defaultdict[int, list[Decision]] = defaultdict(list)
        self._by_key = {item.key: row for row, item in enumerate(base.labels.items)}
        for decision in standing(log):
            if (row := self._find(decision)) is None:
                self.strays.append(Conflict(decision, "this run does not have the item"))
            elif decision.landmark not in self.labels.scheme.index:
                self.strays.append(Conflict(decision, "this run does not have the landmark"))
            else:
                self._standing[row].append(decision)
        for row in self._standing:
            self._settle(row)

    @cached_property
    def model(self) -> ErrorModel:
        from facekit.labels.error_model import ErrorModel

        return ErrorModel.fit(self.base.labels)

    def original(self, row: int, column: int) -> Point | None:
        """The input's position of a point. One that was edited in the run folder's own file counts as input."""
        given = self.base.labels.status[row, column] == Status.GIVEN
        return _point((self.base.labels.points if given else self.base.old_points)[row, column])

    def draft(self, action: str, row: int, column: int, position: NDArray | None = None, undoes: str = "") -> Decision:
        """A decision on this run's point, with the marks by which a later run recognises the same input."""
        item = self.labels.items[row]
        return Decision(
            action,
            item.id,
            self.labels.scheme.names[column],
            position=None if position is None else tuple(map(float, position)),
            original=self.original(row, column),
            rater=item.rater,
            trial=item.trial,
            media=_media_name(item),
            digest=_digest(item.media),
            box=item.box,
            undoes=undoes,
        )

    def add(self, row: int, *decisions: Decision) -> None:
        """Apply more lines of the log to the item that they were drafted for."""
        undone = {decision.undoes for decision in decisions}
        self._standing[row] = [
            d for d in (*self._standing[row], *decisions) if d.action != "undo" and d.id not in undone
        ]
        self._settle(row)

    def latest(self) -> tuple[int, dict[int, Decision]] | None:
        """The row of the newest action that holds, and its decisions by column."""
        places = ((d.time, row, column) for row, held in self.applied.items() for column, d in held.items())
        if (newest := max(places, default=None)) is None:
            return None
        held = self.applied[row := newest[1]]
        return row, {column: d for column, d in held.items() if d.action_id == held[newest[2]].action_id}

    def result(self) -> Result:
        """A copy that later decisions do not change. Its summary counts them, and lists the conflicts."""
        labels = copied(self.labels)
        actions = Counter(decision.action for held in self.applied.values() for decision in held.values())
        conflicts = [conflict for found in self.conflicts.values() for conflict in found.values()] + self.strays
        followed = (labels.status == Status.ESTIMATED) & (labels.points != self.base.labels.points).any(-1)
        summary: dict[str, Any] = dict(self.base.summary)
        summary["review"] = {
            "moved": actions["move"],
            "accepted": actions["accept"],
            "kept": actions["keep"],
            "absent": actions["absent"],
            "solved_again": int(followed.sum()),
            "conflicts": [
                {"item": c.decision.item, "landmark": c.decision.landmark, "cause": c.cause} for c in conflicts
            ],
        }
        return replace(self.base, labels=labels, summary=summary).counted()

    @cached_property
    def _by_media(self) -> dict[tuple[str, str, str], list[int]]:
        rows = defaultdict(list)
        for row, item in enumerate(self.labels.items):
            rows[_media_name(item), item.rater, item.trial].append(row)
        return rows

    def _find(self, decision: Decision) -> int | None:
        """The decision's row. Ids shift when a file gains items, so the photo and the box count for more."""
        row = self._by_key.get((decision.item, decision.rater, decision.trial))
        same_media = self._by_media.get((decision.media, decision.rater, decision.trial), []) if decision.media else []
        fitting = [other for other in same_media if _same_box(self.labels.items[other].box, decision.box)]
        if len(fitting) > 1 and row not in fitting:
            fitting = [other for other in fitting if _digest(self.labels.items[other].media) == decision.digest]
        return fitting[0] if len(fitting) == 1 else row

    def _cause(self, decision: Decision, item: Item, digest: str, old: Point | None) -> str:
        """Why a decision does not fit the input; empty if it does."""
        if decision.position and len(decision.position) != self.labels.dimension:
            return "it was made on another kind of data"
        if decision.position and _same_point(old, decision.position):
            return ""
        if digest != decision.digest if digest and decision.digest else _media_name(item) not in ("", decision.media):
            return "the photo has changed" if self.labels.dimension == 2 else "the scan has changed"
        if not _same_box(item.box, decision.box):
            return "the box has changed"
        agrees = _same_point(old, decision.original) or _same_point(old, decision.position)
        return "" if agrees else "the input label has changed"

    def _settle(self, row: int) -> None:
        base, labels = self.base.labels, self.labels
        item = base.items[row]
        digest = _digest(item.media)
        latest = {base.scheme.index[decision.landmark]: decision for decision in self._standing[row]}
        self.applied[row], self.conflicts[row] = {}, {}
        fixed = np.full_like(base.points[row], np.nan)
        absent = np.zeros(len(fixed), dtype=bool)
        for column, decision in latest.items():
            if cause := self._cause(decision, item, digest, self.original(row, column)):
                self.conflicts[row][column] = Conflict(decision, cause)
            else:
                self.applied[row][column] = decision
                absent[column], fixed[column] = decision.position is None, decision.position or np.nan
        decided, estimated = np.isfinite(fixed[:, 0]), base.status[row] == Status.ESTIMATED
        points = np.where(absent[:, None], np.nan, base.points[row])
        labels.points[row], radii = self.model.solve(points, base.radius90[row], estimated, fixed)
        labels.radius90[row] = np.where(absent, np.nan, radii)
        labels.status[row] = np.select([absent, decided], [Status.ABSENT, Status.REVIEWED], base.status[row])
        added = decided & (base.status[row] >= Status.MISSING)
        labels.visibility[row] = np.select(
            [absent, added], [Visibility.ABSENT, Visibility.VISIBLE], base.visibility[row]
        )


def _point(position: NDArray[np.float64]) -> Point | None:
    return tuple(position.tolist()) if np.isfinite(position).all() else None


def _same_point(one: Point | None, other: Point | None) -> bool:
    if one is None or other is None or len(one) != len(other):
        return one == other
    return max(abs(a - b) for a, b in zip(one, other, strict=True)) <= 1e-9 * max(map(abs, one))


def _same_box(one: Point | None, other: Point | None) -> bool:
    """Formats round boxes to whole pixels, and some hold none."""
    return one is None or other is None or all(abs(a - b) <= 1.5 for a, b in zip(one, other, strict=True))


def _media_name(item: Item) -> str:
    return item.media.name if item.media else ""


def _digest(path: Path | None) -> str:
    """Of a file's length and its two ends, which is quick on any scan; empty where there is no file to read."""
    if path is None or not path.is_file() or not os.access(path, os.R_OK):
        return ""
    with path.open("rb") as file:
        head, length = file.read(DIGESTED_BYTES), file.seek(0, os.SEEK_END)
        file.seek(max(length - DIGESTED_BYTES, 0))
        return hashlib.sha256(head + file.read() + str(length).encode()).hexdigest()[:16]
