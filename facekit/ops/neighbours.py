"""Nearest and radius search in a fixed set of points."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from facekit.ops.chunks import chunk_size

SHARED_FROM = 20_000  # neighbours; for fewer, starting threads costs more than it saves
DISTANCES_AT_ONCE = 1 << 19


def _rows(points: Tensor) -> Tensor:
    return points.detach().reshape(-1, points.shape[-1]).double()


def square_distances(queries: Tensor, points: Tensor) -> Iterator[Tensor]:
    """(q, V) from a chunk of queries (Q, D) at a time to points (V, D), as |q|^2 - 2 q . p + |p|^2.

    That costs digits far from the origin, and rounding may leave a square just below zero.
    """
    columns = points.T.contiguous()
    squares = (columns * columns).sum(0)
    step = chunk_size(points.device, points.element_size() * len(points), DISTANCES_AT_ONCE // len(points))
    for some in queries.split(step):
        yield torch.addmm(squares, some, columns, alpha=-2).add_(some.square().sum(1, keepdim=True))


class Neighbours:
    """Exact search among points (V, D), in float64, on their device.

    A CPU walks a k-d tree. A GPU computes every distance, a chunk at a time, so that it never waits for the host.
    """

    def __init__(self, points: Tensor) -> None:
        self.points, self.walks = points, points.device.type == "cpu"

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(_rows(self.points).numpy(), balanced_tree=False, compact_nodes=False, leafsize=24)

    def nearest(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """The distance (...) to the nearest point and its index (...), for finite queries (..., D)."""
        distance, index = self.k_nearest(queries, 1)
        return distance[..., 0], index[..., 0]

    def k_nearest(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Distances and indices (..., K) of the K = min(k, V) nearest points, nearest first."""
        k, rows = min(k, len(self.points)), _rows(queries)
        if self.walks:
            workers = torch.get_num_threads() if len(rows) * k >= SHARED_FROM else 1
            distance, index = map(torch.from_numpy, self._tree.query(rows.numpy(), k, workers=workers))
        else:
            index = torch.cat([block.topk(k, largest=False).indices for block in self._centred_squares(rows)])
            distance = (self.points[index] - rows[:, None]).norm(dim=-1)
        shape = (*queries.shape[:-1], k)
        return distance.to(queries.dtype).view(shape), index.view(shape)

    def around(self, centre: Tensor, radius: float) -> Tensor:
        """The indices (K,), ascending, of the points within `radius` of one centre (D,). On a CPU only."""
        found = self._tree.query_ball_point(_rows(centre)[0].numpy(), radius, return_sorted=True)
        return torch.from_numpy(np.array(found, dtype=np.int64))

    def within_packed(self, queries: Tensor, radius: float) -> tuple[Tensor, Tensor]:
        """Every pair of a query (Q, D) and a point no farther apart than `radius`.

        Returns:
            query: (P,) ascending.
            point: (P,) ascending for each query.
        """
        rows, count = _rows(queries), len(self.points)
        if self.walks:
            tree = KDTree(rows.numpy(), balanced_tree=False)
            pairs = tree.sparse_distance_matrix(self._tree, radius, output_type="ndarray")
            keys = torch.from_numpy(np.sort(pairs["i"] * count + pairs["j"]))
        else:
            parts, start = [], 0
            for block in self._centred_squares(rows):
                parts.append(start + (block <= radius**2).flatten().nonzero()[:, 0])
                start += block.numel()
            keys = torch.cat(parts)
        query = keys // count
        return query, keys - query * count

    def _centred_squares(self, rows: Tensor) -> Iterator[Tensor]:
        points = _rows(self.points)
        centre = points.mean(0)
        return square_distances(rows - centre, points - centre)

    def within_padded(self, queries: Tensor, radius: float) -> tuple[Tensor, Tensor]:
        """As `within_packed`, with a row for each query (..., D). No row is cut short, and K is at least 1.

        Returns:
            index: (..., K) zero where `mask` is False.
            mask: (..., K).
        """
        query, point = self.within_packed(queries, radius)
        counts = torch.bincount(query, minlength=queries.shape[:-1].numel())
        width = int(counts.max()) if len(query) else 1
        mask = torch.arange(width, device=queries.device) < counts[:, None]
        index = torch.zeros_like(mask, dtype=torch.long).masked_scatter_(mask, point)
        return index.view(*queries.shape[:-1], width), mask.view(*queries.shape[:-1], width)


def compact_blocks(points: Tensor, size: int) -> Tensor:
    """Split points (V, D) into blocks of near neighbours, by halving each along its longest side.

    Returns:
        (B, K) indices with K <= size. Every point occurs; a few occur twice, to fill the blocks.
    """
    halvings = max(0, math.ceil(math.log2(len(points) / size)))
    slots = math.ceil(len(points) / 2**halvings) * 2**halvings
    blocks = (torch.arange(slots, device=points.device) % len(points))[None]
    for _ in range(halvings):
        members = points[blocks]
        longest = (members.amax(1) - members.amin(1)).argmax(-1)
        order = members.take_along_dim(longest[:, None, None], -1)[..., 0].argsort(stable=True)
        blocks = blocks.gather(1, order).view(2 * len(blocks), -1)
    return blocks
