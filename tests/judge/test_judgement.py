"""What the judge promises, with any locator and in any dimension."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_t

from facekit.judge.judgement import judge
from facekit.judge.reasons import FAULTS, Reason
from facekit.judge.slip_odds import SoundLabels
from facekit.judge.verdict import Policy
from facekit.labels import Scheme
from facekit.locator.file_locator import predict_from_file
from facekit.locator.shape_locator import judge_with_shape
from tests.predictions import as_set, normal, prediction_at

RADIUS = 70


def objects(count=40, landmarks=12, dimension=2, variation=2.0):
    shape = 50 * normal(1, landmarks, dimension)
    return shape + 300 * normal(2, count, 1, dimension) + variation * normal(3, count, landmarks, dimension)


@pytest.mark.parametrize("dimension", [2, 3])
def test_the_density_of_sound_labels_is_scipys(dimension):
    root, gaps = normal(0, dimension, dimension), normal(1, 5, dimension)
    expected = multivariate_t(shape=(root @ root.T).numpy(), df=6).logpdf(gaps.numpy())
    np.testing.assert_allclose(SoundLabels(root @ root.T, 6).log_density(gaps), expected)


@given(
    st.integers(0, 10**6), st.integers(1, 14), st.integers(1, 8), st.sampled_from([2, 3]), st.booleans(),
    st.sampled_from([0, 0.3]), st.sampled_from([0.0, 1.0]),
)  # fmt: skip
def test_only_faults_move_and_they_rank_first(seed, count, landmarks, dimension, calibrated, gaps, noise):
    rng, truth = np.random.default_rng(seed), objects(count, landmarks, dimension)
    labels = truth.numpy() + rng.normal(0, noise, truth.shape)
    labels += 40 * (rng.random((count, landmarks, 1)) < 0.05)
    labels[rng.random((count, landmarks)) < gaps] = np.nan
    points = truth + normal(seed, *truth.shape)
    points[torch.from_numpy(rng.random(count) < gaps)] = torch.nan
    data, movable = as_set(labels), rng.random((count, landmarks)) < 0.8
    verdict = judge_with_shape(data, [prediction_at(points, 1, RADIUS, calibrated)], Policy(movable=movable))
    wrong = np.isin(verdict.reason, FAULTS) & data.placed
    np.testing.assert_array_equal(verdict.corrected[~(wrong & movable)], labels[~(wrong & movable)])
    assert np.isfinite(verdict.score).all() and np.isfinite(verdict.corrected[data.placed]).all()
    assert verdict.score[wrong].min(initial=np.inf) > verdict.score[data.placed & ~wrong].max(initial=-1)


@pytest.mark.parametrize("calibrated", [True, False])
@pytest.mark.parametrize("error", [10.0, 60.0, np.nan], ids=["weak", "useless", "blind"])
def test_a_poor_locator_never_hides_what_shape_shows(error, calibrated):
    truth = objects(variation=0.7)
    labels = truth.clone()
    labels[3, 5, 0] += 20
    labels[7, [0, 1]] = labels[7, [1, 0]]
    wrong = (labels != truth).any(-1).numpy()
    prediction = prediction_at(truth + error * normal(4, *truth.shape), np.nan_to_num(error, nan=1), RADIUS, calibrated)
    for predictions in ([], [prediction]):
        verdict = judge_with_shape(as_set(labels), predictions)
        np.testing.assert_array_equal(np.isin(verdict.reason, FAULTS), wrong)
        assert np.linalg.norm(verdict.corrected - truth.numpy(), axis=-1).max() < 20 / 3


@pytest.mark.parametrize("calibrated", [True, False])
def test_an_unusual_shape_that_the_locator_confirms_is_listed_and_kept(calibrated):
    truth = objects(variation=0.7)
    truth[3, 5, 0] += 20
    assert judge_with_shape(as_set(truth)).reason[3, 5] == Reason.OFF_SHAPE
    prediction = prediction_at(truth + 0.3 * normal(4, *truth.shape), 0.3, RADIUS, calibrated)
    verdict = judge_with_shape(as_set(truth), [prediction])
    assert verdict.reason[3, 5] == Reason.UNUSUAL_ANATOMY and (verdict.reason != Reason.OK).sum() == 1
    np.testing.assert_array_equal(verdict.corrected, truth)


def test_what_no_prediction_saw_is_not_called_sound():
    truth = objects()
    verdict = judge(as_set(truth), [prediction_at(truth * torch.nan, 1, RADIUS, True)], torch.full((12,), -1))
    assert (verdict.reason == Reason.UNCHECKED).all() and np.isnan(verdict.radius90).all()
    assert verdict.statistics == {"shape_only": True}


def test_denoising_keeps_a_difference_that_the_locator_cannot_see_only_between_groups():
    seen, second = objects(dimension=3), np.arange(40) % 2 == 1
    labels = seen + 2 * normal(4, *seen.shape)
    labels[second, 0, 0] += 4
    prediction, groups = prediction_at(seen, 0.5, RADIUS, True), np.where(second, "b", "a").tolist()

    def difference(policy):
        offsets = judge_with_shape(as_set(labels), [prediction], policy).corrected - seen.numpy()
        return offsets[second].mean(0) - offsets[~second].mean(0), offsets[:, 1:].std()

    before, noise = difference(Policy())
    assert difference(Policy(denoise=True))[0][0, 0] < 0.2 * before[0, 0]
    after, left = difference(Policy(denoise=True, groups=groups))
    np.testing.assert_allclose(after, before, atol=1e-9)
    assert left < noise / 3


def test_denoising_treats_mirror_partners_alike():
    half = 50 * normal(1, 4, 3) + torch.tensor([100.0, 0, 0])
    truth = torch.cat([half, half * torch.tensor([-1, 1, 1])]).expand(60, -1, -1)
    labels = truth + normal(2, 60, 8, 3) * torch.tensor([3.0] * 4 + [1.0] * 4)[:, None]
    names = tuple(f"{letter}_{side}" for side in "lr" for letter in "abcd")
    data = replace(as_set(labels), scheme=Scheme(names))
    policy = Policy(denoise=True, movable=np.broadcast_to(np.array(names) != "a_l", (60, 8)))
    verdict = judge_with_shape(data, [prediction_at(truth + normal(3, 60, 8, 3), 1, 100, True)], policy)
    np.testing.assert_allclose(verdict.noise[:4], verdict.noise[4:], rtol=1e-3)
    sound = (verdict.reason == Reason.OK)[..., None]
    assert ((verdict.corrected != data.points) & sound).any((0, 2)).tolist() == [False, True, True, True] * 2


@given(st.integers(0, 10**6), st.sampled_from([2, 3]), st.integers(2, 5))
def test_a_detector_that_misses_some_points_blames_no_label(seed, dimension, landmarks):
    rng, truth = np.random.default_rng(seed), objects(12, landmarks, dimension).numpy()
    found = truth + rng.normal(0, 0.5, truth.shape)
    found[rng.random(found.shape[:2]) < 0.3] = np.nan
    verdict = judge_with_shape(as_set(truth), [predict_from_file(as_set(found))])
    assert not np.isin(verdict.reason, FAULTS).any()
