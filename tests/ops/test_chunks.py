import pytest
import torch

from facekit.ops.chunks import MOST_BYTES, chunk_size


def test_a_cpu_takes_the_measured_size():
    assert [chunk_size(torch.device("cpu"), 1000, size) for size in (0, 7)] == [1, 7]


@pytest.mark.parametrize(
    ("free", "cached", "expected"),
    [(0, 0, 1), (2**24, 0, 1024), (2**24 + 2**20, 0, 1024), (2**24, 2**24, 2048), (2**40, 0, MOST_BYTES // 1024)],
)
def test_a_gpu_takes_a_share_of_what_is_free_or_cached(monkeypatch, free, cached, expected):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, 2**41))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 5000 + cached)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 5000)
    assert chunk_size(torch.device("cuda"), 1024, 7) == expected
