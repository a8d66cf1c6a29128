"""A small landmark detector, to show a result in training and to measure what better labels are worth."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchvision.utils import draw_keypoints, make_grid

from facekit.downstream.dataset import LandmarkDataset, Sample
from facekit.errors import InputError
from facekit.labels import LabelSet, Scheme, Status
from facekit.labels.classes import join_classes, split_classes
from facekit.photos.heatmap.backbone import resnet

STRIDE = 8


class SmallDetector(LightningModule):
    """ResNet-18 to its third stage, a heatmap for each landmark at an eighth of the crop's size, and soft-argmax.

    Args:
        names: The landmarks.
        size: The side of the crops.
        backbone: Pretrained weights from the model hub or a file, or `none`.
        classes: The landmarks of each class, by its name.
    """

    def __init__(
        self,
        names: list[str],
        size: int = 128,
        backbone: str = "timm/resnet18.a1_in1k",
        learning_rate: float = 2e-3,
        classes: dict[str, list[str]] | None = None,
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.names, self.size, self.learning_rate = tuple(names), size, learning_rate
        self.classes = classes
        trunk = resnet("resnet18", backbone)
        self.fine = nn.Sequential(trunk.conv1, trunk.bn1, trunk.relu, trunk.maxpool, trunk.layer1, trunk.layer2)
        self.coarse = nn.Sequential(trunk.layer3, nn.Conv2d(256, 128, 1))
        self.head = nn.Sequential(nn.Conv2d(128, 128, 3, padding=1), nn.ReLU(), nn.Conv2d(128, len(names), 1))

    def forward(self, images: Tensor) -> Tensor:
        """The landmarks (B, L, 2), in pixels, of crops (B, 3, S, S) in 0..1."""
        fine = self.fine((images - 0.45) / 0.225)
        scores = self.head(fine + nn.functional.interpolate(self.coarse(fine), fine.shape[2:], mode="bilinear")).float()
        shares = scores.flatten(2).softmax(-1).view_as(scores)
        centres = torch.arange(scores.shape[-1], device=scores.device) * STRIDE + (STRIDE - 1) / 2
        return torch.stack([(shares.sum(axis) * centres).sum(-1) for axis in (2, 3)], -1)

    def training_step(self, batch: Sample) -> Tensor:
        return self._error(batch, self(batch["image"]), "train")

    def validation_step(self, batch: Sample, index: int) -> None:
        points = self(batch["image"])
        self._error(batch, points, "val")
        if index == 0 and (board := getattr(self.logger, "experiment", None)) and hasattr(board, "add_image"):
            shown = zip(batch["image"][:16].cpu(), points[:16].cpu(), strict=True)
            crops = [draw_keypoints(crop, found[None], colors="lime", radius=1) for crop, found in shown]
            board.add_image("val/landmarks", make_grid(crops), self.global_step)

    def test_step(self, batch: Sample) -> None:
        self._error(batch, self(batch["image"]), "test")

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.AdamW(self.parameters(), self.learning_rate)
        steps = max(int(self.trainer.estimated_stepping_batches), 20)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, self.learning_rate, steps, pct_start=0.15)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    @torch.no_grad()
    def label(self, objects: LabelSet) -> LabelSet:
        """Estimate the landmarks of a set from its boxes. Crowds, and classes that it did not learn, get none."""
        self.eval()
        parts = split_classes(objects)
        classes = self.classes or {"": list(self.names)}
        if len(classes) == 1 == len(parts):
            classes = {parts[0].name: list(self.names)}
        if not any(part.name in classes for part in parts):
            raise InputError(f"{objects.title} has none of the detector's classes: {', '.join(map(repr, classes))}.")
        parts = [replace(p, labels=self._label(p.labels, classes[p.name])) for p in parts if p.name in classes]
        return join_classes(objects.keep(np.zeros_like(objects.placed)), parts)

    def _label(self, objects: LabelSet, names: list[str]) -> LabelSet:
        dataset = LandmarkDataset(objects, self.size)
        found = torch.cat([self(batch["image"].to(self.device)).cpu() for batch in DataLoader(dataset, 64)])
        points = np.stack([dataset.to_crop(row).inverse()(shape).numpy() for row, shape in enumerate(found)])
        labels = LabelSet.build(Scheme(self.names), objects.items, points, status=Status.ESTIMATED)
        return labels.in_scheme(Scheme(tuple(names)))

    def _error(self, batch: Sample, points: Tensor, stage: str) -> Tensor:
        """The weighted mean distance, in percent of the crop's side."""
        distances = (points - batch["keypoints"]).norm(dim=-1) * (100 / self.size)
        error = (distances * batch["weights"]).sum() / batch["weights"].sum().clamp(min=1e-6)
        if batch["weights"].any():
            self.log(f"{stage}/error", error, batch_size=len(points))
        return error
