import numpy as np
import pytest

from facekit.errors import InputError
from facekit.labels import Item, LabelSet, Scheme
from facekit.labels.matching import match_landmarks
from facekit.labels.merge import merge

SHAPE = np.random.default_rng(0).uniform(-10, 10, (8, 3))


def bones(names, order=slice(None)):
    points = SHAPE[order] + np.random.default_rng(1).normal(0, 0.2, (3, *SHAPE[order].shape))
    return LabelSet.build(Scheme(tuple(names), surface_sliding=(names[-1],)), [Item(n) for n in "abc"], points)


@pytest.mark.parametrize("names", ["12345678", "01234567", [f"F_{n}" for n in range(1, 9)], "12345fgh"])
def test_a_count_takes_the_names_of_a_set_of_the_same_shape(names):
    counted, named = match_landmarks([bones(names), bones("abcdefgh")], None, merging=True)
    assert counted.scheme == named.scheme == bones("abcdefgh").scheme and "by order" in counted.warnings[0]


@pytest.mark.parametrize("other", [bones("12345678", slice(None, None, -1)), bones("stuvwxyz")])
def test_a_merge_that_the_shapes_do_not_settle_needs_a_choice_and_a_job_goes_on(other):
    sets = [bones("abcdefgh"), other]
    with pytest.raises(InputError, match=r"--match order.*--match name"):
        match_landmarks(sets, None, merging=True)
    assert match_landmarks(sets, None) == match_landmarks(sets, "name", merging=True) == sets
    assert match_landmarks(sets, "order")[1].scheme.names == tuple("abcdefgh")


def test_names_in_another_order_and_sets_of_other_lengths_stay():
    reordered = bones("hgfedcba", slice(None, None, -1))
    sets = [bones("abcdefgh"), reordered, bones("1234", slice(4))]
    assert match_landmarks(sets, None, merging=True) == sets
    with pytest.raises(InputError, match="as many points"):
        match_landmarks([sets[0], sets[2]], "order")


def test_a_merge_of_sets_with_no_landmark_in_common_says_so():
    assert "share no landmark" in merge([bones("abcdefgh"), bones("1234", slice(4))]).warnings[0]
