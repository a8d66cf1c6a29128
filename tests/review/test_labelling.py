"""`facekit label` without a browser. Most tests stand a learner in that knows the truth, and is always 3 px off."""

import asyncio
import shutil
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import facekit
from facekit.cli.main import main
from facekit.errors import InputError
from facekit.io.label_formats.table import write_table
from facekit.io.run_folder import read_result, read_run_labels
from facekit.io.runs.decisions import read_log
from facekit.io.runs.reviewed import Reviewed
from facekit.jobs.label import open_labelling
from facekit.jobs.likeness import Likeness
from facekit.labels import LabelSet, Scheme, Status
from facekit.options.jobs import LabelOptions
from facekit.options.plain import normalised
from facekit.review.labelling.app import stop
from facekit.review.labelling.learner import Learner
from facekit.review.labelling.schedule import Schedule
from facekit.review.labelling.session import LabellingSession
from facekit.review.labelling.tab import LabellingTab
from facekit.synthetic import make_photos, make_scans
from facekit.synthetic.files import KNOWN_POINTS
from tests.review.test_session import assert_same
from tests.tiny_jobs import CONSENSUS

OFFSET = 3.0


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    return make_photos(tmp_path_factory.mktemp("photos"), 12, 0).in_scheme(Scheme(KNOWN_POINTS))


class Oracle:
    def __init__(self, truth):
        self.truth, self.lessons = truth, []

    def learn(self, labels):
        self.lessons.append(labels)

    def locate(self, labels):
        """Each model is a little better than the last."""
        points = points_of(self.truth, labels) + OFFSET / len(self.lessons)
        return LabelSet.build(labels.scheme, labels.items, points, status=Status.ESTIMATED, radius90=5.0)


def points_of(truth, labels):
    names = [item.media.name for item in truth.items]
    return truth.in_scheme(labels.scheme).points[[names.index(item.media.name) for item in labels.items]]


class Person:
    """One sitting. The background catches up only in `wait`."""

    def __init__(self, session, truth):
        self.session, self.truth, self.oracle = session, truth, Oracle(truth)
        self.tab, self.schedule = LabellingTab(session), Schedule(session, self.oracle)

    def wait(self):
        async def steps():
            while await self.schedule.step(lambda: None):
                pass

        self.session.on_show[self] = self.tab.row
        asyncio.run(steps())

    def click(self, times=1):
        for _ in range(times):
            tab = self.tab
            tab.place(tab.column, points_of(self.truth, tab.labels)[tab.row, tab.column], tab.seen, tab.column)

    def press(self, key):
        self.tab.command(key, self.tab.seen, self.tab.column)

    def begin(self):
        """Click the first item and confirm the second, with one fix."""
        self.click(len(self.session.labels.scheme))
        self.press("enter")
        self.wait()
        self.click()
        self.press("enter")


@contextmanager
def sitting(truth, out, folder=None, **options):
    options = {"scheme": ",".join(truth.scheme.names), "progress": False} | options
    options = normalised(LabelOptions(folder or truth.items[0].media.parent, out, **options))
    with open_labelling(options, options.out) as labelling:
        yield Person(LabellingSession(labelling), truth)


def test_clicks_are_given_confirmed_proposals_are_reviewed_and_only_those_teach(tmp_path, truth):
    with sitting(truth, tmp_path) as person:
        person.begin()
        person.wait()
        labels = read_run_labels(tmp_path)
        assert labels.status[:2].tolist() == [[Status.GIVEN] * 5, [Status.GIVEN] + [Status.REVIEWED] * 4]
        assert [lesson.placed.sum() for lesson in person.oracle.lessons] == [5, 10]
        (agreement,) = person.session.agreement(5)
        assert agreement.clicked == 1 and agreement.distances[0] == pytest.approx(OFFSET * 2**0.5, abs=0.01)
        report = person.session.catch_up().folder / "report.html"
    assert "A person clicked 6 points as new labels. A person reviewed 4 points: 4 accepted." in report.read_text()


def test_proposals_that_a_person_sees_stay_and_those_that_were_not_seen_are_not_confirmed(tmp_path, truth):
    with sitting(truth, tmp_path) as person:
        person.click(5)
        person.press("enter")
        tab, seen = person.tab, person.tab.seen
        person.wait()
        tab.command("enter", seen, tab.column)
        assert tab.failed and len(read_log(tmp_path)) == 5
        person.press("enter")
        before = tab.labels.points.copy()
        person.wait()
        assert (tab.labels.points != before).any((1, 2)).tolist() == [False] * 3 + [True] * 9 and tab.row == 2


def test_clicking_in_turn_goes_on_when_proposals_arrive(tmp_path, truth):
    with sitting(truth, tmp_path) as person:
        person.click(5)
        person.press("enter")
        person.click(3)
        person.wait()
        assert [lesson.placed.sum() for lesson in person.oracle.lessons] == [5]
        person.click()
        assert person.tab.column == 4
        person.press("enter")
        assert person.session.labels.status[1].tolist() == [Status.GIVEN] * 4 + [Status.REVIEWED]


def test_the_queue_starts_in_the_middle_and_goes_on_to_the_other_cluster(tmp_path, truth):
    places = np.array([0, 1, 2, 3, 4, 5, 6, 7, 20, 21, 22, 40.0])
    with sitting(truth, tmp_path) as person:
        person.session.compare(Likeness(np.arange(12), abs(places - places[:, None])))
        person.tab.advance(may_stay=False)
        assert person.tab.row in (5, 6)
        person.click(5)
        person.press("enter")
        assert person.tab.row in (9, 10)


@pytest.mark.parametrize("files_moved", range(5))
def test_a_kill_while_new_proposals_are_saved_makes_none_a_label(tmp_path, truth, monkeypatch, files_moved):
    with sitting(truth, tmp_path) as person:
        person.begin()
        session = person.session
        session.save(session.snapshot())
        person.wait()
        move, left = Path.replace, list(range(files_moved))
        with monkeypatch.context() as patch, suppress(IndexError):
            patch.setattr(Path, "replace", lambda path, target: (left.pop(), move(path, target)))
            session.save(session.snapshot())
    np.testing.assert_array_equal(read_run_labels(tmp_path).status, session.labels.status)
    with sitting(truth, tmp_path) as person:
        np.testing.assert_array_equal(person.session.labels.status, session.labels.status)


@settings(max_examples=10)
@given(st.lists(st.sampled_from(["click", "click", "wait", "enter", "enter", *"axnup"]), min_size=8, max_size=20))
def test_the_folder_gives_back_every_sitting_and_all_of_it_can_be_undone(tmp_path_factory, truth, keys):
    with sitting(truth, out := tmp_path_factory.mktemp("run")) as person:
        person.begin()
        for key in keys:
            if key == "wait":
                person.wait()
            elif person.tab.column is not None:
                person.click() if key == "click" else person.press(key)
        labels = person.session.save(person.session.snapshot()).labels
    with sitting(truth, out) as person:
        again = person.session.labels
        assert_same(again.keep(again.known), labels.keep(labels.known))
        while person.session.undo():
            pass
        assert not person.session.labels.known.any()


def test_a_later_sitting_has_more_photos_and_landmarks(tmp_path, truth):
    (folder := tmp_path / "photos").mkdir()
    for item in truth.items[6:]:
        shutil.copy(item.media, folder)
    with sitting(truth, out := folder / "labels", folder, scheme=[]) as person:
        assert stop(person.session) is None and person.tab.column is None
        person.session.name_landmarks([*KNOWN_POINTS[:3], "typo"])
        person.session.name_landmarks(KNOWN_POINTS[:4])
        (person := Person(person.session, truth)).begin()
        earlier = person.session.save(person.session.snapshot()).labels
    for item in truth.items[:6]:
        shutil.copy(item.media, folder)
    with sitting(truth, out, folder, scheme=[]) as person:
        assert_same(person.session.labels.select(range(6, 12)), earlier)
        person.session.name_landmarks(KNOWN_POINTS[1:])
        labels = person.session.labels
        assert labels.scheme.names == (*KNOWN_POINTS[1:], KNOWN_POINTS[0]) and labels.known.sum() == 8
        assert (LabellingTab(person.session).row, LabellingTab(person.session).column) == (6, 3)


def test_other_data_and_other_results_are_refused(tmp_path, truth):
    (other := tmp_path / "other").mkdir()
    shutil.copy(truth.items[-1].media, other)
    with sitting(truth, tmp_path / "run") as person:
        person.click()
        assert stop(person.session).counts()["points"]["given"] == 1
    with pytest.raises(InputError, match="holds labels for"), sitting(truth, tmp_path / "run", other):
        pass
    facekit.convert(tmp_path / "run", tmp_path / "export", to="csv")
    with pytest.raises(InputError, match="already holds a result"), sitting(truth, tmp_path / "export"):
        pass


def test_an_added_object_gets_proposals_and_a_deleted_one_none(tmp_path, truth):
    with sitting(truth, tmp_path) as person:
        person.begin()
        deleted = person.tab.row
        person.press("d")
        person.tab.add_object((1, 1, 30, 30), person.tab.seen)
        person.wait()
        assert person.tab.row == 12 and len(person.session.offers(12)) == 5 and not person.session.offers(deleted)
        saved = person.session.save(person.session.snapshot()).labels
    with sitting(truth, tmp_path) as person:
        assert_same(person.session.snapshot().labels, saved)


def test_a_later_job_may_move_a_click(tmp_path, truth):
    with sitting(truth, tmp_path) as person:
        person.begin()
    result, log = read_result(tmp_path), read_log(tmp_path)
    points, status = result.labels.points.copy(), result.labels.status.copy()
    points[0, 0], status[0, 0] = (1, 2), Status.CORRECTED
    corrected = replace(result.labels, points=points, status=status)
    reviewed = Reviewed(replace(result, labels=corrected, old_points=result.labels.points), log)
    assert_same(reviewed.labels, corrected)
    assert not reviewed.result().summary["review"]["conflicts"]


def test_a_learner_that_fails_or_dies_is_reported_and_tried_again(tmp_path, truth):
    def refuse(labels):
        raise InputError("Too few.")

    with sitting(truth, tmp_path) as person:
        person.click(5)
        person.oracle.learn = refuse
        person.wait()
        assert person.session.activity == "No new proposals. Too few."
        del person.oracle.learn
        person.press("enter")
        person.click(5)
        person.wait()
        assert not person.session.activity and person.session.offers(2)
        with Learner(person.session.labelling.job) as learner:
            learner.kill()
            with pytest.raises(InputError, match="None of its items is labelled"):
                learner.locate(person.session.labels)


def test_a_source_and_then_its_model_propose_from_the_start(tmp_path, capsys):
    scans = make_scans(tmp_path / "scans", 3, 1, 0, pitch=4.0)[0]
    write_table(scans.select([0, 1]), tmp_path / "source.csv")
    shutil.copy(scans.items[2].media, tmp_path / "new.ply")
    for out, teacher in (("one", {"source": tmp_path / "source.csv"}), ("two", {"model": tmp_path / "one/model.ckpt"})):
        with sitting(scans, tmp_path / out, tmp_path / "new.ply", scheme=[], **teacher, **CONSENSUS) as person:
            labels = stop(person.session).labels
        assert labels.scheme.names == scans.scheme.names and (labels.status == Status.ESTIMATED).all()
        assert np.median(np.linalg.norm(labels.points - scans.points[2], axis=-1)) < 5
    capsys.readouterr()
    write_table(scans.keep(np.arange(3)[:, None] != 1), tmp_path / "gaps.csv")
    assert main(["label", str(tmp_path / "gaps.csv"), "--first", "2"]) == 0
    assert capsys.readouterr().out == f"{scans.items[1].id}\t{scans.items[1].media}\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "--out"),
        ("--first 0", "--first"),
        ("--out OUT --scheme ibug86", "ibug68"),
        ("--out OUT --scheme a,b,a", "repeated"),
        ("--out OUT --trainer.devices 2", "one device"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(tmp_path, truth, capsys, words, cause):
    words = [str(tmp_path / "out") if word == "OUT" else word for word in words.split()]
    assert main(["label", str(truth.items[0].media.parent), *words]) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "out").exists()
