"""Plausible positions for the missing points of aligned shapes."""

import torch
from torch import Tensor

MODES, ROUNDS = 16, 48


def complete_shapes(shapes: Tensor, mean: Tensor) -> Tensor:
    """Fill the NaN points of shapes (N, L, D), starting from `mean` (L, D), by projecting on their main modes.

    The modes come in one by one, since many of them at once would learn the starting values.
    """
    missing = shapes.isnan().flatten(1)
    filled = torch.where(missing, mean.flatten(), shapes.flatten(1))
    most = min(MODES, len(filled) // 4, filled.shape[1] // 4)
    for step in range(ROUNDS if missing.any() else 0):
        centre = filled.mean(0)
        centred = filled - centre
        count = 1 + most * step // ROUNDS
        modes = torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -count:]
        filled = torch.where(missing, centre + centred @ modes @ modes.T, filled)
    return filled.view_as(shapes)
