"""What a job learns before and after its method runs reaches the terminal, the summary and its first report."""

import html
import json
from dataclasses import replace

import pytest

import facekit
from facekit.io.label_formats.coco import write_coco
from facekit.metrics.errors import eye_corners
from facekit.synthetic import make_photos
from tests.tiny_jobs import HEATMAP


def test_an_offset_between_sets_and_an_exports_warning_are_reported(tmp_path):
    labels = make_photos(tmp_path / "photos", 8, 0)
    one, other = (labels.points[:, labels.scheme.index[name]] for name in eye_corners(labels.scheme))
    points = labels.points.copy()
    points[:, -1] += 0.03 * (other - one)
    write_coco(labels, tmp_path / "ours.json")
    write_coco(replace(labels, points=points), tmp_path / "theirs.json")
    options = HEATMAP | {"source": tmp_path / "theirs.json", "to": "yolo", "progress": False}
    result = facekit.correct(tmp_path / "ours.json", tmp_path / "run", **options)

    summary = json.loads((tmp_path / "run/summary.json").read_text())
    ((offset,),) = (pair["offsets"] for pair in summary["shared_landmarks"])
    assert offset["landmark"] == labels.scheme.names[-1] and offset["offset"] == pytest.approx(3, abs=0.1)
    page = html.unescape((tmp_path / "run/report.html").read_text("utf-8"))
    assert "The sets disagree about 1 shared landmark." in page
    merged = facekit.convert(tmp_path / "ours.json", tmp_path / "all", to="coco", merge=tmp_path / "theirs.json")
    for shown in (result.describe(), str(summary["warnings"]), page, merged.describe()):
        assert f"{offset['landmark']} by 3.0% of the eye distance" in shown
    assert all("held out as `val`" in shown for shown in (result.describe(), page))
