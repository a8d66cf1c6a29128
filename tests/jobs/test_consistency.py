import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.stats import special_ortho_group

import facekit
from facekit.errors import InputError
from facekit.io.formats import read_labels
from facekit.io.label_formats.table import write_table
from facekit.jobs.consistency import measure_consistency
from facekit.labels import Item, LabelSet, Status
from facekit.metrics.errors import point_errors
from facekit.options.consistency import ConsistencyOptions
from facekit.synthetic.scans import SCHEME, Face


def measure(labels, **options):
    return measure_consistency(labels, ConsistencyOptions(**options))


def replicates(noise):
    rng = np.random.default_rng(0)
    shapes = np.repeat([Face.draw(rng).landmarks() for _ in range(8)], 3, axis=0)
    return LabelSet.build(SCHEME, [Item(f"{n:03}", subject=str(n // 3)) for n in range(24)], rng.normal(shapes, noise))


def test_the_mouth_and_chin_can_be_left_out():
    labels = replicates(0)
    labels.points[::3, SCHEME.index["pg"], 1] -= 10
    assert measure(labels).summary["replicates"]["discrepancy"] > 1
    for options in ({"leave_out_mouth_and_chin": True}, {"leave_out": ["ch_*", "pg"]}):
        found = measure(labels, **options)
        assert found.summary["replicates"] == {
            "subjects": 8,
            "scans": 24,
            "left_out": ["ch_r", "ch_l", "pg"],
            "discrepancy": 0,
        }
        assert len(found.tables["discrepancy"]) == 28


@pytest.mark.parametrize(("names", "message"), [(["chin"], "chin fits no landmark.*ex_r"), (["*"], "two landmarks")])
def test_a_wrong_name_is_refused(names, message):
    with pytest.raises(InputError, match=message):
        measure(replicates(0), leave_out=names)


def test_estimates_are_not_a_raters_labels():
    labels = replicates(0)
    labels.points[0, 0] += 9
    labels.status[0, 0] = Status.ESTIMATED
    assert measure(labels).summary["replicates"]["discrepancy"] == 0


def test_two_sets_side_by_side(tmp_path):
    noisy, clean = replicates(2), replicates(0.5)
    write_table(clean.select(np.arange(24)[::-1]), tmp_path / "clean.csv")
    found = measure(noisy, compare=str(tmp_path / "clean.csv"))
    assert found.summary["comparison"]["distance"] == pytest.approx(point_errors(noisy, clean).mean())
    assert found.summary["comparison"]["p_value"] == pytest.approx(2 / 2**8)
    pairs = found.tables["compared_discrepancy"]
    assert pairs["other_discrepancy"].tolist() == pytest.approx(
        measure(clean).tables["discrepancy"]["discrepancy"].tolist()
    )
    with pytest.raises(InputError, match="shares no point"):
        measure(replace(noisy, items=tuple(Item(f"x{n}") for n in range(24))), compare=str(tmp_path / "clean.csv"))


def test_a_raters_bias_is_found_whatever_the_poses():
    rng, items, shapes = np.random.default_rng(0), [], []
    for scan in range(30):
        shape, turn = Face.draw(rng).landmarks(), special_ortho_group.rvs(3, random_state=rng)
        for rater, trial in ("A1", "A2", "B1", "B2"):
            items.append(Item(str(scan), rater=rater, trial=trial))
            bias = np.outer(np.arange(11) == 4, [0, 0, 8 * (rater == "B")])
            shapes.append(rng.normal(shape + bias, 0.2) @ turn + 1000 * turn[0] * scan)
    tables = measure(LabelSet.build(SCHEME, items, shapes)).tables
    bias, icc = (
        tables["bias"].set_index(["rater", "landmark"])["bias"],
        tables["icc"].groupby(["kind", "landmark"])["icc"].min(),
    )
    assert bias["B", "n"] == pytest.approx(8, abs=0.15) and bias["B"].drop("n").max() < 0.2
    assert icc["between", "n"] < 0.5 and icc["within", "n"] > 0.9 and icc["between", "pg"] > 0.9


@pytest.mark.parametrize("name", ["observers", "pelvis"])
def test_real_raters_agree_with_a_plain_loop(data, name):
    labels = read_labels(data / "scans3d" / name / "markups.csv")
    gaps = {True: [], False: []}
    for (one, a), (other, b) in combinations(zip(labels.items, labels.points, strict=True), 2):
        if one.id == other.id:
            gaps[one.rater == other.rater].append(np.linalg.norm(a - b, axis=1))
    found = measure(labels)
    assert found.tables["agreement"]["within"].tolist() == pytest.approx(np.mean(gaps[True], 0))
    assert found.summary["agreement"]["between"] == pytest.approx(np.mean(gaps[False]))
    assert "replicates" not in found.summary


def test_the_audit_runs_on_labels_alone_and_keeps_every_markup(tmp_path):
    first, second = replicates(0.3), replicates(0.4)
    items = [replace(item, rater=rater) for rater in "AB" for item in first.items]
    labels = LabelSet.build(SCHEME, items, np.r_[first.points, second.points])
    labels.points[4, 5] += 6
    write_table(labels, tmp_path / "markups.csv")
    result = facekit.audit(tmp_path / "markups.csv", tmp_path / "out", progress=False)
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["replicate_discrepancy"] == summary["replicates"]["discrepancy"] > 0
    assert (tmp_path / "out/suspects.csv").read_text().splitlines()[1].startswith("004,prn,")
    assert result.tables["scan_blame"].loc[0, ["item", "rater", "worst_landmark"]].tolist() == ["004", "A", "prn"]
    assert not point_errors(read_labels(tmp_path / "out/labels.csv"), labels).any()
    assert len(read_labels(tmp_path / "out/consensus.csv")) == 24
