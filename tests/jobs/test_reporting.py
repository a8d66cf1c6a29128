"""Decisions through later runs of a real job: the audit of labels without scans."""

from dataclasses import replace

import numpy as np
import pytest

import facekit
from facekit.errors import InputError
from facekit.io.label_formats.table import write_table
from facekit.io.run_folder import read_written
from facekit.io.runs.decisions import LOG, read_log
from facekit.io.runs.lock import sole_writer
from facekit.labels import Item, LabelSet, Scheme, Status
from facekit.review.session import Session


def write_labels(path, count, nudge=0):
    rng = np.random.default_rng(0)
    points = 40 * rng.normal(size=(6, 3)) + rng.normal(size=(count, 6, 3))
    points[1, 1] += nudge
    write_table(LabelSet.build(Scheme(tuple("abcdef")), [Item(f"s{n}") for n in range(count)], points), path)
    return path


@pytest.fixture
def first(tmp_path):
    facekit.audit(write_labels(tmp_path / "labels.csv", 10), tmp_path / "first")
    session = Session(tmp_path / "first")
    session.decide("move", 0, 0, np.array([1.0, 2, 3]))
    session.decide("move", 1, 1, np.array([4.0, 5, 6]))
    session.decide("absent", 2, 2)
    return tmp_path / "first"


@pytest.mark.parametrize("how", ["overwrite", "named", "as data"])
def test_a_later_run_applies_the_decisions_again(tmp_path, first, how):
    data = first if how == "as data" else write_labels(tmp_path / "labels.csv", 12, nudge=0.5)
    out = first if how == "overwrite" else tmp_path / "second"
    for _ in range(2):
        facekit.audit(data, out, overwrite=True, decisions=first if how == "named" else None)
    result = read_written(out)
    assert result.labels.points[0, 0].tolist() == [1, 2, 3] and result.labels.status[2, 2] == Status.ABSENT
    assert len(read_log(out)) == 3
    conflicts = [(conflict["item"], conflict["landmark"]) for conflict in result.summary["review"]["conflicts"]]
    assert conflicts == ([] if how == "as data" else [("s1", "b")])
    assert ("the input label has changed" in (out / "report.html").read_text("utf-8")) == bool(conflicts)
    if how != "as data":
        session = Session(out)
        assert [session.undo(), session.undo()] == [(2, 2), (0, 0)]
        assert (session.labels.points == result.old_points).all()


def test_bad_options_stop_the_job_before_it_writes(tmp_path, first):
    data, out = tmp_path / "labels.csv", tmp_path / "second"
    with pytest.raises(InputError, match=f"holds no {LOG}"):
        facekit.audit(data, out, decisions=tmp_path)
    labels = read_written(first).labels
    write_table(replace(labels, items=tuple(Item(f"other{n}") for n in range(10))), tmp_path / "truth.csv")
    with pytest.raises(InputError, match="has no item of"):
        facekit.audit(data, out, truth=tmp_path / "truth.csv")
    assert not out.exists()
    with sole_writer(first), pytest.raises(InputError, match="in use"):
        facekit.audit(data, first, overwrite=True)
