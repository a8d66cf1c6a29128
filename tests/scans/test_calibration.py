import pytest
import torch

from facekit.scans.consensus.calibration import PRIOR_FACTOR, variance_factor
from facekit.shape.covariances import radius90


def simulated(factor, noise, scans, seed=0, landmarks=16):
    """Errors whose variance is `factor` times the stated one, and labels with each landmark's own noise."""
    generator = torch.Generator().manual_seed(seed)
    stated, errors, clicks = (torch.randn(scans, landmarks, n, generator=generator).double() for n in (1, 3, 3))
    stated = (0.3 * stated).exp()
    errors, covariance = errors * stated * factor**0.5, stated[..., None].square() * torch.eye(3)
    clicks *= noise * torch.linspace(0.7, 1.3, landmarks)[:, None]
    return errors.norm(dim=-1), (errors - clicks).norm(dim=-1), covariance


@pytest.mark.parametrize(("factor", "noise"), [(1.5, 0), (10, 0), (1.5, 2), (10, 3)])
def test_the_radius_holds_nine_in_ten_true_positions_whatever_the_labels_noise(factor, noise):
    errors, distances, covariance = simulated(factor, noise, 200)
    assert 0.85 < (errors < radius90(variance_factor(distances, covariance) * covariance)).double().mean() < 0.95


def test_labels_too_noisy_to_tell_leave_the_factor_near_its_prior():
    factors = torch.stack([variance_factor(*simulated(1, 30, 24, seed)[1:]) for seed in range(10)])
    assert (factors / PRIOR_FACTOR).log().abs().max() < 0.5


def test_missing_labels_change_nothing_and_few_scans_give_the_prior():
    _, distances, covariance = simulated(10, 0, 24)
    gaps = distances.clone()
    gaps[12:], gaps[:, 10:] = torch.nan, torch.nan
    assert variance_factor(gaps, covariance) == pytest.approx(
        variance_factor(distances[:12, :10], covariance[:12, :10])
    )
    assert variance_factor(distances[:3], covariance[:3]) == PRIOR_FACTOR


def test_one_stated_covariance_for_all_still_bounds_the_factor():
    _, distances, covariance = simulated(0.1, 0, 24)
    assert variance_factor(distances, torch.eye(3).double().expand_as(covariance)) == 1
