import torch
from hypothesis import given
from hypothesis import strategies as st

from facekit.ops.neighbours import Neighbours, compact_blocks
from tests.simulated_gpu import DEVICE, watching


def cloud(count, seed):
    return torch.rand(count, 3, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


@given(st.integers(1, 60), st.integers(0, 9), st.floats(0, 1), st.booleans())
def test_searches_equal_all_distances(count, asked, radius, walks):
    points, queries = cloud(count, 0) + 1500, cloud(asked, 1) + 1500
    distances, search = (queries[:, None] - points).norm(dim=-1), Neighbours(points)
    search.walks = walks
    for found, wanted in zip(search.k_nearest(queries, 5), distances.topk(min(5, count), largest=False), strict=True):
        torch.testing.assert_close(found, wanted)
    assert torch.equal(torch.stack(search.within_packed(queries, radius), 1), (distances <= radius).nonzero())
    for query, index, mask, row in zip(queries, *search.within_padded(queries, radius), distances, strict=True):
        assert index[mask].tolist() == search.around(query, radius).tolist() == (row <= radius).nonzero()[:, 0].tolist()


def test_results_follow_the_queries(device):
    queries = cloud(6, 1).view(2, 3, 3).float().to(device)
    distance, index = Neighbours(cloud(20, 0).to(device)).nearest(queries)
    assert (distance.shape, distance.dtype, index.device) == ((2, 3), torch.float32, queries.device)


def test_chunks_change_nothing_and_a_gpu_never_waits(monkeypatch):
    monkeypatch.setattr("facekit.ops.neighbours.chunk_size", lambda *_: 4)
    points, queries = cloud(50, 0), cloud(11, 1)
    search, there = Neighbours(points.to(DEVICE)), queries.to(DEVICE)
    with watching() as seen:
        index = search.k_nearest(there, 3)[1]
    assert not seen.waits
    assert torch.equal(index.cpu(), Neighbours(points).k_nearest(queries, 3)[1])
    for found, wanted in zip(
        search.within_packed(there, 0.3), Neighbours(points).within_packed(queries, 0.3), strict=True
    ):
        assert torch.equal(found.cpu(), wanted)


@given(st.integers(1, 500), st.integers(1, 64))
def test_blocks_hold_every_point(count, size):
    blocks = compact_blocks(cloud(count, 0), size)
    assert blocks.shape[1] <= size
    assert blocks.unique().tolist() == list(range(count))


def test_blocks_are_compact():
    points = cloud(4096, 0)
    members = points[compact_blocks(points, 64)]
    assert (members.amax(1) - members.amin(1)).max() < 0.4
