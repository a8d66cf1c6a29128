"""From a box, a few points or a pose to an estimate, with other starts where the first leaves doubt."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from facekit.ops.procrustes import Similarity
from facekit.photos.crops import Photo
from facekit.photos.framing import choose, put, take
from facekit.photos.heatmap.finder import Finder
from facekit.photos.heatmap.inference import MultiViewPredictor, NetworkOutput

DOUBTFUL, OUTLYING = 1.6, 3.0  # deviations, in medians of the held-out objects' own
WORTH_FOLLOWING, PRESENT = 0.2, 0.35  # the finder's scores that move a start, and that vouch for a doubtful object
SURER = 0.8  # another start must cut the deviation to this share


@dataclass(frozen=True)
class Starts:
    """Runs a predictor from the best start that can be had.

    Attributes:
        finder: None for a model without one, whose predictor tries fixed rolls and sizes instead.
        views: How many views follow a look by the finder; 0 for a predictor that aligns its frames itself.
        look_first: A box alone is too rough a start.
        deviation: The median on held-out objects.
    """

    predictor: MultiViewPredictor
    finder: Finder | None
    views: int
    look_first: bool
    deviation: float

    def __call__(self, photos: Sequence[Photo], frames: Similarity, posed: Tensor, heads: Tensor) -> NetworkOutput:
        """`posed` (N,) marks the frames that are more than a guess. An absent object's deviation is infinite."""
        if self.finder is None:
            return self.predictor.search(photos, frames, heads, DOUBTFUL * self.deviation)
        first = Similarity(*(part.clone() for part in frames))
        if self.look_first and len(rows := (~posed).nonzero()[:, 0]):
            seen = self.finder.look([photos[row] for row in rows], take(frames, rows))[0]
            put(first, rows, choose(seen.scores >= WORTH_FOLLOWING, seen.frames, take(frames, rows)))
        output = self._estimate(photos, first, heads)
        if len(rows := (output.deviation > DOUBTFUL * self.deviation).nonzero()[:, 0]):
            some = [photos[row] for row in rows]
            output.put(rows, self._retried(self.finder, some, take(frames, rows), heads[rows], output.select(rows)))
        return output

    def _retried(
        self, finder: Finder, photos: Sequence[Photo], frames: Similarity, heads: Tensor, best: NetworkOutput
    ) -> NetworkOutput:
        """Try the given frames and the finder's two poses, wherever they are turned against the estimate."""
        likeliest, other = finder.look(photos, frames)
        given = likeliest._replace(frames=frames)
        for poses in likeliest, other, given:
            turned = (poses.frames.rotation * best.rotation).sum((1, 2)) < 1.7
            turned &= (poses.scores > likeliest.scores / 1.5) & (best.deviation > DOUBTFUL * self.deviation)
            if len(rows := turned.nonzero()[:, 0]):
                tried = self._estimate([photos[row] for row in rows], take(poses.frames, rows), heads[rows])
                surer = tried.deviation < SURER * best.deviation[rows]
                best.put(rows[surer], tried.select(surer))
        absent = (likeliest.scores < PRESENT) & (best.deviation > DOUBTFUL * self.deviation)
        best.deviation[absent] = torch.inf
        put(best.frames, absent, take(frames, absent))
        return best

    def _estimate(self, photos: Sequence[Photo], frames: Similarity, heads: Tensor) -> NetworkOutput:
        if self.views:
            return self.predictor.settle(photos, frames, heads, self.views)
        return self.predictor.align(photos, frames, heads)
