"""Training the network on partly labelled faces, some of whose labels are wrong."""

from dataclasses import dataclass
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from facekit.options.heatmap import HeatmapSettings
from facekit.photos.heatmap.muon import ConvolutionMuon
from facekit.photos.heatmap.network import TYPICAL_OFFSET, HeadOutput, Network, cell_centres
from facekit.photos.heatmap.patch_file import PatchFile
from facekit.photos.heatmap.views import augment, random_poses, warp

ADAM_RATE, MUON_RATE, WARM_UP = 2e-3, 1.5e-2, 40
SLIP = 0.15  # in the frame: a label's gradient fades beyond this distance
HEATMAP_WIDTH = 0.09


@dataclass(frozen=True)
class Examples:
    """The faces to learn from, on the CPU.

    Attributes:
        patches: N of them.
        points: (N, L, 2) in the frame, NaN where unlabelled.
        hidden: (N, L).
        odds: (K, N) how often each face is drawn for each fold's share of a batch; zero outside its own fold.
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


class NetworkTraining(LightningModule):
    """Each step shows every face of the batch to all heads but that of its own fold.

    A batch is drawn from the seed and the step's number, so a run that resumes sees the same faces.
    """

    def __init__(self, network: Network, examples: Examples, settings: HeatmapSettings, steps: int, seed: int) -> None:
        super().__init__()
        self.network, self.examples, self.settings, self.steps, self.seed = network, examples, settings, steps, seed
        self.automatic_optimization = False

    def configure_optimizers(self) -> Any:
        weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        dtype = torch.bfloat16 if "bf16" in self.trainer.precision else torch.float32
        adam = torch.optim.AdamW([w for w in weights if w.ndim < 4], ADAM_RATE, (0.9, 0.99), 1e-8, 0.02, fused=True)
        return [adam, ConvolutionMuon([w for w in weights if w.ndim == 4], MUON_RATE, dtype)]

    def draw(self) -> tuple[Tensor, Tensor, Tensor]:
        """This step's views (B, 3, S, S), points (B, L, 2) and hidden flags (B, L), fold after fold."""
        examples = self.examples
        generator = torch.Generator().manual_seed(hash((self.seed, self.global_step, self.global_rank)))
        share = self.settings.batch_size // len(examples.odds)
        rows = examples.odds.multinomial(share, replacement=True, generator=generator).flatten()
        points, hidden = examples.points[rows], examples.hidden[rows]
        paired = (points[..., 0].isfinite() & (examples.mirror >= 0)).sum(1) / points[..., 0].isfinite().sum(1)
        flipped = (torch.rand(len(rows), generator=generator) < 0.5) & (paired > 0.5)
        mirrored = torch.where(examples.mirror[:, None] >= 0, points[:, examples.mirror], torch.nan)
        points = torch.where(flipped[:, None, None], mirrored, points)
        hidden = torch.where(flipped[:, None], hidden[:, examples.mirror], hidden)
        linear, shift = random_poses(flipped, generator)
        patches, points, hidden = (
            part.to(self.device, non_blocking=True)
            for part in (examples.patches[rows], points @ linear + shift[:, None], hidden)
        )
        views, covered = augment(warp(patches.float(), linear, shift, self.settings.size).div_(255), points, generator)
        return views, points, hidden | covered

    def training_step(self, *_: Any) -> None:
        with torch.autocast(self.device.type, enabled=False):
            views, points, hidden = self.draw()
        left = 1 - self.global_step / self.steps
        labelled = points[..., 0].isfinite()
        weights = labelled / labelled.sum(1, keepdim=True).clamp(min=1).sqrt()
        folds, total = len(self.network.heads), weights.sum()
        by_fold = [part.chunk(folds) for part in (self.network(views), points.nan_to_num(), hidden, weights / total)]
        loss, error = total.new_zeros(2)
        for number, head in enumerate(self.network.heads):
            features, wanted, covered, share = (torch.cat(part[:number] + part[number + 1 :]) for part in by_fold)
            output = head(features)
            with torch.autocast(self.device.type, enabled=False):
                losses, distances = point_losses(output, wanted, covered, left)
                loss, error = loss + (losses * share).sum(), error + (distances * share).sum() / (folds - 1)
        adam, muon = self.optimizers()  # type: ignore[misc, attr-defined]
        for optimizer, rate in ((adam, ADAM_RATE), (muon, MUON_RATE)):
            optimizer.param_groups[0]["lr"] = rate * min((self.global_step + 1) / WARM_UP, left)
            optimizer.zero_grad()
        with torch.autocast(self.device.type, enabled=False):
            self.manual_backward(loss)
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), 5.0)
            # Lightning counts the steps of its wrappers, and would count this step twice.
            muon.optimizer.step()
            adam.step()
        self.log_dict({"heatmap/loss": loss, "heatmap/error_pixels": error * self.settings.size / 2})
