from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import sem

from facekit.errors import InputError
from facekit.labels import Item, LabelSet, Scheme
from facekit.labels.scheme_file import load_scheme
from facekit.metrics.errors import coverage, error_unit, mean_and_error, point_errors

TRUTH = LabelSet.build(
    Scheme(("ex_r", "ex_l", "pg")), [Item("a"), Item("b")], [[(0, 0), (50, 0), (25, 150)], [(0, 0), (100, 0), (0, 300)]]
)
SHIFTED = replace(TRUTH, points=TRUTH.points + np.array([3, 4]))


@pytest.mark.parametrize(("unit", "expected"), [("auto", [5, 2.5]), ("eyes", [10, 5]), ("raw", [5, 5])])
def test_units(unit, expected):
    assert point_errors(SHIFTED, TRUTH, unit=unit)[:, 0] == pytest.approx(expected)


def test_points_are_matched_by_id_and_name_and_given_ones_are_left_out():
    result = SHIFTED.select([1]).in_scheme(Scheme(("pg", "other", "ex_r")))
    errors = point_errors(result, TRUTH, given=TRUTH.in_scheme(Scheme(("pg",))), unit="raw")
    np.testing.assert_array_equal(errors, [[np.nan] * 3, [5, np.nan, np.nan]])


def test_one_markup_never_stands_in_for_another():
    twice = replace(TRUTH, items=(Item("a", rater="1"), Item("a", rater="2")))
    with pytest.raises(InputError, match="a has 2 markups"):
        point_errors(twice, TRUTH)
    assert not point_errors(twice.select([1, 0]), twice).any()


def test_unknown_eyes_are_asked_for():
    with pytest.raises(InputError, match="left and right"):
        point_errors(TRUTH, TRUTH, unit="eyes", eyes=("left", "right"))


def test_mean_and_error_agree_with_scipy():
    values = np.random.default_rng(0).random((9, 4))
    values[values < 0.2] = np.nan
    mean, error, _ = mean_and_error(values)
    assert mean == pytest.approx(np.nanmean(values, 0))
    assert error == pytest.approx(sem(values, nan_policy="omit"))


def test_coverage_counts_points_that_have_a_radius():
    assert coverage(np.array([1, 3, 9, np.nan]), np.array([1, 2, np.nan, 1])) == 0.5


def test_the_eye_distance_of_a_builtin_scheme_needs_no_names():
    scheme, points = load_scheme("frl189"), np.zeros((1, 189, 2))
    points[0, 27, 0] = 50
    assert error_unit(LabelSet.build(scheme, [Item("a")], points), "eyes") == [0.5]
