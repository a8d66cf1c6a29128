import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facekit.io.media.meshes import Mesh
from facekit.report import shading
from facekit.report.camera import Camera

SIDE = 24
CAMERA = Camera(np.array([SIDE / 2, SIDE / 2, 0]), np.eye(3), SIDE, SIDE)


def slow_heights(triangles):
    heights = np.full((SIDE, SIDE), -np.inf)
    for corners in triangles:
        to_weights = np.linalg.inv(np.vstack([corners[:, :2].T, np.ones(3)]))
        for row, column in np.ndindex(SIDE, SIDE):
            weights = to_weights @ (column + 0.5, row + 0.5, 1)
            if (weights >= 0).all():
                heights[row, column] = max(heights[row, column], weights @ corners[:, 2])
    return heights


@given(st.integers(0, 999), st.sampled_from([7, 20_000]))
def test_the_depth_buffer_equals_a_loop_over_pixels(seed, spans):
    vertices = np.random.default_rng(seed).uniform(-8, SIDE + 8, (12, 3)) - (0, 0, SIDE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shading, "SPANS_AT_ONCE", spans)
        shaded = shading.shade(Mesh(vertices, np.arange(12).reshape(4, 3)), CAMERA)
    np.testing.assert_allclose(shaded.height, slow_heights(vertices.reshape(4, 3, 3)), atol=1e-6)
    assert ((shaded.pixels == shading.BACKDROP).all(-1) == np.isinf(shaded.height)).all()


def test_edges_through_pixel_centres_leave_no_crack_and_a_wall_hides_what_is_behind_it():
    corners = np.array([(0.5, 0.5, 9), (20.5, 0.5, 9), (20.5, 20.5, 9), (0.5, 20.5, 9)])
    shaded = shading.shade(Mesh(corners, np.array([(0, 1, 2), (0, 3, 2)])), CAMERA)
    assert (shaded.height[:20, :20] == 9).all() and len(np.unique(shaded.pixels[:20, :20, 0])) <= 2
    assert shaded.hides(np.array([(5, 5, 0), (5, 5, 9), (22, 22, 0), (np.nan,) * 3])).tolist() == [1, 0, 0, 0]


def test_a_wall_far_before_the_point_is_cut_away():
    corners = np.array([(x, y, z) for z in (0, SIDE) for x, y in ((-9, -9), (99, -9), (-9, 99))], float)
    assert (shading.shade(Mesh(corners, np.arange(6).reshape(2, 3)), CAMERA).height == 0).all()
