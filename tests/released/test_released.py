"""What users stored with a released facekit opens whole today. `make.py` says how the archives were made."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import facekit
from facekit.cli.arguments import parse
from facekit.cli.main import main
from facekit.io.formats import read_labels
from facekit.io.run_folder import read_result
from facekit.io.runs.decisions import read_log
from facekit.labels import Status
from facekit.metrics.errors import aligned, point_errors
from facekit.options import jobs
from facekit.review.session import Session
from tests.io.test_output import contents

# run: (its job, its data, the truth)
RUNS = {
    "heatmap": ("transfer", "photos/target.json", "photos/truth.json"),
    "voting": ("transfer", "photos/target.json", "photos/truth.json"),
    "audit": ("audit", "photos/faulty.json", "photos/source.json"),
    "consensus": ("correct", "scans/labels.csv", "scans/truth.csv"),
    "lscu": ("correct", "scans/labels.csv", "scans/truth.csv"),
    "template": ("transfer", "scans/scans", "scans/truth.csv"),
    "svr": ("transfer", "scans/scans", "scans/truth.csv"),
}
SLACK = 0.3  # the error, in pixels or millimetres, that a changed method may add with an old model
REVIEWED = ["heatmap", "audit", "consensus"]


@pytest.fixture(scope="module", params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name)
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(request.param) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def seen(stored):
    """What the release itself read from each folder, and found with each model."""
    return dict(np.load(stored / "seen.npz"))


@pytest.mark.parametrize("run", RUNS)
def test_a_run_folder_reads_as_it_did(stored, seen, run):
    result = read_result(stored / run)
    for labels in (result.labels, read_labels(stored / run)):
        assert all(item.media.is_relative_to(stored) and item.media.is_file() for item in labels.items)
        for name in ("status", "visibility"):
            np.testing.assert_array_equal(getattr(labels, name), seen[f"{run}/{name}"])
        exact = labels.status != Status.ESTIMATED if run in REVIEWED else labels.placed
        np.testing.assert_array_equal(labels.points[exact], seen[f"{run}/points"][exact])
        for name in ("points", "radius90"):
            np.testing.assert_allclose(getattr(labels, name), seen[f"{run}/{name}"], atol=0.05)
    np.testing.assert_array_equal(result.old_points, seen[f"{run}/old_points"])
    if RUNS[run][0] != "transfer":
        np.testing.assert_array_equal(result.ranking.score, seen[f"{run}/score"])
        np.testing.assert_array_equal(result.ranking.reason.astype(str), seen[f"{run}/reason"])


@pytest.mark.parametrize("run", RUNS)
def test_a_model_works_as_well_as_it_did(stored, seen, run, tmp_path):
    job, data, truth = RUNS[run]
    result = getattr(facekit, job)(stored / data, tmp_path, model=stored / run / "model.ckpt", progress=False)
    found = result.ranking.suggested if result.ranking else result.labels.points
    true = aligned(read_labels(stored / truth), result.labels)
    now, then = (np.linalg.norm(points - true, axis=-1).mean() for points in (found, seen[f"{run}/from_model"]))
    assert now < then + SLACK


@pytest.mark.parametrize("run", ["voting", "heatmap"])
def test_a_model_works_on_a_folder_of_bare_photos(stored, run, tmp_path):
    """The stored networks had hardly any training, so they cannot search, and say so."""
    truth = read_labels(stored / "photos/truth.json").select([0, 1])
    (tmp_path / "photos").mkdir()
    for item in truth.items:
        shutil.copy(item.media, tmp_path / "photos")
    result = facekit.transfer(tmp_path / "photos", tmp_path / "out", model=stored / run / "model.ckpt", progress=False)
    assert [item.id for item in result.labels.items] == [item.media.stem for item in truth.items]
    assert any("too weak" in warning for warning in result.summary["warnings"]) == (run == "heatmap")
    assert np.nanmean(point_errors(result.labels, truth)) < {"voting": 6, "heatmap": 50}[run]


@pytest.mark.parametrize("run", RUNS)
def test_a_config_is_still_understood(stored, run):
    job = RUNS[run][0]
    values = parse(job, getattr(jobs, f"{job.title()}Options"), ["--config", str(stored / run / "config.yaml")])
    settings = json.loads((stored / run / "summary.json").read_text())["settings"]
    assert (values["method"] if "method" in settings else None) == settings.get("method")
    assert values["heatmap"]["size"] == settings["heatmap"]["size"]


@pytest.mark.parametrize("run", REVIEWED)
def test_a_review_goes_on_and_can_undo_old_decisions(stored, run, tmp_path):
    folder = shutil.copytree(stored, tmp_path / "copy") / run
    assert " ".join(decision.action for decision in read_log(folder)) == "move accept keep absent move undo move"
    session = Session(folder)
    assert [session.undo() for _ in range(6)] == [(3, 7), (2, 4), (1, 3), (1, 2), (0, 1), None]
    session.save(session.snapshot())
    assert not np.isin(read_labels(folder).status, [Status.REVIEWED, Status.ABSENT]).any()


def test_overwriting_a_run_keeps_its_decisions(stored, seen, tmp_path):
    home = shutil.copytree(stored, tmp_path / "copy")
    words = ["correct", home / "scans/labels.csv", "--model", stored / "consensus/model.ckpt"]
    assert main([*map(str, words), "--out", str(home / "consensus"), "--overwrite"]) == 0
    labels, decided = read_labels(home / "consensus"), seen["consensus/status"] == Status.REVIEWED
    np.testing.assert_array_equal(labels.status == Status.REVIEWED, decided)
    np.testing.assert_array_equal(labels.points[decided], seen["consensus/points"][decided])
    assert not (home / "consensus/tps").exists()


@pytest.mark.parametrize("export", ["as_yolo", "as_pts", "as_slicer", "consensus"])
def test_a_folder_with_no_digests_is_overwritten_and_loses_nothing(stored, tmp_path, export):
    if not (stored / export).exists():
        pytest.skip("This release's archive has no such export.")
    out = shutil.copytree(stored, tmp_path / "copy") / export
    folder = next(out.glob("*/"), out)
    (mine := folder / "analysis.R").write_text("mine")
    os.utime(mine, (0, 0))
    before = contents(out)
    facekit.convert(stored / "scans/truth.csv", out, to="nts", overwrite=True)
    after = contents(out)
    assert set(before.values()) <= set(after.values()) and mine.read_text() == "mine"
    left = {Path(name).name for name in after if not name.startswith(".")} - {"decisions.jsonl"}
    assert left == {"analysis.R", "labels.nts", "labels.names.txt", "summary.json"}


@pytest.mark.parametrize(("name", "time"), [("tps/labels.tps", None), ("noise.csv", None), ("labels.csv", (0, 0))])
def test_an_edit_in_a_folder_with_no_digests_stops_an_overwrite(stored, tmp_path, name, time):
    out = shutil.copytree(stored, tmp_path / "copy") / "consensus"
    (out / name).write_text((out / name).read_text().replace("7", "8"))
    os.utime(out / name, time)
    with pytest.raises(facekit.InputError, match=f"{name} would be lost"):
        facekit.convert(stored / "scans/truth.csv", out, to="nts", overwrite=True)
