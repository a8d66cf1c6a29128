import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from facekit.io.formats import read_labels
from facekit.jobs.shared_landmarks import compare_shared_landmarks
from facekit.labels import Item, LabelSet, Scheme, Status

SIDED = {"ex": (50, -30, 0), "en": (18, -30, 8), "brow": (35, -50, 12), "al": (16, 10, 20), "ch": (28, 40, 8)}
SIDED |= {"jaw": (62, 45, -40), "ear": (78, -10, -70), "cheek": (48, 5, 0)}
FACE = {f"{name}_{side}": (sign * x, y, z) for name, (x, y, z) in SIDED.items() for side, sign in (("l", 1), ("r", -1))}
FACE |= {"n": (0, -32, 20), "prn": (0, 2, 42), "ls": (0, 32, 22), "li": (0, 48, 20), "pg": (0, 80, 12)}
NAMES, MEAN = tuple(FACE), np.array(list(FACE.values()), float)  # The eyes' outer corners are 100 apart.
GAPE = np.isin(NAMES, ["li", "pg"])[:, None] * (0, 1, 0)


def faces(seed, count=150, dimension=2, yaw=0.0, gape=0.0, moved="", by=3.0, turned=False):
    """Heads that differ in width and in how far the mouth is open, turned about `yaw`, in any place and size."""
    rng = np.random.default_rng(seed)
    heads = MEAN * (1 + rng.normal(size=(count, 1, 1)) * (0.05, 0, 0)) + rng.normal(gape, 3, (count, 1, 1)) * GAPE
    angles = rng.normal((0, yaw, 0), (5, 15, 10), (count, 3))
    if moved:
        heads[np.abs(angles[:, 1]) > 15 * turned, NAMES.index(moved), 1] += by
    points = heads @ Rotation.from_euler("xyz", angles, degrees=True).as_matrix().mT + rng.normal(0, 0.6, heads.shape)
    points = points * rng.uniform(0.5, 2, (count, 1, 1)) + rng.uniform(300, 900, (count, 1, 3))
    return LabelSet.build(Scheme(NAMES), [Item(str(n)) for n in range(count)], points[..., :dimension])


def offsets(one, other):
    return {offset["landmark"]: offset for offset in compare_shared_landmarks([one, other]).pairs[0]["offsets"]}


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_an_offset_is_measured_and_another_population_is_not_blamed(dimension, missing):
    def other(**more):
        labels = faces(1, dimension=dimension, yaw=10, gape=7, **more)
        return labels.keep(np.random.default_rng(0).random(labels.placed.shape) >= missing)

    one = faces(0, dimension=dimension)
    assert offsets(one, other()) == {}
    (found,) = offsets(one, other(moved="al_l")).values()
    assert (found["landmark"], found["turned_share"]) == ("al_l", None)
    np.testing.assert_allclose(found["vector"], (0, 3, 0)[:dimension], atol=0.7)


def test_an_offset_on_turned_faces_is_called_so():
    (found,) = offsets(faces(0, 300), faces(1, 300, moved="jaw_r", by=5, turned=True)).values()
    assert found["landmark"] == "jaw_r" and found["turned_share"] and found["offset"] == pytest.approx(5, abs=1)


def test_two_markups_of_the_same_items_show_what_shape_alone_cannot():
    """Both lower points move as they do when the mouth opens."""
    one, other = faces(0, 12), faces(0, 12, gape=4)
    assert set(offsets(one, other.select(np.arange(12)[::-1]))) == {"li", "pg"}


def test_too_few_items_and_estimates_are_not_checked():
    one, other = faces(0), faces(1, moved="n", by=9)
    (pair,) = compare_shared_landmarks([one, other.select(range(4))]).pairs
    assert pair["unchecked"] == list(NAMES) and not pair["offsets"]
    estimated = replace(other, status=np.full_like(other.status, Status.ESTIMATED))
    assert compare_shared_landmarks([one, estimated]) == ([], [])


@pytest.mark.filterwarnings("error")
@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 14), st.integers(1, 8), st.sampled_from([2, 3]), st.sampled_from([0, 0.3]), st.integers(0, 3))
def test_small_and_degenerate_sets_give_a_record(count, landmarks, dimension, missing, oddity):
    sets = [faces(seed, count, dimension).in_scheme(Scheme(NAMES[:landmarks])) for seed in (0, 1)]
    sets = [labels.keep(np.random.default_rng(1).random(labels.placed.shape) >= missing) for labels in sets]
    points = sets[0].points
    odd = [points, points * 0, points * np.eye(dimension)[0], points * 0 + MEAN[:landmarks, :dimension]][oddity]
    for other in (sets[1], replace(sets[0], points=odd + 500)):
        json.dumps(compare_shared_landmarks([replace(sets[0], points=odd), other]).pairs, allow_nan=False)


def test_helen_and_lfpw_agree_until_a_point_is_moved(data):
    helen, lfpw = (read_labels(data / f"faces2d/{name}68.json", check=False) for name in ("helen", "lfpw"))
    assert offsets(helen, lfpw) == {}
    points = lfpw.points.copy()
    points[:, 30] += 0.03 * (points[:, 45] - points[:, 36])
    (found,) = offsets(helen, replace(lfpw, points=points)).values()
    assert found["landmark"] == "ibug_30" and found["offset"] == pytest.approx(3, abs=0.5)
