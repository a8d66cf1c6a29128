"""Results without media, and the words of their reports."""

import re
import tempfile
from dataclasses import replace
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd

from facekit.io.runs.result import Result, Suspects
from facekit.judge.reasons import Reason
from facekit.labels import Item, LabelSet, Scheme, Status
from facekit.report.page import write_report
from tests.jobs.test_shared_landmarks import MEAN, NAMES
from tests.pages import summary


def html(result, **options):
    with tempfile.TemporaryDirectory() as folder:
        write_report(result, Path(folder) / "report.html", **options)
        return (Path(folder) / "report.html").read_text("utf-8")


def text(result, **options):
    """The page's words, with a bar after each cell and heading."""
    page = re.sub(r"</(td|th|h\d)>", " | ", html(result, **options).partition("<body>")[2])
    return " ".join(unescape(re.sub(r"<[^>]*>", "", page)).split())


def judged(job="audit", count=10, reasons=None, denoise=False, noise=1.0, **entries):
    """Heads of 21 points. `reasons` maps (row, column) to (reason, score); those points are 15 off."""
    points = MEAN + np.random.default_rng(0).normal(0, 2, (count, *MEAN.shape))
    items = [Item(f"s{n}", rater="AB"[n % 2]) for n in range(count)]
    labels, suggested = LabelSet.build(Scheme(NAMES), items, points), points.copy()
    reason, score = np.full(labels.status.shape, Reason.OK, object), np.ones(labels.status.shape)
    for place, (why, value) in (reasons or {}).items():
        reason[place], score[place] = why, value
        suggested[place] += (0, 15, 0)
    entries = summary(job, labels, settings={"denoise": denoise}, **entries)
    tables = {"noise": pd.DataFrame({"landmark": NAMES, "noise": noise})}
    return Result(Path("run"), labels, points, entries, Suspects(score, reason, suggested), tables)


def moved(result, points):
    """As `correct` would leave it."""
    status = np.where((points != result.labels.points).any(-1), Status.CORRECTED, Status.GIVEN).astype(np.int8)
    return replace(result, labels=replace(result.labels, points=points, status=status))
