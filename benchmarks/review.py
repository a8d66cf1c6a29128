"""Error against clicks for a simulated reviewer.

    python benchmarks/review.py RUN TRUTH --plot clicks.png

RUN is the folder of a transfer, and is not changed. Each click puts one estimated point on its true position.
The error is the mean over all points that the run estimated, fixed ones included, in percent of face size for photos.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from facekit.io.formats import read_labels
from facekit.io.run_folder import read_result
from facekit.io.runs.result import Result
from facekit.io.runs.reviewed import Reviewed
from facekit.labels import LabelSet, Status
from facekit.metrics.errors import aligned, coverage, error_unit, matching_rows
from facekit.review.queue import Filter, Queue

LAST_SHARE = 0.6


class Reviewer:
    """Fixes points through the page's own queue and solver, without the disk."""

    def __init__(self, result: Result, truth: LabelSet) -> None:
        self.result, self.true = result, aligned(truth, result.labels)
        self.unit = error_unit(truth)[matching_rows(truth, result.labels), None]
        self.open = (result.labels.status == Status.ESTIMATED) & np.isfinite(self.true[..., 0])
        self.clicks = int(LAST_SHARE * self.open.sum())

    def errors(self, points: NDArray, rows: slice | int = slice(None)) -> NDArray:
        return np.where(self.open[rows], np.linalg.norm(points[rows] - self.true[rows], axis=-1) / self.unit[rows], 0)

    def random_order(self, seed: int) -> NDArray:
        return np.random.default_rng(seed).permutation(np.argwhere(self.open))[: self.clicks]

    def queue_order(self, queue: Queue) -> Iterator[tuple[int, int]]:
        for _ in range(self.clicks):
            entry = queue.head(Filter(), 1, ~self.open)[0][0]
            yield entry.row, entry.column

    def without_solving(self, order: NDArray) -> NDArray:
        """The error after 0, 1, 2... clicks."""
        errors = self.errors(self.result.labels.points)
        return (errors.sum() - np.append(0, errors[*order.T].cumsum())) / self.open.sum()

    def with_solving(self, order: NDArray | None) -> tuple[NDArray, float]:
        """As above, following the queue if there is no order; and the radii's coverage when the error has halved."""
        reviewed = Reviewed(self.result, [])
        queue, labels, covered = Queue(reviewed), reviewed.labels, float("nan")
        sums = self.errors(labels.points).sum(1)
        curve = [sums.sum()]
        for row, column in self.queue_order(queue) if order is None else order:
            reviewed.add(row, reviewed.draft("move", row, column, self.true[row, column]))
            queue.update(row)
            sums[row] = self.errors(labels.points, row).sum()
            curve.append(sums.sum())
            if np.isnan(covered) and curve[-1] <= curve[0] / 2:
                covered = coverage(np.linalg.norm(labels.points - self.true, axis=-1), labels.radius90)
        return np.array(curve) / self.open.sum(), covered


def clicks_to_halve(curve: NDArray) -> int | None:
    return int(np.argmax(curve <= curve[0] / 2)) or None


def simulate(result: Result, truth: LabelSet, plot: Path | None) -> dict:
    reviewer = Reviewer(result, truth)
    doubt = np.where(reviewer.open, Queue(Reviewed(result, [])).doubt, -np.inf)
    fixed_order = np.column_stack(np.unravel_index(np.argsort(-doubt, axis=None)[: reviewer.clicks], doubt.shape))
    following, covered = reviewer.with_solving(None)
    curves = {
        "random order": np.mean([reviewer.without_solving(reviewer.random_order(seed)) for seed in range(10)], 0),
        "queue": reviewer.without_solving(fixed_order),
        "random order, solving again": reviewer.with_solving(reviewer.random_order(0))[0],
        "queue, solving again": following,
    }
    if plot:
        draw(curves, len(result.labels), "% of face size" if truth.dimension == 2 else "units", plot)
    distances = np.linalg.norm(result.labels.points - reviewer.true, axis=-1)
    return {
        "points": int(reviewer.open.sum()),
        "error": round(following[0], 3),
        "clicks_to_halve": {name: clicks_to_halve(curve) for name, curve in curves.items()},
        "coverage_at_start": round(coverage(distances, result.labels.radius90), 3),
        "coverage_when_halved": round(covered, 3),
    }


def draw(curves: dict[str, NDArray], items: int, unit: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        colour, line = "#0f766e" if "queue" in name else "#d97706", "-" if "solving" in name else "--"
        axes.plot(np.arange(len(curve)) / items, curve, line, color=colour, label=name)
    axes.axhline(curve[0] / 2, color="grey", linewidth=0.8)
    axes.set(xlabel="Clicks per item", ylabel=f"Mean error ({unit})", xlim=(0, None), ylim=(0, None))
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("truth", type=Path)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    run = read_result(arguments.run)
    figures = simulate(run, read_labels(arguments.truth), arguments.plot)
    print(json.dumps(figures, indent=2))
