"""A job's result in memory: what the run folder and the report are made from."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from facekit.judge.reasons import FAULTS, Reason
from facekit.labels import LabelSet, Status

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Suspects:
    """How doubtful each placed point is.

    Attributes:
        score: (N, L) higher is worse.
        reason: (N, L) of str; "ok" where nothing stands out.
        suggested: (N, L, D) where the point lies if its label is wrong.
    """

    score: NDArray[np.float64]
    reason: NDArray[np.object_]
    suggested: NDArray[np.float64]

    @property
    def unchecked(self) -> NDArray[np.bool_]:
        """(N, L) True for the labels on which the job has no opinion."""
        return np.isfinite(self.score) & (self.reason == Reason.UNCHECKED)

    @property
    def wrong(self) -> NDArray[np.bool_]:
        """(N, L) True where the job names a fault."""
        return np.isfinite(self.score) & np.isin(self.reason, FAULTS)


@dataclass(frozen=True)
class Result:
    """What a job found.

    Attributes:
        labels: The labels after the job.
        old_points: (N, L, D) the positions that came in, in the order of `labels`.
        summary: The content of summary.json.
        tables: More tables, each stored as NAME.csv.
    """

    folder: Path
    labels: LabelSet
    old_points: NDArray[np.float64]
    summary: Mapping[str, Any]
    ranking: Suspects | None = None
    tables: Mapping[str, "DataFrame"] = field(default_factory=dict)

    def describe(self) -> str:
        """A few lines for the terminal."""
        counts = self.summary["counts"]
        points = ", ".join(f"{count:,} {status}" for status, count in counts["points"].items() if count)
        items, landmarks = _counted(counts["items"], "item"), _counted(counts["landmarks"], "landmark")
        lines = [f"{items} with {landmarks}: {points or 'no points'}."]
        if self.ranking is not None:
            undecided = self.labels.placed & (self.labels.status != Status.REVIEWED)
            wrong = _counted(int((self.ranking.wrong & undecided).sum()), "point looks", "points look")
            lines.append(f"{wrong} wrong; suspects.csv ranks them all.")
        if flagged := len(self.summary["flagged"]):
            lines.append(f"{_counted(flagged, 'item is', 'items are')} flagged as a whole; summary.json says why.")
        lines += [f"Warning: {warning}" for warning in self.summary["warnings"]]
        if self.summary.get("settings", {}).get("anonymous"):
            lines.append("Only report.html is anonymous: the folder's other files hold names, paths and faces.")
        review = f"To go through the most doubtful points: facekit review {quoted(self.folder)}"
        return "\n".join([*lines, f"Open {self.folder / 'report.html'}", review])


def quoted(path: Path) -> str:
    """A path as a word of a command."""
    return shlex.quote(str(path)) if os.name == "posix" else f'"{path}"'


def _counted(count: int, one: str, several: str = "") -> str:
    return f"{count:,} {one if count == 1 else several or one + 's'}"
