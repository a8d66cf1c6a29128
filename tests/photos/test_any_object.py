"""The default method on real wings, from one labelled photo, with no boxes."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageOps

import facekit
from facekit.io.formats import read_labels
from facekit.io.label_formats.coco import write_coco
from facekit.jobs.methods import locator_class
from facekit.labels import Item, LabelSet, Scheme
from facekit.locator.checkpoint import load_locator
from facekit.locator.runtime import Runtime
from facekit.options.heatmap import HeatmapSettings
from facekit.photos.descriptors import photo_descriptors
from facekit.photos.heatmap.features import Features


@pytest.fixture(scope="module")
def wings(data):
    return read_labels(data / "objects2d/wings.truth.json")


@pytest.fixture(scope="module")
def scenes(wings, data, tmp_path_factory):
    """A folder of photos, and each one's wings, the largest first."""
    folder, (first, second, third) = tmp_path_factory.mktemp("scenes"), (Image.open(i.media) for i in wings.items[:3])
    pair = Image.new(first.mode, (1100, 520), "white")
    pair.paste(second, (0, 20))
    pair.paste(third.reduce(2), (750, 150))
    photos = {"plain": first, "mirrored": ImageOps.mirror(first), "turned": second.rotate(90, expand=True), "two": pair}
    for name, photo in photos.items():
        photo.save(folder / f"{name}.png")
    for name in ("faces2d/lfpw68.json", "objects2d/mice20.json"):
        Image.open(read_labels(data / name).items[0].media).save(folder / f"no {name[:5]}.png")
    points, last = wings.points, first.width - 1
    return folder, {
        "plain": points[0],
        "mirrored": points[0] * (-1, 1) + (last, 0),
        "turned": points[1, :, ::-1] * (1, -1) + (0, last),
        "two#1": points[1] + (0, 20),
        "two#2": (points[2] - 0.5) / 2 + (750, 150),
    }


@pytest.fixture(scope="module")
def run(scenes, data, tmp_path_factory):
    return facekit.transfer(scenes[0], tmp_path_factory.mktemp("run"), source=data / "objects2d/wings1.json")


def test_none_one_or_many_are_found_at_any_roll_and_size_and_mirrored(run, scenes):
    found = {item.id: points for item, points in zip(run.labels.items, run.labels.points, strict=True)}
    assert found.keys() == scenes[1].keys()
    errors = {name: np.linalg.norm(found[name] - truth, axis=-1).mean() for name, truth in scenes[1].items()}
    assert max(errors.values()) < 4.5, errors
    assert any(warning.startswith("radius90 is a guess") for warning in run.summary["warnings"])


def test_a_box_on_something_else_is_flagged_and_a_click_picks_its_object(run, scenes):
    locator, truth = load_locator(run.folder / "model.ckpt", locator_class), scenes[1]["two#2"]
    items = [
        Item("face", scenes[0] / "no faces.png", box=(20, 40, 150, 70)),
        Item("bare", scenes[0] / "no objec.png"),
        Item("clicked", scenes[0] / "two.png"),
    ]
    items, points = [replace(item, size=Image.open(item.media).size) for item in items], np.full((3, 12, 2), np.nan)
    points[2, 0] = truth[0]
    estimate = locator.locate(LabelSet.build(locator.scheme, items, points), Runtime())
    assert estimate.flags.keys() == {0, 1}
    assert estimate.radius90[0].min() > 20 and np.isnan(estimate.points[1]).all()
    assert np.linalg.norm(estimate.points[2] - truth, axis=-1).mean() < 4


def test_a_later_run_computes_no_features_again(run, scenes, data, tmp_path, monkeypatch):
    monkeypatch.setattr(Features, "_tokens", lambda *_: pytest.fail("Features were computed again."))
    again = facekit.transfer(scenes[0], tmp_path, source=data / "objects2d/wings1.json")
    np.testing.assert_array_equal(again.labels.points, run.labels.points)


def test_a_model_from_one_photo_does_not_judge_that_photo(run, wings, data, tmp_path):
    source = read_labels(data / "objects2d/wings1.json")
    items, points = [replace(source.items[0], id="own"), *wings.items[:3]], [*source.points, *wings.points[:3]]
    write_coco(LabelSet.build(source.scheme, items, points), tmp_path / "labels.json")
    with pytest.raises(facekit.InputError, match="one photo or subject alone"):
        facekit.audit(tmp_path / "labels.json", tmp_path / "out", model=run.folder / "model.ckpt")


def test_descriptors_put_like_photos_together(scenes):
    paths = [scenes[0] / f"{name}.png" for name in ("plain", "mirrored", "no faces")]
    items = [Item(path.stem, path, size=Image.open(path).size) for path in paths]
    photos = LabelSet.build(Scheme(()), items, np.empty((3, 0, 2)))
    wing, other, face = photo_descriptors(photos, Runtime(), HeatmapSettings.features)
    assert wing @ wing == pytest.approx(1, abs=1e-5) and wing @ other > wing @ face + 0.2
