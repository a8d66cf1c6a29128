"""The last step: the sources' own patches, matched around each point at ever finer steps down to the photo's pixels."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d, grid_sample, interpolate, normalize

from facekit.ops.procrustes import Similarity
from facekit.photos.crops import SHRINK_BELOW, Photo
from facekit.photos.framing import turned
from facekit.photos.heatmap.network import cell_centres

FIRST_STEP = 0.018  # between a patch's samples, in the frame; each later level halves it
SIDE, SEARCH, PRIOR = 11, 5, 1.7  # in steps: a patch, how far it is moved, and the deviation of the point that it mends
NEIGHBOURHOOD = 0.5  # in the frame: the landmarks that say how a patch is turned
POOLING = 8.0  # how much more the best exemplars count than the others
GAINS = (0.0, 4.0, 8.0, 16.0, 32.0, 64.0)  # the weights of a match against the prior, from which a level chooses
FLAT = 0.01  # the gradient below which a patch shows noise alone


def levels(frames: Similarity) -> int:
    """How many levels it takes to come down to the pixels of the typical photo."""
    return max(1, 1 + int((FIRST_STEP / frames.scale.median()).log2().floor()))


def patch_axes(points: Tensor, frames: Similarity, reference_shape: Tensor, level: int) -> Tensor:
    """(N, L, 2, 2) one step across and one down each patch, in the photo. Patches turn with a part that bends."""
    weights = (torch.cdist(reference_shape, reference_shape) / NEIGHBOURHOOD).square().div(-2).exp()
    reference, seen = torch.view_as_complex(reference_shape.contiguous()), torch.view_as_complex(frames(points))
    weights = weights * seen.isfinite()[:, None]
    seen, shares = seen.nan_to_num(), weights / weights.sum(-1, keepdim=True).clamp(min=1e-12)
    around = reference - (shares * reference).sum(-1, keepdim=True)
    # Where the neighbours lie too close to tell, the frame's own roll prevails.
    rolls = ((shares * around.conj() * seen[:, None]).sum(-1) + FIRST_STEP**2).angle()
    return turned(rolls) @ (frames.rotation.mT * (FIRST_STEP / 2**level / frames.scale)[:, None, None])[:, None]


def exemplars(photos: Sequence[Photo], points: Tensor, axes: Tensor, device: torch.device) -> Tensor:
    """(N, L, 2, SIDE, SIDE) the unit patch at each point; zero where there is no point."""
    window = _window(device)
    patches = torch.stack([_gradients(*one, SIDE, device) for one in zip(photos, points, axes, strict=True)])
    patches = normalize((patches * window.sqrt()).flatten(2), dim=-1).view_as(patches) * window.sqrt()
    return patches * points.isfinite().all(-1).to(device, non_blocking=True)[..., None, None, None]


def match(photo: Photo, points: Tensor, axes: Tensor, patches: Tensor) -> Tensor:
    """(L, M) how well the exemplars (E, L, 2, SIDE, SIDE) fit at each move of each point: a soft maximum of cosines."""
    count, window = len(points), _window(patches.device)
    around = _gradients(photo, points, axes, SIDE + 2 * SEARCH, patches.device)
    products = conv2d(around.flatten(0, 1)[None], patches.transpose(0, 1).flatten(0, 1), groups=count)
    energy = conv2d(around.square().sum(1)[None], window.expand(count, 1, -1, -1), groups=count)
    cosines = products.view(count, len(patches), -1) * (energy.view(count, 1, -1) + 1e-6).rsqrt()
    present = patches.flatten(2).any(-1).T[..., None]
    return ((POOLING * cosines).exp_().mul_(present).sum(1) + 1e-12).log() / POOLING


def moved(points: Tensor, axes: Tensor, fits: Tensor, gain: float) -> Tensor:
    """The posterior mean of points (..., 2), given the `match` (..., M) at each move."""
    moves = cell_centres(2 * SEARCH + 1, points.device).to(points) * (SEARCH + 0.5)
    weights = (gain * fits - moves.square().sum(-1) / (2 * PRIOR**2)).softmax(-1)
    return points + ((weights @ moves)[..., None, :] @ axes)[..., 0, :]


def _window(device: torch.device) -> Tensor:
    return cell_centres(SIDE, device).square().sum(-1).div(-2 * 0.55**2).exp().view(SIDE, SIDE)


def _gradients(photo: Photo, points: Tensor, axes: Tensor, side: int, device: torch.device) -> Tensor:
    """(L, 2, side, side) around each point, the brightness's gradient over the root of its length."""
    steps = cell_centres(side + 2, points.device).to(points) * (side + 2) / 2
    spots = torch.where(points.isfinite(), points, points.nanmean(0).nan_to_num())[:, None] + steps @ axes
    step, last = float(axes[0, 0].norm()), np.subtract(photo.shape[1::-1], 1)
    left, top = low = np.floor(spots.amin((0, 1)).numpy() - step).clip(0, last).astype(int)
    right, bottom = high = np.ceil(spots.amax((0, 1)).numpy() + step).clip(0, last).astype(int) + 1
    part = torch.as_tensor(photo[top:bottom, left:right]).to(device, non_blocking=True)
    grey = (part[..., 0].float() + part[..., 1] + part[..., 2])[None, None] / (3 * 255)
    if 1 / step < SHRINK_BELOW:
        grey = interpolate(grey, [max(round(n / step), 1) for n in grey.shape[2:]], mode="bilinear", antialias=True)
    grid = ((spots - torch.from_numpy(low) + 0.5) / torch.from_numpy(high - low) * 2 - 1).float()
    seen = grid_sample(grey, grid.to(device, non_blocking=True)[None], padding_mode="border", align_corners=False)
    seen = seen.view(len(points), side + 2, side + 2)
    gradients = torch.stack([seen[:, 1:-1, 2:] - seen[:, 1:-1, :-2], seen[:, 2:, 1:-1] - seen[:, :-2, 1:-1]], 1)
    return gradients * (gradients.square().sum(1, keepdim=True) + FLAT**2).rsqrt().sqrt()
