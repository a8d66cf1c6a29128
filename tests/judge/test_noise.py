import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from facekit.judge import noise as label_noise
from facekit.judge.noise import NoiseModel, fit_noise, posterior
from facekit.shape.covariances import mean_length, radius90, trace


def draw(dimension, noise, slips=0.04, items=600, seed=0):
    """Labels and estimates of points that all lie at the origin."""
    torch.manual_seed(seed)
    shape = (items, len(noise), dimension)
    spread = 0.5 + torch.rand(shape[:2], dtype=torch.float64)
    slipped = torch.rand(shape[:2]) < slips
    jumps = 15 * torch.nn.functional.normalize(torch.randn(shape), dim=-1)
    labels = torch.where(slipped[..., None], jumps, torch.tensor(noise)[:, None] * torch.randn(shape)).double()
    estimate = spread[..., None] * torch.randn(shape)
    return labels, estimate, spread[..., None, None] ** 2 * torch.eye(dimension), slipped


@given(st.lists(st.floats(0.01, 10), min_size=2, max_size=3))
def test_radius_and_mean_length_match_sampling(deviations):
    lengths = np.linalg.norm(np.random.default_rng(0).normal(0, deviations, (40_000, len(deviations))), axis=1)
    covariance = torch.tensor(deviations).square().diag()
    assert float(radius90(covariance)) == pytest.approx(np.quantile(lengths, 0.9), rel=0.03)
    assert float(mean_length(covariance)) == pytest.approx(lengths.mean(), rel=0.04)


@pytest.mark.parametrize("dimension", [2, 3])
def test_noise_slips_and_radii_are_recovered(dimension, device):
    labels, estimate, covariance, slipped = (part.to(device) for part in draw(dimension, [1.0, 2.0, 3.0]))
    noise = fit_noise(labels, estimate, covariance)
    assert (trace(noise.covariance) / dimension).sqrt().tolist() == pytest.approx([1, 2, 3], rel=0.15)
    assert float(noise.slip_share) == pytest.approx(0.04, abs=0.025)
    found = posterior(labels, estimate, covariance, noise)
    errors = found.position.norm(dim=-1)
    assert errors.mean() < 0.93 * estimate.norm(dim=-1).mean()
    assert 0.85 < (errors < radius90(found.covariance)).double().mean() < 0.95
    assert ((found.slip > 0.5) == slipped).double().mean() > 0.99


def test_exact_labels_stay():
    labels, estimate, covariance, _ = draw(3, [0.0, 0.0], slips=0)
    found = posterior(labels, estimate, covariance, fit_noise(labels, estimate, covariance))
    assert found.position.norm(dim=-1).mean() < 0.1 * estimate.norm(dim=-1).mean()


def test_posterior_equals_integration_on_a_grid():
    own, error = np.array([[2.0, 0.7], [0.7, 1.0]]), np.array([[0.8, -0.2], [-0.2, 1.5]])
    label, estimate = np.array([5.0, 2.0]), np.array([0.5, -0.5])
    grid = np.stack(np.meshgrid(*[np.linspace(-20, 20, 401)] * 2), -1).reshape(-1, 2)
    good, slip = (multivariate_normal(label, c).pdf(grid) for c in (own, own + 30 * np.eye(2)))
    hit, miss = (multivariate_normal(estimate, c).pdf(grid) for c in (error, label_noise.MISS_FACTOR * error))
    prior = (1 - label_noise.MISS_SHARE) * hit + label_noise.MISS_SHARE * miss
    density = prior * (0.95 * good + 0.05 * slip)
    noise = NoiseModel(torch.tensor(own)[None], *torch.tensor([0.05, 30.0], dtype=torch.float64))
    found = posterior(*(torch.tensor(part)[None, None] for part in (label, estimate, error)), noise)
    np.testing.assert_allclose(found.position[0, 0], density @ grid / density.sum(), atol=1e-4)
    np.testing.assert_allclose(found.covariance[0, 0], np.cov(grid.T, aweights=density, ddof=0), atol=1e-3)
    assert float(found.slip) == pytest.approx(0.05 * prior @ slip / density.sum(), abs=1e-4)


def test_sliding_points_are_judged_across_their_curve():
    labels, estimate, covariance, _ = draw(2, [1.0, 1.0], slips=0)
    labels[:, 0, 0] += 20 * torch.randn(len(labels))
    tangents = torch.zeros_like(labels)
    tangents[:, 0, 0] = 1
    labels[0, 0, 1] = 15
    found = posterior(labels, estimate, covariance, fit_noise(labels, estimate, covariance, tangents), tangents)
    torch.testing.assert_close(found.position[:, 0, 0], labels[:, 0, 0], atol=1e-3, rtol=0)
    assert found.slip[0, 0] > 0.9
    assert (found.slip[1:] > 0.5).double().mean() < 0.005


def test_units_chunks_and_missing_points_change_nothing(monkeypatch):
    labels, estimate, covariance, _ = draw(3, [1.0, 2.0, 1.0], items=50)
    labels[3, 1], estimate[4, 0], labels[:, 2] = torch.nan, torch.nan, torch.nan
    found = posterior(labels, estimate, covariance, fit_noise(labels, estimate, covariance))
    assert torch.equal(found.slip.isnan(), (labels - estimate)[..., 0].isnan())
    monkeypatch.setattr(label_noise, "CHUNK_POINTS", 20)
    small = labels / 1e3, estimate / 1e3, covariance / 1e6
    again = posterior(*small, fit_noise(*small))
    torch.testing.assert_close(again.position * 1e3, found.position, equal_nan=True)
    torch.testing.assert_close(again.slip, found.slip, equal_nan=True)
