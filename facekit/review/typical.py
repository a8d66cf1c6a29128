"""An item on which to show where a landmark belongs."""

import numpy as np
from numpy.typing import NDArray

from facekit.labels import LabelSet
from facekit.labels.alignment import align
from facekit.labels.mean_shape import mean_shape

CANDIDATES = 300


class Typical:
    """Prefers the items of a class that are in little doubt (N, L), and of those the nearest to its mean shape."""

    def __init__(self, labels: LabelSet, doubt: NDArray[np.float64]) -> None:
        self.labels, self._worst = labels, np.nan_to_num(doubt).max(1, initial=-np.inf)
        self._ranked: dict[str, list[int]] = {}

    def example(self, name: str, column: int, other_than: str) -> int | None:
        """The row of an item of this class that has the landmark, and not that id."""
        if name not in self._ranked:
            self._ranked[name] = self._rank(name)
        placed, items = self.labels.placed[:, column], self.labels.items
        return next((row for row in self._ranked[name] if placed[row] and items[row].id != other_than), None)

    def _rank(self, name: str) -> list[int]:
        items = self.labels.items
        rows = [row for row in np.argsort(self._worst, kind="stable").tolist() if items[row].object_class == name]
        calm = [row for row in rows[: len(rows) // 2 + 1] if items[row].media][:CANDIDATES]
        if not calm:
            return rows
        own = self.labels.select(calm)
        mean = mean_shape(own)
        gaps = np.square(align(own.points, mean).moved - mean)[:, np.isfinite(mean[:, 0])]
        return [calm[number] for number in np.argsort(gaps.sum((1, 2)), kind="stable")] + rows
