import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi, ortho_group

from facekit.labels import Item, LabelSet, Scheme
from facekit.labels.error_model import SIGMAS_IN_RADIUS90, ErrorModel


def shapes(rng, count, landmarks, dimension):
    points = 50 * rng.normal(size=(landmarks, dimension)) + rng.normal(size=(count, landmarks, dimension))
    return LabelSet.build(Scheme(tuple(map(str, range(landmarks)))), [Item(str(n)) for n in range(count)], points)


@pytest.mark.parametrize("dimension", [2, 3])
def test_fixing_points_is_gaussian_conditioning(dimension):
    """The twin works from the precision matrix, where the model works from the covariance."""
    assert SIGMAS_IN_RADIUS90[dimension] == pytest.approx(chi.ppf(0.9, dimension), abs=1e-3)
    rng = np.random.default_rng(0)
    model = ErrorModel.fit(shapes(rng, 30, 7, dimension))
    radius90, fixed = rng.uniform(0.02, 0.1, 7), np.full((7, dimension), np.nan)
    fixed[:2] = model.mean[:2] + rng.normal(0, 0.05, (2, dimension))
    points, radii = model.solve(model.mean, radius90, np.ones(7, bool), fixed)

    sigma, split = np.repeat(radius90 / SIGMAS_IN_RADIUS90[dimension], dimension), 2 * dimension
    covariance, seen = model.correlation * np.outer(sigma, sigma), (fixed - model.mean)[:2].ravel()
    precision = np.linalg.inv(covariance)
    rest = np.linalg.inv(precision[split:, split:])
    np.testing.assert_allclose((points - model.mean)[2:].ravel(), -rest @ precision[split:, :split] @ seen, atol=1e-9)
    widening = (model.degrees_of_freedom + seen @ np.linalg.solve(covariance[:split, :split], seen)) / (
        model.degrees_of_freedom + split
    )
    variance = widening * rest.diagonal().reshape(-1, dimension).mean(1)
    np.testing.assert_allclose(radii[2:], SIGMAS_IN_RADIUS90[dimension] * variance**0.5)
    assert (points[:2] == fixed[:2]).all() and np.isnan(radii[:2]).all()


@given(st.integers(0, 1000), st.sampled_from([2, 3]), st.sampled_from([1e-3, 1, 1e3]))
def test_pose_and_units_change_nothing_and_labels_stay(seed, dimension, scale):
    rng = np.random.default_rng(seed)
    labels = shapes(rng, 12, 8, dimension)
    model, points, estimated = ErrorModel.fit(labels), labels.points[0], np.arange(8) > 2
    fixed, radius90 = np.full_like(points, np.nan), rng.uniform(1, 3, 8)
    fixed[[0, 5]] = points[[0, 5]] + rng.normal(size=(2, dimension))
    solved, radii = model.solve(points, radius90, estimated, fixed)
    turn = scale * ortho_group.rvs(dimension, random_state=seed)
    other, other_radii = model.solve(points @ turn + 7, radius90 * scale, estimated, fixed @ turn + 7)
    np.testing.assert_allclose(other, solved @ turn + 7, atol=1e-7 * scale)
    np.testing.assert_allclose(other_radii, radii * scale, rtol=1e-6)
    assert (solved[1:3] == points[1:3]).all() and (solved[6:] != points[6:]).all()


@pytest.mark.parametrize(("count", "landmarks"), [(1, 1), (1, 2), (1, 6), (3, 3)])
def test_tiny_sets_and_unplaced_landmarks(count, landmarks):
    labels = shapes(np.random.default_rng(1), count, landmarks + 1, 2)
    labels = labels.keep(labels.placed & (np.arange(landmarks + 1) < landmarks))
    fixed = np.full((landmarks + 1, 2), np.nan)
    fixed[0] = labels.points[0, 0] + 1
    points, _ = ErrorModel.fit(labels).solve(labels.points[0], np.ones(landmarks + 1), labels.placed[0], fixed)
    assert np.isfinite(points[:-1]).all() and np.isnan(points[-1]).all()
