"""Square crops of photos under a similarity."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate

from facekit.ops.procrustes import Similarity

SHRINK_BELOW = 0.9
Photo = NDArray[np.uint8] | Tensor


def cut_crop(
    photo: Photo, to_crop: Similarity, size: int, padding: str = "border", device: torch.device | None = None
) -> Tensor:
    """Resample a photo so that its point p lands on `to_crop(p)`. Whole numbers are pixel centres on both sides.

    Only the part under the crop goes to the device, and it is low-pass filtered first where the crop shrinks it.

    Args:
        photo: (H, W, C) in 0..255.
        to_crop: One similarity, with no leading dimensions. It may mirror. On the CPU, it is read without a wait.
        size: The crop's side in pixels.
        padding: What lies outside the photo: `border`, `zeros` or `reflection`.
        device: Of the result; by default that of `to_crop`.

    Returns:
        (C, size, size) float32 in 0..1.
    """
    device = device or to_crop.shift.device
    rotation, scale, shift = (part.cpu().double().numpy() for part in to_crop)
    back, margin, last = rotation.T / scale, 2 + 2 / scale, np.subtract(photo.shape[1::-1], 1)
    corners = ((size - 1) * np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) - shift) @ back
    left, top = low = np.floor(corners.min(0) - margin).clip(0, last).astype(int)
    right, bottom = high = np.ceil(corners.max(0) + margin).clip(0, last).astype(int) + 1
    part = photo[top:bottom, left:right]
    part = part if isinstance(part, Tensor) else torch.from_numpy(np.array(part))
    pixels = part.to(device, non_blocking=True).permute(2, 0, 1)[None].float()
    if scale < SHRINK_BELOW:
        shrunk = [max(round(side * float(scale)), 1) for side in pixels.shape[2:]]
        pixels = interpolate(pixels, shrunk, mode="bilinear", antialias=True)
    across, down = np.arange(size)[:, None] * back[:, None] * 2 / (high - low)
    down += (corners[0] - low + 0.5) / (high - low) * 2 - 1
    across, down = torch.from_numpy(np.stack([across, down]).astype(np.float32)).to(device, non_blocking=True)
    # Adding whole rows is several times faster than broadcasting over pairs.
    grid = down.repeat(1, size).add_(across.flatten()).view(1, size, size, 2)
    return grid_sample(pixels, grid, padding_mode=padding, align_corners=False)[0].div_(255)


def cut_crops(
    photos: Sequence[Photo], frames: Similarity, zoom: float, size: int, device: torch.device | None = None
) -> Tensor:
    """(B, C, size, size) the square around the origin of each photo's frame, at `zoom` pixels to the frame's unit."""
    device = device or frames.shift.device
    rotations, scales, shifts = (part.cpu() for part in frames)
    fits = zip(rotations, scales * zoom, shifts * zoom + (size - 1) / 2, strict=True)
    return torch.stack(
        [cut_crop(photo, Similarity(*fit), size, device=device) for photo, fit in zip(photos, fits, strict=True)]
    )
