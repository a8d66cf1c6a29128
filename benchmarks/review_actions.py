"""How many actions put the worst items of an audit right.

    python benchmarks/review_actions.py RUN TRUTH

RUN is not changed. A simulated reviewer goes through the page's own logic. On each item they look at the preview and
accept all suggestions if that brings the item nearer the truth. Then they drag each point that is still too far off.
"""

import argparse
import json
import shutil
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from facekit.io.formats import read_labels
from facekit.labels import LabelSet
from facekit.metrics.errors import aligned, error_unit, matching_rows
from facekit.review.session import Session
from facekit.review.tab import Tab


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
    parser.add_argument("run", type=Path)
    parser.add_argument("truth", type=Path)
    parser.add_argument("--items", type=int, default=10)
    parser.add_argument("--tolerance", type=float, default=5, help="in percent of face size, or in a scan's units")
    arguments = parser.parse_args()
    truth = read_labels(arguments.truth)
    for by_truth in (False, True):
        with TemporaryDirectory(dir=arguments.run.resolve().parent) as copy:  # Its paths to the media are relative.
            shutil.copytree(arguments.run, copy, dirs_exist_ok=True)
            figures = put_right(Session(Path(copy)), truth, arguments.items, arguments.tolerance, by_truth)
        print("largest errors" if by_truth else "head of the queue", json.dumps(figures))
