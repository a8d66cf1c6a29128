import numpy as np
import pytest
import torch

from facekit.scans.consensus import kriging
from facekit.scans.consensus.kriging import gram, weigh_atlases


def problem(noise, count=24, batch=40):
    """Votes for the origin that err linearly in how each atlas differs, and by `noise` of their own."""
    rng = np.random.default_rng(0)
    differences = rng.normal(1, 1, (batch, count, 4))
    votes = differences @ rng.normal(0, 1, (batch, 4, 3)) + rng.normal(0, noise, (batch, count, 3))
    return torch.tensor(votes).float(), torch.tensor(differences).float()


def weights_of(votes, differences, nuggets, valid=None):
    valid = torch.ones_like(votes[..., 0], dtype=torch.bool) if valid is None else valid
    return weigh_atlases(votes, gram(differences, valid), valid.float(), valid, nuggets)


def error(votes, differences, nuggets):
    return (weights_of(votes, differences, nuggets)[..., None] * votes).sum(1).norm(dim=1).mean()


def test_one_pass_solves_the_ordinary_kriging_system(device, monkeypatch):
    monkeypatch.setattr(kriging, "PASSES", 1)
    votes, differences = problem(1, 7, 1)
    products = (differences[0] @ differences[0].T).double().numpy()
    system = np.ones((8, 8))
    system[:7, :7], system[7, 7] = products / products.diagonal().mean() + 0.4 * np.eye(7), 0
    found = weights_of(votes.to(device), differences.to(device), [0.4])[0].cpu()
    np.testing.assert_allclose(found, np.linalg.solve(system, np.eye(8)[7])[:7], atol=1e-5)


@pytest.mark.parametrize(("noise", "right", "wrong"), [(0.3, 0.02, 20.0), (12.0, 20.0, 0.02)])
def test_the_likelihood_finds_the_nugget(noise, right, wrong):
    case = problem(noise)
    assert error(*case, [0.02, 20.0]) < 1.1 * error(*case, [right]) < error(*case, [wrong])


@pytest.mark.parametrize("kept", [1, 2, 9])
def test_padding_changes_nothing(kept):
    votes, differences = problem(1, 12, 3)
    padded = weights_of(votes, differences, [0.5, 3.0], (torch.arange(12) < kept).expand(3, -1))
    torch.testing.assert_close(
        padded[:, :kept], weights_of(votes[:, :kept], differences[:, :kept], [0.5, 3.0]), atol=1e-3, rtol=0
    )
    assert not padded[:, kept:].any()
