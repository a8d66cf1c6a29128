"""Deleting a false object and adding a missed one; sets with several classes."""

import json
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import facekit
from facekit.io.formats import read_labels
from facekit.io.label_formats.coco import write_coco
from facekit.io.reading.empty_photos import empty_photos, with_empty_photos
from facekit.io.run_folder import read_result, read_written
from facekit.io.runs.decisions import LOG, read_log
from facekit.io.runs.result import Result, Suspects
from facekit.io.runs.reviewed import Reviewed
from facekit.labels import LabelSet, ObjectClass, Scheme, Status
from facekit.labels.classes import with_absent
from facekit.review.queue import Filter
from facekit.review.session import Session
from facekit.review.tab import Tab
from tests.pages import photo_transfer, summary, written

BOX = (3.0, 4.0, 30.0, 20.0)


def photo_audit(folder):
    """Five faces. The second is the first once more, and is flagged; the job moved a point of the third."""
    faces = photo_transfer(folder, 4).labels
    items = [replace(faces.items[row], id=str(n), extra={"n": n}) for n, row in enumerate([0, 0, 1, 2, 3], 1)]
    labels = LabelSet.build(faces.scheme, items, faces.points[[0, 0, 1, 2, 3]])
    score, old_points = np.zeros(labels.status.shape), labels.points.copy()
    score[1], old_points[2, 0], labels.status[2, 0] = 5, (1, 2), Status.CORRECTED
    ranking = Suspects(score, np.where(score > 0, "duplicate", "ok").astype(object), labels.points + 1)
    flagged = [{"item": "2", "reason": "duplicate"}]
    return Result(folder / "run", labels, old_points, summary("audit", labels, flagged=flagged), ranking)


def ids(labels):
    return [item.id for item in labels.items]


def assert_same(one, other):
    assert ids(one.labels) == ids(other.labels)
    assert [(i.media, i.box, i.extra.get("n")) for i in one.labels.items] == [
        (i.media, i.box, i.extra.get("n")) for i in other.labels.items
    ]
    for name in ("points", "status", "radius90", "visibility"):
        np.testing.assert_array_equal(getattr(one.labels, name), getattr(other.labels, name), name)
    np.testing.assert_array_equal(one.old_points, other.old_points)
    assert one.suspects.equals(other.suspects) and one.summary["flagged"] == other.summary["flagged"]


def test_the_labels_the_export_and_the_counts_follow(tmp_path):
    run = written(photo_audit(tmp_path), to="yolo").folder
    session = Session(run)
    session.delete(1)
    session.decide("move", session.add_object(2, BOX, ""), 0, np.array([5.0, 6]))
    assert session.counts()["suspects"] == 0
    result = session.catch_up()
    assert "1 object was added; 1 object was deleted. Open" in result.describe()
    annotations = json.loads((run / "labels.json").read_text())["annotations"]
    assert [one["id"] for one in annotations] == [1, 3, 4, 5, 6] and annotations[1]["image_id"] == annotations[4][
        "image_id"
    ]
    assert annotations[4]["bbox"] == list(BOX) and annotations[4]["keypoints"][:6] == [5, 6, 2, 0, 0, 0]
    rows = {path.stem: len(path.read_text().splitlines()) for path in (run / "yolo/labels").rglob("*.txt")}
    assert [rows[item.media.stem] for item in result.labels.items[:4]] == [1, 2, 1, 1]
    assert [json.loads(line)["format"] for line in (run / LOG).read_text().splitlines()] == [2, 2, 1]
    assert read_written(run).summary["counts"]["items"] == 5 and not read_written(run).summary["flagged"]


STEPS = st.tuples(st.sampled_from(["delete", "add", "move", "undo", "save", "kill", "start"]), st.integers(0, 9))


@settings(max_examples=12)
@given(st.lists(STEPS, min_size=4, max_size=9))
def test_any_review_reads_back_and_can_be_undone_whole(tmp_path_factory, template, steps):
    first = written(replace(template, folder=tmp_path_factory.mktemp("objects")))
    session = Session(first.folder)
    for count, (step, number) in enumerate(steps):
        rows = session.reviewed.remaining()
        row = rows[number % len(rows)]
        if step == "delete" and session.may_delete():
            session.delete(row)
        elif step == "add":
            session.add_object(row, (2.0 * count, *BOX[1:]), "")
        elif step == "move":
            session.decide("move", row, 0, np.array([count, 6.0]))
        elif step == "undo":
            session.undo()
        elif step == "save":
            session.save(session.snapshot())
        else:
            expected = session.snapshot()
            if step == "kill":
                save_until(session, files=number % 6)
            assert_same(read_result(first.folder), expected)
            session = Session(first.folder)
    assert_same(read_result(first.folder), session.save(session.snapshot()))
    session = Session(first.folder)
    while session.undo():
        pass
    session.save(session.snapshot())
    assert_same(read_written(first.folder), first)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return photo_audit(tmp_path_factory.mktemp("faces"))


def save_until(session, files):
    move, left = Path.replace, list(range(files + 1))
    with pytest.MonkeyPatch.context() as patch, suppress(IndexError):
        patch.setattr(Path, "replace", lambda path, target: (left.pop(), move(path, target)))
        session.save(session.snapshot())


def test_later_runs_delete_a_twin_once_and_add_an_object_once(tmp_path):
    result = photo_audit(tmp_path)
    session = Session(written(result).folder)
    session.decide("absent", 1, 3)
    session.delete(1)
    session.decide("move", session.add_object(2, BOX, ""), 0, np.array([5.0, 6]))
    reviewed, log = session.snapshot(), read_log(result.folder)
    as_data = Reviewed(replace(reviewed, old_points=reviewed.labels.points), log).result()
    assert ids(as_data.labels) == ids(reviewed.labels) and not as_data.summary["review"]["conflicts"]
    np.testing.assert_array_equal(as_data.labels.points, reviewed.labels.points)

    # In a longer file, another item has the added object's id.
    items = (*result.labels.items[:4], replace(result.labels.items[4], id="6"))
    longer = Reviewed(replace(result, labels=replace(result.labels, items=items)), log).result()
    assert ids(longer.labels) == ["1", "3", "4", "6", "7"]
    np.testing.assert_array_equal(longer.labels.points, reviewed.labels.points)

    changed = Reviewed(replace(result, old_points=result.old_points + 9), log[1:2]).result()
    assert len(changed.labels) == 5 and "changed" in changed.summary["review"]["conflicts"][0]["cause"]


def test_an_added_object_never_takes_the_id_of_one_that_an_earlier_run_lost(tmp_path):
    session = Session(written(photo_audit(tmp_path)).folder)
    session.delete(4)
    assert Reviewed(session.snapshot(), read_log(session.folder)).draft_object(0, BOX, "").item == "6"


def test_a_job_carries_them_and_they_can_still_be_undone(tmp_path):
    facekit.convert(written(photo_audit(tmp_path)).folder, tmp_path / "data", to="coco")
    labels = read_labels(tmp_path / "data")
    write_coco(replace(labels, points=labels.points + np.sin(labels.points)), tmp_path / "detector.json")
    audit = partial(facekit.audit, tmp_path / "data", tmp_path / "a", predictions=tmp_path / "detector.json")
    first = audit()
    session = Session(first.folder)
    session.delete(1)
    session.add_object(2, BOX, labels.items[2].object_class)
    session.catch_up()
    assert ids(audit(overwrite=True).labels) == ids(read_labels(first.folder)) == ["1", "3", "4", "5", "6"]
    session = Session(first.folder)
    assert [session.undo(), session.undo(), session.undo()] == [(5, None), (1, None), None]
    assert_same(session.snapshot(), first)


def test_an_empty_photo_gets_an_object_and_is_empty_again_without_it(tmp_path):
    result = photo_transfer(tmp_path)
    labels, photo = result.labels.select(range(3)), result.labels.items[4].media
    labels = with_empty_photos(labels, result.labels.items[3:])
    run = written(replace(result, labels=labels, old_points=result.old_points[:3])).folder

    def photos():
        read = read_labels(run)
        return [item.media for item in read.items].count(photo), [item.media for item in empty_photos(read)].count(
            photo
        )

    tab = Tab(session := Session(run))
    tab.open_empty_photo(-2)
    tab.add_object(BOX, tab.seen)
    tab.place(tab.column, np.array([5.0, 6]), tab.seen, tab.column)
    assert photos() == (1, 0) and read_labels(run).points[3, 0].tolist() == [5, 6]
    session.save(session.snapshot())
    images = json.loads((run / "labels.json").read_text())["images"]
    assert photos() == (1, 0) and [image["file_name"][:10] for image in images] == ["../photos/"] * 5
    session = Session(run)
    assert session.undo() and session.undo() and photos() == (0, 1)
    session.save(session.snapshot())
    assert photos() == (0, 1)


def cats_and_cars(folder):
    """Two classes that share only the name `a`. A cat's points are estimates."""
    faces = photo_transfer(folder, 6).labels
    cat, car = ObjectClass("cat", Scheme(tuple("abcd"))), ObjectClass("car", Scheme(tuple("zya")))
    items = [replace(item, object_class=("cat", "car")[row % 2]) for row, item in enumerate(faces.items)]
    points = faces.points[:, :6].copy()
    points[::2, 4:], points[1::2, 1:4] = np.nan, np.nan
    labels = LabelSet.build(Scheme(tuple("abcdzy")), items, points, status=Status.ESTIMATED, radius90=3.0)
    labels = with_absent(replace(labels, classes=(cat, car)))
    return Result(folder / "run", labels, np.full_like(points, np.nan), summary("transfer", labels))


def test_each_class_has_its_own_landmarks_examples_and_errors(tmp_path):
    result = written(cats_and_cars(tmp_path))
    tab = Tab(session := Session(result.folder))
    assert session.queue.head(Filter(status="absent"), 9) == ([], 0)
    assert [session.typical(row, 0) % 2 for row in range(6)] == [0, 1] * 3
    tab.set_filter(object_class="car")
    tab.go(tab.row, 4)
    assert tab.row % 2 and [(tab.step(1), tab.column)[1] for _ in range(3)] == [5, 0, 4]

    session.decide("move", 0, 0, session.labels.points[0, 0] + 4)
    cats = replace(result, labels=result.labels.select([0, 2, 4]), old_points=result.old_points[::2])
    alone = Reviewed(cats, read_log(result.folder)).labels
    np.testing.assert_allclose(session.labels.points[0], alone.points[0])

    tab.go(0, 0)
    tab.new_class = "car"
    tab.add_object(BOX, tab.seen)
    for position in ([5.0, 6], [7.0, 8], [9.0, 9]):
        tab.place(tab.column, np.array(position), tab.seen, tab.column)
    tab.add_object(BOX, tab.seen)
    assert tab.failed
    session.save(session.snapshot())
    added = json.loads((result.folder / "labels.json").read_text())["annotations"][6:]
    assert [(one["category_id"], one["keypoints"]) for one in added] == [(2, [5, 6, 2, 7, 8, 2, 9, 9, 2])]
