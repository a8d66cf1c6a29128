"""Farthest point sampling."""

import torch
from torch import Tensor


def farthest_points(points: Tensor, count: int, weights: Tensor | float = 1.0) -> Tensor:
    """The indices (count,) of points (V, D) that each lie farthest from those before, so any first few are even too.

    The first lies farthest from the mean.

    Args:
        weights: (V,) factors on the squared distances. Points gather where they are high.
    """
    columns = points.T.contiguous()
    squares = (columns - columns.mean(1, keepdim=True)).square().sum(0)
    least, chosen = torch.full_like(squares, torch.inf), []
    for _ in range(count):
        chosen.append((squares * weights).argmax(0, keepdim=True))
        squares = least = least.minimum((columns - columns.index_select(1, chosen[-1])).square_().sum(0))
    return torch.cat(chosen)
