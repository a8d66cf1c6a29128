"""Points and triangles in space."""

import torch
from torch import Tensor


def triangle_normals(corners: Tensor) -> Tensor:
    """(..., 3) for corners (..., 3, 3). The length is twice the area."""
    first, second, third = corners.unbind(-2)
    return torch.linalg.cross(second - first, third - first)


def closest_on_triangles(points: Tensor, corners: Tensor) -> Tensor:
    """The point (..., 3) of each triangle (..., 3, 3) that is nearest to its point (..., 3).

    That is the foot in the triangle's plane if it lies inside, and else the nearest point of the three sides.
    """
    # Coordinates come first, so that every step runs over long rows.
    arms = (corners - points[..., None, :]).movedim((-2, -1), (1, 0)).contiguous()
    sides, tiny = arms.roll(-1, 1) - arms, torch.finfo(points.dtype).tiny
    along = ((arms * sides).sum(0).neg_() / sides.square().sum(0).clamp_(min=tiny)).clamp_(0, 1)
    on_sides = arms + along * sides
    squares, best = on_sides.square().sum(0), on_sides[:, 0]
    best = torch.where(squares[1] < squares[0], on_sides[:, 1], best)
    best = torch.where(squares[2] < squares[0].minimum(squares[1]), on_sides[:, 2], best)
    normal = _cross(sides[:, 0], sides[:, 1])
    inside = ((_cross(arms, sides) * normal[:, None]).sum(0) > 0).all(0)
    foot = normal * ((arms[:, 0] * normal).sum(0) / normal.square().sum(0).clamp_(min=tiny))
    return points + torch.where(inside, foot, best).movedim(0, -1)


def _cross(first: Tensor, second: Tensor) -> Tensor:
    (x, y, z), (u, v, w) = first, second
    return torch.stack([y * w - z * v, z * u - x * w, x * v - y * u])
