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
from facekit.labels.progress import exact_points, waiting, with_estimates
from facekit.metrics.errors import error_unit
from facekit.options.jobs import LabelOptions
from facekit.review.labelling.schedule import ITEMS_AT_ONCE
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

    def __init__(self, session: LabellingSession, truth: LabelSet, case: Case, sample: int) -> None:
        self.session, self.case, self.sample = session, case, sample
        self.shuffled = np.random.default_rng(1000).permutation(len(truth))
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

    def learn(self, clicks: int, coming: list[int] | None = None) -> dict[str, float]:
        """Score the set. With `coming`, only those items get proposals, and a sample stands for all that are left."""
        session, left = self.session, waiting(self.session.labels).any(1)
        scored = np.flatnonzero(left)
        if coming is not None:
            scored = self.shuffled[left[self.shuffled]][: self.sample]
        rows = np.union1d(scored, coming or scored)
        self.estimator.learn(session.labels.keep(session.labels.known))
        base = session.reviewed.base.labels
        found = self.estimator.locate(exact_points(base, session.labels).select(rows)).labels
        session.take(found.select(np.searchsorted(rows, coming or rows)), coming or rows.tolist())
        done, others = self.errors(session.labels)[~left], self.errors(with_estimates(base, found, rows))[scored]
        whole = np.average([mean(done), mean(others)], weights=[len(done), left.sum()])
        counts = {"clicks": clicks, "items": len(done), "not_found": int(np.isinf(others).any(1).sum())}
        return counts | {"set": mean(whole), "others": mean(others)}

    def curve(self, order: list[int] | None = None) -> list[dict[str, float]]:
        """In an order of the rows, or else in the queue's."""
        session, rounds, clicks = self.session, [], 0
        if order is None:
            session.compare(compare_items(self.estimator.job, session.labels))
        for done in range(len(self.truth)):
            row = order[done] if order else session.queue.head(Filter(), 1)[0][0].row
            if done == len(self.truth) - 1 or (spent := self.label(row, self.budget - clicks)) is None:
                break
            clicks += spent
            if (count := done + 1).bit_count() == 1:
                coming = order[count : 2 * count] if order else session.queue.upcoming(count + ITEMS_AT_ONCE)
                rounds.append(self.learn(clicks, coming if self.sample else None))
        if rounds[-1]["items"] < done or self.sample:
            rounds = [*(one for one in rounds if one["items"] < done), self.learn(clicks)]
        return rounds

    def from_half(self) -> float:
        """The error, on the other half, of a model that learnt the truth of a random half."""
        taught = np.random.default_rng(0).permutation(len(self.truth)) < len(self.truth) // 2
        whole = replace(self.truth, items=self.session.labels.items, classes=self.session.labels.classes)
        labels = whole.keep(taught[:, None] & whole.placed)
        self.estimator.learn(labels)
        return mean(self.errors(self.estimator.locate(labels, ~taught).labels)[~taught])


def mean(errors: np.ndarray) -> float:
    errors = np.asarray(errors)
    return float(f"{errors[np.isfinite(errors)].mean():.4g}")


@contextmanager
def labeller(case: Case, sample: int) -> Iterator[Labeller]:
    """On a new folder that holds only the photos or scans."""
    truth = read_labels(DATA / case.truth)
    truth = truth.select(range(case.items or len(truth)))
    with TemporaryDirectory() as scratch:
        (bare := Path(scratch, "bare")).mkdir()
        for item in truth.items:
            item.media.copy_into(bare)
        options = LabelOptions(str(bare), f"{scratch}/run", scheme=[",".join(truth.scheme.names)], progress=False)
        with open_labelling(options, options.out) as labelling:
            yield Labeller(LabellingSession(labelling), truth, case, sample)


def measure(case: Case, orders: int, sample: int, found: dict) -> Iterator[None]:
    """Add what `found` lacks, and yield after each part."""
    if "queue" not in found:
        with labeller(case, sample) as one:
            found |= {"budget": one.budget, "queue": one.curve(), "half": one.from_half(), "random": []}
        yield
    for seed in range(len(found["random"]), orders):
        with labeller(case, sample) as one:
            found["random"].append(one.curve(np.random.default_rng(seed).permutation(len(one.truth)).tolist()))
        yield


def draw(figures: dict[str, dict], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((2.7 * len(figures), 3.2), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(figures), squeeze=False)[0], filter(figures.get, CASES), strict=True):
        found = figures[name]
        curves = [("Random order", "#d97706", one) for one in found["random"]]
        for label, colour, rounds in [*curves, ("facekit's order", "#0f766e", found["queue"])]:
            axes.plot(*([one[key] for one in rounds] for key in ("clicks", "set")), ".-", color=colour, label=label)
        axes.axhline(found["half"], color="grey", linestyle="--", label="A model learnt from half the set")
        axes.set(title=name.title(), xlabel="Clicks", ylabel=f"Mean error ({CASES[name].unit})")
        axes.set(xlim=(0, 1.03 * found["budget"]), ylim=(0, None))
    lines = {line.get_label(): line for line in figure.axes[0].lines}
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--orders", type=int, default=3, help="How many random orders to compare with.")
    parser.add_argument("--sample", type=int, default=0, help="Score all rounds but the last on so many items only.")
    parser.add_argument("--keep", type=Path, help="A JSON file for the figures. What it holds is not measured again.")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    figures = json.loads(arguments.keep.read_bytes()) if arguments.keep and arguments.keep.exists() else {}
    for name in arguments.sets:
        for _ in measure(CASES[name], arguments.orders, arguments.sample, found := figures.setdefault(name, {})):
            if arguments.keep:
                arguments.keep.write_text(json.dumps(figures), "ascii")
        print(f"{name}: {found['budget']} clicks allowed; from half the set {found['half']}")
        for order, rounds in (("queue", found["queue"]), *(("random", one) for one in found["random"])):
            print(f"  {order:6} {rounds[-1]}", flush=True)
    if arguments.plot:
        draw(figures, arguments.plot)
