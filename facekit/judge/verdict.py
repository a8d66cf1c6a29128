"""What the judge is asked for, and what it answers. Positions and lengths are in each item's own frame and units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from facekit.judge.findings import Findings
from facekit.judge.reasons import FAULTS


@dataclass(frozen=True)
class Policy:
    """Which labels may move, and what the user knows of them.

    Attributes:
        denoise: Move sound labels too, each to its posterior mean.
        movable: (N, L) the labels that may move at all; by default every one.
        groups: Each item's group. A difference between groups is no error, and denoising keeps each group's mean.
        precision: The labels' mean error in their own units, to be used in place of the one found in the data.
    """

    denoise: bool = False
    movable: NDArray[np.bool_] | None = None
    groups: Sequence[str] | None = None
    precision: float | None = None
    seed: int = 0

    def select(self, rows: NDArray[np.bool_]) -> Policy:
        """For the items of a mask (N,)."""
        movable = None if self.movable is None else self.movable[rows]
        return replace(self, movable=movable, groups=self.groups and list(compress(self.groups, rows)))


@dataclass(frozen=True)
class Verdict(Findings):
    """An opinion on every placed label, in the data's own scheme. Entries of other points mean nothing.

    Attributes:
        corrected: (N, L, D) where `correct` puts each point: exactly the label where that is left alone.
        suggested: (N, L, D) where the point lies if its label is wrong.
        radius90: (N, L) around `corrected`.
        score: (N, L) higher is more likely wrong; comparable across items and landmarks.
        reason: (N, L) of `Reason`.
        noise: (L,) mean error of the labels that are not slips; NaN where it cannot be told.
    """

    corrected: NDArray[np.float64]
    suggested: NDArray[np.float64]
    radius90: NDArray[np.float64]
    score: NDArray[np.float64]
    reason: NDArray[np.object_]
    noise: NDArray[np.float64]


def faults_first(score: NDArray[np.float64], reason: NDArray[np.object_]) -> NDArray[np.float64]:
    """Raise the scores (N, L) of all faults by as much as it takes to rank them above every other label."""
    wrong = np.isin(reason, FAULTS)
    overlap = score[~wrong].max(initial=0) - score[wrong].min(initial=np.inf)
    return score + wrong * (overlap + 0.01 if overlap >= 0 else 0)
