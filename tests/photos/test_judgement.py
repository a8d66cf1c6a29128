"""Fusion and judgement on real shapes, with a simulated network whose errors are known."""

import numpy as np
import pytest
import torch

from facekit.io.formats import read_labels
from facekit.labels.symmetry import mirror_order
from facekit.ops.procrustes import Similarity, fit_similarity
from facekit.photos.framing import learn_template
from facekit.photos.heatmap.aligned import Evidence
from facekit.photos.heatmap.fusion import Fusion
from facekit.photos.judgement import judge_faces
from facekit.photos.slips import _run_shifts
from facekit.shape.joint_errors import matern_kernel

COUNT, SIGMA = 300, 0.018


def normal(seed, *shape):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


@pytest.fixture(scope="module")
def seen(data):
    labels = read_labels(data / "faces2d/helen68.json").select(np.arange(COUNT))
    mirror, shapes = torch.from_numpy(mirror_order(labels)), torch.from_numpy(labels.points)
    template = learn_template(labels, mirror).points
    truth = fit_similarity(shapes, template)(shapes)
    field = torch.linalg.cholesky(0.93 * matern_kernel(template, template, 0.4) + 0.07 * torch.eye(68))
    covariance = (SIGMA**2 * torch.eye(2)).expand(COUNT, 68, 2, 2)
    points = truth + SIGMA * field @ normal(0, COUNT, 68, 2)
    return Evidence.of(points, covariance, truth, torch.arange(COUNT) % 3, mirror), mirror


def judged(seen, labels, media=None):
    evidence, mirror = seen
    frames = Similarity(
        torch.eye(2).double().expand(COUNT, 2, 2), torch.ones(COUNT).double(), torch.zeros(COUNT, 2).double()
    )
    media = torch.arange(COUNT) if media is None else media
    verdict = judge_faces(evidence._replace(labels=labels), frames, mirror, media, torch.zeros(COUNT, dtype=bool), None)
    after = np.where(np.isnan(verdict.corrected), labels, verdict.corrected)
    return verdict, np.linalg.norm(after - evidence.labels.numpy(), axis=-1)


def test_run_shifts_equal_a_plain_loop():
    precision, errors, order = normal(0, 10, 10), normal(1, 10), torch.tensor([3, 0, 4, 1, 2])
    precision = 1e4 * (precision @ precision.T + torch.eye(10))
    first, last = torch.triu_indices(5, 5)
    shifts, squares, _ = _run_shifts(precision[None], (precision @ errors).view(1, 5, 2), order[None], first, last)
    for run, (start, end) in enumerate(zip(first, last, strict=True)):
        basis = torch.kron(torch.isin(torch.arange(5), order[start : end + 1]).double()[:, None], torch.eye(2).double())
        shift = torch.linalg.solve(basis.T @ precision @ basis, basis.T @ precision @ errors)
        torch.testing.assert_close(shifts[0, run], shift, rtol=1e-3, atol=1e-4)
        torch.testing.assert_close(squares[0, run], shift @ basis.T @ precision @ errors, rtol=1e-3, atol=0)


def test_known_points_are_kept_help_the_rest_and_radii_hold(seen):
    evidence = seen[0]
    fusion, faces = Fusion.fit(evidence.select(torch.arange(200))), evidence.select(torch.arange(200, COUNT))
    errors = []
    for known in (torch.zeros(68, dtype=bool), torch.arange(68) % 3 == 0):
        points, radii = fusion.solve(faces._replace(labels=faces.labels.where(known[:, None], torch.nan)))
        distance = (points - faces.labels).norm(dim=-1)
        assert (distance[:, known] < 1e-9).all()
        assert 0.85 < (distance < radii * fusion.calibration(known))[:, ~known].double().mean() < 0.95
        errors.append(distance[:, ~known].mean())
    assert errors[1] < 0.7 * errors[0] < 0.7 * (faces.points - faces.labels).norm(dim=-1).mean()


def test_each_fault_is_named_and_repaired_and_sound_labels_stay(seen):
    truth, mirror = seen[0].labels, seen[1]
    labels = truth.clone()
    labels[0, 30, 0] += 0.15
    labels[1, 36:42, 1] += 0.17
    labels[2] += 0.15
    labels[3] = truth[3, mirror]
    labels[4] = truth[4].roll(1, 0)
    labels[5] = 1.4 * truth[200] + 0.4
    labels[6, 48] = labels[6, 54]
    labels[7, ::2] = torch.nan
    verdict, after = judged(seen, labels)
    kinds = ["shape shifted", "sides swapped", "points out of order", "labels of another photo"]
    assert verdict.flags == dict(zip(range(2, 6), kinds, strict=True))
    assert (verdict.reason[0, 30], verdict.reason[1, 38], verdict.reason[6, 48]) == ("slip", "part slipped", "slip")
    assert after[:7].max() < 0.08
    assert np.nanmean(after[7:] > 0) < 0.002
    wrong = (labels - truth).norm(dim=-1).numpy()
    assert verdict.score[wrong > 0.1].min() > np.nanquantile(verdict.score[wrong == 0], 0.998)


def test_a_face_entered_twice_is_found(seen):
    rows = torch.tensor([1, *range(1, COUNT)])
    twice = seen[0].select(rows)
    labels = twice.labels + 0.001 * normal(1, COUNT, 68, 2) * (torch.arange(COUNT) == 0)[:, None, None]
    assert judged((twice, seen[1]), labels, rows)[0].flags == {1: "duplicate"}


def test_shaky_clicks_are_measured_and_calmed(seen):
    noise = 0.03 * normal(2, COUNT, 68, 2)
    verdict, after = judged(seen, seen[0].labels + noise)
    before = float(noise.norm(dim=-1).mean())
    assert np.median(verdict.noise) == pytest.approx(before, rel=0.2)
    assert after.mean() < 0.55 * before
    assert 0.85 < (after < verdict.radius90).mean() < 0.98
