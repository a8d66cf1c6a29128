import numpy as np
from scipy.stats import special_ortho_group

from facekit.labels import Item, LabelSet, Scheme
from facekit.labels.alignment import align
from facekit.labels.mean_shape import mean_shape


def test_it_finds_the_shape_under_any_pose_and_keeps_a_landmark_that_few_items_have():
    rng = np.random.default_rng(0)
    shape = rng.normal(size=(12, 3))
    points = rng.uniform(1, 9, (3000, 1, 1)) * shape @ special_ortho_group.rvs(3, 3000, rng) + 100
    rare = np.isin(np.arange(3000), (7, 8))
    points[rare, :3], points[~rare, 11] = np.nan, np.nan
    labels = LabelSet.build(Scheme(tuple("abcdefghijkl")), [Item(str(row)) for row in range(3000)], points)
    errors = np.linalg.norm(align(mean_shape(labels)[None], shape).moved[0] - shape, axis=-1)
    assert errors.max() < 1e-6
