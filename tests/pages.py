"""Run folders and a browser, for the tests of the report, the review page and the decisions."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from facekit.io.run_folder import write_result
from facekit.io.runs.output import Output
from facekit.io.runs.result import Result, Suspects
from facekit.jobs.exports import Exports
from facekit.labels import LabelSet, Scheme, Status
from facekit.options.export import ExportOptions
from facekit.synthetic import make_photos, make_scans

MARKUP = "<b>`${1}`</script>"


@pytest.fixture(scope="module")
def browser(playwright_driver):
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("No chromium on PATH.")
    return playwright_driver.chromium.launch(executable_path=program, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def tab(browser):
    """A page that fails its test on a script error."""
    context, errors = browser.new_context(viewport={"width": 1100, "height": 640}), []
    context.set_default_timeout(90_000)
    context.on("weberror", lambda event: errors.append(event.error.message))
    yield context.new_page()
    context.close()
    assert not errors


def with_markup(labels):
    """Names that a careless page would run: the first landmark's and, for scans, the first item's."""
    first = replace(labels.items[0], id=MARKUP) if labels.dimension == 3 else labels.items[0]
    return replace(labels, scheme=Scheme((MARKUP, *labels.scheme.names[1:])), items=(first, *labels.items[1:]))


def summary(job, labels, **more):
    counts = {"items": len(labels), "landmarks": len(labels.scheme), "suspects": 1, "points": {}}
    return {"job": job, "method": "consensus", "counts": counts, "warnings": [], "flagged": []} | more


def written(result, to=None):
    with Output(result.folder) as output, output.publishing() as draft:
        if to:
            result = replace(result, summary=result.summary | {"settings": {}})
            result = Exports(result.labels, ExportOptions(to=to)).write(result, draft)
        write_result(result, draft)
    return result


def photo_transfer(folder, count=5):
    """All points but the last of each face are estimates, and the first point of the first face is the least sure."""
    truth = with_markup(make_photos(folder / "photos", count, 0))
    estimated = np.broadcast_to(np.arange(len(truth.scheme)) < len(truth.scheme) - 1, truth.placed.shape)
    radius90 = np.where(estimated, 3.0, np.nan)
    radius90[0, 0], radius90[1, 2] = 9, 7
    status = np.where(estimated, Status.ESTIMATED, Status.GIVEN)
    labels = LabelSet.build(truth.scheme, truth.items, truth.points, status=status, radius90=radius90)
    old = np.where(estimated[..., None], np.nan, truth.points)
    return Result(folder / "run", labels, old, summary("transfer", labels))


def scan_audit(folder):
    """The first point of the first scan has slipped, and the third of the second a little. The truth is suggested."""
    truth = with_markup(make_scans(folder / "scans", 2, 2, 0)[0])
    points = truth.points.copy()
    points[0, 0, 1] += 15
    points[1, 2, 1] += 8
    score = np.linalg.norm(points - truth.points, axis=-1)
    suspects = Suspects(score, np.where(score > 0, "slip", "ok").astype(object), truth.points)
    labels, noise = replace(truth, points=points), pd.DataFrame({"landmark": truth.scheme.names, "noise": 1.25})
    return Result(folder / "run", labels, points, summary("audit", labels), suspects, {"noise": noise})
