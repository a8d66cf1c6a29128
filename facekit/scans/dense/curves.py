"""Move semilandmarks along their curves."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from facekit.labels import Scheme


class Curves(NamedTuple):
    """All curves of a scheme as one chain of C links. A link moves only between the anchors on either side of it.

    Attributes:
        landmarks: (C,) of each link. A closed curve ends on its first.
        before, after: (C,) the nearest anchors, as links. An anchor has itself.
    """

    landmarks: Tensor
    before: Tensor
    after: Tensor

    @staticmethod
    def of(scheme: Scheme, placed: Tensor, free: Tensor) -> Curves:
        """Through the `placed` (L,) landmarks. A curve's ends, and points that are not `free` (L,), are anchors."""
        is_placed, is_free = (
            {n for n, on in zip(scheme.names, mask.tolist(), strict=True) if on} for mask in (placed, free)
        )
        links: list[tuple[int, bool]] = []
        for curve in scheme.curves:
            names = [name for name in curve.points if name in is_placed]
            moving = is_free.intersection(curve.sliding)
            if curve.closed:
                first = next((at for at, name in enumerate(names) if name not in moving), 0)
                names = names[first:] + names[: first + 1]
            links += [(scheme.index[name], name in moving and 0 < at < len(names) - 1) for at, name in enumerate(names)]
        index, moves = torch.tensor(links, dtype=torch.long, device=free.device).view(-1, 2).unbind(1)
        places = torch.arange(len(index), device=free.device)
        before = places.where(moves == 0, 0).cummax(0).values
        return Curves(index, before, places.where(moves == 0, len(index)).flip(0).cummin(0).values.flip(0))

    @property
    def moving(self) -> Tensor:
        """(C,) True for the links that are no anchors."""
        return self.before != self.after

    def lengths(self, points: Tensor) -> Tensor:
        """(C,) along the chain through points (L, 3)."""
        return pad(points[self.landmarks].diff(dim=0).norm(dim=1).cumsum(0), (1, 0))[: len(self.landmarks)]

    def shares(self, points: Tensor) -> Tensor:
        """(C,) how far each link lies from the anchor before it to the one after it, from 0 to 1."""
        lengths = self.lengths(points)
        return ((lengths - lengths[self.before]) / (lengths[self.after] - lengths[self.before])).nan_to_num()

    def tangents(self, points: Tensor) -> Tensor:
        """(C, 3) of unit length. Those of anchors mean nothing."""
        return normalize(points[self.landmarks].roll(-1, 0) - points[self.landmarks].roll(1, 0), dim=1)

    def at(self, oriented: Tensor, shares: Tensor) -> Tensor:
        """Positions and normals (L, 6), with each link moved to its share (C,) of the way."""
        chain, lengths = oriented[self.landmarks], self.lengths(oriented[:, :3])
        wanted = lengths[self.before].lerp(lengths[self.after], shares.clamp(0, 1))
        end = torch.searchsorted(lengths, wanted).clamp(self.before + 1, self.after)
        part = ((wanted - lengths[end - 1]) / (lengths[end] - lengths[end - 1])).nan_to_num()
        return oriented.index_put(
            (self.landmarks[self.moving],), chain[end - 1].lerp(chain[end], part[:, None])[self.moving]
        )

    def following(self, offsets: Tensor, shares: Tensor) -> Tensor:
        """Offsets (L, 3), with each link's replaced by a blend of its anchors'."""
        blend = offsets[self.landmarks[self.before]].lerp(offsets[self.landmarks[self.after]], shares[:, None])
        return offsets.index_put((self.landmarks[self.moving],), blend[self.moving])
