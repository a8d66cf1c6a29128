"""Where an object is and how it lies: each token says which part of it it shows, and poses are matched to that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import conv2d, normalize

from facekit.ops.procrustes import Similarity, fit_similarity
from facekit.photos.crops import Photo, cut_crops
from facekit.photos.framing import FLIP, chained, turned
from facekit.photos.heatmap.features import TOKEN, WIDTH, Features

WINDOW, CLOSE_UP = 10, 3.25  # in tokens: the side of a view, and the frame's unit in a look at one object
UNITS = (2.1, 2.7, 3.45, 4.4, 5.6)  # in tokens: the frame's units that are tried on a map
ROLLS, RADIUS = 16, 6
PART_WIDTH, PART_TOKENS = 0.22, 0.6  # a part's deviation in the frame, and its least in tokens
SHARPNESS = 0.5  # of the kernel on cosines
PREFERENCE = 0.2  # how much a pose gains from being the one that all sources have


class PartModel(NamedTuple):
    """A kernel ridge regression from a token to its nearness to each part, and to its lying on the object at all.

    Attributes:
        parts: (K, 2) in the frame.
        mean: (C,) of the tokens.
        centres: (M, C) unit tokens.
        weights: (M, K + 1).
        prototypes: (K, C) the `contrast` of the parts' mean tokens.
        rotation: (2, 2) the mean of the sources' rotations from photo to frame: zero if they lie every way.
    """

    parts: Tensor
    mean: Tensor
    centres: Tensor
    weights: Tensor
    prototypes: Tensor
    rotation: Tensor


class Poses(NamedTuple):
    """Frames (N) with their scores (N,), which run from about 0 on other things to about 1 on a source."""

    frames: Similarity
    scores: Tensor


def deep(tokens: Tensor) -> Tensor:
    """The channels of the later blocks, which depend least on roll and size."""
    return tokens[..., WIDTH:]


def kernel(tokens: Tensor, mean: Tensor, centres: Tensor) -> Tensor:
    """(..., M) the likeness of deep tokens to the centres. It is near 0 for what the sources never showed."""
    cosines = normalize(tokens - mean, dim=-1) @ centres.T
    return cosines.clamp(min=0) * (SHARPNESS * (cosines - 1)).exp()


def contrast(tokens: Tensor) -> Tensor:
    """How the tokens (..., K, C) of an object's parts differ from one another, at a length of 1 in all."""
    return normalize(tokens - tokens.mean(-2, keepdim=True), dim=(-2, -1))


def token_centres(height: int, width: int) -> Tensor:
    """(height * width, 2) as (x, y), in tokens."""
    return torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(-1).float()


def part_width(units: Tensor) -> Tensor:
    """A part's deviation in tokens, where the frame's unit has so many."""
    return (PART_WIDTH * units).clamp(min=PART_TOKENS)


@dataclass(frozen=True)
class Finder:
    """Pixels and features are on `device`; maps and poses are on the CPU.

    Attributes:
        handed: The object differs from its mirror image, so a frame may mirror.
    """

    features: Features
    model: PartModel
    handed: bool
    device: torch.device

    def maps(self, tokens: Tensor) -> Tensor:
        """(B, K + 1, H, W) the regression at each deep token."""
        with torch.autocast(self.device.type, enabled=False):
            mean, centres, weights, _ = self._on_device
            return (kernel(tokens, mean, centres) @ weights).clamp(0, 1).permute(0, 3, 1, 2).cpu()

    def look(self, photos: Sequence[Photo], frames: Similarity) -> tuple[Poses, Poses]:
        """The best pose near each frame, at any roll, and the best that is turned or mirrored against it.

        The maps of a foreign object can fit a pose, since the regression has never met it. So the score is the
        correlation of the parts' tokens with the sources'.
        """
        tokens = deep(self.features(cut_crops(photos, frames, CLOSE_UP * TOKEN, WINDOW * TOKEN, self.device)))
        maps = self.maps(tokens)[:, :-1]
        rotations, cells = self._poses[0], token_centres(WINDOW, WINDOW)
        central = ((cells - (WINDOW - 1) / 2).norm(dim=-1) < 0.8 * CLOSE_UP).nonzero()[:, 0]
        scores, spots = self._scores(maps).flatten(2)[..., central].max(-1)
        scores = scores * self.preference(frames.rotation.float()[:, None] @ rotations)
        best = scores.argmax(1)
        apart = torch.einsum("nab,pab->np", rotations[best], rotations) < -1
        apart |= (hands := torch.linalg.det(rotations) > 0) != hands[best, None]
        to_tokens = Similarity(torch.eye(2), torch.tensor(CLOSE_UP), torch.full((2,), (WINDOW - 1) / 2))
        found = []
        for chosen in best, (scores * apart).argmax(1):
            poses = self._refined(maps, chosen, cells[central[spots[torch.arange(len(best)), chosen]]]).frames
            placed = poses.inverse()(self.model.parts.double()).float()
            shares = (torch.cdist(placed, cells[None]) / PART_TOKENS).square().div(-2).softmax(-1)
            parts = contrast((shares.to(self.device, non_blocking=True) @ tokens.flatten(1, 2)).float())
            found.append(Poses(chained(frames, to_tokens, poses), (parts * self._on_device[3]).sum((1, 2)).cpu()))
        return found[0], found[1]

    def peaks(self, maps: Tensor, least: float, most: int) -> Poses:
        """Up to `most` separate poses on the maps (K, H, W) of a photo, from its tokens to the frame, best first."""
        scores = self._scores(maps[None])[0].flatten(1)
        scores, poses = (scores * self.preference(self._poses[0])[:, None]).max(0)
        cells, units = token_centres(*maps.shape[1:]), self._poses[1][poses]
        chosen: list[int] = []
        while len(chosen) < most and (not chosen or scores.max() >= least):
            chosen.append(spot := int(scores.argmax()))
            scores[(cells - cells[spot]).norm(dim=-1) < 0.9 * units[spot]] = -1
        return self._refined(maps[None], poses[chosen], cells[chosen])

    def preference(self, rotations: Tensor) -> Tensor:
        """A factor on the score of rotations (..., 2, 2) from photo to frame."""
        return 1 + PREFERENCE * (rotations * self.model.rotation).sum((-2, -1)) / 2

    @cached_property
    def _on_device(self) -> tuple[Tensor, ...]:
        return tuple(part.to(self.device, non_blocking=True).float() for part in self.model[1:5])

    @cached_property
    def _poses(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each pose's rotation (P, 2, 2), unit (P,) and template (P, K, D, D), which reads each part in its place."""
        rotations = turned(torch.arange(ROLLS) * (2 * math.pi / ROLLS))
        rotations = torch.cat([rotations, rotations * FLIP.float()]) if self.handed else rotations
        units, rotations = torch.tensor(UNITS).repeat(len(rotations)), rotations.repeat_interleave(len(UNITS), 0)
        spots = self.model.parts @ rotations.mT * units[:, None, None]
        across, down = (1 - (spots[..., None] - torch.arange(-RADIUS, RADIUS + 1)).abs()).clamp(min=0).unbind(2)
        return rotations, units, down[..., None] * across[..., None, :] / len(self.model.parts)

    def _scores(self, maps: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return conv2d(maps, self._poses[2], padding=RADIUS)

    @torch.autocast("cpu", enabled=False)
    def _refined(self, maps: Tensor, poses: Tensor, centres: Tensor) -> Poses:
        """Move each part to the middle of what the maps (1 or N, K, H, W) show of it nearby, and fit the pose again."""
        rotations, units = (part[poses] for part in self._poses[:2])
        parts, cells, values = self.model.parts, token_centres(*maps.shape[2:]), maps.flatten(2)
        hands = torch.where(torch.linalg.det(rotations)[:, None] < 0, FLIP.float(), 1)[:, None]
        spots = parts @ rotations.mT * units[:, None, None] + centres[:, None]
        widths = part_width(units)[:, None, None]
        for _ in range(3):
            near = (torch.cdist(spots, cells[None]) / widths).square().div(-2).exp()
            weights = values.square() * near.sqrt() + 1e-6 * near + 1e-30
            fit = fit_similarity(parts * hands, weights @ cells / weights.sum(-1, keepdim=True), weights.sum(-1))
            spots = fit(parts * hands)
        near = (torch.cdist(spots, cells[None]) / widths).square().div(-2).exp()
        scores = (values * near).sum(-1).mean(-1) / (math.pi * widths[:, 0, 0] ** 2)
        fit = fit._replace(rotation=hands.mT * fit.rotation, scale=fit.scale.clamp(units / 1.5, units * 1.5))
        return Poses(Similarity(*(part.double() for part in fit.inverse())), scores)
