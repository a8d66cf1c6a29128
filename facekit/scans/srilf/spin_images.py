"""Spin images (Johnson and Hebert, 1999), for blocks of neighbouring vertices at once."""

import math

import torch
from torch import Tensor

from facekit.ops.chunks import chunk_size
from facekit.ops.neighbours import compact_blocks
from facekit.scans.surface import Surface

BLOCK, PAIR_BYTES = 96, 48
MOST_BLOCK = 1 << 12  # so that float32 holds the number of every cell in a block's images


def spin_images(
    points: Tensor, normals: Tensor, support: Surface, reach: float, bins: int = 8, least_cosine: float = 0.0
) -> Tensor:
    """Histogram the surface around each oriented point by distance from its normal's line and height along it.

    A support point x with alpha = |(x - p) x n| < reach and |beta| = |(x - p) . n| < reach shares its area
    bilinearly among the four nodes around (alpha, beta + reach) * bins / reach. The original counts points;
    areas make the image independent of how the surface was sampled.

    Args:
        points: (Q, 3) in the frame of `support`.
        normals: (Q, 3) of unit length.
        least_cosine: A support point counts only if the cosine between its normal and n is above this.

    Returns:
        (Q, bins + 1, 2 * bins + 1), indexed by alpha and beta.
    """
    width = 2 * bins + 1
    if not len(points):
        return points.new_zeros(0, bins + 1, width)
    # A CPU gains by leaving out the support that a block cannot see. A GPU would have to wait to learn its size.
    prunes = points.device.type == "cpu"
    blocks = compact_blocks(points, min(MOST_BLOCK, chunk_size(points.device, PAIR_BYTES * len(support), BLOCK)))
    members = points[blocks]
    centres = (members.amax(1) + members.amin(1)) / 2
    radii = (members - centres[:, None]).norm(dim=-1).amax(1) + math.sqrt(2) * reach
    first_cell = torch.arange(blocks.shape[1]).to(points) * (bins + 1) * width
    table = torch.cat([support.points, support.normals, support.areas[:, None]], 1)
    images = points.new_empty(len(points), bins + 1, width)
    for block, centre, radius in zip(blocks, centres, radii.tolist(), strict=True):
        near = table.index_select(0, support.neighbours.around(centre, radius)) if prunes else table
        own, axis = (points[block] - centre) * (bins / reach), normals[block]
        other = (near[:, :3] - centre) * (bins / reach)
        # Support points run down the rows, so that neighbouring entries add to different images and do not queue.
        beta = torch.addmm(-(own * axis).sum(1), other, axis.T)
        alpha = torch.addmm(own.square().sum(1), other, own.T, alpha=-2).add_(other.square().sum(1, keepdim=True))
        squares = beta * beta
        inside = torch.maximum(alpha.sub_(squares), squares, out=squares).lt_(bins**2)
        inside.mul_((near[:, 3:6] @ axis.T).gt_(least_cosine))
        if prunes:
            used = inside.amax(1).nonzero()[:, 0]
            inside, near, alpha, beta = (part.index_select(0, used) for part in (inside, near, alpha, beta))
        weight = inside.mul_(near[:, 6:])
        alpha, beta = alpha.clamp_(0, bins**2).sqrt_(), beta.add_(bins).clamp_(0, 2 * bins)
        row, column = alpha.floor(), beta.floor()
        alpha -= row
        beta -= column
        cell = column.add_(row, alpha=width).add_(first_cell).long().view(-1)
        sums = points.new_zeros(4, len(block), bins + 1, width)
        for total, values in zip(sums, (weight, alpha.mul_(weight), weight * beta, beta.mul_(alpha)), strict=True):
            total.view(-1).scatter_add_(0, cell, values.view(-1))
        images[block] = _bilinear_shares(*sums)
    return images


def _bilinear_shares(total: Tensor, by_alpha: Tensor, by_beta: Tensor, by_both: Tensor) -> Tensor:
    """Spread each cell's sums of w, w a, w b and w a b, for fractions a and b, onto its four nodes."""
    images = total - by_alpha - by_beta + by_both
    images[:, 1:] += (by_alpha - by_both)[:, :-1]
    images[:, :, 1:] += (by_beta - by_both)[:, :, :-1]
    images[:, 1:, 1:] += by_both[:, :-1, :-1]
    return images
