import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from sklearn.decomposition import PCA

from facekit.labels import Item, LabelSet, Scheme
from facekit.metrics.shape_change import shape_change

NAMES = ("a_l", "a_r", "b_l", "b_r", "c_l", "c_r", "d", "e")
ORDER = [1, 0, 3, 2, 5, 4, 6, 7]
SCHEME = Scheme(NAMES, tuple((NAMES[one], NAMES[other]) for one, other in enumerate(ORDER) if one <= other))
MEAN = np.array([(4, 5, 0), (-4, 5, 0), (6, 0, -3), (-6, 0, -3), (2, -5, 1), (-2, -5, 1), (0, 1, 5), (0, -8, 2)], float)


def specimens(count=30, noise=0.3):
    """Two sexes that differ at `d`, in any pose and size, before and after some noise is taken away."""
    rng = np.random.default_rng(0)
    true = MEAN + rng.normal(0, 0.2, (count, 8, 3))
    true[::2, 6, 1] += 1.5
    turns = Rotation.random(count, rng=rng).as_matrix() * rng.uniform(1, 9, (count, 1, 1))
    old, new = (points @ turns + 100 for points in (true + rng.normal(0, noise, true.shape), true))
    items = [Item(str(n), extra={"sex": "FM"[n % 2], "age": n}) for n in range(count)]
    return LabelSet.build(SCHEME, items, new), old


def superimposed(shapes):
    """The slow twin: generalised Procrustes analysis with SciPy's rotations, one shape at a time."""
    shapes = [(x - x.mean(0)) / np.linalg.norm(x - x.mean(0)) for x in shapes]
    mean = shapes[0]
    for _ in range(10):
        shapes = [Rotation.align_vectors(mean, x)[0].apply(x) for x in shapes]
        mean = np.mean(shapes, 0) / np.linalg.norm(np.mean(shapes, 0))
    return np.array([(x - (x * mean).sum() * mean).ravel() for x in shapes])


def test_every_figure_equals_its_slow_twin():
    labels, old = specimens()
    figures, scores = shape_change(labels, old)
    fitted = {}
    for side, points in (("before", old), ("after", labels.points)):
        flat = superimposed(points)
        own, images = np.split(superimposed([*points, *(points[:, ORDER] * (1, -1, 1))]), 2)
        pca = PCA(3).fit(flat)
        fitted[side] = pca.transform(flat)
        expected = {
            "procrustes_variance": flat.var(0).sum(),
            "directional_asymmetry": np.linalg.norm((own - images).mean(0)),
            "fluctuating_asymmetry": (own - images).var(0).sum() ** 0.5,
        }
        assert {name: figures[name][side] for name in expected} == pytest.approx(expected, rel=1e-4)
        assert [pc[side] for pc in figures["principal_components"]] == pytest.approx(
            pca.explained_variance_ratio_, 1e-4
        )
        (distance,) = figures["group_distances"]
        assert (distance["column"], distance["groups"]) == ("sex", ["F", "M"])
        assert distance[side] == pytest.approx(np.linalg.norm(flat[::2].mean(0) - flat[1::2].mean(0)), 1e-4)
    correlation = abs(np.corrcoef(fitted["before"][:, 0], fitted["after"][:, 0])[0, 1])
    assert figures["principal_components"][0]["correlation"] == pytest.approx(correlation, 1e-4)
    np.testing.assert_allclose(np.abs(scores[0]), np.abs(fitted["before"]), atol=1e-5)


def test_missing_points_leave_the_figures_near_the_whole_sets():
    labels, old = specimens(600)
    whole = shape_change(labels, old).figures
    part = shape_change(labels.keep(np.random.default_rng(0).random(labels.placed.shape) > 0.05), old).figures
    for name in ("procrustes_variance", "fluctuating_asymmetry"):
        assert part[name] == pytest.approx(whole[name], rel=0.05)
    assert part["group_distances"][0]["after"] == pytest.approx(whole["group_distances"][0]["after"], rel=0.05)


def test_a_left_bone_is_reflected_and_repaired_sides_are_a_change():
    labels, _ = specimens()
    clean = shape_change(labels, labels.points).figures["procrustes_variance"]["before"]
    points = labels.points.copy()
    points[3, :, 0] *= -1
    left = shape_change(replace(labels, points=points), points).figures
    assert left["reflected_items"] == 1 and left["procrustes_variance"]["before"] == pytest.approx(clean, 1e-4)
    repaired = shape_change(labels, points).figures["procrustes_variance"]
    assert repaired["before"] > 3 * clean and repaired["after"] == pytest.approx(clean, 1e-4)


def test_a_named_column_compares_its_largest_groups():
    labels, old = specimens()
    assert len(shape_change(labels, old, "age").figures["group_distances"]) == 8 * 7 / 2


@pytest.mark.filterwarnings("error")
@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 8), st.integers(1, 8), st.sampled_from([2, 3]), st.sampled_from([0, 0.4]), st.integers(0, 3))
def test_small_and_degenerate_sets_give_finite_figures_or_none(count, landmarks, dimension, missing, oddity):
    labels, old = specimens(count)
    points = [labels.points, labels.points * 0, labels.points * (1, 0, 0), labels.points * 0 + MEAN][oddity]
    labels = replace(labels, points=points[..., :dimension]).in_scheme(replace(SCHEME, names=NAMES[:landmarks]))
    labels = labels.keep(np.random.default_rng(0).random(labels.placed.shape) >= missing)
    if change := shape_change(labels, old[:, :landmarks, :dimension]):
        json.dumps(change.figures, allow_nan=False)
