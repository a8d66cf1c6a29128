import numpy as np
import pytest
import torch

from facekit.photos.voting.matching import match_graph
from facekit.photos.voting.reconstruction import reconstruction_residuals
from tests.highs import highs_optimum


def problem(appearance, faces=3):
    generator = torch.Generator().manual_seed(0)
    shape = 200 * torch.rand(12, 2, generator=generator)
    examples = shape + 3 * torch.randn(faces, 30, 12, 2, generator=generator)
    residuals, _ = reconstruction_residuals(examples, torch.ones(faces, 12, dtype=torch.bool), 100)
    candidates = shape[:, None] + 10 * torch.randn(faces, 12, 9, 2, generator=generator)
    costs = appearance * 5 * torch.rand(faces, 12, 9, generator=generator)
    candidates[:, 4], costs[:, 4] = candidates[:, 4, :1], 0
    return candidates, costs, residuals


@pytest.mark.parametrize("appearance", [0.1, 2.5, 100])
def test_the_objective_is_within_a_hundredth_of_highs(appearance, device):
    candidates, costs, residuals = (part.to(device) for part in problem(appearance))
    found = match_graph(candidates, costs, residuals)
    assert (found.shares >= 0).all()
    np.testing.assert_allclose(found.shares.sum(-1).cpu(), 1, atol=1e-5)
    objective = ((costs - costs.amin(-1, keepdim=True)) * found.shares).sum((1, 2))
    objective += (found.points.mT @ residuals).abs().sum((1, 2))
    excess = objective.cpu().numpy() / [highs_optimum(*face) for face in zip(candidates, costs, residuals, strict=True)]
    assert (excess > 0.9999).all() and (excess < 1.0001 + found.gap.cpu().numpy()).all()
    assert found.gap.max() <= 0.01
    assert torch.equal(found.points[:, 4], candidates[:, 4, 0])


def test_a_face_does_not_depend_on_its_batch():
    parts = problem(2.5)
    alone = [match_graph(*(part[face, None] for part in parts)).points for face in range(3)]
    torch.testing.assert_close(match_graph(*parts).points, torch.cat(alone), atol=0.01, rtol=0)
