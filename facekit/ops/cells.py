"""Thin oriented points on a grid."""

import torch
from torch import Tensor


def merge_cells(cloud: Tensor, spacing: float, axes: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Merge the points in each cube of side `spacing`, keeping the two sides of a thin sheet apart.

    Args:
        cloud: (V, 7) position, unit normal and area; at least one row.
        axes: (3, 3) the cubes' directions, as columns. By default the coordinate axes.

    Returns:
        merged: (G, 7) the mean positions and normals by area, and the summed areas.
        group: (V,) the row of `merged` that each point went into.
    """
    rows = cloud.T.clone(memory_format=torch.contiguous_format)
    cells = ((rows[:3] if axes is None else axes.T @ rows[:3]) / spacing).floor_()
    cells = cells.sub_(cells.amin(1, keepdim=True)).long()
    extent = cells.amax(1) + 1
    keys, cell = ((cells[0] * extent[1] + cells[1]) * extent[2] + cells[2]).unique(return_inverse=True)
    rank = torch.arange(len(cloud), device=cell.device)
    leader = torch.full_like(keys, len(cloud)).scatter_reduce_(0, cell, rank, "amin")
    leading = rows[3:6].index_select(1, leader).gather(1, cell.expand(3, -1))
    side = 2 * cell + (leading.mul_(rows[3:6]).sum(0) < 0)
    ranks = side.new_zeros(2 * len(keys)).index_fill_(0, side, 1).cumsum(0)
    group = ranks.take(side).sub_(1)
    rows[:6] *= rows[6]
    sums = rows.new_zeros(7, int(ranks[-1])).scatter_add_(1, group.expand(7, -1), rows)
    sums[:6] /= sums[6]
    sums[3:6] /= sums[3:6].square().sum(0).sqrt_().clamp_(min=1e-12)
    return sums.T.contiguous(), group
