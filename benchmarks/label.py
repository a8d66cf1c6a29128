"""Error against clicks for a simulated labeller who starts from bare photos or scans.

    python benchmarks/label.py pelves teeth --keep figures.json --plot clicks.png

On each item the labeller clicks the truth of the point that is furthest off, until every proposal is within a rater's
own error, and then confirms the rest. facekit learns after 1, 2, 4... items, and at the end: before the item that
would pass the budget of clicks. The random orders differ only in which item comes next.
"""

import argparse
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from facekit.io.formats import read_labels
from facekit.jobs.estimator import Estimator, without_files
from facekit.jobs.label import open_labelling
from facekit.jobs.likeness import compare_items
from facekit.labels import LabelSet
from facekit.labels.progress import exact_points, waiting
from facekit.metrics.errors import error_unit
from facekit.options.jobs import LabelOptions
from facekit.review.labelling.session import LabellingSession
from facekit.review.queue import Filter

DATA = Path(os.environ.get("FACEKIT_DATA", "../shared/data"))


class Case(NamedTuple):
    """`tolerance` is a rater's own error. `budget` is the number of items whose points it would click, or a tenth."""

    truth: str
    unit: str
    tolerance: float
    items: int | None = None
    budget: int | None = None


# The faces' and the pelves' raters were measured against other raters. The other sets have one markup each.
CASES = {
    "wings": Case("objects2d/wings/wings.tps", "px", 2),
    "mice": Case("objects2d/mice", "px", 3),
    "faces": Case("faces2d/lfpw_test.truth.json", "% of face size", 2.09, items=200),
    "pelves": Case("scans3d/pelvis/truth.csv", "mm", 3.07, budget=3),
    "teeth": Case("scans3d/teeth/truth.csv", "crown of area 1", 0.015),
}


class Labeller:
    """Works on the page's own session, and waits for each round of learning."""

    def __init__(self, session: LabellingSession, truth: LabelSet, case: Case) -> None:
        self.session, self.case = session, case
        self.estimator = Estimator(without_files(session.labelling.job))
        rows = {item.media.name: row for row, item in enumerate(truth.items)}
        self.truth = truth.select([rows[item.media.name] for item in session.labels.items])
        self.unit = error_unit(self.truth, "face" if "face" in case.unit else "raw")[:, None]
        self.budget = case.budget * len(truth.scheme) if case.budget else int(truth.placed.sum()) // 10

    def errors(self, labels: LabelSet) -> np.ndarray:
        """(N, L) NaN where there is no truth, and infinite where there is no point."""
        gaps = np.linalg.norm(labels.in_scheme(self.truth.scheme).points - self.truth.points, axis=-1) / self.unit
        return np.where(self.truth.placed & np.isnan(gaps), np.inf, gaps)

    def label(self, row: int, most: int) -> int | None:
        """The clicks that an item took; None, with the item left as it was, if it takes more than `most`."""
        session, clicks = self.session, 0
        while (errors := np.nan_to_num(self.errors(session.labels)[row])).max() > self.case.tolerance:
            if clicks == most:
                for _ in range(clicks):
                    session.undo()
                return None
            session.decide("move", row, column := int(errors.argmax()), self.truth.points[row, column])
            clicks += 1
        if offers := session.offers(row):
            session.decide_together("accept", row, offers)
        return clicks

    def learn(self, clicks: int) -> dict[str, float]:
        """Estimate all items that are left, and score the set."""
        session, left = self.session, waiting(self.session.labels).any(1)
        self.estimator.learn(session.labels.keep(session.labels.known))
        asked = exact_points(session.reviewed.base.labels, session.labels).select(left)
        session.take(self.estimator.locate(asked).labels, np.flatnonzero(left).tolist())
        errors = self.errors(session.labels)
        counts = {"clicks": clicks, "items": int((~left).sum()), "not_found": int(np.isinf(errors).any(1).sum())}
        return counts | {"set": mean(errors), "others": mean(errors[left])}

    def curve(self, order: Iterator[int]) -> list[dict[str, float]]:
        rounds, clicks = [], 0
        for count, row in enumerate(order, 1):
            if count == len(self.truth) or (spent := self.label(row, self.budget - clicks)) is None:
                break
            clicks += spent
            if count.bit_count() == 1:
                rounds.append(self.learn(clicks))
        return rounds if rounds[-1]["items"] == count - 1 else [*rounds, self.learn(clicks)]

    def queue(self) -> Iterator[int]:
        self.session.compare(compare_items(self.estimator.job, self.session.labels))
        while True:
            yield self.session.queue.head(Filter(), 1)[0][0].row

    def from_half(self) -> float:
        """The error, on the other half, of a model that learnt the truth of a random half."""
        taught = np.random.default_rng(0).permutation(len(self.truth)) < len(self.truth) // 2
        whole = replace(self.truth, items=self.session.labels.items, classes=self.session.labels.classes)
        labels = whole.keep(taught[:, None] & whole.placed)
        self.estimator.learn(labels)
        return mean(self.errors(self.estimator.locate(labels, ~taught).labels)[~taught])


def mean(errors: np.ndarray) -> float:
    return float(f"{errors[np.isfinite(errors)].mean():.4g}")


@contextmanager
def labeller(case: Case) -> Iterator[Labeller]:
    """On a new folder that holds only the photos or scans."""
    truth = read_labels(DATA / case.truth)
    truth = truth.select(range(case.items or len(truth)))
    with TemporaryDirectory() as scratch:
        (bare := Path(scratch, "bare")).mkdir()
        for item in truth.items:
            item.media.copy_into(bare)
        options = LabelOptions(str(bare), f"{scratch}/run", scheme=[",".join(truth.scheme.names)], progress=False)
        with open_labelling(options, options.out) as labelling:
            yield Labeller(LabellingSession(labelling), truth, case)


def measure(case: Case, orders: int, found: dict) -> Iterator[None]:
    """Add what `found` lacks, and yield after each part."""
    if "queue" not in found:
        with labeller(case) as one:
            found |= {"budget": one.budget, "queue": one.curve(one.queue()), "half": one.from_half(), "random": []}
        yield
    for seed in range(len(found["random"]), orders):
        with labeller(case) as one:
            found["random"].append(one.curve(iter(np.random.default_rng(seed).permutation(len(one.truth)).tolist())))
        yield


def draw(figures: dict[str, dict], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9.6, 5.6), layout="constrained")
    *panels, spare = figure.subplots(2, 3).flat
    for axes, (name, case) in zip(panels, CASES.items(), strict=True):
        if (found := figures.get(name)) is None:
            axes.remove()
            continue
        curves = [
            *(("Random orders", "#d97706", one) for one in found["random"]),
            ("facekit's order", "#0f766e", found["queue"]),
        ]
        for label, colour, rounds in curves:
            axes.plot(*([one[key] for one in rounds] for key in ("clicks", "set")), ".-", color=colour, label=label)
        axes.axhline(found["half"], color="grey", linestyle="--", label="A model learnt from half the set")
        axes.set(title=name.title(), xlabel="Clicks", ylabel=f"Mean error ({case.unit})")
        axes.set(xlim=(0, 1.03 * found["budget"]), ylim=(0, None))
        lines = {line.get_label(): line for line in axes.lines}
    spare.axis("off")
    spare.legend(lines.values(), lines, loc="center", frameon=False)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--orders", type=int, default=3, help="How many random orders to compare with.")
    parser.add_argument("--keep", type=Path, help="A JSON file for the figures. What it holds is not measured again.")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    figures = json.loads(arguments.keep.read_bytes()) if arguments.keep and arguments.keep.exists() else {}
    for name in arguments.sets:
        for _ in measure(CASES[name], arguments.orders, found := figures.setdefault(name, {})):
            if arguments.keep:
                arguments.keep.write_text(json.dumps(figures), "ascii")
        print(f"{name}: {found['budget']} clicks allowed; from half the set {found['half']}")
        for order, rounds in (("queue", found["queue"]), *(("random", one) for one in found["random"])):
            print(f"  {order:6} {rounds[-1]}", flush=True)
    if arguments.plot:
        draw(figures, arguments.plot)
