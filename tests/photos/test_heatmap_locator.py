import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import facekit
from facekit.io.formats import read_labels
from facekit.io.label_formats.coco import write_coco
from facekit.labels import LabelSet, Scheme, Visibility
from facekit.locator import runtime as runtime_module
from facekit.locator.runtime import Runtime
from facekit.metrics.errors import point_errors
from facekit.ops.procrustes import Similarity
from facekit.options.heatmap import HeatmapSettings
from facekit.photos.faces import fingerprints, merge_faces
from facekit.photos.framing import turned
from facekit.photos.heatmap.backbone import resnet
from facekit.photos.heatmap.training import NetworkTraining
from facekit.photos.heatmap.views import cut_patches, warp
from facekit.photos.heatmap_locator import HeatmapLocator
from facekit.synthetic import make_photos, write_photos

SMALL = {"tokens": 9, "effort": 0.3}
TINY = HeatmapSettings(tokens=4, effort=0.0125, network_from=10, backbone="none", size=32, batch_size=6)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), sources=24, targets=12)


@pytest.fixture(scope="module")
def run(photos, tmp_path_factory):
    return facekit.transfer(photos.bare, tmp_path_factory.mktemp("run"), source=photos.source, heatmap=SMALL)


def test_a_view_shows_a_pixel_where_its_pose_says(device):
    pixels = np.zeros((120, 160, 3), np.uint8)
    pixels[49:52, 89:92] = 255
    parts = turned(torch.tensor([0.5])), torch.tensor([0.02]), torch.tensor([[-0.9, -1.5]])
    frame = Similarity(*(part.double().to(device) for part in parts))
    linear, shift = torch.tensor([[[-0.9, 0.2], [0.1, 1.1]]], device=device), torch.tensor([[0.1, -0.2]], device=device)
    view = warp(cut_patches([pixels], frame, 96), linear, shift, 96)[0, 0]
    steps = (torch.arange(96, device=device) + 0.5) / 48 - 1
    centre = torch.stack([view.sum(0) @ steps, view.sum(1) @ steps]) / view.sum()
    expected = frame(torch.tensor([[[90.0, 50.0]]], device=device).double()).float() @ linear + shift
    torch.testing.assert_close(centre, expected[0, 0], atol=0.002, rtol=0)


def test_one_photo_in_two_sources_is_one_face(data):
    sets = [read_labels(data / f"faces2d/helen{count}.json").select(np.arange(5)) for count in (68, 194)]
    faces = merge_faces(sets)[0]
    assert faces.placed.shape == (5, 262)
    assert faces.placed.all()


def test_the_default_backbone_fits_and_a_missing_one_is_named(tmp_path):
    settings = HeatmapSettings()
    assert resnet(settings.architecture, settings.backbone).bn1.running_var.std() > 0
    with pytest.raises(facekit.InputError, match=r"gone\.pth"):
        resnet(settings.architecture, str(tmp_path / "gone.pth"))


def test_transfer_beats_the_mean_shape(run, photos):
    truth, source, target = (read_labels(path) for path in (photos.truth, photos.source, photos.target))
    boxes = [np.array([item.box for item in labels.items])[:, None] for labels in (source, truth)]
    mean = ((source.points - boxes[0][..., :2]) / boxes[0][..., 2:]).mean(0) * boxes[1][..., 2:] + boxes[1][..., :2]
    errors = [np.nanmean(point_errors(found, truth, target)) for found in (run.labels, replace(truth, points=mean))]
    assert errors[0] < errors[1] / 6


def test_known_points_help_on_real_faces_and_radii_hold(data):
    faces, locator = read_labels(data / "faces2d/lfpw68.json"), HeatmapLocator(HeatmapSettings(tokens=8, effort=0.3))
    locator.learn([faces.select(np.arange(100, 112))], Runtime())
    truth, known, errors = faces.select(np.arange(112, 128)), np.arange(68) % 4 == 0, []
    for given in (truth.keep(~truth.placed), truth.keep(truth.placed & known)):
        estimate = locator.locate(given, Runtime())
        distances = np.linalg.norm(estimate.points - truth.points, axis=-1)
        assert 0.8 < (distances < estimate.radius90)[:, ~known].mean() < 0.98
        errors.append(distances[:, ~known].mean())
    assert errors[1] < 0.8 * errors[0]


def test_rolled_faces_are_found_and_other_things_are_flagged(run, photos, tmp_path):
    truth = read_labels(photos.truth).select([0, 1, 2])
    items, expected = [], truth.points.copy()
    for row, item in enumerate(truth.items):
        image, (left, top, width, height) = Image.open(item.media), item.box
        turned_image = image.rotate(180) if row < 2 else Image.new("RGB", image.size, "grey")
        turned_image.save(tmp_path / f"{row}.png")
        box = (image.width - left - width, image.height - top - height, width, height)
        items.append(replace(item, media=tmp_path / f"{row}.png", box=box))
        expected[row] = np.subtract(image.size, 1) - expected[row]
    write_coco(LabelSet.build(Scheme(()), items, np.zeros((3, 0, 2))), tmp_path / "turned.json")
    found = facekit.transfer(tmp_path / "turned.json", tmp_path / "out", model=run.folder / "model.ckpt").labels
    assert np.nanmean(point_errors(found, replace(truth, points=expected))[:2]) < 5
    assert found.radius90[2].mean() > 1.5 * found.radius90[:2].mean()


@pytest.mark.parametrize("renamed", [False, True])
def test_a_model_corrects_labels_in_its_own_scheme_or_another(run, tmp_path, renamed):
    truth = make_photos(tmp_path, 40, seed=5)
    if renamed:
        truth = replace(truth, scheme=Scheme(tuple(f"point {number}" for number in range(len(truth.scheme)))))
    points, flags = truth.points.copy(), truth.visibility.copy()
    points[0, 3] += 25
    points[1] += 20
    flags[2, 4] = Visibility.UNLABELLED
    write_coco(LabelSet.build(truth.scheme, truth.items, points, flags), tmp_path / "labels.json")
    result = facekit.correct(tmp_path / "labels.json", tmp_path / "out", model=run.folder / "model.ckpt")
    distance = np.linalg.norm(result.labels.points - truth.points, axis=-1)
    assert distance[:2].max() < 8
    assert np.nanmean(distance[2:]) < 0.1
    assert not result.labels.placed[2, 4]
    assert result.summary["flagged"] == [{"item": truth.items[1].id, "reason": "shape shifted"}]


def test_a_network_that_is_stopped_goes_on_to_the_same_weights(photos, tmp_path, monkeypatch):
    source, draw, steps = read_labels(photos.source).select(np.arange(12)), NetworkTraining.draw, []
    monkeypatch.setattr(runtime_module, "STEPS_BETWEEN_CHECKPOINTS", 2)

    def counted(training):
        steps.append(training.global_step)
        if len(steps) == 4:
            raise MemoryError
        return draw(training)

    def learnt(work):
        torch.manual_seed(0)
        locator = HeatmapLocator(TINY)
        locator.learn([source], Runtime(work=work))
        return locator

    whole = learnt(None)
    monkeypatch.setattr(NetworkTraining, "draw", counted)
    with pytest.raises(MemoryError):
        learnt(tmp_path)
    torch.testing.assert_close(learnt(tmp_path).state_dict(), whole.state_dict(), equal_nan=True)
    assert steps == [0, 1, 2, 3, 2, 3, 4, 5, 6]
    # It has learnt these photos, so the votes judge them even where it is the more accurate.
    whole.metadata["estimators"] = dict(sorted(whole.estimators.items()))
    assert whole._impartial_estimator(source, ["another photo"]) == "network"
    assert whole._impartial_estimator(source, fingerprints(source)) == "votes"


def test_correct_trains_a_network_whose_heads_never_draw_their_own_fold_and_audit_none(photos, monkeypatch):
    data, draw, odds = read_labels(photos.source).select(np.arange(12)), NetworkTraining.draw, []
    monkeypatch.setattr(NetworkTraining, "draw", lambda training: odds.append(training.examples.odds) or draw(training))
    for moves, estimators in ((False, {"votes"}), (True, {"votes", "network"})):
        locator = HeatmapLocator(TINY)
        locator.learn_to_judge([], Runtime(), data, moves)
        assert locator.estimators.keys() == estimators
    assert torch.equal(odds[0] == 0, locator.folds_of("network", fingerprints(data)) == torch.arange(2)[:, None])


def test_a_poor_model_says_so_and_does_no_harm_and_two_objects_are_not_judged(photos, tmp_path):
    source = read_labels(photos.source)
    for count in (2, 3):
        write_coco(source.select(np.arange(count)), tmp_path / f"{count}.json")
    with pytest.raises(facekit.InputError, match="at least 3"):
        facekit.audit(tmp_path / "2.json", tmp_path / "a", heatmap=TINY)
    untrained = facekit.correct(tmp_path / "3.json", tmp_path / "b", heatmap=TINY)
    np.testing.assert_array_equal(untrained.labels.points, source.points[:3])
    assert "compared only with one another" in " ".join(untrained.summary["warnings"])
    assert untrained.summary["statistics"] == {"shape_only": True}
    result = facekit.transfer(photos.bare, tmp_path / "c", model=tmp_path / "b/model.ckpt")
    distance = np.linalg.norm(result.labels.points - read_labels(photos.truth).points, axis=-1)
    assert (distance < result.labels.radius90).mean() > 0.6
    assert [text[:17] for text in result.summary["warnings"]] == ["The model is poor", "radius90 is a gue"]


@pytest.mark.parametrize("columns", [[5], [0, 28]])
def test_one_or_two_landmarks_and_lopsided_subjects_work(photos, columns):
    faces = read_labels(photos.source)
    faces = faces.in_scheme(Scheme(tuple(faces.scheme.names[column % len(faces.scheme)] for column in columns)))
    faces = replace(faces, items=tuple(replace(item, subject=str(row == 0)) for row, item in enumerate(faces.items)))
    locator, runtime = HeatmapLocator(HeatmapSettings(tokens=6, effort=0.1)), Runtime()
    locator.learn([faces.select(np.arange(20))], runtime)
    truth = faces.select(np.arange(20, 24))
    estimate = locator.locate(truth.keep(~truth.placed), runtime)
    assert np.isfinite(estimate.radius90).all() and np.linalg.norm(estimate.points - truth.points, axis=-1).mean() < 8


def test_two_processes_train_and_give_the_labels_of_one(photos, tmp_path):
    tiny = [f"--heatmap.{name}={value}" for name, value in vars(TINY).items()]
    command = [
        sys.executable,
        "-m",
        "facekit",
        "transfer",
        photos.bare,
        "--trainer.accelerator=cpu",
        "--trainer.precision=32-true",
    ]
    subprocess.run(
        [*command, "--source", photos.source, "--out", tmp_path / "two", "--trainer.devices=2", *tiny], check=True
    )
    trainer = {"accelerator": "cpu", "precision": "32-true"}
    one = facekit.transfer(photos.bare, tmp_path / "one", model=tmp_path / "two" / "model.ckpt", trainer=trainer).labels
    two = read_labels(tmp_path / "two")
    assert [item.id for item in two.items] == [item.id for item in one.items]
    np.testing.assert_allclose(two.points, one.points, atol=0.02)
