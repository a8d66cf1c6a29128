import numpy as np
import pytest
import torch
from scipy.stats import special_ortho_group

from facekit.scans.srilf.shape_model import GaussianShape


def shapes_of(dimension, count, seed=0):
    """Nine landmarks with two modes and a little noise, each shape in a pose of its own."""
    rng = np.random.default_rng(seed)
    mean, modes = rng.normal(size=(9, dimension)), rng.normal(size=(2, 9, dimension))
    shapes = mean + np.tensordot(rng.normal(0, 0.1, (count, 2)), modes, 1) + rng.normal(0, 0.01, (count, 9, dimension))
    turns = special_ortho_group.rvs(dimension, count + 1, random_state=rng)[:count]
    return torch.from_numpy(shapes @ turns + rng.normal(0, 50, (count, 1, dimension)))


def without(shapes, landmarks):
    return shapes.index_fill(1, torch.tensor(landmarks, device=shapes.device), torch.nan)


@pytest.mark.parametrize("dimension", [2, 3])
def test_completion_equals_the_gaussian_conditional(dimension, device):
    shapes = shapes_of(dimension, 30).to(device)
    model, partial = GaussianShape.fit(shapes), without(shapes[:3], [1, 4, 8])
    found = model.complete(partial, torch.full((3, 9), 1e-3).to(shapes))
    covariance, mean = model.covariance.cpu().numpy(), model.mean.cpu().numpy().ravel()
    for row, points in enumerate(found.pose(partial).flatten(1).cpu().numpy()):
        seen = np.isfinite(points)
        inverse = np.linalg.inv(covariance[seen][:, seen] + 1e-3 * np.eye(seen.sum()))
        gain, residual = covariance[:, seen] @ inverse, (points - mean)[seen]
        np.testing.assert_allclose(found.mean[row].cpu().ravel(), mean + gain @ residual, atol=1e-6)
        left = covariance - gain @ covariance[seen]
        np.testing.assert_allclose(found.covariance[row].cpu().view(left.shape), left, atol=1e-6)
        assert float(found.distance[row]) == pytest.approx(residual @ inverse @ residual, rel=1e-5)


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_missing_points_are_inferred_in_any_pose(dimension, gaps):
    shapes = shapes_of(dimension, 140)
    holes = torch.rand(100, 9, 1, generator=torch.Generator().manual_seed(0)) < gaps
    model, unseen = GaussianShape.fit(shapes[:100].masked_fill(holes, torch.nan)), shapes[100:]
    found = model.complete(without(unseen, [2, 7]), torch.full((40, 9), 1e-6).double())
    error = (found.mean - found.pose(unseen))[:, [2, 7]].norm(dim=-1).mean()
    assert error < 0.3 * (model.mean - found.pose(unseen))[:, [2, 7]].norm(dim=-1).mean()


def test_one_shape_gives_a_model_that_tells_near_from_far():
    shape = shapes_of(3, 1)
    wrong = shape.clone()
    wrong[0, 3] += 1
    found = GaussianShape.fit(shape).complete(torch.cat([1.05 * shape, wrong]), torch.full((2, 9), 1e-6).double())
    assert found.distance[0] < 2 < 50 < found.distance[1]


def test_length_variances_match_those_of_the_shapes():
    shapes = shapes_of(3, 400)
    model, lengths = GaussianShape.fit(shapes), torch.cdist(shapes, shapes)
    expected = lengths.var(0) + (0.05 * lengths.mean(0)).square()
    long = lengths.mean(0) > 4 * lengths.std(0)  # the first order holds for these
    torch.testing.assert_close(model.length_variances()[long], expected[long], rtol=0.15, atol=1e-3)
