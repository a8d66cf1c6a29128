from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.stats import f_oneway

from facekit.labels import Status
from facekit.metrics.origins import compare_origins
from facekit.metrics.shape_statistics import procrustes_anova
from tests.report.made_up import judged, text


def mixed(clicked=6, reviewed=0, bias=0.0):
    """Twenty heads. On the estimated ones, the first three points are off by `bias`."""
    result = judged("transfer", 20)
    status, points = np.full_like(result.labels.status, Status.ESTIMATED), result.labels.points.copy()
    status[:clicked, 2:], status[clicked : clicked + reviewed] = Status.GIVEN, Status.REVIEWED
    points[clicked + reviewed :, :3, 1] += bias
    return replace(result, labels=replace(result.labels, points=points, status=status), ranking=None)


def test_one_coordinate_gives_the_ordinary_anova():
    rng = np.random.default_rng(1)
    groups = [rng.normal(mean, 1, (size, 1, 1)) for mean, size in ((0, 30), (0.4, 9), (0.3, 15))]
    expected = f_oneway(*(group.ravel() for group in groups))
    r_squared, p_value = procrustes_anova(groups)
    assert r_squared / (1 - r_squared) * 51 / 2 == pytest.approx(expected.statistic)
    assert p_value == pytest.approx(expected.pvalue, abs=0.04)


def test_the_p_value_is_that_of_all_regroupings():
    shapes = np.random.default_rng(0).normal(size=(8, 4, 3))
    shapes[:3] += 0.5
    parts = [(shapes[list(rows)], np.delete(shapes, rows, 0)) for rows in combinations(range(8), 3)]
    within = np.array([sum(np.square(part - part.mean(0)).sum() for part in pair) for pair in parts])
    r_squared, p_value = procrustes_anova(parts[0])
    assert r_squared == pytest.approx(1 - within[0] / np.square(shapes - shapes.mean(0)).sum())
    assert p_value == pytest.approx((within <= within[0]).mean(), abs=0.03)


def test_a_bias_of_the_estimates_is_reported_and_none_is_not():
    page = text(mixed(reviewed=3, bias=6))
    assert page.count("differ in shape from the estimated ones (R²") == 2 and "p = 0.001" in page
    assert all(f"| {name} | {count} |" in page for name, count in (("estimated", 11), ("clicked", 6), ("reviewed", 3)))
    assert "No difference in mean shape was found" in text(mixed())


def test_pose_size_and_hand_make_no_difference():
    labels = mixed().labels
    points = labels.points.copy()
    points[:6] = 3 * points[:6, :, ::-1] + 50
    test, expected = compare_origins(replace(labels, points=points)), compare_origins(labels)
    assert test[1:] == pytest.approx(expected[1:], abs=0.002)


@pytest.mark.parametrize("clicked", [0, 2, 18, 20])
def test_it_takes_three_items_of_each_kind(clicked):
    assert compare_origins(mixed(clicked).labels) is None
