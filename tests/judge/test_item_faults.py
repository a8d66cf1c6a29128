import numpy as np
import pytest
import torch

from facekit.judge.item_faults import FOREIGN
from facekit.judge.judgement import judge
from facekit.judge.reasons import Reason
from tests.predictions import as_set, normal, prediction_at

MIRROR = torch.tensor([1, 0, 3, 2, 5, 4, 6, 7, -1, 9])


@pytest.fixture(params=[2, 3])
def scene(request):
    """Sound labels of 30 items, and an estimate of each."""
    shape = (30, len(MIRROR), request.param)
    truth = 50 * normal(1, *shape[1:]) + 300 * normal(2, 30, 1, request.param) + 2 * normal(3, *shape)
    return truth + normal(4, *shape), truth + 0.5 * normal(5, *shape)


def judged(labels, estimate, **more):
    return judge(as_set(labels), [prediction_at(estimate, 0.5, 70, calibrated=True, **more)], MIRROR)


def turned(points):
    return points * points.new_tensor([-1, -1, 1][: points.shape[-1]])


@pytest.mark.parametrize(
    ("spoil", "kind", "count"),
    [
        (lambda points: points[[1, 0, 3, 2, 5, 4, 6, 7, 8, 9]], Reason.SWAPPED, 6),
        (lambda points: points[[1, 0, *range(2, 10)]], Reason.SWAPPED, 2),
        (lambda points: points[[0, 1, 2, 3, 4, 5, 7, 8, 6, 9]], Reason.REORDERED, 3),
        (lambda points: points.roll(1, 0), Reason.REORDERED, 10),
        (lambda points: points + 9, Reason.SHIFTED, 10),
        (lambda points: points + 2.5, Reason.SHIFTED, 10),
        (lambda points: points / 1000, Reason.WRONG_FRAME, 10),
        (turned, Reason.WRONG_FRAME, 10),
        (lambda points: 1.7 * points + 5, Reason.WRONG_FRAME, 10),
    ],
)
def test_a_planted_fault_is_named_and_undone(scene, spoil, kind, count):
    labels, estimate = scene
    spoilt = labels.clone()
    spoilt[4] = spoil(labels[4])
    verdict = judged(spoilt, estimate)
    assert verdict.flags == {4: kind}
    assert (verdict.reason != Reason.OK).sum() == (verdict.reason[4] == kind).sum() == count
    assert np.linalg.norm(verdict.corrected - labels.numpy(), axis=-1).max() < 3


def test_slips_and_missing_points_are_no_fault_of_the_item(scene):
    labels, estimate = scene
    labels[2, 0] += 20
    labels[2, 5] -= 15
    labels[3, :8], labels[5], labels[6], estimate[7] = torch.nan, torch.nan, torch.nan, torch.nan
    verdict = judged(labels, estimate)
    assert not verdict.flags
    assert np.argwhere(verdict.reason == Reason.SLIP).tolist() == [[2, 0], [2, 5]]
    assert (verdict.reason[7] == Reason.UNCHECKED).all()
    np.testing.assert_array_equal(verdict.corrected[3:], labels[3:])


def test_labels_of_another_item_are_traced_to_it_and_replaced(scene):
    labels, estimate = scene
    labels[[1, 8, 10]] = labels[[8, 1, 20]]
    verdict, kind = judged(labels, estimate), FOREIGN[labels.shape[-1]]
    assert verdict.flags == {1: f"{kind} (8)", 8: f"{kind} (1)", 10: f"{kind} (20)"}
    np.testing.assert_allclose(verdict.corrected[[1, 8, 10]], estimate[[1, 8, 10]])


def test_an_item_entered_twice_is_a_duplicate_and_stays(scene):
    labels, estimate = scene
    labels[[9, 12]], estimate[[9, 12]] = labels[[2, 3]], estimate[[2, 3]]
    labels[12] += 0.1
    media = torch.arange(30)
    media[[12, 14]] = 3
    verdict = judged(labels, estimate, media=media)
    assert verdict.flags == {9: "duplicate (2)", 12: "duplicate (3)"}
    np.testing.assert_array_equal(verdict.corrected, labels)
