import numpy as np
import torch
from scipy.spatial.distance import cdist

from facekit.ops.farthest_points import farthest_points


def test_each_point_is_the_farthest_by_its_weight(device):
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(200, 4)), rng.uniform(0.2, 1, 200)
    expected = [(cdist(points, points.mean(0)[None], "sqeuclidean")[:, 0] * weights).argmax()]
    while len(expected) < 20:
        expected.append((cdist(points, points[expected], "sqeuclidean").min(1) * weights).argmax())
    on_device = (torch.from_numpy(values).to(device) for values in (points, weights))
    assert farthest_points(next(on_device), 20, next(on_device)).tolist() == expected
