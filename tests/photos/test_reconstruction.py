import numpy as np
import pytest
import torch

from facekit.ops.procrustes import fit_similarity
from facekit.photos.voting.reconstruction import reconstruction_residuals, similar_shapes


def weights_by_loop(examples, defined, ridge):
    """Eq. 1 as written: one constrained least-squares problem for each landmark."""
    weights = np.zeros((len(defined), len(defined)))
    for c in np.flatnonzero(defined):
        others = [r for r in np.flatnonzero(defined) if r != c]
        system = np.ones((len(others) + 1,) * 2)
        system[:-1, :-1] = sum(shape[others] @ shape[others].T for shape in examples) + ridge * np.eye(len(others))
        system[-1, -1] = 0
        sides = np.append(sum(shape[others] @ shape[c] for shape in examples), 1)
        weights[others, c] = np.linalg.solve(system, sides)[:-1]
    return weights


@pytest.mark.parametrize("ridge", [1.0, 1000.0])
def test_eq_1_equals_a_loop_over_landmarks(ridge, device):
    random = np.random.default_rng(0)
    examples = random.uniform(0, 200, (9, 2)) + random.normal(0, 4, (2, 12, 9, 2))
    defined = np.array([[True] * 9, [True, False, True, True, False, True, True, True, False]])
    residuals, _ = reconstruction_residuals(*(torch.tensor(a, device=device) for a in (examples, defined)), ridge)
    for found, shapes, mask in zip(residuals.cpu(), examples, defined, strict=True):
        np.testing.assert_allclose(found, np.diag(mask) - weights_by_loop(shapes, mask, ridge), atol=1e-8)


def test_the_error_is_what_the_examples_leave():
    examples = torch.randn(1, 40, 6, 2, generator=torch.Generator().manual_seed(0)).double()
    residuals, error = reconstruction_residuals(examples, torch.ones(1, 6, dtype=torch.bool), 1e-6)
    torch.testing.assert_close(
        error[0], (examples[0].mT @ residuals[0]).square().sum(1).mean(0).sqrt(), atol=1e-5, rtol=0
    )


def test_similar_shapes_are_the_closest_after_a_similarity_fit():
    generator = torch.Generator().manual_seed(0)
    pool, shapes = (50 + torch.randn(n, 7, 2, generator=generator).double() for n in (30, 2))
    shapes[1, 3] = torch.nan
    excluded = torch.arange(30).expand(2, -1) % 3 == 0
    for found, shape in zip(similar_shapes(shapes, pool, 5, excluded), shapes, strict=True):
        fitted = fit_similarity(pool, shape)(pool)[~excluded[0]]
        torch.testing.assert_close(found, fitted[(fitted - shape).norm(dim=-1).nanmean(1).argsort()[:5]])
