"""Stage 0: from a photo and a pose to descriptors on the frame's grid."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from kornia.color import rgb_to_grayscale
from torch import Tensor

from facekit.io.media.photos import read_photo
from facekit.labels import Item
from facekit.options.voting import VotingSettings
from facekit.photos.crops import cut_crops
from facekit.photos.voting.alignment import FACE, to_frame
from facekit.photos.voting.dense_sift import dense_sift

GRID_SPAN, CROP_SPAN = 1.2 * FACE, 1.5 * FACE


class View(NamedTuple):
    """A face as it is indexed. The pose (2, 2) of a mirrored one refers to its photo with x negated."""

    item: Item
    mirrored: bool
    pose: Tensor


def read_grey(item: Item) -> Tensor:
    """An item's photo as (H, W, 1) uint8."""
    return rgb_to_grayscale(torch.from_numpy(read_photo(item)).permute(2, 0, 1)).permute(1, 2, 0)


def read_views(views: Sequence[View]) -> tuple[list[Tensor], Tensor]:
    """Each view's grey photo, flipped if the view is mirrored, and its pose (B, 2, 2) in that."""
    greys = {item: read_grey(item) for item in {view.item for view in views}}
    photos = [greys[view.item].flip(1) if view.mirrored else greys[view.item] for view in views]
    shifts = [[(greys[view.item].shape[1] - 1) * view.mirrored, 0] for view in views]
    return photos, torch.stack([view.pose for view in views]) + torch.tensor(shifts)[:, None]


def grid_places(settings: VotingSettings, device: torch.device) -> Tensor:
    """(G,) where the features lie along either axis of the frame."""
    count = max(round(GRID_SPAN / settings.stride), 2)
    return (torch.arange(count, device=device) - (count - 1) / 2) * settings.stride


def aligned_crops(photos: Sequence[Tensor], poses: Tensor, resolution: int) -> Tensor:
    """(B, C, S, S) the square of side `CROP_SPAN` around the frame's origin, with faces `resolution` pixels large."""
    zoom = resolution / FACE
    return cut_crops(photos, to_frame(poses.cpu()), zoom, round(CROP_SPAN * zoom), poses.device)


def describe(photos: Sequence[Tensor], poses: Tensor, settings: VotingSettings) -> Tensor:
    """(B, K, G, G, 128) the descriptors of grey photos at K scales, for poses (B, 2, 2)."""
    crops = aligned_crops(photos, poses, settings.resolution)
    zoom = settings.resolution / FACE
    centres = grid_places(settings, crops.device) * zoom + (crops.shape[-1] - 1) / 2
    return dense_sift(crops, centres, centres, [patch * zoom for patch in settings.patches])
