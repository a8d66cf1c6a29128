"""A job's result in memory: what the run folder and the report are made from."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from facekit.io.runs.long_table import axes, long_table
from facekit.judge.reasons import FAULTS, KEPT, Reason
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

    @cached_property
    def unchecked(self) -> NDArray[np.bool_]:
        """(N, L) True for the labels on which the job has no opinion."""
        return np.isfinite(self.score) & (self.reason == Reason.UNCHECKED)

    @cached_property
    def checked(self) -> NDArray[np.bool_]:
        """(N, L) True for the labels that the job judged."""
        return np.isfinite(self.score) & ~self.unchecked

    @cached_property
    def kept(self) -> NDArray[np.bool_]:
        """(N, L) True for the labels that stand out and may well be right, so that a person should look."""
        return np.isfinite(self.score) & np.isin(self.reason, KEPT)

    @cached_property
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
        ranking: What an audit or a correction found, before any review.
        tables: More tables, each stored as NAME.csv.
    """

    folder: Path
    labels: LabelSet
    old_points: NDArray[np.float64]
    summary: Mapping[str, Any]
    ranking: Suspects | None = None
    tables: Mapping[str, DataFrame] = field(default_factory=dict)

    @property
    def suspects(self) -> DataFrame | None:
        """The table of suspects.csv: each label that was judged, worst first. A transfer has none."""
        if (found := self.ranking) is None:
            return None
        columns = {"score": found.score, "reason": found.reason.astype(str)} | axes("suggested_", found.suggested)
        table = long_table(self.labels, columns)[np.isfinite(found.score).ravel()]
        return table.sort_values("score", ascending=False, kind="stable", ignore_index=True)

    @property
    def open_faults(self) -> NDArray[np.bool_]:
        """(N, L) the labels that still look wrong: neither the job nor a person has dealt with them."""
        return self._undecided("wrong") & ~self.repaired

    @property
    def repaired(self) -> NDArray[np.bool_]:
        """(N, L) the wrong labels that the job moved, and that no person has looked at."""
        return self._undecided("wrong") & (self.labels.points != self.old_points).any(-1)

    def counts(self) -> dict[str, Any]:
        """The counts of summary.json that decisions change. The page, the terminal and the report show the same."""
        counts: dict[str, Any] = {"points": self.labels.count_statuses()}
        if self.ranking is not None:
            masks = {"suspects": self._undecided("wrong"), "repaired": self.repaired}
            masks |= {kind: self._undecided(kind) for kind in ("kept", "unchecked")}
            counts |= {name: int(mask.sum()) for name, mask in masks.items()}
        return counts

    def counted(self) -> Result:
        """The result with `counts` in its summary."""
        return replace(self, summary={**self.summary, "counts": {**self.summary.get("counts", {}), **self.counts()}})

    def describe(self) -> str:
        """A few lines for the terminal. The last one is the finding."""
        counts = self.counts()
        points = ", ".join(f"{count:,} {status}" for status, count in counts["points"].items() if count)
        items, landmarks = _counted(len(self.labels), "item"), _counted(len(self.labels.scheme), "landmark")
        lines = [f"{items} with {landmarks}: {points or 'no points'}."]
        lines += [f"Warning: {warning}" for warning in self.summary["warnings"]]
        if self.summary.get("settings", {}).get("anonymous"):
            lines.append("Only report.html is anonymous: the folder's other files hold names, paths and faces.")
        lines.append(f"To go through the most doubtful points: facekit review {quoted(self.folder)}")
        findings = self._findings(counts)
        if flagged := len(self.summary["flagged"]):
            findings.append(f"{_counted(flagged, 'item is', 'items are')} flagged as a whole")
        return "\n".join([*lines, f"{'; '.join(findings)}. Open {self.folder / 'report.html'}"])

    def _findings(self, counts: Mapping[str, Any]) -> list[str]:
        decided = counts["points"]["reviewed"]
        reviewed = [f"{_counted(decided, 'point was', 'points were')} reviewed"] if decided else []
        for what in ("added", "deleted"):
            if count := self.summary.get("review", {}).get(what):
                reviewed.append(f"{_counted(count, 'object')} {_was(count)} {what}")
        if self.ranking is None:
            return [f"{_counted(counts['points']['estimated'], 'point is', 'points are')} estimated", *reviewed]
        checked = int(self.ranking.checked.sum())
        if not checked:
            return [f"None of the {_counted(int(self.ranking.unchecked.sum()), 'label')} could be checked", *reviewed]
        wrong, of = counts["suspects"] - counts["repaired"], _counted(checked, "checked label")
        findings = [f"{wrong:,} of {of} look{'s' * (wrong == 1)} wrong"]
        if counts["repaired"]:
            findings = [f"{counts['repaired']:,} of {of} looked wrong and {_was(counts['repaired'])} moved"]
            findings += [f"{_counted(wrong, 'more looks', 'more look')} wrong"] * bool(wrong)
        if kept := counts["kept"]:
            findings.append(f"{_counted(kept, 'unusual one is', 'unusual ones are')} listed for a person")
        if unchecked := counts["unchecked"]:
            findings.append(f"{_counted(unchecked, 'label')} {_was(unchecked)} not checked")
        return findings + reviewed

    def _undecided(self, kind: str) -> NDArray[np.bool_]:
        """(N, L) a mask of `ranking`, without the points that a person has decided."""
        return (self.labels.status < Status.REVIEWED) & (self.ranking is not None and getattr(self.ranking, kind))


def quoted(path: Path) -> str:
    """A path as a word of a command."""
    return shlex.quote(str(path)) if os.name == "posix" else f'"{path}"'


def _was(count: int) -> str:
    return "was" if count == 1 else "were"


def _counted(count: int, one: str, several: str = "") -> str:
    return f"{count:,} {one if count == 1 else several or one + 's'}"
