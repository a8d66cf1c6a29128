"""Light heads on frozen features: each token gives each landmark a score and an offset."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, silu

from facekit.photos.heatmap.features import CHANNELS, Features
from facekit.photos.heatmap.network import HeadOutput, cell_centres

COMPONENTS, WIDTH = 384, 128
NEAR_PEAK = 2.0  # in tokens: how far from the best one a vote still counts
LEAST_SCATTER = 0.1  # in tokens


class VoteHead(nn.Module):
    """A point is the mean of the votes around the best one, and its covariance is the scatter of them all."""

    def __init__(self, landmarks: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(COMPONENTS, WIDTH, 1)
        self.mix = nn.Conv2d(WIDTH, WIDTH, 3, padding=1, groups=8)
        self.answer = nn.Conv2d(WIDTH, 4 * landmarks, 1)

    def votes(self, features: Tensor) -> Tensor:
        """(B, 4, L, C) over the cells: the score, the offset's x and y in tokens, and the logit of being covered."""
        # As products of matrices, with the channels last, the 1 x 1 convolutions take half the time on a CPU.
        cells = silu(linear(features.permute(0, 2, 3, 1), self.narrow.weight.flatten(1), self.narrow.bias))
        cells = (cells + silu(self.mix(cells.permute(0, 3, 1, 2)).permute(0, 2, 3, 1))).flatten(1, 2)
        weight = self.answer.weight.flatten(1).expand(len(cells), -1, -1)
        return torch.baddbmm(self.answer.bias[:, None], weight, cells.mT).unflatten(1, (4, -1)).float()  # type: ignore[index]

    def forward(self, features: Tensor) -> HeadOutput:
        scores, x, y, hidden = self.votes(features).unbind(1)
        with torch.autocast(features.device.type, enabled=False):
            cells, token = cell_centres(features.shape[-1], features.device), 2 / features.shape[-1]
            scores, votes = scores.log_softmax(-1), cells.T[:, None, None] + token * torch.stack([x, y])
            nearness = (torch.cdist(cells, cells) / (NEAR_PEAK * token)).square() / -2
            weights = (scores + nearness[scores.argmax(-1)]).softmax(-1)
            points = (weights * votes).sum(-1)
            across, down = (votes - points[..., None]) * (scores / 2).exp()
            floor = (LEAST_SCATTER * token) ** 2
            first = (across.square().sum(-1) + floor).sqrt()
            slant = (across * down).sum(-1) / first
            second = (down.square().sum(-1) + floor - slant.square()).sqrt()
            root = torch.stack([first, torch.zeros_like(first), slant, second], -1).unflatten(-1, (2, 2))
        return HeadOutput(points.movedim(0, -1), root, (weights * hidden).sum(-1), scores)


class Votes(nn.Module):
    """The features' principal components on the sources, and a head for each fold. It is run as a `Network` is."""

    mean: Tensor
    axes: Tensor

    def __init__(self, features: Features, landmarks: int, folds: int) -> None:
        super().__init__()
        self.features = features.__call__  # not a sub-module: the finder shares it, and a model holds it once
        self.register_buffer("mean", torch.zeros(CHANNELS))
        self.register_buffer("axes", torch.zeros(CHANNELS, COMPONENTS))
        self.heads = nn.ModuleList(VoteHead(landmarks) for _ in range(folds))

    def fit_components(self, tokens: Tensor) -> None:
        """Take the directions in which the standardised tokens (T, CHANNELS) vary most."""
        deviation, self.mean = torch.std_mean(tokens, 0)
        standard = (tokens - self.mean) / (deviation := deviation + 1e-3)
        self.axes = torch.linalg.eigh(standard.T @ standard)[1][:, -COMPONENTS:] / deviation[:, None]

    def components(self, tokens: Tensor) -> Tensor:
        return (tokens - self.mean) @ self.axes

    def forward(self, images: Tensor) -> Tensor:
        return self.components(self.features(images)).permute(0, 3, 1, 2)

    def folded(self) -> Votes:
        """It has no batch norms."""
        return self
