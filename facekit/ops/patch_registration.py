"""Fit one small piece of surface onto many others at once.

A patch is (7, P): the rows are position, unit normal and area, in units of the patch's radius about its centre.
Points come last so that every elementwise step runs over contiguous memory.
"""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from facekit.ops.nearest_columns import NearestColumns

NORMAL_WEIGHT = 0.6  # in matching, a unit of difference between normals counts as this many radii
FALLOFF = 2.2
FULL_MASS = 0.5  # a patch with less weighted area than this (a plane has pi / FALLOFF) is held by the prior more
FAR = 0.3  # a match this far away has a quarter of the weight
OUTLIER = 20.0  # a squared residual this many times the typical one has half the weight
MOST_RESIDUAL = 0.15
TILT_COST, EMPTY_COST = 0.01, 0.01  # in the misfit: of normals at right angles, and of a patch with no surface


class Stiffness(NamedTuple):
    """What it costs to leave the start, beside the mean squared distance between the surfaces."""

    shift: float = 0.002
    strain: float = 0.01
    turn: float = 0.005


class PatchRegistration(NamedTuple):
    """The map x -> shift + linear @ x from each of B patches onto each of its K targets.

    Attributes:
        shift: (B, K, 3).
        linear: (B, K, 3, 3).
        misfit: (B, K) mean squared distance that remains, with a term for tilted normals.
        residuals: (B, K, P) signed distances that remain, each times the root of its point's weight.
        slack: (B, K, 3, 3) the share of an error in the start that stays in `shift`: 1 along a plane, 0 across it.
        mass: (B,) the weighted area of each patch; near 0 where there is no surface.
    """

    shift: Tensor
    linear: Tensor
    misfit: Tensor
    residuals: Tensor
    slack: Tensor
    mass: Tensor


def register_patches(
    patches: Tensor, targets: Tensor, linear: Tensor, stiffness: Stiffness, rounds: int = 3, falloff: float = FALLOFF
) -> PatchRegistration:
    """Run damped, robust ICP with the symmetric point-to-plane distance, starting with the centres together.

    Each round takes a Gauss-Newton step on the affine map A(p) = shift + linear @ p towards the least

        sum over points p of w(p) ((q - A(p)) . (n_p + n_q) / 2)^2 + (A - start)' prior (A - start)

    where q is p's match and n the normals. The weight w is a Gaussian window, lowered for far matches, tilted normals
    and outliers. Points are matched by position and normal, so none takes the other wall of a thin sheet.

    Args:
        patches: (B, 7, P).
        targets: (B, K, 7, M), reaching farther than the patches.
        linear: (B, K, 3, 3) the start.
        falloff: A point at distance d from the centre has the weight exp(-falloff d^2).
    """
    batch, count = targets.shape[:2]
    points, normals = patches[:, :3], patches[:, 3:6]
    window = (patches[:, 6] * (-falloff * _dot(points, points)).exp())[:, None]
    mass = window.sum(-1, keepdim=True)
    window = window / mass.clamp(min=FULL_MASS)
    basis = torch.cat([torch.ones_like(points[:, :1]), points], 1)
    products = (basis[:, :, None] * basis[:, None]).flatten(1, 2).mT
    prior, start = _prior(stiffness, patches.device, patches.dtype), torch.nn.functional.pad(linear, (1, 0))
    keys = torch.cat([targets[:, :, :3], NORMAL_WEIGHT * targets[:, :, 3:6]], 2)
    nearest = NearestColumns(keys.flatten(0, 1))

    def shared(rows: Tensor, columns: Tensor) -> Tensor:
        """Multiply each target's matrix (B, K, R, C) by its patch's (B, C, N), as one product for each patch."""
        return (rows.flatten(1, 2) @ columns).view(batch, count, rows.shape[2], -1)

    warp = start
    for number in range(rounds):
        moved, linear = shared(warp, basis), warp[..., 1:]
        turned = shared(torch.linalg.cross(linear.roll(-1, -2), linear.roll(-2, -2)), normals)
        turned *= _dot(turned, turned).clamp_(min=1e-12).rsqrt_()[:, :, None]
        index = nearest(torch.cat([moved, NORMAL_WEIGHT * turned], 2).flatten(0, 1))
        match = targets.gather(3, index.view(batch, count, 1, -1).expand(-1, -1, 6, -1))
        gap, across = match[:, :, :3] - moved, (turned + match[:, :, 3:]).mul_(0.5)
        residuals, cosine = _dot(gap, across), _dot(turned, match[:, :, 3:])
        weights = window * cosine.clamp(min=0).square_() / _dot(gap, gap).square_().div_(FAR**4).add_(1)
        typical = (weights * residuals.abs()).sum(-1, keepdim=True) / weights.sum(-1, keepdim=True).clamp(min=1e-9)
        weights /= (residuals.square() / (OUTLIER * (typical.square() + 1e-6))).add_(1)
        # A row of the Jacobian is the outer product of `across` and `basis`, and all targets share the basis.
        weighted = across * weights[:, :, None]
        system = shared((weighted[:, :, :, None] * across[:, :, None]).flatten(2, 3), products)
        system = system.view(batch, count, 3, 3, 4, 4).transpose(3, 4).reshape(batch, count, 12, 12).add_(prior)
        gradient = shared(weighted.mul_(residuals[:, :, None]), basis.mT).flatten(2) - (warp - start).flatten(2) @ prior
        sides = [gradient[..., None], *([prior[:, ::4].expand(batch, count, -1, -1)] if number == rounds - 1 else [])]
        solved = torch.linalg.solve_ex(system, torch.cat(sides, -1))[0]
        step = solved[..., 0].reshape(warp.shape)
        warp = warp + step
    residuals = (residuals - _dot(shared(step, basis), across)).clamp_(-MOST_RESIDUAL, MOST_RESIDUAL)
    misfit = (window * (residuals.square() + TILT_COST * (1 - cosine).clamp(0, 0.5))).sum(-1)
    misfit = misfit + EMPTY_COST * (1 - window.sum(-1))
    slack = solved[..., ::4, 1:]
    return PatchRegistration(warp[..., 0], warp[..., 1:], misfit, residuals * window.sqrt(), slack, mass.flatten())


def _dot(first: Tensor, second: Tensor) -> Tensor:
    """Of columns (..., 3, P). Three multiply-adds are faster than a product and a sum over so short an axis."""
    (x, y, z), (u, v, w) = first.unbind(-2), second.unbind(-2)
    return (x * u).addcmul_(y, v).addcmul_(z, w)


@cache
def _prior(stiffness: Stiffness, device: torch.device, dtype: torch.dtype) -> Tensor:
    """The quadratic cost (12, 12) of a change in the shift and the linear part, side by side as (3, 4)."""
    eye = torch.eye(3)
    diagonal = torch.tensor([stiffness.shift, *[(stiffness.strain + stiffness.turn) / 2] * 3])
    prior = diagonal.repeat(3).diag().view(3, 4, 3, 4)
    prior[:, 1:, :, 1:] += (stiffness.strain - stiffness.turn) / 2 * torch.einsum("ad,bc->abcd", eye, eye)
    return prior.view(12, 12).to(device, dtype)
