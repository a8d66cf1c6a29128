import pytest
import torch

from facekit.shape import factors
from facekit.shape.factors import Factors, fit_factors, predict_from_others, smooth_modes


def test_leaving_a_point_out_equals_conditioning_the_gaussian(monkeypatch, device):
    monkeypatch.setattr(factors, "ROUNDS", 1)
    monkeypatch.setattr(factors, "CHUNK_POINTS", 12)
    torch.manual_seed(0)
    mean, loadings, roots, offsets = (
        torch.randn(size, dtype=torch.float64) for size in ((6, 3), (6, 3, 4), (6, 3, 3), (3, 6, 3))
    )
    noise, weights = roots @ roots.mT + torch.eye(3), torch.rand(3, 6, dtype=torch.float64) + 0.1
    offsets[1, 2] = torch.nan
    model = Factors(mean.to(device), loadings.to(device), noise.to(device))
    found = predict_from_others(model, offsets.to(device), weights.to(device)).offset.cpu()
    signal = loadings.flatten(0, 1) @ loadings.flatten(0, 1).T
    for item in range(3):
        covariance = signal + torch.block_diag(*noise / weights[item, :, None, None])
        centred = (offsets[item] - mean).flatten()
        for point in range(6):
            own = torch.arange(18) // 3 == point
            rest = ~own & centred.isfinite()
            expected = centred[own] - signal[own][:, rest] @ torch.linalg.solve(
                covariance[rest][:, rest], centred[rest]
            )
            torch.testing.assert_close(found[item, point], expected, equal_nan=True)


def test_a_slip_does_not_spoil_the_predictions_of_other_points():
    torch.manual_seed(0)
    shape, modes = torch.randn(12, 2).double(), 0.1 * torch.randn(12, 2, 3).double()
    offsets = (modes @ torch.randn(3, 200).double()).permute(2, 0, 1) + 0.01 * torch.randn(200, 12, 2)
    model = fit_factors(offsets[1:], 1e-4 * torch.eye(2).double().expand(12, 2, 2), shape, smooth_modes(shape))
    offsets[0, 5, 0] += 0.5
    lengths = predict_from_others(model, offsets[:1], torch.ones(1, 12).double()).offset[0].norm(dim=-1)
    assert abs(lengths[5] - 0.5) < 0.05 and lengths.sort().values[-2] < 0.06


@pytest.mark.parametrize(("count", "landmarks"), [(6, 120), (200, 10)])
def test_the_factors_are_those_of_the_whole_covariance(count, landmarks, monkeypatch):
    monkeypatch.setattr(factors, "MOST_FACTORS", 1000)
    torch.manual_seed(0)
    shape, offsets = 0.6 * torch.randn(landmarks, 2).double(), torch.randn(count, landmarks, 2).double()
    model = fit_factors(offsets, 0.25 * torch.eye(2).double().expand(landmarks, 2, 2), shape, smooth_modes(shape))
    centred = (offsets - offsets.mean(0)).flatten(1)
    kernel = torch.kron(torch.exp(-0.5 * (torch.cdist(shape, shape) / factors.SMOOTH_LENGTH) ** 2), torch.eye(2))
    covariance = (centred.T @ centred + 4 * kernel * centred.square().mean()) / (count + 4)
    values, vectors = torch.linalg.eigh(covariance)
    loadings = model.factors[..., :-4].flatten(0, 1)
    expected = vectors * (values - 0.25).clamp(min=0) @ vectors.T
    torch.testing.assert_close(loadings @ loadings.T, expected, atol=2e-3, rtol=0)
