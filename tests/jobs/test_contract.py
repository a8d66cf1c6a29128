"""The promises of every job, shown with a locator that is simple enough to predict."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import facekit
from facekit.cli.main import main
from facekit.io.formats import read_labels
from facekit.io.label_formats.coco import write_coco
from facekit.io.run_folder import read_result
from facekit.io.runs import work_folder
from facekit.jobs import methods
from facekit.judge.verdict import Verdict
from facekit.labels import Status, Visibility
from facekit.locator.base import Locator
from facekit.locator.results import Estimate
from facekit.options.heatmap import HeatmapSettings
from facekit.synthetic import write_photos


class MeanLocator(Locator):
    method, dimension, settings_class = "heatmap", 2, HeatmapSettings
    learnt, stop = 0, False

    def learn(self, sources, runtime, target=None):
        def mean():
            MeanLocator.learnt += 1
            return torch.from_numpy(np.nanmean(labels.points, 0))

        labels = (sources or [target])[0]
        self.scheme = labels.scheme
        self.register_buffers(mean=runtime.cached("mean", mean))

    def locate(self, target, runtime):
        if self.stop:
            raise KeyboardInterrupt
        points = torch.stack(runtime.map(self, lambda _: self.mean, range(len(target)), "Locating")).numpy()
        return Estimate(self.scheme, points, np.full(points.shape[:2], 2.5))

    def judge(self, data, runtime, policy):
        mean = np.broadcast_to(self.mean.numpy(), data.points.shape)
        score = np.linalg.norm(mean - data.points, axis=-1)
        reason = np.where(score > 15, "slip", "ok").astype(object)
        corrected = np.where(((score > 15) & policy.movable)[..., None], mean, data.points)
        return Verdict(corrected, mean, np.ones_like(score), score, reason, np.ones(len(data.scheme)))


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.setattr(methods, "locator_class", lambda _: MeanLocator)
    monkeypatch.setattr(MeanLocator, "learnt", 0)
    return write_photos(tmp_path / "data", sources=6, targets=3)


def test_transfer_keeps_given_and_absent_points(photos, tmp_path):
    target = read_labels(photos.target)
    target.points[0, 0] = 1 / 3, 70.10000000000001
    target.points[1, 0], target.status[1, 0], target.visibility[1, 0] = np.nan, Status.ABSENT, Visibility.ABSENT
    write_coco(target, photos.target)
    before = photos.target.read_bytes()
    facekit.transfer(photos.target, tmp_path / "out", source=photos.source)
    result = read_labels(tmp_path / "out")
    missing = target.status == Status.MISSING
    np.testing.assert_array_equal(result.points[~missing], target.points[~missing])
    np.testing.assert_array_equal(result.status, np.where(missing, Status.ESTIMATED, target.status))
    assert photos.target.read_bytes() == before
    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert names >= {
        "labels.json",
        "points.csv",
        "summary.json",
        "report.html",
        "model.ckpt",
        "config.yaml",
        "tensorboard",
    }
    assert not any(name.startswith(".") for name in names)


def test_an_estimate_stays_one_through_other_jobs_and_a_move(photos, tmp_path):
    first = facekit.transfer(photos.target, tmp_path / "data" / "a", source=photos.source)
    shutil.move(tmp_path / "data", tmp_path / "moved")
    for number, data in enumerate([tmp_path / "moved" / "a", tmp_path / "moved" / "a" / "labels.json"]):
        second = facekit.correct(data, tmp_path / str(number), model=tmp_path / "moved" / "a" / "model.ckpt")
        assert not second.summary["skipped"]
        estimated = read_result(second.folder).labels.status == Status.ESTIMATED
        np.testing.assert_array_equal(estimated, first.labels.status == Status.ESTIMATED)


def test_a_stopped_run_goes_on_unless_its_input_changed(photos, tmp_path, monkeypatch):
    words = ["transfer", str(photos.target), "--source", str(photos.source), "--out", str(tmp_path / "out")]
    monkeypatch.setattr(MeanLocator, "stop", True)
    assert (main(words), main(words), MeanLocator.learnt) == (130, 130, 1)
    assert not (tmp_path / "out" / "summary.json").exists()
    first, second = (item.media for item in read_labels(photos.source).items[:2])
    shutil.copy(first, second)
    monkeypatch.setattr(MeanLocator, "stop", False)
    assert (main(words), MeanLocator.learnt) == (0, 2)
    assert (main(words), main([*words, "--overwrite"])) == (2, 0)


def test_the_config_and_the_model_each_repeat_the_run(photos, tmp_path):
    facekit.transfer(photos.target, tmp_path / "a", source=[photos.source])
    assert main(["transfer", "--config", str(tmp_path / "a" / "config.yaml"), "--out", str(tmp_path / "b")]) == 0
    facekit.transfer(photos.target, tmp_path / "c", model=tmp_path / "a" / "model.ckpt")
    assert len({(tmp_path / name / "labels.json").read_bytes() for name in "abc"}) == 1
    assert torch.load(tmp_path / "a" / "model.ckpt", weights_only=True)["facekit_format"] == 3
    with pytest.raises(facekit.InputError, match="fixes the method"):
        facekit.transfer(photos.target, tmp_path / "d", model=tmp_path / "a" / "model.ckpt", method="voting")
    with pytest.raises(facekit.InputError, match="not a checkpoint"):
        facekit.transfer(photos.target, tmp_path / "d", model=photos.source)


def test_an_unreadable_photo_is_skipped_and_its_labels_kept(photos, tmp_path):
    data = read_labels(photos.source)
    data.items[2].media.write_bytes(b"not a photo")
    facekit.correct(photos.source, tmp_path / "out")
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert [entry["item"] for entry in summary["skipped"]] == [data.items[2].id]
    np.testing.assert_array_equal(read_labels(tmp_path / "out").points[2], data.points[2])


def test_audit_ranks_every_point_and_moves_none(photos, tmp_path):
    result = facekit.audit(photos.faulty, tmp_path / "out")
    data, table = read_labels(photos.faulty), pd.read_csv(tmp_path / "out" / "suspects.csv")
    assert list(table)[:4] == ["item", "landmark", "score", "reason"]
    assert len(table) == data.placed.sum()
    assert table["score"].is_monotonic_decreasing
    np.testing.assert_array_equal(read_labels(tmp_path / "out").points, data.points)
    np.testing.assert_array_equal(read_result(tmp_path / "out").ranking.score, result.ranking.score)


def test_the_test_split_is_neither_learnt_from_nor_corrected(photos, tmp_path):
    data = read_labels(photos.source)
    data.points[0] += 40
    write_coco(replace(data, items=(replace(data.items[0], split="test"), *data.items[1:])), photos.source)
    result = facekit.correct(photos.source, tmp_path / "a")
    np.testing.assert_array_equal(result.labels.points[0], data.points[0])
    np.testing.assert_allclose(result.ranking.suggested[0], data.points[1:].mean(0), atol=1e-3)
    assert (
        facekit.correct(photos.source, tmp_path / "b", include_test=True).labels.status[0] == Status.CORRECTED
    ).all()


def test_a_target_with_gaps_is_its_own_source(photos, tmp_path):
    data = read_labels(photos.source)
    for whole in (photos.source, photos.bare):
        with pytest.raises(facekit.InputError, match="nothing to transfer from"):
            facekit.transfer(whole, tmp_path / "out")
    write_coco(data.keep(np.arange(len(data))[:, None] > 0), photos.source)
    result = facekit.transfer(photos.source, tmp_path / "out")
    np.testing.assert_allclose(result.labels.points[0], data.points[1:].mean(0), atol=1e-3)


def test_estimates_are_neither_ranked_nor_moved_beside_labels(photos, tmp_path):
    first = facekit.transfer(photos.target, tmp_path / "a", source=photos.source).labels
    second = facekit.correct(tmp_path / "a", tmp_path / "b", source=photos.truth)
    np.testing.assert_array_equal(np.isfinite(second.ranking.score), first.known)
    for name in ("points", "radius90"):
        np.testing.assert_array_equal(*(getattr(labels, name)[~first.known] for labels in (first, second.labels)))


def test_a_jpeg_that_is_cut_short_or_of_another_size_is_skipped(photos, tmp_path):
    data = read_labels(photos.source)
    items = [replace(item, media=item.media.with_suffix(".jpg")) for item in data.items]
    for old, new in zip(data.items, items, strict=True):
        Image.open(old.media).save(new.media, progressive=new is items[1])
    for item in items[:2]:
        item.media.write_bytes(item.media.read_bytes()[:-400])
    Image.open(data.items[2].media).resize((90, 70)).save(items[2].media)
    write_coco(replace(data, items=tuple(items)), photos.source)
    skipped = facekit.audit(photos.source, tmp_path / "out").summary["skipped"]
    assert [entry["item"] for entry in skipped] == [item.id for item in items[:3]]


def test_work_that_other_code_left_is_not_resumed(photos, tmp_path, monkeypatch):
    words = ["transfer", str(photos.target), "--source", str(photos.source), "--out", str(tmp_path / "out")]
    monkeypatch.setattr(MeanLocator, "stop", True)
    main(words)
    monkeypatch.setattr(work_folder, "code_key", lambda: "another")
    main(words)
    assert MeanLocator.learnt == 2
