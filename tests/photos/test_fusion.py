"""Fusion on real shapes, with a simulated network whose errors are known."""

import numpy as np
import torch

from facekit.io.formats import read_labels
from facekit.labels.symmetry import mirror_order
from facekit.ops.procrustes import fit_similarity
from facekit.photos.framing import learn_reference_shape
from facekit.photos.heatmap.aligned import held_out
from facekit.photos.heatmap.fusion import Fusion
from facekit.shape.joint_errors import matern_kernel
from tests.predictions import normal

COUNT, SIGMA = 300, 0.018


def test_known_points_are_kept_help_the_rest_and_radii_hold(data):
    labels = read_labels(data / "faces2d/helen68.json").select(np.arange(COUNT))
    mirror, shapes = torch.from_numpy(mirror_order(labels)), torch.from_numpy(labels.points)
    shape = learn_reference_shape(labels, mirror).points
    truth = fit_similarity(shapes, shape)(shapes)
    field = torch.linalg.cholesky(0.93 * matern_kernel(shape, shape, 0.4) + 0.07 * torch.eye(68))
    covariance = (SIGMA**2 * torch.eye(2)).expand(COUNT, 68, 2, 2)
    seen = held_out(truth + SIGMA * field @ normal(0, COUNT, 68, 2), covariance, truth, torch.arange(COUNT) % 3, mirror)
    fusion, faces = Fusion.fit(seen.select(torch.arange(200))), seen.select(torch.arange(200, COUNT))
    errors = []
    for known in (torch.zeros(68, dtype=bool), torch.arange(68) % 3 == 0):
        discount, factor = fusion.calibration(known)
        given = faces._replace(labels=faces.labels.where(known[:, None], torch.nan))
        points, radii = fusion.solve(given, discount=discount)
        distance = (points - faces.labels).norm(dim=-1)
        assert (distance[:, known] < 1e-9).all()
        assert 0.85 < (distance < radii * factor)[:, ~known].double().mean() < 0.95
        errors.append(distance[:, ~known].mean())
    assert errors[1] < 0.7 * errors[0] < 0.7 * (faces.points - faces.labels).norm(dim=-1).mean()
