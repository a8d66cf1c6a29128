"""Training the heads that vote, on features that were computed once."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from facekit.photos.heatmap.muon import MuonTraining
from facekit.photos.heatmap.network import cell_centres

BATCH, DROPPED = 6, 0.3  # views for each head in a step, and the share of channels that a view loses
SCORE_WIDTH = 0.55  # in tokens
VOTERS = 21  # the nearest tokens, whose offsets are trained


@dataclass(frozen=True)
class VoteExamples:
    """The views to learn from, on the CPU.

    Attributes:
        components: (V, S, S, COMPONENTS).
        points: (V, L, 2) from -1 to 1, NaN where unlabelled.
        hidden: (V, L).
        allowed: (K, V) the views that each head may see.
    """

    components: Tensor
    points: Tensor
    hidden: Tensor
    allowed: Tensor


def vote_losses(votes: Tensor, points: Tensor, hidden: Tensor) -> Tensor:
    """(B, L) a cross-entropy against a Gaussian around each label, and the distances of the votes from under it."""
    side = round(votes.shape[-1] ** 0.5)
    cells = cell_centres(side, votes.device)
    squares, near = (cells.square().sum(-1) - 2 * points @ cells.T).topk(min(VOTERS, len(cells)), largest=False)
    wanted = (squares * (-((side / 2 / SCORE_WIDTH) ** 2) / 2)).softmax(-1)
    scores, x, y, cover = votes.gather(-1, near[:, None].expand(-1, 4, -1, -1)).unbind(1)
    across, down = ((points[..., None, :] - cells[near]) * (side / 2)).unbind(-1)
    distances = ((x - across).square() + (y - down).square() + 1e-4).sqrt()
    cover = binary_cross_entropy_with_logits(cover, hidden[..., None].float().expand_as(cover), reduction="none")
    return (wanted * (2 * distances - scores + 0.2 * cover)).sum(-1) + votes[:, 0].logsumexp(-1)


class VoteTraining(MuonTraining):
    """Each head draws its own views, from outside its fold."""

    adam_rate, muon_rate, warm_up = 4e-3, 0.06, 10

    def __init__(self, heads: nn.ModuleList, examples: VoteExamples, steps: int, seed: int) -> None:
        super().__init__(steps, seed)
        self.heads, self.examples = heads, examples

    def training_step(self, *_: Any) -> None:
        examples, generator, losses = self.examples, self.step_generator(), []
        draws = examples.allowed.float().multinomial(BATCH, replacement=True, generator=generator)
        for head, rows in zip(self.heads, draws, strict=True):
            kept = torch.rand(BATCH, 1, 1, examples.components.shape[-1], generator=generator) > DROPPED
            components, points, hidden, kept = (
                part.to(self.device, non_blocking=True)
                for part in (examples.components[rows], examples.points[rows], examples.hidden[rows], kept)
            )
            votes = head.votes(components.float().mul_(kept / (1 - DROPPED)).permute(0, 3, 1, 2))  # type: ignore[operator]
            labelled = (points.abs() < 1).all(-1)
            losses.append(
                (vote_losses(votes, points.nan_to_num(), hidden) * labelled).sum() / labelled.sum().clamp(min=1)
            )
        self.descend(loss := torch.stack(losses).sum())
        self.log("heatmap/vote_loss", loss / len(self.heads))
