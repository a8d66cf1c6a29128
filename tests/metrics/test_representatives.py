import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from facekit.io.media.meshes import Mesh
from facekit.metrics.representatives import representatives
from facekit.metrics.shape_distribution import shape_distribution


@given(st.integers(0, 99), st.integers(0, 3))
def test_each_next_item_lowers_the_summed_distance_most(seed, done):
    points = np.random.default_rng(seed).normal(size=(12, 3))
    distances, chosen = cdist(points, points), list(range(done))
    for row in representatives(distances, np.arange(12) < done, 20):
        sums = [distances[[*chosen, other]].min(0).sum() for other in range(12)]
        assert sums[row] == pytest.approx(min(sums))
        chosen.append(row)
    assert sorted(chosen) == list(range(12))


def test_tiers_come_before_gains_and_weights_tip_them():
    places = np.array([0.0, 1, 2, 3, 4])
    distances, done = abs(places - places[:, None]), np.zeros(5, bool)
    assert representatives(distances, done, 5, np.array([1, 0, np.inf, np.inf, 1])) == [1, 4, 0]
    assert representatives(distances, done, 1, weights=np.array([1, 1, 1, 1.2, 1])) == [3]


def test_a_shape_distribution_follows_shape_and_not_pose_size_hand_or_sampling():
    def described(axes, subdivisions=4, motion=lambda points: points):
        sphere = trimesh.creation.icosphere(subdivisions)
        return shape_distribution(Mesh(motion(sphere.vertices * axes), sphere.faces))

    own = described((1, 2, 3))
    copy = described((1, 2, 3), 5, lambda points: -7 * Rotation.from_rotvec((1, 2, 3)).apply(points) + 100)
    assert np.linalg.norm(own - copy) < np.linalg.norm(own - described((1, 1.6, 3))) / 3
