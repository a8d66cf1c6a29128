"""The judge on real shapes, with a simulated network whose errors are known."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from facekit.io.formats import read_labels
from facekit.judge import joint
from facekit.judge.reasons import FAULTS, Reason
from facekit.judge.runs import Runs, run_shifts, run_systems
from facekit.judge.slip_odds import SLIP_LENGTH
from facekit.judge.verdict import Policy
from facekit.labels import LabelSet
from facekit.labels.alignment import median_shape
from facekit.locator.file_locator import predict_from_file
from facekit.locator.shape_locator import judge_with_shape
from facekit.ops.procrustes import fit_similarity
from facekit.shape.joint_errors import matern_kernel
from tests.predictions import normal, prediction_at

COUNT, SIGMA = 200, 0.033  # in radii of the face
PARTS = [(0, 17), (17, 27), (27, 36), (36, 48), (48, 68)]


def simulated(data, count):
    """The true labels, at a radius of 1 around (2, 2), and the network's points."""
    labels = read_labels(data / "faces2d/helen68.json").select(np.arange(count))
    shapes, template = torch.from_numpy(labels.points), torch.from_numpy(median_shape(labels.points))
    truth = fit_similarity(shapes, template)(shapes) + 2
    field = torch.linalg.cholesky(0.93 * matern_kernel(template, template, 0.7) + 0.07 * torch.eye(68))
    items = [replace(item, size=(5, 5)) for item in labels.items]
    return LabelSet.build(labels.scheme, items, truth.numpy()), truth + SIGMA * field @ normal(0, count, 68, 2)


@pytest.fixture(scope="module")
def scene(data):
    return simulated(data, COUNT)


def judged(truth, points, labels, policy=Policy(), deviation=SIGMA, **more):  # noqa: B008
    prediction = prediction_at(points, deviation, 1.0, calibrated=False, **more)
    verdict = judge_with_shape(LabelSet.build(truth.scheme, truth.items, labels), [prediction], policy)
    return verdict, np.linalg.norm(verdict.corrected - truth.points, axis=-1)


@pytest.mark.parametrize("dimension", [2, 3])
def test_run_shifts_equal_a_plain_loop(dimension):
    size, eye = 5 * dimension, torch.eye(dimension).double()
    precision, errors = normal(0, size, size), normal(1, size)
    precision = precision @ precision.T + torch.eye(size)
    runs = Runs(torch.tensor([[0, 1, 2, 3, 4], [3, 0, 4, 1, 2]]), *torch.triu_indices(5, 5))
    found = torch.cat(run_shifts(run_systems(precision[None], (precision @ errors).view(1, 5, dimension), runs)))
    for run, members in enumerate(runs.members(torch.arange(30))):
        basis = torch.kron(members.double()[:, None], eye)
        within = basis.T @ precision @ basis + eye / (10 * SLIP_LENGTH) ** 2
        shift = torch.linalg.solve(within, basis.T @ precision @ errors)
        torch.testing.assert_close(found[:, run], torch.stack([shift.norm(), shift @ within @ shift, -within.logdet()]))


def test_each_fault_is_named_and_repaired_and_sound_labels_stay(scene):
    truth, points = scene
    labels, index = truth.points.copy(), truth.scheme.index
    mirror = {index[one]: index[other] for pair in truth.scheme.mirror for one, other in (pair, pair[::-1])}
    labels[0, 30, 0] += 0.27
    labels[1, 36:42, 1] += 0.3
    labels[2] += 0.27
    labels[3] = labels[3, [mirror[column] for column in range(68)]]
    labels[4] = np.roll(labels[4], 1, 0)
    labels[5] = 1.4 * labels[150] - 0.1
    labels[6, 48] = labels[6, 54]
    labels[7, :, 1] = 4 - labels[7, :, 1]
    labels[8, ::2] = np.nan
    verdict, after = judged(truth, points, labels)
    kinds = {2: Reason.SHIFTED, 3: Reason.SWAPPED, 4: Reason.REORDERED, 5: Reason.OTHER_PHOTO, 7: Reason.WRONG_FRAME}
    assert verdict.flags == kinds
    assert (verdict.reason[0, 30], verdict.reason[1, 38], verdict.reason[6, 48]) == ("slip", "part slipped", "slip")
    assert after[:8].max() < 0.145
    assert np.nanmean(after[8:] > 0) < 0.002
    assert not after[(verdict.reason == Reason.OK) & (labels == truth.points).all(-1)].any()
    wrong = np.linalg.norm(labels - truth.points, axis=-1)
    assert verdict.score[wrong > 0.18].min() > np.nanquantile(verdict.score[wrong == 0], 0.998)


def test_a_third_of_the_faces_spoilt_in_every_part_do_not_become_the_norm(scene):
    truth, points = scene
    labels, spoilt = truth.points.copy(), np.arange(COUNT) % 3 == 0
    for number, (start, end) in enumerate(PARTS):
        labels[spoilt, start:end] += 0.18 * normal(10 + number, int(spoilt.sum()), 1, 2).numpy()
    verdict, after = judged(truth, points, labels)
    assert np.isin(verdict.reason[spoilt], FAULTS).any(1).mean() > 0.95
    assert after[spoilt].mean() < 0.25 * np.linalg.norm(labels - truth.points, axis=-1)[spoilt].mean()
    assert (after[~spoilt] > 0).mean() < 0.02


def test_a_pose_that_the_network_missed_is_listed_and_left(scene):
    """It returns an ordinary upright face for one that lies on its side, or that is turned by less."""
    truth, points = scene
    labels, points = truth.points.copy(), points.clone()
    for row, angle in enumerate([0.6, 1.2, 2.0, 2.6]):
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        labels[row], points[row] = (labels[row] - 2) @ turn + 2.3, points.median(0).values
    verdict, _ = judged(truth, points, labels)
    assert verdict.flags == dict.fromkeys(range(4), Reason.UNUSUAL_POSE)
    np.testing.assert_array_equal(verdict.corrected[:4], labels[:4])
    assert set(np.argsort(-np.median(verdict.score, 1))[:4]) == set(range(4))


def test_a_face_entered_twice_is_found(scene):
    rows = torch.tensor([1, *range(1, COUNT)])
    labels = scene[0].points[rows] + 0.001 * normal(1, COUNT, 68, 2).numpy() * (np.arange(COUNT) == 0)[:, None, None]
    assert judged(scene[0], scene[1][rows], labels, media=rows)[0].flags == {1: f"duplicate ({scene[0].items[0].id})"}


def test_shaky_clicks_are_measured_and_calmed(data):
    scene, noise = simulated(data, 600), 0.055 * normal(2, 600, 68, 2).numpy()
    before, labels = np.linalg.norm(noise, axis=-1).mean(), scene[0].points + noise
    verdict, after = judged(*scene, labels, Policy(denoise=True))
    assert np.median(verdict.noise) == pytest.approx(before, rel=0.2)
    assert after.mean() < 0.55 * before
    assert 0.85 < (after < verdict.radius90).mean() < 0.98
    assert verdict.statistics["denoise_worthwhile"] and np.isin(verdict.reason, FAULTS).mean() < 0.002


def test_a_scheme_that_is_cut_into_regions_gives_the_same_findings(scene, monkeypatch):
    monkeypatch.setattr(joint, "MOST_LANDMARKS", 30)
    labels = scene[0].points.copy()
    labels[0, 30, 0] += 0.27
    labels[1] += 0.5
    verdict, after = judged(*scene, labels)
    assert verdict.reason[0, 30] == Reason.SLIP and np.isin(verdict.reason[1], FAULTS).all()
    assert after[:2].max() < 0.145 and (after[2:] > 0).mean() < 0.002


def test_a_detector_whose_output_became_the_labels_still_shows_the_faults(scene):
    truth = scene[0].select(np.arange(40))
    labels = truth.points.copy()
    labels[0, 30, 0] += 0.27
    labels[1, 36:42, 1] += 0.3
    verdict = judge_with_shape(replace(truth, points=labels), [predict_from_file(truth)])
    np.testing.assert_array_equal(np.isin(verdict.reason, FAULTS), (labels != truth.points).any(-1))
