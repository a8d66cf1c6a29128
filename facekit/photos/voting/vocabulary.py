"""Visual words by approximate k-means: a tree of two levels, so that a look-up costs 2 sqrt(words) distances."""

import math

import torch
from torch import Tensor

from facekit.ops.kmeans import kmeans, nearest_centre, nearest_in_groups


def learn_vocabulary(descriptors: Tensor, words: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Cluster descriptors (P, C) into K^2 words, where K is the rounded root of `words`.

    Returns:
        branches: (K, C) the first level.
        leaves: (K, K, C) the words under each branch.
    """
    count = max(round(math.sqrt(words)), 1)
    few = torch.randperm(len(descriptors), generator=generator)[: 300 * count].to(descriptors.device)
    branches = kmeans(descriptors[few], count, generator)
    _, order, sizes = _by_branch(descriptors, branches)
    leaves = [
        kmeans(descriptors[group] if len(group) else branch[None], count, generator)
        for group, branch in zip(order.split(sizes), branches, strict=True)
    ]
    return branches, torch.stack(leaves)


def quantise(descriptors: Tensor, branches: Tensor, leaves: Tensor) -> Tensor:
    """The word (...), as int32, of each of descriptors (..., C)."""
    flat = descriptors.flatten(0, -2)
    owner, order, sizes = _by_branch(flat, branches)
    leaf = nearest_in_groups(flat.index_select(0, order), sizes, leaves)
    return (owner * len(branches)).index_add_(0, order, leaf).int().view(descriptors.shape[:-1])


def _by_branch(descriptors: Tensor, branches: Tensor) -> tuple[Tensor, Tensor, list[int]]:
    """Each descriptor's branch (P,), the order (P,) that sorts them by it, and how many each branch has."""
    owner = nearest_centre(descriptors, branches)
    return owner, owner.int().argsort(stable=True), owner.bincount(minlength=len(branches)).tolist()
