"""One run folder under review: what every tab shares."""

import time
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from facekit.io.digests import file_digest
from facekit.io.run_folder import LABELS, read_written, write_points, write_summary
from facekit.io.runs.decisions import Decision, append_log, read_log
from facekit.io.runs.moving import amend_result
from facekit.io.runs.result import Result
from facekit.io.runs.reviewed import Reviewed
from facekit.io.runs.unreviewed import UNREVIEWED, without_decisions, write_unreviewed
from facekit.io.runs.work_folder import drafting
from facekit.report.doubt import proposals
from facekit.review.products import write_products
from facekit.review.queue import Queue

TYPICAL_CANDIDATES = 300


class Session:
    """Decides points, and keeps the folder's files up to date. The caller is the folder's `sole_writer`.

    Attributes:
        changed: The folder has had decisions, so its report may be out of date.
        unsaved: The labels' file may lack decisions that the log holds.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        written, log = read_written(folder), read_log(folder)
        self._versions, self._file = [written.labels], folder / LABELS[written.labels.dimension]
        self._digests = [file_digest(self._file)]
        self.reviewed = Reviewed(replace(written, labels=without_decisions(written.labels, folder)), log)
        self.labels, self.queue = self.reviewed.labels, Queue(self.reviewed)
        self.changed = self.unsaved = bool(log) or (folder / UNREVIEWED).exists()
        self.last_change = time.monotonic()

    def proposal(self, row: int, column: int) -> NDArray[np.float64]:
        """(D,) where accepting puts a point: at the audit's suggestion, or else where it is. NaN if it has no place."""
        suggested = proposals(self.labels, self.reviewed.base.ranking, row)[column]
        return suggested if np.isfinite(suggested).all() else self.labels.points[row, column]

    def decide(self, action: str, row: int, column: int, position: NDArray[np.float64] | None = None) -> Decision:
        """Return once the decision is on the disk and the item is solved again."""
        self._record(row, decision := self.reviewed.draft(action, row, column, position))
        return decision

    def undo(self) -> tuple[int, int] | None:
        """Take back the newest decision that holds, and say which point it was on."""
        if place := self.reviewed.latest():
            row, column = place
            self._record(row, self.reviewed.draft("undo", row, column, undoes=self.reviewed.applied[row][column].id))
        return place

    def _record(self, row: int, decision: Decision) -> None:
        append_log(self.folder, [decision])
        self.reviewed.add(row, decision)
        self.queue.update(row)
        self.changed = self.unsaved = True
        self.last_change = time.monotonic()

    def snapshot(self) -> Result:
        """What `save` is to write. Decisions that come later leave it alone, so it can be saved in another thread."""
        self.unsaved = False
        return self.reviewed.result()

    def catch_up(self) -> Result:
        """Write everything that decisions change: the exports and the report too."""
        return self.save(self.snapshot(), products=True)

    def save(self, result: Result, products: bool = False) -> Result:
        """Replace the files that decisions change, each at once. A kill between two of them loses nothing."""
        with drafting(self.folder) as draft:
            if products:
                result = write_products(result, draft)
            self._versions.append(result.labels)
            write_unreviewed(self.reviewed.base.labels, self._versions, draft)
            write_points(result, draft)
            write_summary(result.summary, draft)
            if file_digest(self._file) not in self._digests:
                raise OSError(
                    f"{self._file} was edited meanwhile, and is left alone. Start the review again to merge both."
                )
            self._digests.append(file_digest(draft / self._file.name))
            amend_result(self.folder, draft, self._file.name)
        self._versions, self._digests = [result.labels], self._digests[-1:]
        return result

    def typical(self, row: int, column: int) -> int | None:
        """Another item that has this landmark, lies near the mean shape and is in little doubt."""
        placed, own = self.reviewed.base.labels.placed[:, column], self.labels.items[row].id
        rows = (*self._typical_rows, *np.flatnonzero(placed)[:TYPICAL_CANDIDATES].tolist())
        return next((other for other in rows if placed[other] and self.labels.items[other].id != own), None)

    @cached_property
    def _typical_rows(self) -> list[int]:
        calm = np.argsort(np.nan_to_num(self.queue.doubt).max(1), kind="stable")[: len(self.labels) // 2 + 1]
        rows = [row for row in calm.tolist() if self.labels.items[row].media][:TYPICAL_CANDIDATES]
        return sorted(rows, key=lambda row: self.reviewed.model.misfit(self.reviewed.base.labels.points[row]))
