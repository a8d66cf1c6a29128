"""Gaussian smoothing of small square maps, as two matrix products."""

import math

import torch
from torch import Tensor

FAR = 30.0  # the largest exponent: beyond it products turn denormal, and slow


def gaussian_blur(maps: Tensor, sigmas: Tensor) -> Tensor:
    """Convolve each layer with the normal density of its own width, and add the layers. Outside a map lie zeros.

    Args:
        maps: (K, ..., S, S).
        sigmas: (K,) in cells.

    Returns:
        (..., S, S).
    """
    cells = torch.arange(maps.shape[-1], dtype=maps.dtype, device=maps.device)
    exponent = ((cells[:, None] - cells) / sigmas[:, None, None]).square() / 2
    kernels = (-exponent).exp() * (exponent < FAR) / (math.sqrt(2 * math.pi) * sigmas[:, None, None])
    total = maps.new_zeros(maps.shape[1:]).view(-1, *maps.shape[-2:])
    for layer, kernel in zip(maps, kernels, strict=True):
        total.baddbmm_(kernel.expand_as(total), (layer @ kernel).view_as(total))
    return total.view(maps.shape[1:])
