"""How many actions put the worst items of an audit right.

    python benchmarks/review_actions.py DATA TRUTH

DATA is the folder of an audit, which is not changed, or labels on photos. Those are audited against a stand-in for a
detector: the truth with smooth noise. A simulated reviewer goes through the page's own logic.
On each item they look at the preview, drag each point that it leaves too far off, and accept all the suggestions if
that brings the item nearer the truth.
"""

import argparse
import json
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

import facekit
from facekit.io.formats import read_labels
from facekit.io.label_formats.coco import write_coco
from facekit.io.run_folder import is_run_folder
from facekit.labels import LabelSet
from facekit.metrics.errors import aligned, error_unit, face_size, matching_rows
from facekit.review.session import Session
from facekit.review.tab import Tab


def noisy(truth: LabelSet) -> LabelSet:
    """Points that are 1.8% of their item's size off on average, mostly in the same way as their neighbours."""
    rng, points, size = np.random.default_rng(0), truth.points, face_size(truth.points)[:, None, None]
    weights = np.nan_to_num(
        np.exp(-0.5 * np.square((points[:, None] - points[:, :, None]) / (0.15 * size[..., None])).sum(-1))
    )
    shared = weights @ rng.normal(size=points.shape) / np.linalg.norm(weights, axis=-1, keepdims=True)
    return replace(truth, points=points + size * (0.013 * shared + 0.006 * rng.normal(size=points.shape)))


def put_right(session: Session, truth: LabelSet, count: int, tolerance: float, by_truth: bool) -> dict:
    """The worst items are the first of the queue or, `by_truth`, those with the largest mean error."""
    true, unit = aligned(truth, session.labels), error_unit(truth)[matching_rows(truth, session.labels)]
    tab, actions = Tab(session), Counter[str]()

    def errors(row: int, points: NDArray | None = None) -> NDArray:
        points = session.labels.points[row] if points is None else points
        return np.nan_to_num(np.linalg.norm(points - true[row], axis=-1) / unit[row])

    before = np.array([errors(row).mean() for row in range(len(true))])
    rows = np.argsort(-before) if by_truth else [entry.row for entry in session.queue.head(tab.filter, count)[0]]
    for row in map(int, rows[:count]):
        if tab.row != row:
            tab.go(row, session.queue.worst_of(row))
            actions["choices of an item"] += 1
        preview, offers = session.labels.points[row].copy(), session.offers(row)
        preview[list(offers)] = np.reshape(list(offers.values()), (-1, truth.dimension))
        actions["previews"] += 1
        accept = errors(row, preview).mean() < before[row]
        for column in np.flatnonzero(errors(row, preview if accept else None) > tolerance).tolist():
            tab.place(column, true[row, column], tab.seen, tab.column)
            actions["drags"] += 1
        if accept:
            tab.command("shift+a", tab.seen, tab.column)
            actions["accept all"] += 1
    after = np.array([errors(int(row)) for row in rows[:count]])
    figures = {"before": before[rows[:count]].mean(), "after": after.mean(), "largest after": after.max()}
    return {"actions": actions.total(), **actions, "error": {name: round(one, 2) for name, one in figures.items()}}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("truth", type=Path)
    parser.add_argument("--items", type=int, default=10)
    parser.add_argument("--tolerance", type=float, default=5, help="in percent of face size, or in a scan's units")
    arguments = parser.parse_args()
    truth, run = read_labels(arguments.truth), arguments.data
    with TemporaryDirectory() as work:
        if not is_run_folder(run):
            write_coco(noisy(truth), detector := Path(work, "detector.json"))
            run = facekit.audit(run, Path(work, "run"), predictions=str(detector)).folder
        for name, by_truth in (("head of the queue", False), ("largest errors", True)):
            session = Session(shutil.copytree(run, Path(work, name)))
            print(name, json.dumps(put_right(session, truth, arguments.items, arguments.tolerance, by_truth)))
