"""A job's result in memory: what the run folder and the report are made from."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from facekit.io.runs.long_table import axes, long_table
from facekit.io.runs.surfaces import FITS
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

    def select(self, rows: Sequence[int]) -> Suspects:
        """Some of the rows. The masks come along, since they are slow to work out again."""
        part = Suspects(self.score[rows], self.reason[rows], self.suggested[rows])
        vars(part).update({name: values[rows] for name, values in vars(self).items() if name not in vars(part)})
        return part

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
            masks |= {"checked": self.ranking.checked}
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
            lines.append("Only report.html is anonymous: the folder's other files hold names, paths and shapes.")
        if len(self.labels.scheme):
            lines.append(f"To go through the most doubtful points: facekit review {quoted(self.folder)}")
        found = [*findings(counts), *self._reviewed(counts)]
        if (fits := self.tables.get(FITS)) is not None:
            found = [f"{_counted(len(fits), 'scan')} are mapped", *found[not counts["points"]["estimated"] :]]
        if flagged := len(self.summary["flagged"]):
            found.append(f"{_counted(flagged, 'item is', 'items are')} flagged as a whole")
        return "\n".join([*lines, f"{'; '.join(found)}. Open {self.folder / 'report.html'}"])

    def _reviewed(self, counts: Mapping[str, Any]) -> list[str]:
        review = self.summary.get("review", {})
        done = [(counts["points"]["reviewed"], "point", "reviewed")]
        done += [(review.get(what), "object", what) for what in ("added", "deleted")]
        return [f"{_counted(count, noun)} {_was(count)} {what}" for count, noun, what in done if count]

    def _undecided(self, kind: str) -> NDArray[np.bool_]:
        """(N, L) a mask of `ranking`, without the points that a person has decided."""
        return (self.labels.status < Status.REVIEWED) & (self.ranking is not None and getattr(self.ranking, kind))


def findings(counts: Mapping[str, Any]) -> list[str]:
    """`Result.counts` in words, for the terminal and the review page."""
    if "checked" not in counts:
        return [f"{_counted(counts['points']['estimated'], 'point is', 'points are')} estimated"]
    if not counts["checked"]:
        return [f"None of the {_counted(counts['unchecked'], 'label')} could be checked"]
    wrong, of = counts["suspects"] - counts["repaired"], _counted(counts["checked"], "checked label")
    found = [f"{wrong:,} of {of} look{'s' * (wrong == 1)} wrong"]
    if counts["repaired"]:
        found = [f"{counts['repaired']:,} of {of} looked wrong and {_was(counts['repaired'])} moved"]
        found += [f"{_counted(wrong, 'more looks', 'more look')} wrong"] * bool(wrong)
    if kept := counts["kept"]:
        found.append(f"{_counted(kept, 'unusual one is', 'unusual ones are')} listed for a person")
    if unchecked := counts["unchecked"]:
        found.append(f"{_counted(unchecked, 'label')} {_was(unchecked)} not checked")
    return found


def quoted(path: Path) -> str:
    """A path as a word of a command."""
    return shlex.quote(str(path)) if os.name == "posix" else f'"{path}"'


def _was(count: int) -> str:
    return "was" if count == 1 else "were"


def _counted(count: int, one: str, several: str = "") -> str:
    return f"{count:,} {one if count == 1 else several or one + 's'}"
