"""Running the network on photos: find each face's frame, then average several views of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from facekit.ops.procrustes import Similarity, fit_similarity
from facekit.photos.crops import Photo
from facekit.photos.framing import choose, turned
from facekit.photos.heatmap.network import Network
from facekit.photos.heatmap.views import cut_patches, warp

# (mirrored, roll, zoom, shift in x, shift in y). Where there is no face, answers follow the view and disagree.
VIEWS = (
    (False, 0.06, 1.03, 0.03, -0.03),
    (True, 0.06, 0.97, 0.03, 0.03),
    (False, -0.06, 0.97, -0.03, 0.03),
    (True, -0.06, 1.03, -0.03, -0.03),
)
PLAIN_VIEW = ((False, 0.0, 1.0, 0.0, 0.0),)
SETTLED = 0.2  # in the frame: a face whose frame moves less than this needs no further pass
MOST_PASSES = 4
# (roll, zoom) of the other starts that an uncertain face gets.
RESTARTS = (*((turn * math.pi / 3, 1.0) for turn in range(1, 6)), (0.0, 0.65), (0.0, 1.5))
DISAGREEMENT = 4.0  # how much the scatter between views adds to the covariance that the network states


class NetworkOutput(NamedTuple):
    """What the network predicts, in the pixels of the photos.

    Attributes:
        points: (N, L, 2).
        covariance: (N, L, 2, 2) not yet calibrated.
        hidden: (N, L) the chance of being covered.
        deviation: (N,) the typical point's predictive standard deviation, in the frame.
    """

    points: Tensor
    covariance: Tensor
    hidden: Tensor
    deviation: Tensor

    def select(self, rows: Tensor) -> NetworkOutput:
        return NetworkOutput(*(values[rows] for values in self))

    @staticmethod
    def join(parts: Sequence[NetworkOutput]) -> NetworkOutput:
        return NetworkOutput(*(torch.cat(values) for values in zip(*parts, strict=True)))


@dataclass(frozen=True)
class MultiViewPredictor:
    """Runs a trained network on several views of each face.

    Pixels and the network are on `device`. Frames and answers are on the CPU, which waits once for each `predict`.

    Attributes:
        reference_shape: (L, 2) a typical face in the frame.
        mirror: (L,) each landmark's partner, or -1.
    """

    network: Network
    reference_shape: Tensor
    mirror: Tensor
    size: int
    device: torch.device

    def search(self, photos: Sequence[Photo], frames: Similarity, heads: Tensor, threshold: float) -> NetworkOutput:
        """Align each face from its frame, and try other rolls and sizes where the deviation exceeds `threshold`."""
        best = self.align(photos, frames, heads)
        if not len(rows := (best.deviation > threshold).nonzero()[:, 0]):
            return best
        rolls, zooms = frames.scale.new_tensor(RESTARTS).repeat(len(rows), 1).T
        each, turns = rows.repeat_interleave(len(RESTARTS)), turned(rolls)
        rotation, scale, shift = (part[each] for part in frames)
        starts = Similarity(rotation @ turns, scale * zooms, (shift[:, None] @ turns)[:, 0] * zooms[:, None])
        copies, one_head = [photos[row] for row in each], _first(heads[each])
        tried = self.predict(
            copies, self.frames(self.predict(copies, starts, one_head, PLAIN_VIEW)), one_head, VIEWS[:2]
        )
        surest = tried.deviation.view(len(rows), -1).argmin(1) + len(RESTARTS) * torch.arange(len(rows))
        found = self.align([photos[row] for row in rows], self.frames(tried.select(surest)), heads[rows])
        better = found.deviation < 0.8 * best.deviation[rows]
        for values, others in zip(best, found, strict=True):
            values[rows[better]] = others[better]
        return best

    def align(self, photos: Sequence[Photo], frames: Similarity, heads: Tensor) -> NetworkOutput:
        """Move each frame onto the points that are seen in it until it rests, then average all views."""
        frames, rows = Similarity(*(part.clone() for part in frames)), torch.arange(len(photos))
        for _ in range(MOST_PASSES):
            old = Similarity(*(part[rows] for part in frames))
            new = self.frames(self.predict([photos[row] for row in rows], old, _first(heads[rows]), PLAIN_VIEW))
            for part, values in zip(frames, choose(new.scale > old.scale / 3, new, old), strict=True):
                part[rows] = values
            rows = rows[
                (new(old.inverse()(self.reference_shape)) - self.reference_shape).norm(dim=-1).mean(-1) > SETTLED
            ]
            if not len(rows):
                break
        return self.predict(photos, frames, heads, VIEWS)

    def frames(self, output: NetworkOutput) -> Similarity:
        return fit_similarity(self.reference_shape, output.points).inverse()

    def predict(
        self, photos: Sequence[Photo], frames: Similarity, heads: Tensor, views: Sequence[tuple]
    ) -> NetworkOutput:
        """Average the answers of the chosen heads (N, K) over the views of each frame."""
        paired, poses = self.mirror >= 0, frames.scale.new_tensor(views)
        mirrored = (poses[:, 0] > 0) & (2 * paired.sum() > len(paired))
        linear = turned(poses[:, 1]) * poses[:, 2, None, None]
        linear[mirrored, :, 0] *= -1
        answers = self._answers(cut_patches(photos, frames, self.size, self.device), linear, poses[:, 3:], heads)
        back = linear.inverse()[:, None, None]
        points = (answers[..., :2] - poses[:, None, None, None, 3:]) @ back
        rows = (answers[..., 2:6].unflatten(-1, (2, 2)).mT.flatten(-3, -2) @ back).unflatten(-2, (-1, 2))
        answers = torch.cat([points, (rows.mT @ rows).flatten(-2), answers[..., 6:].sigmoid()], -1)
        answers[mirrored] = answers[mirrored][..., self.mirror, :]
        share = (heads.T[..., None] & (paired | ~mirrored[:, None])[:, None, None]).double().flatten(0, 1)[..., None]
        answers, share = answers.flatten(0, 1), share / share.sum(0)
        mean = (share * answers).sum(0)
        gaps = ((answers[..., :2] - mean[..., :2]) * share.sqrt()).movedim(0, -2)
        covariance = mean[..., 2:6].unflatten(-1, (2, 2)) + DISAGREEMENT * gaps.mT @ gaps
        deviation = covariance.diagonal(dim1=-2, dim2=-1).mean(-1).sqrt().mean(-1)
        to_photo = frames.inverse()
        linear = (to_photo.rotation * to_photo.scale[:, None, None])[:, None]
        return NetworkOutput(to_photo(mean[..., :2]), linear.mT @ covariance @ linear, mean[..., 6], deviation)

    def _answers(self, patches: Tensor, linear: Tensor, shift: Tensor, heads: Tensor) -> Tensor:
        """(V, K, N, L, 7) each view's and head's point, root and logit, in the view; zero for heads not chosen."""
        views = (warp(patches, *pose, self.size) for pose in zip(linear[:, None], shift[:, None], strict=True))
        # With the channels last, picking faces copies whole blocks and keeps the network's memory format.
        features = torch.stack([self.network(view).permute(0, 2, 3, 1) for view in views])
        answers = patches.new_zeros(len(linear), *heads.T.shape, len(self.mirror), 7)
        for number, (head, chosen) in enumerate(zip(self.network.heads, heads.T, strict=True)):
            if len(rows := chosen.nonzero()[:, 0].to(self.device, non_blocking=True)):
                points, root, hidden, _ = head(features.index_select(1, rows).flatten(0, 1).permute(0, 3, 1, 2))
                answer = torch.cat([points, root.flatten(-2), hidden[..., None]], -1)
                answers[:, number].index_copy_(1, rows, answer.unflatten(0, (len(linear), -1)))
        return answers.cpu().double()


def _first(heads: Tensor) -> Tensor:
    """The first of each face's heads (N, K) alone."""
    return heads & (heads.cumsum(1) == 1)
