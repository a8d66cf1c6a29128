"""What TensorBoard shows of the heatmap method."""

import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from torchvision.utils import draw_keypoints

from facekit.io.media.photos import read_photo
from facekit.labels import LabelSet
from facekit.ops.procrustes import Similarity
from facekit.photos.framing import take
from facekit.photos.heatmap.views import REACH, cut_patches

SHOWN, SIZE = 8, 192


def log_faces(
    writer: SummaryWriter | None, faces: LabelSet, frames: Similarity, network: Tensor, fused: Tensor
) -> None:
    """The first faces, aligned, with the network's points (N, L, 2) in yellow and the fused ones in green."""
    if writer is None:
        return
    patches = torch.cat(
        [cut_patches([read_photo(item)], take(frames, [row]), SIZE) for row, item in enumerate(faces.items[:SHOWN])]
    )
    for points, colour in ((network, "yellow"), (fused, "lime")):
        pixels = (points[:SHOWN] / REACH + 1) * patches.shape[-1] / 2
        drawn = (
            draw_keypoints(patch, spots[None], colors=colour, radius=1)
            for patch, spots in zip(patches, pixels, strict=True)
        )
        patches = torch.stack(list(drawn))
    writer.add_images("heatmap/points", patches)
