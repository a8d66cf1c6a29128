"""Transfer on bare photos, shown with a locator that finds white squares."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import facekit
from facekit.cli.main import main
from facekit.io.formats import read_labels
from facekit.io.label_formats.coco import write_coco
from facekit.io.media.photos import read_photo
from facekit.io.reading.empty_photos import empty_photos
from facekit.io.run_folder import read_result
from facekit.jobs import methods
from facekit.labels import Item, LabelSet, ObjectClass, Scheme, Status
from facekit.locator.base import Locator
from facekit.locator.results import Estimate
from facekit.options.heatmap import HeatmapSettings
from facekit.review.session import Session
from facekit.training import evaluate

SCHEME = Scheme(("a", "b", "c", "d"))
SQUARES = {"none": [], "one": [(30, 20, 40)], "two": [(5, 5, 20), (60, 30, 30)]}  # left, top and side


def corners(left, top, side):
    return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * float(side) + (left, top)


class SquareLocator(Locator):
    """`shift`, `least` and `order` stand for what another model would do."""

    method, dimension, settings_class = "heatmap", 2, HeatmapSettings
    shift, least, order = 0, 0, -1

    def learn(self, sources, runtime, target=None):
        self.scheme = SCHEME

    def locate(self, target, runtime):
        return self._estimate([item.box[:3] if item.box else (0, 0, 1) for item in target.items])

    def find(self, photos, runtime):
        found = [
            (across.stop - across.start, row, across.start + self.shift, down.start)
            for row, item in enumerate(photos.items)
            for down, across in ndimage.find_objects(ndimage.label(read_photo(item)[..., 0])[0])
        ]
        found = [square for square in sorted(found)[:: self.order] if square[0] >= self.least]
        estimate = self._estimate([(left, top, side) for side, _, left, top in found])
        flags = {row: "small" for row, square in enumerate(found) if square[0] == 20}
        return np.array([square[1] for square in found], dtype=np.intp), replace(estimate, flags=flags)

    def _estimate(self, squares):
        points = np.reshape([corners(*square) for square in squares], (-1, 4, 2))
        return Estimate(SCHEME, points, np.ones(points.shape[:2]))


def draw(path, squares):
    pixels = np.zeros((70, 100), np.uint8)
    for left, top, side in squares:
        pixels[top : top + side, left : left + side] = 255
    Image.fromarray(pixels).save(path)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Draws the folder `photos`, and writes `truth.json`, which is the source too."""
    for module in (methods, evaluate):
        monkeypatch.setattr(module, "locator_class", lambda _: SquareLocator)
    (tmp_path / "photos").mkdir()
    for name, squares in SQUARES.items():
        draw(tmp_path / "photos" / f"{name}.png", squares)
    objects = [(tmp_path / "photos" / f"{name}.png", square) for name, own in SQUARES.items() for square in own]
    items = [Item(str(number), path, size=(100, 70)) for number, (path, _) in enumerate(objects, 1)]
    write_coco(LabelSet.build(SCHEME, items, [corners(*square) for _, square in objects]), tmp_path / "truth.json")

    def transfer(target="photos", **options):
        source = tmp_path / "truth.json"
        return facekit.transfer(tmp_path / target, tmp_path / "run", source=source, overwrite=True, **options)

    return transfer


def boxes(labels):
    return {item.id: item.box for item in labels.items}


def test_a_photo_gets_none_one_or_many_objects(run, tmp_path):
    result = run(to="cvat")
    expected = {"one": (30, 20, 40, 40), "two#1": (60, 30, 30, 30), "two#2": (5, 5, 20, 20)}
    assert result.summary["empty_photos"] == ["none"] and "1 of 3 photos: none." in result.describe()
    assert result.summary["flagged"] == [{"item": "two#2", "reason": "small"}]
    assert result.summary["counts"]["items"] == 3 and np.isnan(result.old_points).all()
    assert '<image id="0" name="none.png" width="100" height="70" />' in (result.folder / "cvat/labels.xml").read_text()
    for labels in (result.labels, read_labels(result.folder)):
        assert list(boxes(labels).items()) == list(expected.items())
        assert [item.media for item in empty_photos(labels)] == [tmp_path / "photos" / "none.png"]
        np.testing.assert_array_equal(labels.points, [corners(*box[:3]) for box in expected.values()])


def test_finding_nothing_is_an_error_that_names_the_cure(run, monkeypatch):
    monkeypatch.setattr(SquareLocator, "least", 50)
    with pytest.raises(facekit.InputError, match=r"on any of its 3 photos.*--boxes photo"):
        run()
    assert boxes(run(boxes="photo").labels) == dict.fromkeys(SQUARES, (0, 0, 100, 70))


def test_numbers_pass_over_the_ids_of_other_photos_and_an_unreadable_one_is_skipped(run, tmp_path):
    (tmp_path / "photos" / "two#1.png").write_text("no photo")
    result = run()
    assert sorted(boxes(result.labels)) == ["one", "two#1", "two#2", "two#3"]
    assert [entry["item"] for entry in result.summary["skipped"]] == ["two#1"]


def test_the_items_of_a_label_file_stay_beside_those_of_another_class(run, tmp_path):
    none, one, two = (tmp_path / "photos" / f"{name}.png" for name in SQUARES)
    items = [
        Item("x", two, object_class="square"),
        Item("car", one, (1, 2, 3, 4), object_class="car"),
        Item("y", none, object_class="square", extra={"note": "kept"}),
        Item("z", one, (8, 9, 10, 10), object_class="square"),
    ]
    classes = (ObjectClass("square", SCHEME), ObjectClass("car"))
    write_coco(LabelSet.build(SCHEME, items, np.full((4, 4, 2), np.nan), classes=classes), tmp_path / "mixed.json")
    result = run("mixed.json")
    assert list(boxes(result.labels)) == ["x#1", "x#2", "car", "y", "z"]
    assert result.labels.placed.sum(1).tolist() == [4, 4, 0, 0, 4] and result.labels.items[3].extra["note"] == "kept"
    assert [flag["item"] for flag in result.summary["flagged"]] == ["x#2", "y"]
    np.testing.assert_array_equal(result.labels.points[4], corners(8, 9, 10))


def test_a_coco_file_of_photos_alone_is_searched_like_a_folder(run, tmp_path):
    images = [{"id": 7 + number, "file_name": f"photos/{name}.png"} for number, name in enumerate(SQUARES)]
    categories = [{"id": 1, "name": "car"}, {"id": 2, "name": "square", "keypoints": SCHEME.names}]
    (tmp_path / "listed.json").write_text(json.dumps({"images": images, "categories": categories}))
    written = json.loads((run("listed.json").folder / "labels.json").read_text())
    assert [image["id"] for image in written["images"]] == [8, 9, 7]
    assert [(one["id"], one["image_id"]) for one in written["annotations"]] == [(8, 8), ("9#1", 9), ("9#2", 9)]


def test_decisions_follow_their_objects_when_ids_and_boxes_change(run, monkeypatch):
    session = Session(run().folder)
    session.decide("move", 1, 0, np.array([61.0, 31.0]))
    session.decide("move", 2, 0, np.array([6.0, 6.0]))
    session.delete(0)
    monkeypatch.setattr(SquareLocator, "shift", 3)
    monkeypatch.setattr(SquareLocator, "order", 1)
    for result in (again := run(), read_result(again.folder)):
        assert boxes(result.labels) == {"two#1": (8, 5, 20, 20), "two#2": (63, 30, 30, 30)}
        assert result.labels.points[:, 0].tolist() == [[6, 6], [61, 31]] and not result.summary["review"]["conflicts"]
    monkeypatch.setattr(SquareLocator, "least", 25)
    result = run()
    assert result.labels.points[:, 0].tolist() == [[61, 31]]
    assert [conflict["item"] for conflict in result.summary["review"]["conflicts"]] == ["two#2"]


def test_a_decision_does_not_land_on_another_object_that_took_its_id(run, tmp_path, monkeypatch):
    monkeypatch.setattr(SquareLocator, "least", 25)
    Session(run().folder).decide("move", 1, 0, np.array([61.0, 31.0]))
    other = corners(5, 5, 20)[None]
    monkeypatch.setattr(SquareLocator, "find", lambda *_: (np.array([2]), Estimate(SCHEME, other, np.ones((1, 4)))))
    result = run()
    assert list(boxes(result.labels)) == ["two"] and (result.labels.status == Status.ESTIMATED).all()
    assert [conflict["cause"] for conflict in result.summary["review"]["conflicts"]] == ["the box has changed"]


def test_an_added_object_is_one_that_a_later_run_finds_unless_it_was_drawn_over_it(run, monkeypatch):
    monkeypatch.setattr(SquareLocator, "least", 25)
    session = Session(run().folder)
    session.decide("move", session.add_object(1, (3.0, 3.0, 24.0, 24.0), ""), 0, np.array([6.0, 6.0]))
    session.decide("move", session.add_object(0, (34.0, 24.0, 40.0, 40.0), ""), 0, np.array([35.0, 25.0]))
    monkeypatch.setattr(SquareLocator, "least", 0)
    assert run().labels.points[:, 0].tolist() == [[30, 20], [60, 30], [6, 6], [35, 25]]


def test_a_truth_is_matched_by_place(run, tmp_path, monkeypatch):
    monkeypatch.setattr(SquareLocator, "least", 25)
    monkeypatch.setattr(SquareLocator, "shift", 3)
    folder = run(truth=tmp_path / "truth.json").folder
    paths = {"model.checkpoint": folder / "model.ckpt", "data.target": tmp_path / "photos", "out": tmp_path / "scores"}
    words = [f"--{name}={path}" for name, path in (paths | {"data.truth": tmp_path / "truth.json"}).items()]
    assert main(["evaluate", *words, "--scoring.unit=raw"]) == 0
    figures = json.loads((tmp_path / "scores" / "summary.json").read_text())["scores"]["heatmap"]
    assert (figures["items"], figures["mean"], figures["missing_points"]) == (2, 3, 4)
