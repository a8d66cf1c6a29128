import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from facekit.io.run_folder import read_result, read_run_labels, read_written
from facekit.io.runs.decisions import read_log
from facekit.labels import Status
from facekit.report.doubt import review_order
from facekit.review.queue import Filter
from facekit.review.session import Session
from facekit.review.tab import Tab
from tests.pages import photo_transfer, scan_audit, written


def assert_same(one, other):
    for name in ("points", "status", "radius90", "visibility"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name), name)


def fix(session, row, column):
    session.decide("move", row, column, session.labels.points[row, column] + 2.5)


@pytest.mark.parametrize("make", [photo_transfer, scan_audit])
def test_every_decision_can_be_undone_after_saving_and_starting_again(tmp_path, make):
    result = written(make(tmp_path))
    session = Session(result.folder)
    fix(session, 0, 0)
    session.decide("absent", 0, 1)
    fix(session, 0, 0)
    assert_same(read_run_labels(result.folder), session.labels)
    session.save(session.snapshot())
    assert_same(read_written(result.folder).labels, session.labels)
    session = Session(result.folder)
    assert [session.undo() for _ in range(4)] == [(0, 0), (0, 1), (0, 0), None]
    session.save(session.snapshot())
    assert_same(read_written(result.folder).labels, result.labels)


@pytest.mark.parametrize("files_moved", range(4))
def test_saves_that_are_killed_between_files_lose_nothing(tmp_path, monkeypatch, files_moved):
    result = written(photo_transfer(tmp_path))
    replace, left = Path.replace, []
    for column, moves in enumerate([9, files_moved, 1]):
        session = Session(result.folder)
        fix(session, 0, column)
        left[:] = range(moves)
        monkeypatch.setattr(Path, "replace", lambda path, target: (left.pop(), replace(path, target)))
        try:
            session.save(session.snapshot())
        except IndexError:
            assert column
        assert_same(read_result(result.folder).labels, session.labels)
    assert_same(Session(result.folder).reviewed.base.labels, result.labels)


def test_an_edit_in_the_labels_file_is_never_written_over(tmp_path):
    folder = written(photo_transfer(tmp_path)).folder
    session = Session(folder)
    fix(session, 0, 0)
    session.save(session.snapshot())
    coco = json.loads((folder / "labels.json").read_text())
    coco["annotations"][0]["keypoints"][0] = coco["annotations"][0]["keypoints"][3] = 11
    (folder / "labels.json").write_text(json.dumps(coco))
    with pytest.raises(OSError, match="edited meanwhile"):
        session.save(session.snapshot())
    session = Session(folder)
    session.save(session.snapshot())
    result = read_result(folder)
    assert result.labels.points[0, :2, 0].tolist() == [11, 11] and (result.labels.status[0, :2] == Status.GIVEN).all()
    assert len(result.summary["review"]["conflicts"]) == 1


def test_the_queue_puts_the_worst_first_and_filters(tmp_path):
    session = Session(written(scan_audit(tmp_path)).folder)

    def head(**chosen):
        entries, total = session.queue.head(Filter(**chosen), 2)
        return [(entry.row, entry.column) for entry in entries], total

    assert head() == ([(0, 0), (1, 2)], 44)
    assert head(reason="slip") == ([(0, 0), (1, 2)], 2)
    assert head(landmark=2) == ([(1, 2), (0, 2)], 4)
    session.decide("accept", 0, 0, session.proposal(0, 0))
    assert head(reason="slip") == ([(1, 2)], 1)
    assert head(status="reviewed") == ([(0, 0)], 1)
    assert session.typical(1, 2) not in (1, None)


@pytest.mark.parametrize("make", [photo_transfer, scan_audit])
def test_after_a_review_the_queue_the_summary_and_the_report_agree(tmp_path, make):
    session = Session(written(make(tmp_path)).folder)
    session.decide("move", 0, 0, session.labels.points[0, 0] + 30)
    session.decide("absent", 3, 1)
    described = session.catch_up().describe()
    session, result = Session(session.folder), read_result(session.folder)
    assert [(entry.row, entry.column) for entry in session.queue.head(Filter(), 9)[0]] == review_order(result)
    assert session.counts().items() <= json.loads((session.folder / "summary.json").read_text())["counts"].items()
    assert result.describe() == described


def test_a_slipped_part_is_accepted_and_undone_apart_from_the_items_other_faults(tmp_path):
    result = scan_audit(tmp_path)
    points, reason = result.ranking.suggested.copy(), result.ranking.reason.copy()
    points[0, :3] += (9, 0, 0)
    points[0, 3:5] += (0, -9, 0)
    points[0, 5] += (9, 0, 0)
    reason[0, :6] = ["part slipped"] * 5 + ["slip"]
    ranking, labels = replace(result.ranking, reason=reason), replace(result.labels, points=points)
    tab = Tab(session := Session(written(replace(result, labels=labels, old_points=points, ranking=ranking)).folder))

    def after(key):
        tab.command(key, tab.seen, tab.column)
        return np.flatnonzero(session.labels.status[0] == Status.REVIEWED).tolist()

    assert after("g") == [0, 1, 2] and tab.row == 0
    assert after("shift+a") == [0, 1, 2, 3, 4, 5] and tab.row == 1
    np.testing.assert_allclose(session.labels.points[0], ranking.suggested[0])
    assert [after("u"), after("u")] == [[0, 1, 2], []]


def test_a_request_is_refused_if_the_point_or_its_item_has_changed(tmp_path):
    session = Session(written(photo_transfer(tmp_path)).folder)
    one, other = Tab(session), Tab(session)
    seen, picked = one.seen, one.column
    one.command("x", seen, picked + 1)
    other.place(picked + 1, np.array([5.0, 6]), other.seen, picked)
    one.command("a", seen, picked)
    one.place(picked, np.array([5.0, 6]), seen, picked)
    assert one.failed and [decision.action for decision in read_log(session.folder)] == ["move"]


def test_a_review_finds_scans_that_have_moved(tmp_path):
    result = written(scan_audit(tmp_path))
    (tmp_path / "scans").rename(tmp_path / "moved")
    assert not Session(result.folder).labels.items[1].media.exists()
    assert Session(result.folder, str(tmp_path / "moved")).labels.items[1].media.is_file()
