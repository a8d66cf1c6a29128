import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from facekit.shape.joint_errors import (
    CARRIED,
    coloured,
    diagonal_blocks,
    joint_covariance,
    matern_kernel,
    patterns,
    smooth_field,
)
from facekit.shape.refinement import fit_refinement


def normal(seed, *shape):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


@given(st.integers(0, 100), st.integers(0, 4))
def test_patterns_part_the_rows(seed, landmarks):
    seen = normal(seed, 20, landmarks) > 0
    groups = list(patterns(seen))
    assert sorted(torch.cat([rows for rows, _ in groups]).tolist()) == list(range(20))
    assert all((seen[rows] == pattern).all() for rows, pattern in groups)


@given(st.integers(0, 100))
def test_colouring_equals_the_dense_product(seed):
    joint, roots = normal(seed, 8, 8), normal(seed + 1, 3, 4, 2, 2)
    joint, roots = joint @ joint.T, roots + roots.mT
    dense = torch.stack([torch.block_diag(*blocks) for blocks in roots])
    torch.testing.assert_close(coloured(joint, roots), dense @ joint @ dense)
    torch.testing.assert_close(diagonal_blocks(dense, 2), roots)


def test_landmarks_that_no_item_has_together_are_only_loosely_related():
    shape = normal(0, 24, 2)
    shape /= shape.var(0, correction=0).sum().sqrt()
    true = torch.kron(0.8 * matern_kernel(shape, shape, 0.8) + 0.2 * torch.eye(24), torch.eye(2).double())
    errors = (normal(1, 3000, 48) @ torch.linalg.cholesky(true).T).view(-1, 24, 2)
    errors[:1500, :12] = errors[1500:, 12:] = torch.nan
    found = joint_covariance(errors, torch.add(*smooth_field(errors, shape)), 20)
    assert max((found - true)[part, part].abs().max() for part in (slice(24), slice(24, None))) < 0.2
    carried = (found * true)[:24, 24:].sum() / true[:24, 24:].square().sum()
    assert carried == pytest.approx(CARRIED, rel=0.5)


def test_refinement_learns_a_linear_error_but_not_an_items_own_noise():
    features, folds = normal(0, 300, 6), torch.arange(300) % 3
    linear, noise = (features @ normal(1, 6, 4)).view(-1, 2, 2) / 10, normal(2, 300, 2, 2) / 100
    weights = torch.ones(300).double()
    found = fit_refinement(features, linear + noise, weights, folds)(features, folds)
    assert (found - linear).norm() < 0.15 * linear.norm()
    changed = linear + noise + (folds == 0)[:, None, None] * noise
    torch.testing.assert_close(
        fit_refinement(features, changed, weights, folds)(features, folds)[::3], found[::3], atol=1e-3, rtol=0
    )
