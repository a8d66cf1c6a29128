"""One vector for each item, by which to tell how alike two photos are before any has labels."""

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, normalize

from facekit.io.media.photos import read_photo
from facekit.labels import LabelSet
from facekit.locator.base import Locator
from facekit.locator.runtime import Runtime
from facekit.ops.procrustes import fit_similarity
from facekit.options.heatmap import HeatmapSettings
from facekit.photos.crops import cut_crops
from facekit.photos.framing import CORNERS, box_corners, take
from facekit.photos.heatmap.features import TOKEN, WIDTH, Features
from facekit.photos.photo_batches import photo_batches, read_photos

SIDE, REGIONS, AT_ONCE = 9 * TOKEN, 3, 8


def photo_descriptors(labels: LabelSet, runtime: Runtime, weights: str) -> Tensor:
    """(N, C) unit vectors: DINOv2's tokens over a grid of regions of each item's box, or of its photo."""
    host, frames = Locator(HeatmapSettings()), fit_similarity(box_corners(labels), CORNERS)
    host.features = features = Features(weights)

    def step(rows: Tensor) -> Tensor:
        crops = cut_crops(read_photos(labels.items, rows, read_photo), take(frames, rows), SIDE / 2, SIDE, host.device)
        return adaptive_avg_pool2d(features(crops)[..., -WIDTH:].permute(0, 3, 1, 2), REGIONS).flatten(1)

    parts = runtime.map(host.eval(), step, photo_batches(labels.items, AT_ONCE), "Comparing the photos", threads=True)
    return normalize(torch.cat(parts), dim=1)
