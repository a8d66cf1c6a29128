from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import special_ortho_group

from benchmarks.consistency import cases, procrustes_scores
from facekit.labels import Item, LabelSet, Scheme
from facekit.labels.symmetry import mirror_order
from facekit.locator.shape_locator import judge_with_shape
from facekit.metrics.curves import average_precision
from facekit.metrics.errors import coverage
from facekit.synthetic import photos, scans


def faces(count=40):
    rng = np.random.default_rng(0)
    shapes = [100 * photos.random_shape(rng) @ special_ortho_group.rvs(2, random_state=rng) for _ in range(count)]
    return LabelSet.build(photos.SCHEME, [Item(str(n)) for n in range(count)], shapes)


def heads(subjects=12, replicates=1, markups=1, noise=0.5):
    """Labels with a mean error of `noise`, and their truth."""
    rng, items, truth = np.random.default_rng(0), [], []
    for subject in range(subjects):
        shape = scans.Face.draw(rng).landmarks()
        for scan in range(replicates):
            truth += [shape @ special_ortho_group.rvs(3, random_state=rng) + rng.normal(0, 500, 3)] * markups
            items += [Item(f"{subject}_{scan}", subject=str(subject), rater=str(rater)) for rater in range(markups)]
    return LabelSet.build(scans.SCHEME, items, rng.normal(truth, noise * np.sqrt(np.pi / 8))), np.array(truth)


def worst(verdict):
    return np.unravel_index(verdict.score.argmax(), verdict.score.shape)


@pytest.mark.parametrize(
    ("more", "slip", "reason"),
    [({"subjects": 30}, 25, "off the shape"), ({"replicates": 3}, 4, "replicates"), ({"markups": 3}, 4, "markups")],
)
def test_each_kind_of_evidence_finds_a_slip_and_undoes_it(more, slip, reason):
    labels, truth = heads(**more)
    labels.points[7, 2, 1] += slip
    verdict = judge_with_shape(labels)
    assert worst(verdict) == (7, 2) and reason in verdict.reason[7, 2]
    assert np.linalg.norm(verdict.suggested[7, 2] - truth[7, 2]) < slip / 3
    assert (verdict.reason != "ok").mean() < 0.03


@pytest.mark.parametrize("more", [{"replicates": 2}, {"markups": 2}])
def test_of_two_that_disagree_the_shape_tells_which_is_wrong(more):
    labels, _ = heads(**more)
    labels.points[7, 2, 1] += 15
    assert worst(judge_with_shape(labels)) == (7, 2)


@pytest.mark.parametrize("more", [{"replicates": 4}, {"markups": 4}])
def test_repeats_give_the_noise_and_an_honest_radius(more):
    labels, truth = heads(**more)
    verdict = judge_with_shape(labels)
    assert verdict.noise.mean() == pytest.approx(0.5, rel=0.25)
    assert 0.85 < coverage(np.linalg.norm(verdict.corrected - truth, axis=-1), verdict.radius90) < 0.99


def test_shapes_alone_claim_no_noise():
    verdict = judge_with_shape(heads()[0])
    assert np.isnan(verdict.noise).all() and np.isnan(verdict.radius90).all()


def test_faults_of_a_whole_face_are_named():
    labels = faces()
    before, index = labels.points.copy(), labels.scheme.index
    labels.points[3] = before[3, mirror_order(labels)]
    labels.points[5, [index["chin"], index["nose_base"]]] = before[5, [index["nose_base"], index["chin"]]]
    labels.points[9] = before[8]
    labels.points[11, index["mouth_l"]] = before[11, index["mouth_r"]]
    verdict = judge_with_shape(labels)
    assert verdict.flags == {3: "sides swapped", 5: "points out of order", 9: "duplicate (8)"}
    assert (verdict.suggested[3, 0] == before[3, 0]).all()
    assert verdict.reason[11, index["mouth_l"]] == "off the shape"
    assert set(np.argsort(-verdict.score.max(1))[:3]) == {3, 5, 11}


def test_left_and_right_bones_are_both_sound():
    rng = np.random.default_rng(0)
    points = rng.normal(rng.normal(0, 30, (9, 3)), 0.5, (20, 9, 3))
    points[::2, :, 0] *= -1
    points[4, 1] += 6
    verdict = judge_with_shape(LabelSet.build(Scheme(tuple("abcdefghi")), [Item(str(n)) for n in range(20)], points))
    assert np.argwhere(verdict.reason != "ok").tolist() == [[4, 1]]


def test_pose_and_units_change_nothing():
    labels, _ = heads(6, replicates=2, markups=2)
    turn = special_ortho_group.rvs(3, random_state=0) / 1000
    one, other = judge_with_shape(labels), judge_with_shape(replace(labels, points=labels.points @ turn + 1.5))
    assert other.score == pytest.approx(one.score, abs=0.02)
    assert other.suggested == pytest.approx(one.suggested @ turn + 1.5, abs=2e-5)


@settings(max_examples=60)
@given(
    st.integers(0, 10**6), st.integers(1, 7), st.integers(1, 6), st.sampled_from([2, 3]),
    st.sampled_from([0, 0.4]), st.sampled_from([0, 0.1]), st.sampled_from([0, 1]),
)  # fmt: skip
def test_tiny_gappy_and_degenerate_sets_get_a_verdict(seed, count, landmarks, dimension, gaps, noise, size):
    rng = np.random.default_rng(seed)
    items = [
        Item(str(s), subject=["", "a", "b"][s % 3], trial=str(n)) for n, s in enumerate(rng.integers(7, size=count))
    ]
    points = rng.normal(rng.normal(0, size, (landmarks, dimension)), noise, (count, landmarks, dimension))
    points[rng.random((count, landmarks)) < gaps] = np.nan
    labels = LabelSet.build(Scheme(tuple("pqrstu")[:landmarks]), items, points)
    verdict = judge_with_shape(labels)
    assert np.isfinite(verdict.score).all() and verdict.score.max() < 1e9
    assert np.isfinite(verdict.suggested[labels.placed]).all()


def test_one_item_is_not_called_sound():
    verdict = judge_with_shape(faces(1))
    assert (verdict.reason == "not checked").all() and "second item" in verdict.warnings[-1]


def test_real_labels_are_ranked_better_than_by_procrustes_residuals(data):
    for name, labels, wrong in cases(data):
        ours = average_precision(judge_with_shape(labels).score, wrong)
        assert ours > average_precision(procrustes_scores(labels), wrong), name


@pytest.mark.parametrize("factor", [1000, 0.1, 25.4])
def test_a_specimen_in_other_units_is_named(factor):
    labels, _ = heads()
    before = labels.points[3].copy()
    labels.points[3] *= factor
    verdict = judge_with_shape(labels)
    assert verdict.flags == {3: "wrong frame or units"}
    np.testing.assert_allclose(verdict.suggested[3], before)


def test_a_young_animal_and_a_close_photo_are_in_no_other_units():
    (scans_, _), photos_ = heads(), faces()
    scans_.points[3] *= 0.4
    photos_.points[3] *= 10
    assert not judge_with_shape(scans_).flags and not judge_with_shape(photos_).flags


@pytest.mark.parametrize("facing_left", [1, 20])
def test_fish_that_face_both_ways_have_no_sides_to_swap(facing_left):
    rng = np.random.default_rng(0)
    fish = np.array([[50, 0], [10, -20], [-45, -14], [-45, 14], [7, 20], [35, -2.0]])
    points = rng.normal(fish, 0.4, (40, 6, 2))
    points[:facing_left, :, 0] *= -1
    labels = LabelSet.build(Scheme(tuple("abcdef")), [Item(str(n)) for n in range(40)], points)
    assert (judge_with_shape(labels).reason == "ok").all()
