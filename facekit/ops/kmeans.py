"""Lloyd's k-means."""

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from facekit.ops.chunks import chunk_size

SCORES_AT_ONCE = 1 << 19


def nearest_centre(points: Tensor, centres: Tensor) -> Tensor:
    """For points (P, C), the index (P,) of the closest of centres (K, C)."""
    bias = centres.square().sum(-1, keepdim=True) / -2
    chunks = points.split(chunk_size(points.device, 4 * len(centres), SCORES_AT_ONCE // len(centres)))
    return torch.cat([_argmax_rows(torch.addmm(bias, centres, chunk.T)) for chunk in chunks])


def nearest_in_groups(points: Tensor, sizes: list[int], centres: Tensor) -> Tensor:
    """As `nearest_centre`, for points (P, C) that come in G runs of `sizes`, each with its own centres (G, K, C)."""
    biases = torch.linalg.vector_norm(centres, dim=-1, keepdim=True).square() / -2
    scores = [torch.addmm(*parts) for parts in zip(biases, centres, points.T.split(sizes, 1), strict=True)]
    return _argmax_rows(torch.cat(scores, 1))


def _argmax_rows(scores: Tensor) -> Tensor:
    """`argmax(0)` of scores (K, P). Pooling compares whole rows at once.

    With `argmax` itself, a whole `voting` job on a CPU takes 10% longer (benchmarks/shortcuts.py).
    """
    return max_pool2d(scores[None, :, None].permute(0, 3, 1, 2), (len(scores), 1), return_indices=True)[1].flatten()


def kmeans(points: Tensor, count: int, generator: torch.Generator, rounds: int = 8) -> Tensor:
    """Cluster points (P, C), starting from a random choice of them.

    Returns:
        (count, C) centres. They repeat where there are fewer points than centres.
    """
    start = torch.randperm(len(points), generator=generator)[torch.arange(count) % len(points)]
    centres = points[start.to(points.device, non_blocking=True)]
    for _ in range(rounds):
        owner = nearest_centre(points, centres)
        members = owner.new_zeros(count).index_add_(0, owner, torch.ones_like(owner))[:, None]
        sums = torch.zeros_like(centres).index_add_(0, owner, points)
        centres = torch.where(members > 0, sums / members.clamp(min=1), centres)
    return centres
