"""Local maxima of maps, and values between their cells."""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, max_pool2d, pad


def find_peaks(maps: Tensor, count: int) -> Tensor:
    """The highest local maxima of maps (..., S, S), each refined by a parabola along x and along y.

    Returns:
        (..., count, 2) as (x, y), highest first. A map with fewer peaks repeats its highest.
    """
    side = maps.shape[-1]
    padded = pad(maps, (1, 1, 1, 1), value=-torch.inf)
    around = max_pool2d(maps.reshape(-1, side, side), 3, stride=1, padding=1).view(maps.shape)
    height, cell = torch.where(maps == around, maps, -torch.inf).flatten(-2).topk(min(count, side**2))
    cell = torch.where(height.isfinite(), cell, cell[..., :1])
    x, y = cell % side, cell // side
    middle, flat = (y + 1) * (side + 2) + x + 1, padded.flatten(-2)
    shifts = []
    for step in (1, side + 2):
        before, at, after = (flat.gather(-1, middle + move) for move in (-step, 0, step))
        shifts.append(((after - before) / (2 * (2 * at - before - after))).nan_to_num(0, 0, 0))
    return torch.stack([x + shifts[0], y + shifts[1]], -1)


def sample_maps(maps: Tensor, spots: Tensor) -> Tensor:
    """Read maps (..., S, S) bilinearly at spots (..., P, 2), as (x, y). The border's values go on outwards."""
    side = maps.shape[-1]
    grid = (spots * (2 / (side - 1)) - 1).reshape(-1, 1, spots.shape[-2], 2)
    values = grid_sample(maps.reshape(-1, 1, side, side), grid, padding_mode="border", align_corners=True)
    return values.reshape(spots.shape[:-1])
