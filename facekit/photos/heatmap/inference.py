"""Running a network or the votes on photos: find each object's frame, then average several views of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from facekit.ops.procrustes import Similarity, fit_similarity
from facekit.photos.crops import Photo
from facekit.photos.framing import chained, choose, is_handed, put, take, turned
from facekit.photos.heatmap.network import Network
from facekit.photos.heatmap.views import cut_patches, warp
from facekit.photos.heatmap.votes import Votes
from facekit.shape.covariances import outer, trace, transformed

# (mirrored, roll, zoom, shift in x, shift in y). Where there is no face, answers follow the view and disagree.
VIEWS = (
    (False, 0.06, 1.03, 0.03, -0.03),
    (True, 0.06, 0.97, 0.03, 0.03),
    (False, -0.06, 0.97, -0.03, 0.03),
    (True, -0.06, 1.03, -0.03, -0.03),
)
PLAIN_VIEW = ((False, 0.0, 1.0, 0.0, 0.0),)
SETTLED = 0.2  # in the frame: a face whose frame moves less than this needs no further pass
WELL_FRAMED = 0.1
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
        rotation, scale, shift: The `frames` that fit the points.
    """

    points: Tensor
    covariance: Tensor
    hidden: Tensor
    deviation: Tensor
    rotation: Tensor
    scale: Tensor
    shift: Tensor

    @property
    def frames(self) -> Similarity:
        return Similarity(self.rotation, self.scale, self.shift)

    def put(self, rows: Tensor, others: NetworkOutput) -> None:
        for values, new in zip(self, others, strict=True):
            values[rows] = new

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
        knows: (K, L) False where a head has seen no label of a landmark.
    """

    network: Network | Votes
    reference_shape: Tensor
    mirror: Tensor
    size: int
    device: torch.device
    knows: Tensor | None = None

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
        tried = self.predict(copies, self.predict(copies, starts, one_head, PLAIN_VIEW).frames, one_head, VIEWS[:2])
        surest = tried.deviation.view(len(rows), -1).argmin(1) + len(RESTARTS) * torch.arange(len(rows))
        found = self.align([photos[row] for row in rows], tried.select(surest).frames, heads[rows])
        better = found.deviation < 0.8 * best.deviation[rows]
        best.put(rows[better], found.select(better))
        return best

    def align(self, photos: Sequence[Photo], frames: Similarity, heads: Tensor) -> NetworkOutput:
        """Move each frame onto the points that are seen in it until it rests, then average all views."""
        frames, rows = Similarity(*(part.clone() for part in frames)), torch.arange(len(photos))
        for _ in range(MOST_PASSES):
            old = take(frames, rows)
            new = self.predict([photos[row] for row in rows], old, _first(heads[rows]), PLAIN_VIEW).frames
            put(frames, rows, new)
            if not len(rows := rows[self._moved(old, new) > SETTLED]):
                break
        return self.predict(photos, frames, heads, VIEWS)

    def settle(self, photos: Sequence[Photo], frames: Similarity, heads: Tensor, views: int) -> NetworkOutput:
        """For costly views: look from the frame that the last look gave, until one or two `views` were well framed."""
        last, rows = self.predict(photos, frames, heads, PLAIN_VIEW), torch.arange(len(photos))
        output, other = last.select(rows), VIEWS[1:2] if (self.mirror >= 0).all() else VIEWS[2:3]
        for view in other, PLAIN_VIEW, other:
            framed = self._moved(frames, last.frames) < (WELL_FRAMED if views > 1 else SETTLED)
            if views == 1:
                rows, last, framed = rows[~framed], last.select(~framed), framed[~framed]
            if not len(rows):
                break
            new = self.predict([photos[row] for row in rows], last.frames, heads[rows], view)
            output.put(rows, self._mean(last, new) if views > 1 else new)
            rows, frames, last = rows[~framed], take(last.frames, ~framed), new.select(~framed)
        return output

    def _mean(self, one: NetworkOutput, other: NetworkOutput) -> NetworkOutput:
        frames = other.frames
        points, gaps = frames((one.points + other.points) / 2), (frames(one.points) - frames(other.points)) / 2
        covariance = transformed((one.covariance + other.covariance) / 2, frames) + DISAGREEMENT * outer(gaps)
        return self._in_photos(frames, points, covariance, (one.hidden + other.hidden) / 2)

    def _moved(self, old: Similarity, new: Similarity) -> Tensor:
        return (new(old.inverse()(self.reference_shape)) - self.reference_shape).norm(dim=-1).mean(-1)

    def predict(
        self, photos: Sequence[Photo], frames: Similarity, heads: Tensor, views: Sequence[tuple]
    ) -> NetworkOutput:
        """Average the answers of the chosen heads (N, K) over the views of each frame."""
        paired, poses = self.mirror >= 0, frames.scale.new_tensor(views)
        mirrored = (poses[:, 0] > 0) & (not is_handed(self.mirror))
        linear = turned(poses[:, 1]) * poses[:, 2, None, None]
        linear[mirrored, :, 0] *= -1
        answers = self._answers(cut_patches(photos, frames, self.size, self.device), linear, poses[:, 3:], heads)
        back = linear.inverse()[:, None, None]
        points = (answers[..., :2] - poses[:, None, None, None, 3:]) @ back
        rows = (answers[..., 2:6].unflatten(-1, (2, 2)).mT.flatten(-3, -2) @ back).unflatten(-2, (-1, 2))
        answers = torch.cat([points, (rows.mT @ rows).flatten(-2), answers[..., 6:].sigmoid()], -1)
        knows = torch.ones(heads.shape[1], len(paired)) if self.knows is None else self.knows + 1e-6
        answers = torch.cat([answers, (heads.T[..., None] * knows[:, None]).expand_as(points[..., 0])[..., None]], -1)
        answers[mirrored] = answers[mirrored][..., self.mirror, :]
        share = (answers[..., 7] * (paired | ~mirrored[:, None])[:, None, None]).flatten(0, 1)[..., None]
        answers, share = answers.flatten(0, 1), share / share.sum(0)
        mean = (share * answers).sum(0)
        gaps = ((answers[..., :2] - mean[..., :2]) * share.sqrt()).movedim(0, -2)
        covariance = mean[..., 2:6].unflatten(-1, (2, 2)) + DISAGREEMENT * gaps.mT @ gaps
        return self._in_photos(frames, mean[..., :2], covariance, mean[..., 6])

    def _in_photos(self, frames: Similarity, points: Tensor, covariance: Tensor, hidden: Tensor) -> NetworkOutput:
        """An answer that is stated in `frames`. They stay where its points have no size to fit new ones to."""
        deviation, to_photo = (trace(covariance) / 2).sqrt().mean(-1), frames.inverse()
        fit = fit_similarity(self.reference_shape, points)
        fitted = choose((fit.scale > 1 / 3) & (fit.scale < 3), chained(frames, fit.inverse()), frames)
        return NetworkOutput(to_photo(points), transformed(covariance, to_photo), hidden, deviation, *fitted)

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
