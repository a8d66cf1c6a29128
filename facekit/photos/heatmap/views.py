"""What the network sees: patches cut around the frame, and warped and augmented views of them."""

from collections.abc import Sequence

import torch
from kornia.color import rgb_to_grayscale
from kornia.filters import gaussian_blur2d
from torch import Tensor
from torch.nn.functional import grid_sample

from facekit.ops.procrustes import Similarity
from facekit.photos.crops import Photo, cut_crops
from facekit.photos.framing import is_handed, turned

REACH = 1.5  # a patch covers the frame from -REACH to REACH
PIXELS_PER_INPUT_PIXEL = 1.75  # a patch's side over the network's
ROLL, ZOOM, SHEAR, SHIFT = 0.2, 0.09, 0.05, 0.065  # standard deviations of the training views
COVERED, BLURRED = 0.35, 0.15  # shares of the training views


def patch_side(size: int) -> int:
    return round(PIXELS_PER_INPUT_PIXEL * size)


def cut_patches(photos: Sequence[Photo], frames: Similarity, size: int, device: torch.device | None = None) -> Tensor:
    """(N, 3, P, P) in 0..1 around each photo's frame, for a network whose input has the side `size`."""
    return cut_crops(photos, frames, patch_side(size) / (2 * REACH), patch_side(size), device)


def warp(patches: Tensor, linear: Tensor, shift: Tensor, size: int) -> Tensor:
    """Views (B, 3, size, size) in which the frame's point p lies at `p @ linear + shift`, from -1 to 1.

    `linear` (B, 2, 2) and `shift` (B, 2) may be on the CPU, and may be one pose for all.
    """
    back = torch.linalg.inv_ex(linear.double()).inverse / REACH
    steps = (torch.arange(size).to(back)[:, None] + 0.5) / size * 2 - 1
    across, down = steps * back[:, :1], steps * back[:, 1:] - shift.double()[:, None] @ back
    across, down = (part.to(patches, non_blocking=True) for part in (across, down))
    grid = down.repeat(1, 1, size).add_(across.flatten(1)[:, None]).unflatten(-1, (size, 2))
    return grid_sample(patches, grid.expand(len(patches), -1, -1, -1), padding_mode="border", align_corners=False)


def mirrored(points: Tensor, hidden: Tensor, mirror: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of the `wanted` (B,) views, those that can be mirrored, and all points (B, L, 2) and flags renumbered so."""
    labelled = points[..., 0].isfinite()
    flipped = wanted & (2 * (labelled & (mirror >= 0)).sum(1) > labelled.sum(1)) & (not is_handed(mirror))
    partners = torch.where(mirror[:, None] >= 0, points[:, mirror], torch.nan)
    return flipped, partners.where(flipped[:, None, None], points), hidden[:, mirror].where(flipped[:, None], hidden)


def random_poses(flipped: Tensor, generator: torch.Generator, spread: float = 1.0) -> tuple[Tensor, Tensor]:
    """The `linear` (B, 2, 2) and `shift` (B, 2) of training views, mirrored where `flipped` (B,). All on the CPU."""
    draws = spread * torch.randn(len(flipped), 8, generator=generator)
    linear = torch.eye(2) + SHEAR * draws[:, :4].view(-1, 2, 2)
    linear = linear @ turned(ROLL * draws[:, 4]) * (ZOOM * draws[:, 5, None, None]).exp()
    linear[..., 0] *= 1 - 2 * flipped[:, None].float()
    return linear, SHIFT * draws[:, 6:]


def augment(views: Tensor, points: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Change colour, contrast and sharpness, and cover part of some views with a piece of another or with paint.

    Returns:
        The views, and (B, L) True where one of `points` (B, L, 2) is now covered.
    """
    count, size = len(views), views.shape[-1]
    normal = torch.randn(count, 5, 1, 1, generator=generator).to(views, non_blocking=True)
    drawn = torch.rand(count, 6, generator=generator)
    uniform = drawn.to(views, non_blocking=True)
    centre, half = 1.6 * uniform[:, None, :2] - 0.8, 0.1 + 0.35 * uniform[:, None, 2:4]
    half = half * (uniform[:, None, 4:5] < COVERED)
    steps = ((torch.arange(size, device=views.device) + 0.5) / size * 2 - 1)[:, None]
    inside_x, inside_y = ((steps - centre).abs() < half).unbind(-1)
    pieces = views.mT.roll((1, size // 2, size // 3), (0, 2, 3))
    paint = torch.rand(count, 5, 1, 1, generator=generator).to(views, non_blocking=True)
    colours = (1.3 * paint[:, :1] - 0.15 + (paint[:, 1:4] - 0.5) * paint[:, 4:]).clamp(0, 1)
    pieces = torch.lerp(pieces, colours, (3 * paint[:, 4:].roll(1, 0) - 1).clamp(0, 1))
    views = torch.where((inside_y[:, :, None] & inside_x[:, None])[:, None], pieces, views)
    views = torch.lerp(rgb_to_grayscale(views), views, (1.8 * uniform[:, 5, None, None, None] - 0.3).clamp(min=0))
    gain = (0.25 * normal[:, :1] + 0.06 * normal[:, 1:4]).exp()
    views = torch.addcmul(0.45 * (1 - gain) + 0.1 * normal[:, 4:], views, gain).clamp_(0, 1)
    if len(soft := torch.randperm(count, generator=generator)[: round(BLURRED * count)]):
        sigma, soft = (0.6 + drawn[soft, :1]).expand(-1, 2), soft.to(views.device, non_blocking=True)
        views[soft] = gaussian_blur2d(views[soft], 7, sigma).to(views)
    return views, ((points - centre).abs() < half).all(-1)
