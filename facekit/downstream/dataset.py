"""A torch Dataset over any set of labels, with a weight for each point from its uncertainty."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset
from torchvision import tv_tensors

from facekit.downstream.sets import Labels, as_labels
from facekit.io.export.write import wanted_points
from facekit.io.label_formats.format import box_of
from facekit.io.media.meshes import read_mesh
from facekit.io.media.photos import read_photo
from facekit.labels import LabelSet, Visibility
from facekit.labels.classes import split_classes
from facekit.labels.flip_order import flip_order
from facekit.metrics.errors import face_size
from facekit.ops.procrustes import Similarity
from facekit.photos.crops import cut_crop

Sample = dict[str, Any]
MARGIN = 1.4  # A crop's side, in sides of the object's box.
MOST_TURN, MOST_ZOOM, MOST_SHIFT = math.radians(25), 0.2, 0.08
UNRATED_ESTIMATE = 0.25  # The weight of an estimate that has no radius90.


def point_weights(labels: LabelSet, trusted: float = 0.04) -> NDArray[np.float32]:
    """(N, L) inverse variances, capped at the weight 1 of a person's label; 0 where there is no point.

    Args:
        trusted: The radius90 of a person's label, as a share of the mean side of the box around an item's points.
    """
    if not len(labels.scheme):
        return np.zeros(labels.status.shape, np.float32)
    size = face_size(labels.points)[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        weights = np.minimum((trusted * size / labels.radius90) ** 2, 1)
    unrated = np.where(labels.known, 1, UNRATED_ESTIMATE)
    return np.where(labels.placed, np.where(np.isnan(weights), unrated, weights), 0).astype(np.float32)


def _mirrors(labels: LabelSet) -> dict[str, Tensor]:
    """For each class that can be mirrored, the renumbering (L,) of the whole set's landmarks."""
    mirrors = {}
    for part in split_classes(labels):
        if part.labels.placed.any() and (order := flip_order(part.labels)) is not None:
            columns = torch.tensor([labels.scheme.index[name] for name in part.labels.scheme.names])
            mirrors[part.name] = torch.arange(len(labels.scheme)).index_put((columns,), columns[order])
    return mirrors


class LandmarkDataset(Dataset[Sample]):
    """One sample for each item. Photos and scans are read when a sample is asked for.

    Every sample has `keypoints` (L, D), zero where there is no point, `weights` (L,), `visible` (L,), the item's
    `row` and the number of its class, `label`. The landmarks of other classes have weight 0. On photos it has an
    `image` (3, H, W) in 0..1 and `boxes` (1, 4), all as torchvision's TVTensors, with whole numbers at pixel centres.
    On scans it has `points` (P, 3).

    Args:
        size: On photos, the side of a square crop around the object; on scans, how many vertices to draw.
            With None, the whole photo, or all vertices and their `faces`.
        augment: Turn, zoom, shift and mirror each crop at random. Mirroring renumbers the points, and is left out
            unless every landmark of the class has a partner.
        transform: Applied to each sample last, such as one of `torchvision.transforms.v2`.
        estimates: Use estimated points too.
        max_radius90: Leave out the estimates that are less certain than this.
        trusted: See `point_weights`.
    """

    def __init__(
        self,
        labels: Labels,
        size: int | None = None,
        augment: bool = False,
        transform: Callable[[Sample], Sample] | None = None,
        estimates: bool = True,
        max_radius90: float | None = None,
        trusted: float = 0.04,
    ) -> None:
        self.labels = labels = as_labels(labels)
        self.size, self.augment, self.transform = size, augment, transform
        self.weights = torch.from_numpy(point_weights(labels, trusted) * wanted_points(labels, estimates, max_radius90))
        self.numbers = {kind.name: number for number, kind in enumerate(labels.object_classes)}
        self.mirrors = _mirrors(labels) if augment and size and labels.dimension == 2 else {}

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> Sample:
        sample = {
            "keypoints": torch.from_numpy(self.labels.points[row]).float(),
            "weights": self.weights[row].clone(),
            "visible": torch.from_numpy(self.labels.visibility[row] == Visibility.VISIBLE),
        }
        sample = (self._photo if self.labels.dimension == 2 else self._scan)(row, sample)
        sample["keypoints"].nan_to_num_(0)
        return (self.transform or dict)(
            sample | {"row": row, "label": self.numbers[self.labels.items[row].object_class]}
        )

    def to_crop(self, row: int, mirrored: bool = False) -> Similarity:
        """The map from an item's photo to its crop; a new random one each time if the set is augmented."""
        assert self.size is not None
        left, top, width, height = box_of(self.labels.items[row], self.labels.points[row])
        turn, zoom, across, down = (torch.rand(4) * 2 - 1).tolist() if self.augment else (0, 0, 0, 0)
        cos, sin, hand = math.cos(turn * MOST_TURN), math.sin(turn * MOST_TURN), -1 if mirrored else 1
        rotation = torch.tensor([[hand * cos, sin], [-hand * sin, cos]])
        scale = torch.tensor(self.size / (MARGIN * max(width, height, 1)) * math.exp(zoom * MOST_ZOOM))
        goal = (self.size - 1) / 2 + self.size * MOST_SHIFT * torch.tensor([across, down])
        return Similarity(rotation, scale, goal - scale * torch.tensor([left + width / 2, top + height / 2]) @ rotation)

    def _photo(self, row: int, sample: dict[str, Tensor]) -> Sample:
        item = self.labels.items[row]
        photo = read_photo(item)
        left, top, width, height = box_of(item, self.labels.points[row])
        corners = torch.tensor([[x, y] for x in (left, left + width) for y in (top, top + height)]).float()
        if self.size is None:
            image = torch.from_numpy(photo).permute(2, 0, 1) / 255
        else:
            mirror = self.mirrors.get(item.object_class)
            mirrored = mirror is not None and bool(torch.rand(()) < 0.5)
            to_crop = self.to_crop(row, mirrored)
            image, corners = cut_crop(photo, to_crop, self.size), to_crop(corners)
            sample["keypoints"] = points = to_crop(sample["keypoints"])
            sample["weights"] *= ((points >= -0.5) & (points <= self.size - 0.5)).all(1)
            sample = {name: values[mirror] for name, values in sample.items()} if mirrored else sample
        canvas = (image.shape[1], image.shape[2])
        box = torch.cat([corners.amin(0), corners.amax(0)])
        return sample | {
            "image": tv_tensors.Image(image),
            "keypoints": tv_tensors.KeyPoints(sample["keypoints"], canvas_size=canvas),
            "boxes": tv_tensors.BoundingBoxes(box, format="XYXY", canvas_size=canvas),
        }

    def _scan(self, row: int, sample: dict[str, Tensor]) -> Sample:
        item = self.labels.items[row]
        mesh = read_mesh(item.media or item.id)
        points = torch.from_numpy(mesh.vertices).float()
        if self.size is None:
            return sample | {"points": points, "faces": torch.from_numpy(mesh.faces)}
        order = torch.randperm(len(points), generator=None if self.augment else torch.Generator().manual_seed(row))
        return sample | {"points": points[order[torch.arange(self.size) % len(order)]]}
