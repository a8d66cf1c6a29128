"""What a locator hands back to `transfer`. Positions and lengths are in each item's own frame and units."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from facekit.judge.findings import Findings
from facekit.labels import Scheme


@dataclass(frozen=True)
class Estimate(Findings):
    """Every learnt landmark on every target item.

    Attributes:
        points: (N, L, D) in the order of `scheme`; NaN where the locator has nothing to offer.
        radius90: (N, L).
        hidden: (N, L) True where the point is covered or out of frame.
        stages: Named (N, L, D) positions on the way to `points`, for experiments.
    """

    scheme: Scheme
    points: NDArray[np.float64]
    radius90: NDArray[np.float64]
    hidden: NDArray[np.bool_] | None = None
    stages: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)

    @staticmethod
    def of_nothing(scheme: Scheme) -> Estimate:
        """For photos on which no object was found."""
        return Estimate(scheme, np.empty((0, len(scheme), 2)), np.empty((0, len(scheme))))

    def select(self, rows: NDArray[np.intp]) -> Estimate:
        """The estimate for some items, in the order of `rows`."""
        return replace(
            self,
            points=self.points[rows],
            radius90=self.radius90[rows],
            hidden=None if self.hidden is None else self.hidden[rows],
            stages={name: points[rows] for name, points in self.stages.items()},
            flags={new: self.flags[old] for new, old in enumerate(rows.tolist()) if old in self.flags},
        )
