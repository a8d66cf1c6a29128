import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal

from facekit.ops.conditioning import condition


@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("seen", [0, 1, 4])
def test_it_agrees_with_the_precision_matrix(kind, seen):
    rng = np.random.default_rng(0)
    factor, residuals = rng.normal(size=(7, 9)), rng.normal(size=(3, seen))
    joint = factor @ factor.T
    update = condition(*map(kind, (joint[:seen, :seen], joint[:seen, seen:], residuals)))
    precision = np.linalg.inv(joint)
    posterior = np.linalg.inv(precision[seen:, seen:])
    np.testing.assert_allclose(joint[seen:, seen:] - np.asarray(update.explained), posterior)
    np.testing.assert_allclose(update.shift, -residuals @ precision[:seen, seen:] @ posterior)
    if seen:
        density = multivariate_normal(np.zeros(seen), joint[:seen, :seen]).logpdf
        np.testing.assert_allclose(update.mahalanobis, 2 * (density(0 * residuals) - density(residuals)))
