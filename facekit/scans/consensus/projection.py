"""What follows from labels being clicked onto a surface. Patches are (..., 7, M), as in `register_patches`."""

import torch
from torch import Tensor

from facekit.judge.surface import OFF
from facekit.scans.consensus.patches import CELLS_PER_RADIUS, RADII

COVERED = 0.55  # a patch holds the clicks whose deviation is at most this many of its radii
ROUNDS, PATCHES_AT_ONCE = 3, 10_000
ROUGHNESS = 0.002  # averaging in cells rounds off tips and creases by about this much


def height_above(offsets: Tensor, patches: Tensor) -> Tensor:
    """The vector (..., 3) from the finest patches up to points at `offsets` (..., 3) from their centres.

    Only the wall nearest to the centre counts, so no point is drawn to the far side of a thin bone. The vector
    fades to zero for a point with no surface close by.
    """
    patches = patches.to(offsets)
    gaps, normals = offsets.nan_to_num()[..., None] / RADII[-1] - patches[..., :3, :], patches[..., 3:6, :]
    weights = patches[..., 6, :] * (-2 * CELLS_PER_RADIUS**2 * gaps.square().sum(-2)).exp()
    weights = weights * ((normals * normals[..., :1]).sum(-2) > 0)
    weights = weights / (weights.sum(-1, keepdim=True) + 1e-4)
    return RADII[-1] * (normals * (weights * (gaps * normals).sum(-2))[..., None, :]).sum(-1)


def project_to_surface(points: Tensor, centres: Tensor, patches: Tensor) -> Tensor:
    """Bring points (N, ..., 3) to the finest patches around `centres`, as near as those show the surface."""
    step = max(1, PATCHES_AT_ONCE // points[0, ..., 0].numel())
    height = torch.cat(list(map(height_above, (points - centres).split(step), patches.split(step), strict=False)))
    return points - height * (1 - ROUGHNESS / height.norm(dim=-1, keepdim=True).clamp(min=ROUGHNESS))


def unbiased_offsets(offsets: Tensor, patches: Tensor, deviation: Tensor) -> Tensor:
    """Remove from labels the bias of clicks that scatter over a curved surface.

    The mean of such clicks lies under a tip, and outside a crease. Taking a click's density to be a Gaussian around
    the landmark, restricted to the surface, this climbs the likelihood of one shift of all of a landmark's anchors.
    Clicks say little about height, so the landmark is held on the surface. Where it leaves the surface all the same,
    the deviation was not that of clicks, and the offsets stay as they are.

    Args:
        offsets: (L, R, 3) from anchors to labels; NaN for none.
        patches: (levels, L, R, 7, M) around the anchors.
        deviation: (L,) of the clicks along the direction of the surface in which they scatter least.

    Returns:
        (L, R, 3) whose mean over R is that shift.
    """
    radii = offsets.new_tensor(RADII)
    level = ((deviation[:, None] < COVERED * radii).sum(1) - 1).clamp(min=0)
    around = patches[level, torch.arange(len(level), device=level.device)].to(offsets)
    places = around[:, :, :3] * radii[level, None, None, None]
    # Clicks finer than the samples have no bias worth removing, and would be drawn to the nearest sample.
    width = deviation.clamp(min=0.4 * RADII[-1] / CELLS_PER_RADIUS)[:, None, None]
    shift = offsets.nanmean(1, keepdim=True).nan_to_num()
    level_of_anchors = height_above(torch.zeros_like(offsets), patches[-1])
    for _ in range(ROUNDS):
        odds = around[:, :, 6].clamp(min=1e-9).log() - (places - shift[..., None]).square().sum(2) / (2 * width**2)
        bias = (odds.softmax(-1)[:, :, None] * places).sum(-1) - shift
        unbiased = offsets - bias
        shift = unbiased.nanmean(1, keepdim=True).nan_to_num()
        unbiased = unbiased - height_above(shift.expand_as(offsets), patches[-1]) + level_of_anchors
        shift = unbiased.nanmean(1, keepdim=True).nan_to_num()
    samples = RADII[-1] * patches[-1, :, :, :3].to(offsets)
    gaps = (samples - shift[..., None]).norm(dim=2).amin(-1).where(offsets[..., 0].isfinite(), torch.nan)
    return offsets.where((gaps.nanmedian(1).values > OFF[0])[:, None, None], unbiased)
