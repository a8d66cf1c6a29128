"""Dense SIFT at several scales on one grid."""

import math
from collections.abc import Sequence

import torch
from kornia.feature import DenseSIFTDescriptor
from torch import Tensor
from torch.nn.functional import embedding_bag

ANGLES, CELLS, CLIP, FLAT = 8, 4, 0.2, 1e-6
_KORNIA = DenseSIFTDescriptor(ANGLES, CELLS)


def dense_sift(crops: Tensor, across: Tensor, down: Tensor, patches: Sequence[float], overlap: float = 1.0) -> Tensor:
    """RootSIFT descriptors of upright patches.

    kornia bins the gradients. Its own pooling would repeat that for each scale, and ties the grid to whole pixels;
    here the shared histograms are pooled along y and then x, as weighted sums of a few whole rows.

    Args:
        crops: (B, 1, H, W) grey.
        across, down: (X,) and (Y,) the grid's coordinates, in pixels.
        patches: The patch's side at each of K scales, in pixels.
        overlap: How far a cell's triangular window reaches, in cells: 1 is Lowe's, 0.5 is kornia's.

    Returns:
        (B, K, Y, X, 128) by scale, row and column, in kornia's channel order.
    """
    count, _, height, width = crops.shape
    rows = _KORNIA.get_gradient_histograms(crops).reshape(-1, width)
    planes = torch.arange(0, len(rows), height, device=crops.device).view(count, 1, ANGLES, 1, 1)
    result = crops.new_empty(count, len(patches), len(down), len(across), ANGLES * CELLS, CELLS)
    for scale, patch in enumerate(patches):
        pixels, weights = _windows(down, patch / CELLS, overlap, height)
        along_y = _weighted_sums(rows, planes + pixels[:, None], weights[:, None])
        along_x = _weighted_sums(along_y.T.contiguous(), *_windows(across, patch / CELLS, overlap, width))
        along_x = along_x.view(len(across), CELLS, count, len(down), -1)
        for cell in range(CELLS):
            result[:, scale, ..., cell] = along_x[:, cell].movedim(0, 2)
    result = result.flatten(-2)
    result.div_(result.norm(dim=-1, keepdim=True).clamp(min=FLAT)).clamp_(max=CLIP)
    return result.div_(result.sum(-1, keepdim=True).clamp(min=FLAT)).sqrt_()


def _windows(centres: Tensor, spacing: float, overlap: float, side: int) -> tuple[Tensor, Tensor]:
    """The pixels (G, CELLS, T) under each cell's window along one axis, and their weights."""
    reach = overlap * spacing
    cells = torch.arange(CELLS, device=centres.device) - (CELLS - 1) / 2
    middles = (centres[:, None] + spacing * cells)[..., None]
    pixels = (middles - reach).floor().long() + torch.arange(1, math.ceil(2 * reach) + 1, device=centres.device)
    inside = pixels.clamp(0, side - 1)
    return inside, (1 - (pixels - middles).abs() / reach).clamp(min=0) * (inside == pixels)


def _weighted_sums(rows: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
    """(M, C) for each of M lists `chosen` (..., T), the sum of those rows (R, C) times `weights`."""
    weights = weights.expand_as(chosen).flatten(0, -2).to(rows.dtype)
    return embedding_bag(chosen.flatten(0, -2), rows, per_sample_weights=weights, mode="sum")
