"""Where the report and the review page look at an item from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def framing(points: Floats) -> tuple[Floats, float]:
    """The centre and the side of a square that shows points (P, D), at least one of them finite, with a margin."""
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    centre = (low + high) / 2
    return centre, float(
        max(1.35 * (high - low).max(), 2.1 * np.nanmax(np.linalg.norm(points - centre, axis=1)))
    ) or 100.0


@dataclass(frozen=True)
class Camera:
    """A parallel projection onto a square picture whose side spans `span` in the item's units."""

    centre: Floats
    axes: Floats
    span: float
    side: int

    def project(self, points: Floats) -> Floats:
        """(..., D) column, row and, for scans, height towards the viewer, all in pixels."""
        seen = (points - self.centre) @ self.axes.T * (self.side / self.span)
        seen[..., :2] += self.side / 2
        return seen
