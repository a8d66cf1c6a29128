import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from facekit.ops.nearest_columns import STEPS, NearestColumns


def columns(batches, count):
    return torch.rand(batches, 6, count, generator=torch.Generator().manual_seed(count)) * 2 - 1


def nearest(queries, keys):
    return np.array([cdist(query.T, key.T).argmin(1) for query, key in zip(queries, keys, strict=True)])


@given(st.integers(1, 5), st.integers(1, 300), st.integers(1, 200))
def test_a_cpu_finds_exactly_the_nearest_on_its_grid(batches, count, others):
    queries, keys = columns(batches, count), columns(batches, others)
    expected = nearest((STEPS * queries).round(), (STEPS * keys).round())
    np.testing.assert_array_equal(NearestColumns(keys)(queries), expected)


def test_rounding_costs_only_near_ties(device):
    queries, keys = columns(3, 200), columns(3, 96)
    found = NearestColumns(keys.to(device))(queries.to(device)).cpu()
    distances = torch.cdist(queries.mT, keys.mT)
    assert (distances.gather(2, found[..., None])[..., 0] - distances.amin(2)).max() < 2 / STEPS
    assert (found.numpy() == nearest(queries, keys)).mean() > 0.95


def test_far_keys_never_win_and_every_index_is_valid():
    queries, keys = columns(2, 50), columns(2, 90)
    keys[:, :3, 10:] *= 100
    keys[:, :3, 10:] += 200
    assert NearestColumns(keys)(queries).max() < 10
    assert 0 <= NearestColumns(keys)(queries - 100).min() <= NearestColumns(keys)(queries - 100).max() < 90
