"""What a review writes into a run folder beside its log."""

import json
from dataclasses import replace

import numpy as np
import pytest

import facekit
from facekit.errors import InputError
from facekit.io.formats import read_labels
from facekit.io.label_formats.table import write_table
from facekit.io.run_folder import read_result
from facekit.io.runs.journal import JOURNAL
from facekit.io.runs.output import Output
from facekit.labels import Item, LabelSet, ObjectClass, Scheme
from facekit.labels.classes import with_absent
from facekit.review.session import Session
from tests.io.test_output import Killed, contents, killed_at
from tests.pages import scan_audit, written


@pytest.fixture
def run(tmp_path):
    return written(scan_audit(tmp_path), to="tps").folder


def review(run, x):
    session = Session(run)
    session.decide("move", 0, 1, np.array([x, 2.0, 3]))
    return session.catch_up()


def again(run):
    with Output(run, overwrite=True, names=["tps"]):
        pass


def test_an_export_follows_the_review_until_someone_edits_it(run, capsys):
    (run / "tps/analysis.R").write_text("mine")
    for x in (30, 31):
        review(run, x)
        assert read_labels(run / "tps").points[0, 1, 0] == x
    (edited := run / "tps/labels.tps").write_bytes(edited.read_bytes() + b"\n")
    review(run, 32)
    assert read_labels(run / "tps").points[0, 1, 0] == 31 and "facekit convert" in capsys.readouterr().err
    assert (run / "tps/analysis.R").read_text() == "mine"


def test_what_a_review_wrote_can_be_overwritten(run):
    (run / "tps/analysis.R").write_text("mine")
    review(run, 30)
    again(run)
    assert not list(run.glob(".*"))


def test_an_edit_by_hand_outlives_reviews_and_stops_an_overwrite(run):
    last = str(read_labels(run).points[-1, -1, 2])
    (run / "labels.csv").write_text(edited := (run / "labels.csv").read_text().replace(last, "77"))
    for x in (30, 31):
        assert review(run, x).labels.points[-1, -1, 2] == 77
        with pytest.raises(InputError, match=r"labels\.csv would be lost"):
            again(run)
    assert [path.read_text() for path in run.glob(".facekit-kept-*/*")] == [edited]


def test_a_review_that_is_killed_as_it_writes_leaves_no_half_export_and_no_false_edit(run):
    for step in range(0, 100, 2):
        try:
            with killed_at(step):
                review(run, 30 + step)
        except Killed:
            assert read_labels(run).points[0, 1, 0] == 30 + step
            if (run / JOURNAL).exists():
                with pytest.raises(InputError, match="half written"):
                    read_labels(run / "tps")
        else:
            break
    assert step > 8 and read_labels(run / "tps").points[0, 1, 0] == 30 + step
    again(run)
    assert not [name for name in contents(run) if name.startswith(".")]


def test_the_summary_and_the_raters_tables_follow_a_review(tmp_path):
    rng = np.random.default_rng(0)
    points = 40 * rng.normal(size=(6, 3)) + rng.normal(size=(8, 1, 6, 3)) + 0.3 * rng.normal(size=(8, 3, 6, 3))
    items = [Item(f"s{scan}", rater=rater) for scan in range(8) for rater in "ABC"]
    sound = LabelSet.build(Scheme(tuple("abcdef")), items, points.reshape(-1, 6, 3))
    write_table(sound, tmp_path / "sound.csv")
    write_table(replace(sound, points=sound.points + 25 * (np.arange(144) == 0).reshape(24, 6, 1)), tmp_path / "a.csv")
    first, expected = (facekit.audit(tmp_path / f"{name}.csv", tmp_path / name) for name in ("a", "sound"))
    assert first.open_faults[0, 0] and first.summary["agreement"] != expected.summary["agreement"]
    session = Session(first.folder)
    for row, column in np.argwhere(first.open_faults):
        session.decide("move", row, column, sound.points[row, column])
    assert session.catch_up().describe().splitlines()[-1].startswith("0 of 144 checked labels look wrong")
    again = facekit.audit(tmp_path / "a.csv", tmp_path / "again", decisions=first.folder)
    for folder in (first.folder, again.folder):
        summary = read_result(folder).summary
        assert summary["counts"]["suspects"] == 0
        assert summary["agreement"] == read_result(expected.folder).summary["agreement"]
        for name in expected.tables.keys() - {"noise"}:
            assert (folder / f"{name}.csv").read_text() == (expected.folder / f"{name}.csv").read_text()


def test_ras_labels_go_back_out_as_ras_after_a_review(tmp_path):
    result, given = scan_audit(tmp_path), tmp_path / "given"
    given.mkdir()
    ras = result.labels.points * (-1, -1, 1)
    for row, item in enumerate(result.labels.items):
        (given / f"s{row}.ply").write_bytes(item.media.read_bytes())
        rows = [f"{n},{x},{y},{z},0,0,0,1,1,1,0,point {n}x,," for n, (x, y, z) in enumerate(ras[row])]
        (given / f"s{row}.fcsv").write_text("\n".join(["# CoordinateSystem = RAS", *rows]))
    labels = read_labels(given)
    np.testing.assert_allclose(labels.points, result.labels.points)
    run = written(replace(result, labels=labels), to="fcsv").folder
    ras[0, 1] = -30, -2, 3
    review(run, 30)
    facekit.convert(run, tmp_path / "converted", to="fcsv")
    for folder in (run / "fcsv", tmp_path / "converted"):
        lines = (folder / "s0.fcsv").read_text().splitlines()
        assert "# CoordinateSystem = RAS" in lines
        np.testing.assert_allclose(np.loadtxt(lines, delimiter=",", usecols=(1, 2, 3)), ras[0])


def test_a_run_of_scans_keeps_its_classes(tmp_path):
    result = scan_audit(tmp_path)
    names, kinds = result.labels.scheme.names, ("skull", "jaw", "skull", "jaw")
    skull = ObjectClass("skull", Scheme(names, mirror=(names[1:3],)), skeleton=(names[:2],))
    classes = (skull, ObjectClass("jaw", Scheme(names[::-1])), ObjectClass("tooth"))
    items = tuple(replace(item, object_class=kind) for item, kind in zip(result.labels.items, kinds, strict=True))
    run = written(replace(result, labels=with_absent(replace(result.labels, items=items, classes=classes)))).folder
    review(run, 30)
    assert read_labels(run).object_classes == classes


def test_the_figures_on_shape_follow_a_review(tmp_path):
    result = scan_audit(tmp_path)
    run = written(replace(result, summary=result.summary | {"job": "correct"})).folder
    review(run, 300)
    variance = json.loads((run / "summary.json").read_text())["shape_change"]["procrustes_variance"]
    assert variance["after"] > 2 * variance["before"] > 0
