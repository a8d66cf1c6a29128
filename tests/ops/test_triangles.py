import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from trimesh.triangles import closest_point

from facekit.ops.triangles import closest_on_triangles


@given(st.integers(0, 1000))
def test_the_closest_point_is_trimeshs(seed):
    rng = np.random.default_rng(seed)
    corners, points = rng.normal(size=(200, 3, 3)), rng.normal(size=(200, 3)) * rng.uniform(0.1, 3)
    found = closest_on_triangles(torch.from_numpy(points), torch.from_numpy(corners))
    np.testing.assert_allclose(found, closest_point(corners, points), atol=1e-9)


def test_a_triangle_with_no_area_is_a_segment_or_a_point(device):
    corners = torch.tensor([[[0.0, 0, 0], [1, 0, 0], [2, 0, 0]], [[1, 1, 1]] * 3], device=device)
    found = closest_on_triangles(torch.tensor([[1.5, 1, 0]], device=device), corners)
    assert found.tolist() == [[1.5, 0, 0], [1, 1, 1]]
