"""Rows that belong together."""

from collections.abc import Hashable, Sequence

import torch
from torch import Tensor


def numbered(keys: Sequence[Hashable]) -> Tensor:
    """(N,) the same number from 0 for equal keys."""
    numbers: dict[Hashable, int] = {}
    return torch.tensor([numbers.setdefault(key, len(numbers)) for key in keys], dtype=torch.long)


def group_sums(values: Tensor, groups: Tensor) -> Tensor:
    """For each row of values (N, ...), the sum over its group (N,), which is a number below N."""
    return torch.zeros_like(values).index_add_(0, groups, values)[groups]
