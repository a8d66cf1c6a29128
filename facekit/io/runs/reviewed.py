"""A result under a person's decisions. The labels are always a function of the job's own result and the log."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from facekit.io.runs.decisions import Conflict, Decision, Point, standing
from facekit.io.runs.objects import Objects
from facekit.io.runs.recognition import digest, media_name, misfit
from facekit.io.runs.result import Result
from facekit.io.runs.rows import blank, joined, joined_labels, selected
from facekit.io.runs.unreviewed import copied
from facekit.labels import LabelSet, Status, Visibility

if TYPE_CHECKING:
    from facekit.labels.error_model import ErrorModel


class Reviewed:
    """The labels of `base` with decisions applied, kept up to date one item at a time.

    Attributes:
        base: The result as the job left it, and then the added objects with no points.
        labels: Its arrays change in place, until an object comes or goes. A deleted one has only absent points.
        applied: For each row, the decision that holds on each of its columns.
        conflicts: For each row, the columns whose latest decision does not fit the input.
        strays: Decisions on items or landmarks that this run does not have.
    """

    def __init__(self, base: Result, log: Iterable[Decision]) -> None:
        log = list(log)
        self.base, self.labels = base, copied(base.labels)
        self.objects = Objects(base, [decision for decision in log if not decision.landmark])
        self._grow()
        self.applied: dict[int, dict[int, Decision]] = {}
        self.conflicts: dict[int, dict[int, Conflict]] = {}
        self.strays = list(self.objects.strays)
        self._standing: defaultdict[int, list[Decision]] = defaultdict(list)
        self._models: dict[str, ErrorModel] = {}
        for decision in standing(log):
            if not decision.landmark or self.objects.is_gone(decision):
                continue
            if (row := self.objects.row_of(decision)) is None:
                self.strays.append(Conflict(decision, "this run does not have the item"))
            elif decision.landmark not in self.labels.scheme.index:
                self.strays.append(Conflict(decision, "this run does not have the landmark"))
            else:
                self._standing[row].append(decision)
        for row in self._standing.keys() | self.objects.deleted:
            self._settle(row)

    @property
    def flags(self) -> list[dict[str, str]]:
        """The items that the job flagged as a whole."""
        summary = self.base.summary
        return [*summary.get("flagged", ()), *summary.get("review", {}).get("no_longer_flagged", ())]

    def original(self, row: int, column: int) -> Point | None:
        """The input's position of a point. One that was edited in the run folder's own file counts as input."""
        given = self.base.labels.status[row, column] == Status.GIVEN
        position = (self.base.labels.points if given else self.base.old_points)[row, column]
        return tuple(position.tolist()) if np.isfinite(position).all() else None

    def draft(
        self, action: str, row: int, column: int | None, position: NDArray | None = None, undoes: str = ""
    ) -> Decision:
        """A decision on a point or, with no column, on the object; with the marks by which a later run knows it."""
        item = self.objects.item(row)
        decision = Decision(
            action,
            item.id,
            "" if column is None else self.labels.scheme.names[column],
            position=None if position is None else tuple(map(float, position)),
            original=None if column is None else self.original(row, column),
            rater=item.rater,
            trial=item.trial,
            media=media_name(item),
            digest=digest(item.media),
            box=item.box,
            undoes=undoes,
        )
        return self.objects.marked(decision, row) if action == "delete" else decision

    def draft_object(self, beside: int, box: Point, object_class: str) -> Decision:
        """The decision that adds an object to the photo of another, or to an empty one."""
        marks, name = self.draft("absent", beside, None), self.objects.new_id()
        return self.objects.marked(replace(marks, action="add", item=name, box=box, object_class=object_class), beside)

    def add(self, row: int, *decisions: Decision) -> int:
        """Apply the lines of one action to the item that they were drafted for. Returns its row, or the new one."""
        if decisions[0].landmark:
            undone = {decision.undoes for decision in decisions}
            lines = (*self._standing[row], *decisions)
            self._standing[row] = [d for d in lines if d.action != "undo" and d.id not in undone]
        else:
            row = self.objects.apply(decisions[0], row)
            self._grow()
        self._settle(row)
        return row

    def rebase(self, labels: LabelSet, rows: Iterable[int]) -> None:
        """Take other labels as the job's own. They differ from the earlier ones only in the estimates of these rows."""
        self.base = replace(self.base, labels=labels)
        self._models.clear()
        for row in rows:
            self._settle(row)

    def latest(self) -> tuple[int, dict[int | None, Decision]] | None:
        """The row of the newest action that holds, and its decisions by column."""
        lines: list[tuple[int, int | None, Decision]] = [(r, None, d[-1]) for r, d in self.objects.held.items() if d]
        lines += [(row, column, d) for row, held in self.applied.items() for column, d in held.items()]
        if not lines:
            return None
        row, _, newest = max(lines, key=lambda line: (line[2].time, line[0], -1 if line[1] is None else line[1]))
        return row, {column: d for _, column, d in lines if d.action_id == newest.action_id}

    def remaining(self) -> list[int]:
        """The rows that are not deleted."""
        return sorted(set(range(len(self.labels))) - self.objects.deleted)

    def tally(self) -> dict[str, int]:
        """How many decisions of each kind hold."""
        actions = Counter(decision.action for held in self.applied.values() for decision in held.values())
        actions.update(held[-1].action for held in self.objects.held.values() if held)
        names = {"clicked": "click", "moved": "move", "accepted": "accept", "kept": "keep", "absent": "absent"}
        return {name: actions[action] for name, action in (names | {"added": "add", "deleted": "delete"}).items()}

    def result(self) -> Result:
        """A copy that later decisions do not change. Its summary counts them, and lists the conflicts."""
        labels, summary = self.labels, dict[str, Any](self.base.summary)
        conflicts = [conflict for found in self.conflicts.values() for conflict in found.values()] + self.strays
        followed = (labels.status == Status.ESTIMATED) & (labels.points != self.base.labels.points).any(-1)
        settled = self._settled_items()
        summary["flagged"] = [flag for flag in self.flags if flag["item"] not in settled]
        summary["review"] = self.tally() | {
            "solved_again": int(followed.sum()),
            "conflicts": [
                {"item": c.decision.item, "landmark": c.decision.landmark, "cause": c.cause} for c in conflicts
            ],
            "no_longer_flagged": [flag for flag in self.flags if flag["item"] in settled],
        }
        result = selected(replace(self.base, labels=labels, summary=summary), self.remaining())
        summary["counts"] = {**summary.get("counts", {}), "items": len(result.labels)}
        if classes := summary.get("classes"):
            sizes = Counter(item.object_class for item in result.labels.items if not item.crowd)
            summary["classes"] = {name: entry | {"items": sizes[name]} for name, entry in classes.items()}
        return result.counted()

    def _settled_items(self) -> set[str]:
        """The ids of the items that are deleted, or that a person has worked on until no point of them waits."""
        labels, ranking = self.labels, self.base.ranking
        named = labels.status == Status.ESTIMATED if ranking is None else ranking.wrong | ranking.kept
        waiting = np.flatnonzero((named & (labels.status < Status.REVIEWED)).any(1))
        touched = self.objects.deleted | {row for row, held in self.applied.items() if held}
        return {labels.items[row].id for row in touched} - {labels.items[row].id for row in waiting}

    def _grow(self) -> None:
        if items := self.objects.finder.items[len(self.labels) :]:
            more = blank(self.base, items)
            self.base, self.labels = joined(self.base, more), joined_labels(self.labels, more.labels)
        self.labels = self.objects.with_empty_photos(self.labels)

    def _model_of(self, row: int) -> ErrorModel:
        """Classes that share a landmark's name need not share a shape."""
        labels, name = self.base.labels, self.base.labels.items[row].object_class
        if name not in self._models:
            from facekit.labels.error_model import ErrorModel

            self._models[name] = ErrorModel.fit(labels.select([item.object_class == name for item in labels.items]))
        return self._models[name]

    def _is_spent(self, decision: Decision, row: int, column: int) -> bool:
        """A click that has become the input of a later job is a label like any other, which that job may move."""
        if decision.action != "click" or not (original := self.original(row, column)):
            return False
        status = self.base.labels.status[row, column]
        return bool(status == Status.CORRECTED or (status == Status.GIVEN and original == decision.position))

    def _settle(self, row: int) -> None:
        base, labels, deleted = self.base.labels, self.labels, self.objects.is_deleted(row)
        latest = {base.scheme.index[decision.landmark]: decision for decision in self._standing[row] if not deleted}
        self.applied[row], self.conflicts[row] = {}, {}
        fixed, absent = np.full_like(base.points[row], np.nan), np.full(len(base.scheme), deleted)
        for column, decision in latest.items():
            if self._is_spent(decision, row, column):
                continue
            if cause := misfit(decision, base.items[row], self.original(row, column), base.dimension):
                self.conflicts[row][column] = Conflict(decision, cause)
            else:
                self.applied[row][column] = decision
                absent[column], fixed[column] = decision.position is None, decision.position or np.nan
        decided, estimated = np.isfinite(fixed[:, 0]), base.status[row] == Status.ESTIMATED
        points, radii = np.where(absent[:, None], np.nan, base.points[row]), base.radius90[row]
        if (estimated & ~decided).any() and decided.any():
            points, radii = self._model_of(row).solve(points, radii, estimated, fixed)
        labels.points[row] = np.where(decided[:, None], fixed, points)
        labels.radius90[row] = np.where(absent | decided, np.nan, radii)
        labels.status[row] = np.select([absent, decided], [Status.ABSENT, Status.REVIEWED], base.status[row])
        labels.status[row, [column for column, d in self.applied[row].items() if d.action == "click"]] = Status.GIVEN
        added = decided & (base.status[row] >= Status.MISSING)
        labels.visibility[row] = np.select(
            [absent, added], [Visibility.ABSENT, Visibility.VISIBLE], base.visibility[row]
        )
