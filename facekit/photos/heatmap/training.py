"""Training the network on partly labelled objects, some of whose labels are wrong."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from facekit.options.heatmap import HeatmapSettings
from facekit.photos.heatmap.muon import MuonTraining
from facekit.photos.heatmap.network import TYPICAL_OFFSET, HeadOutput, Network, cell_centres
from facekit.photos.heatmap.patch_file import PatchFile
from facekit.photos.heatmap.views import augment, mirrored, random_poses, warp

CHECKS, FEWEST_STEPS = 10, 50  # how often the held-out error is measured, and the fewest steps in between
PATIENCE, LEAST_GAIN = 3, 0.005  # training winds down if so many checks have not lowered the error by this share
MOST_WITHHELD = 120
LAST_SPREAD = 0.4  # the views' poses narrow to this share, as those of aligned objects are
SLIP = 0.15  # in the frame: a label's gradient fades beyond this distance
HEATMAP_WIDTH = 0.09


@dataclass(frozen=True)
class Examples:
    """The objects to learn from, on the CPU.

    Attributes:
        patches: N of them.
        points: (N, L, 2) in the frame, NaN where unlabelled.
        hidden: (N, L).
        odds: (K, N) how often each head draws each. Some that the first never draws measure its error.
        mirror: (L,) each landmark's partner, or -1.
    """

    patches: PatchFile
    points: Tensor
    hidden: Tensor
    odds: Tensor
    mirror: Tensor


def point_losses(output: HeadOutput, points: Tensor, hidden: Tensor, guidance: float) -> tuple[Tensor, Tensor]:
    """The loss and the distance of each point (B, L); `guidance` weighs a cross-entropy on the whole heatmap."""
    gap = points - output.points
    distance = (gap.square().sum(-1) + 1e-6).sqrt()
    x, y, slant = output.root[..., 0, 0], output.root[..., 1, 1], output.root[..., 1, 0]
    # Surer points count for more, but only by the root of their precision, so that hard faces are not given up.
    position = SLIP * torch.log1p(distance / SLIP) * 1.5 / (TYPICAL_OFFSET * (x * y).detach().sqrt()).sqrt()
    # The covariance is that of a Student's t with 4 degrees of freedom, and does not move the point.
    first = gap[..., 0].detach() / x
    second = (gap[..., 1].detach() - slant * first) / y
    spread = 3 * torch.log1p((first.square() + second.square()) / 4) + (x * y).log()
    cells = cell_centres(round(output.log_heatmaps.shape[-1] ** 0.5), points.device)
    wanted = ((2 * points @ cells.T - cells.square().sum(-1)) / (2 * HEATMAP_WIDTH**2)).softmax(-1)
    heatmap = -(wanted * output.log_heatmaps).sum(-1)
    cover = binary_cross_entropy_with_logits(output.hidden, hidden.float(), reduction="none")
    return position + 0.5 * spread + 0.5 * guidance * heatmap + 0.5 * cover, distance.detach()


class NetworkTraining(MuonTraining):
    """Shows each head its own share of a batch, and winds down early once the held-out error stops falling."""

    adam_rate, muon_rate, warm_up = 3e-3, 2.2e-2, 30

    def __init__(self, network: Network, examples: Examples, settings: HeatmapSettings, steps: int, seed: int) -> None:
        super().__init__(steps, seed)
        self.network, self.examples, self.settings = network, examples, settings
        if settings.effort <= 1:  # A short training gains more from further steps than from changing the first stage.
            network.trunk[0].requires_grad_(False).eval()
        self.errors: list[float] = []
        self.end = steps

    def get_extra_state(self) -> Any:
        return self.errors, self.end

    def set_extra_state(self, state: Any) -> None:
        self.errors, self.end = state

    @property
    def left(self) -> float:
        return min(super().left, (self.end - self.global_step) / (self.steps / CHECKS))

    def draw(self) -> tuple[Tensor, Tensor, Tensor]:
        """This step's views (B, 3, S, S), points (B, L, 2) and hidden flags (B, L)."""
        examples, generator = self.examples, self.step_generator()
        share = self.settings.batch_size // len(examples.odds)
        rows = examples.odds.multinomial(share, replacement=True, generator=generator).flatten()
        wanted = torch.rand(len(rows), generator=generator) < 0.5
        flipped, points, hidden = mirrored(examples.points[rows], examples.hidden[rows], examples.mirror, wanted)
        linear, shift = random_poses(flipped, generator, LAST_SPREAD + (1 - LAST_SPREAD) * self.left)
        patches, points, hidden = (
            part.to(self.device, non_blocking=True)
            for part in (examples.patches[rows], points @ linear + shift[:, None], hidden)
        )
        views, covered = augment(warp(patches.float(), linear, shift, self.settings.size).div_(255), points, generator)
        return views, points, hidden | covered

    def training_step(self, *_: Any) -> None:
        with torch.autocast(self.device.type, enabled=False):
            views, points, hidden = self.draw()
        labelled = points[..., 0].isfinite()
        weights = labelled / labelled.sum(1, keepdim=True).clamp(min=1).sqrt()
        heads, shares = self.network.heads, weights / weights.sum().clamp(min=1)
        answers = (head(own) for head, own in zip(heads, self.network(views).chunk(len(heads)), strict=True))
        output = HeadOutput(*map(torch.cat, zip(*answers, strict=True)))
        with torch.autocast(self.device.type, enabled=False):
            losses, distances = point_losses(output, points.nan_to_num(), hidden, self.left)
        self.descend(loss := (losses * shares).sum(), most_gradient=5.0)
        error = (distances * shares).sum() * self.settings.size / 2
        self.log_dict({"heatmap/loss": loss, "heatmap/error_pixels": error})
        if self.global_step % max(self.steps // CHECKS, FEWEST_STEPS) == 0:
            self._check()
        self.trainer.should_stop |= self.global_step >= self.end

    def _check(self) -> None:
        self.errors.append(error := self.trainer.strategy.broadcast(self._held_out_error()))
        self.log("heatmap/held_out_pixels", error * self.settings.size / 2)
        if min(self.errors[-PATIENCE:]) > (1 - LEAST_GAIN) * min(self.errors[:-PATIENCE], default=math.inf):
            self.end = min(self.end, self.global_step + self.steps // CHECKS)

    @torch.no_grad()
    def _held_out_error(self) -> float:
        network, errors = self.network.folded(), []
        for rows in (self.examples.odds[0] == 0).nonzero()[:MOST_WITHHELD, 0].split(self.settings.batch_size):
            patches = self.examples.patches[rows].to(self.device, non_blocking=True) / 255
            views = warp(patches, torch.eye(2)[None], torch.zeros(1, 2), self.settings.size)
            errors.append((network.heads[0](network(views)).points.cpu() - self.examples.points[rows]).norm(dim=-1))
        return float(torch.cat(errors).clamp(max=SLIP).nanmean())
