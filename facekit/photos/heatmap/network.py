"""One trunk and a head for each fold: a position, a covariance and a visibility for every landmark."""

from copy import deepcopy
from itertools import pairwise
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, max_pool2d, pixel_shuffle
from torch.nn.utils.fusion import fuse_conv_bn_eval, fuse_conv_bn_weights
from torchvision.models import ResNet

WIDTH = 96
SHARPNESS = 3.0  # on the heatmaps' logits, so that they peak early in training
TYPICAL_OFFSET = 0.05  # in the frame, whose side is 2


class HeadOutput(NamedTuple):
    """A head's answer, in the coordinates of its input, which run from -1 to 1.

    Attributes:
        points: (B, L, 2).
        root: (B, L, 2, 2) the lower Cholesky factor of each point's covariance.
        hidden: (B, L) the logit of being covered.
        log_heatmaps: (B, L, C) over the cells.
    """

    points: Tensor
    root: Tensor
    hidden: Tensor
    log_heatmaps: Tensor


def cell_centres(side: int, device: torch.device) -> Tensor:
    """(side * side, 2) the (x, y) of each heatmap cell, row by row."""
    steps = (torch.arange(side, device=device) + 0.5) / side * 2 - 1
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1).flatten(0, 1)


class Head(nn.Module):
    """A ResNet's third stage and a heatmap for each landmark.

    A point is its heatmap's mean plus an offset, which is read with the rest of the answer from the features
    under that heatmap. So a coarse heatmap gives a fine position.
    """

    def __init__(self, backbone: ResNet, landmarks: int) -> None:
        super().__init__()
        self.stage = deepcopy(backbone.layer3)
        depth = backbone.fc.in_features // 2
        self.up, self.across = nn.Conv2d(depth, 4 * WIDTH, 1), nn.Conv2d(depth // 2, WIDTH, 1)
        self.context = nn.Linear(depth, WIDTH)
        self.mix = nn.Sequential(
            nn.BatchNorm2d(WIDTH),
            nn.ReLU(inplace=True),
            nn.Conv2d(WIDTH, WIDTH, 3, padding=1, bias=False),
            nn.BatchNorm2d(WIDTH),
            nn.ReLU(inplace=True),
        )
        self.heatmaps = nn.Linear(WIDTH, landmarks, bias=False)
        self.read_weight = nn.Parameter(torch.zeros(landmarks, WIDTH, 6))
        self.read_bias = nn.Parameter(torch.zeros(landmarks, 6))

    def forward(self, features: Tensor) -> HeadOutput:
        deep = self.stage(features)
        context = self.context(deep.mean((2, 3)))[..., None, None]
        cells = self.mix(pixel_shuffle(self.up(deep), 2) + self.across(features) + context).flatten(2).mT
        log_heatmaps = (SHARPNESS * self.heatmaps(cells)).mT.float().log_softmax(-1)
        heatmaps = log_heatmaps.exp()
        pooled = heatmaps @ cells
        with torch.autocast(features.device.type, enabled=False):
            read = torch.einsum("blc,lck->blk", pooled.float(), self.read_weight) + self.read_bias
            points = heatmaps @ cell_centres(features.shape[-1], features.device) + TYPICAL_OFFSET * read[..., :2]
            x, y = (TYPICAL_OFFSET * read[..., 2:4].clamp(-4, 4).exp()).unbind(-1)
            root = torch.stack([x, torch.zeros_like(x), read[..., 4] * y, y], -1).unflatten(-1, (2, 2))
        return HeadOutput(points, root, read[..., 5] - 3, log_heatmaps)


class Network(nn.Module):
    """The first two stages of a ResNet, shared by the heads."""

    def __init__(self, backbone: ResNet, landmarks: int, folds: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(backbone.conv1, backbone.bn1).requires_grad_(False)
        self.trunk = nn.Sequential(backbone.layer1, backbone.layer2)
        self.heads = nn.ModuleList(Head(backbone, landmarks) for _ in range(folds))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        """The features for the heads, from RGB images (B, 3, S, S) in 0..1. The stem never learns."""
        conv, norm = cast(tuple[Any, Any], self.stem)
        statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        weight, bias = fuse_conv_bn_weights(conv.weight, None, *statistics)
        images = (images - 0.45).contiguous(memory_format=torch.channels_last)
        features = conv2d(images, weight / 0.225, bias, conv.stride, conv.padding)
        return self.trunk(max_pool2d(features, 3, stride=2, padding=1).relu_())

    def folded(self) -> Network:
        """A copy for labelling, in which each batch norm is part of the convolution before it."""
        copy = deepcopy(self).eval()
        for module in [*copy.trunk.modules(), *copy.heads.modules()]:
            for (first, conv), (second, norm) in pairwise(list(module.named_children())):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(module, first, fuse_conv_bn_eval(conv, norm))
                    setattr(module, second, nn.Identity())
        return copy
