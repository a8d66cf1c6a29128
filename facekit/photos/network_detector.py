"""Finding objects with a heatmap network alone, for the models of formats 1 and 2, which have no finder."""

from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, max_pool2d, pad, pixel_shuffle

from facekit.io.media.photos import read_photo
from facekit.labels import Item
from facekit.ops.procrustes import Similarity
from facekit.photos.heatmap.inference import PLAIN_VIEW, VIEWS, MultiViewPredictor
from facekit.photos.heatmap.network import Head
from facekit.photos.pyramid import Detection

CELL = 8  # pixels of the input; the head's own stage has cells twice as wide
MOST_LANDMARKS = 48  # that vote
WORTH_ALIGNING = 1.5  # times `limit`, after one look
GRAINS = (1, 4, 8, 16, 32, 64)  # cells across each image of noise; the first is blank
LEAST_CONTRAST = 1.25  # of the deviation on noise over that on objects, for a network that can tell them apart
BLIND = "The network is too weak to tell objects from noise, so each bare photo was taken to be filled by one."


class NetworkDetector:
    """A `pyramid.Detector`. The heatmaps of the whole image vote for the centre, and the deviation tells an object.

    Args:
        typical: The median deviation of held-out objects.
        most: The greatest deviation that an object may have under any network, in units of `typical`.

    Attributes:
        blind: It is as sure of noise as of objects, and so cannot find them.
        limit: The greatest under this one: a third of the way to its least on noise, which is low if it is weak.
    """

    stride = float(CELL)

    def __init__(self, predictor: MultiViewPredictor, typical: float, most: float) -> None:
        self.predictor, self.typical = predictor, typical
        low, high = predictor.reference_shape.aminmax(dim=0)
        self.span = max(float((high - low).max()), 1.0)  # an object's size; the frame has the side 2
        self.size = self.span * predictor.size / 2
        noise = _deviation_on_noise(predictor)
        self.limit, self.blind = (
            min(typical + (noise - typical) / 3, most * typical),
            not noise > LEAST_CONTRAST * typical,
        )

    def read(self, item: Item) -> Tensor:
        return torch.from_numpy(read_photo(item))

    def score(self, image: Tensor) -> Tensor:
        """The mean over the landmarks of the highest logit within a cell of where the reference shape has it."""
        predictor, border = self.predictor, 2 * CELL
        head = cast(Head, predictor.network.heads[0])
        more = [side for length in image.shape[:1:-1] for side in (border, border + -length % border)]
        features = predictor.network(pad(image.to(predictor.device), more, "replicate"))
        deep, half = head.stage(features), predictor.size // (4 * CELL)
        # The head takes its context from all of its input. Here each cell gets that of a crop around it.
        context = head.context(avg_pool2d(deep, 2 * half + 1, 1, half, count_include_pad=False).movedim(1, -1))
        context = interpolate(context.movedim(-1, 1), scale_factor=2.0)
        cells = head.mix(pixel_shuffle(head.up(deep), 2) + head.across(features) + context)
        some = slice(None, None, -(-len(predictor.mirror) // MOST_LANDMARKS))
        logits = max_pool2d(head.heatmaps(cells.movedim(1, -1)).movedim(-1, 1)[0, some].float(), 3, 1, 1)
        offsets = (predictor.reference_shape[some] * predictor.size / (2 * CELL)).round().long()
        reach, (height, width) = int(offsets.abs().max()), (side - 4 for side in logits.shape[1:])
        places = zip(pad(logits, [reach] * 4), (offsets + reach + 2).tolist(), strict=True)
        return torch.stack([one[y : y + height, x : x + width] for one, (x, y) in places]).mean(0)

    def check(self, photo: Tensor, centre: Tensor, size: float) -> Detection | None:
        predictor = self.predictor
        first = torch.arange(len(predictor.network.heads))[None] == 0
        seen = predictor.predict([photo], _upright_frames(centre[None], self.span / size), first, PLAIN_VIEW)
        seen = predictor.predict([photo], seen.frames, first, VIEWS[:2])
        if not seen.deviation < WORTH_ALIGNING * self.limit:
            return None
        seen = predictor.align([photo], seen.frames, torch.ones_like(first))
        return Detection(seen.points[0], (self.limit - float(seen.deviation)) / (self.limit - self.typical))


def _upright_frames(centres: Tensor, scale: float) -> Similarity:
    rotations = torch.eye(2).to(centres).repeat(len(centres), 1, 1)
    return Similarity(rotations, centres.new_full((len(centres),), scale), -scale * centres)


@torch.no_grad()
def _deviation_on_noise(predictor: MultiViewPredictor) -> float:
    """The least on a few images of smooth grey noise."""
    generator, side = torch.Generator().manual_seed(0), 2 * predictor.size
    grains = (torch.rand(1, 1, cells, cells, generator=generator) for cells in GRAINS)
    images = [(255 * interpolate(one, side, mode="bilinear"))[0, 0, ..., None].expand(-1, -1, 3) for one in grains]
    frames = _upright_frames(torch.full((len(images), 2), side / 2, dtype=torch.float64), 4 / side)
    heads = torch.ones(len(images), len(predictor.network.heads), dtype=torch.bool)
    return float(predictor.predict(images, frames, heads, VIEWS).deviation.min())
