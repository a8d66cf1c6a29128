"""The views of the sources whose features the finder and the votes learn from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from facekit.io.media.photos import read_photo
from facekit.labels import LabelSet, Visibility
from facekit.ops.procrustes import Similarity
from facekit.photos.framing import FLIP, take, turned
from facekit.photos.heatmap.views import augment, cut_patches, mirrored, random_poses, warp

SPREAD = 0.7  # of the votes' views, against the network's
GRAIN = 0.1  # the steps of a view's roll, log size and place, before its jitter


@dataclass(frozen=True)
class Sources:
    """The labelled objects of all sets.

    Attributes:
        digests: Of their photos.
        frames: (N) from each photo to the frame.
        folds: (N,).
    """

    labels: LabelSet
    digests: list[str]
    frames: Similarity
    folds: Tensor
    seed: int

    @cached_property
    def points(self) -> Tensor:
        return torch.from_numpy(self.labels.points)

    @cached_property
    def hidden(self) -> Tensor:
        return torch.from_numpy(self.labels.visibility == Visibility.HIDDEN)

    @cached_property
    def odds(self) -> Tensor:
        """(N,) how often to draw each: more if it has many points, and if few others have them."""
        placed = torch.from_numpy(self.labels.placed).double()
        rarity = (placed / placed.sum(0).clamp(min=1).sqrt()).sum(1) / placed.sum(1)
        return placed.sum(1).sqrt() * rarity

    def sample(self, most: int) -> Tensor:
        """The rows of `most` objects. Those with rare landmarks go first, so that no scheme is left out."""
        rarity = (self.labels.placed / np.maximum(self.labels.placed.sum(0), 1)).max(1)
        return torch.from_numpy(np.argsort(np.random.default_rng(self.seed).random(len(rarity)) / rarity)[:most])

    def share_out(self, views: int) -> list[tuple[int, range]]:
        """(row, its views' numbers) for about so many views in all. However small a fold is, it gets two."""
        order = self.folds.argsort(stable=True)
        ends = (self.odds[order].cumsum(0) / self.odds.sum() * views).round().long()
        counts = ends.diff(prepend=ends.new_zeros(1))
        firsts = self.folds[order].diff(prepend=order.new_full((1,), -1)) > 0
        counts[firsts] = counts[firsts].clamp(min=2)
        return [(row, range(count)) for row, count in zip(order.tolist(), counts.tolist(), strict=True) if count]

    def draws(self, row: int, numbers: range) -> list[tuple[int, torch.Generator]]:
        """A turn and a generator for each view, from its photo and number alone: a later run finds it in the cache."""
        key = int(self.digests[row][:12], 16)
        return [(key + number, torch.Generator().manual_seed(hash((self.seed, key, number)))) for number in numbers]

    def coarse_frame(self, row: int) -> Similarity:
        """An object's frame (1) in coarse steps, so that it stays as it is when other sources shift the mean shape."""
        rotation, scale, _ = frame = take(self.frames, [row])
        hand = FLIP[:, None] if torch.linalg.det(rotation) < 0 else 1
        cosine, sine = (hand * rotation)[:, 0].T
        rotation = hand * turned((sine.atan2(cosine) / GRAIN).round() * GRAIN)
        scale = ((scale.log() / GRAIN).round() * GRAIN).exp()
        centre = (frame.inverse().shift * scale / GRAIN).round() * GRAIN
        return Similarity(rotation, scale, -(centre[:, None] @ rotation)[:, 0])

    def vote_views(self, row: int, numbers: range, mirror: Tensor, size: int, device: torch.device) -> list[Tensor]:
        """Views (V, 3, size, size) of one object on the device, and its points (V, L, 2) and hidden flags in them."""
        frame, parts = self.coarse_frame(row), []
        patch = cut_patches([read_photo(self.labels.items[row])], frame, size, device)
        labels = frame(self.points[row, None]).float(), self.hidden[row, None]
        for turn, generator in self.draws(row, numbers):
            flipped, points, hidden = mirrored(*labels, mirror, torch.tensor([turn % 2 == 1]))
            linear, shift = random_poses(flipped, generator, SPREAD)
            points = (points @ linear + shift[:, None]).to(device, non_blocking=True)
            view, covered = augment(warp(patch, linear, shift, size), points, generator)
            parts.append((view, points, hidden.to(device, non_blocking=True) | covered))
        return [torch.cat(values) for values in zip(*parts, strict=True)]
