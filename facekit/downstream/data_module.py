"""A LightningDataModule over any set of labels."""

import warnings
from collections.abc import Callable

from lightning import LightningDataModule
from torch.utils.data import DataLoader

from facekit.downstream.dataset import LandmarkDataset, Sample
from facekit.downstream.sets import Labels, as_labels
from facekit.errors import InputError
from facekit.io.media.photos import read_header
from facekit.labels import Item, LabelSet
from facekit.labels.classes import applicable
from facekit.labels.splits import make_splits


class LandmarkDataModule(LightningDataModule):
    """Batches of crops, or of vertices. Validation and test batches are scored against people's points only.

    Crowds, and the objects of a class without landmarks, are left out.

    Args:
        size: The side of a crop, or the number of vertices drawn from a scan.
        val_share: The share of the items with no split that validate, unless the set has a `val` split.
            A photo or a subject stays on one side.
        transform: Applied to each training sample, after the random crop.
        estimates: Train on estimated points too.
        max_radius90: Leave out the estimates that are less certain than this.
    """

    def __init__(
        self,
        labels: Labels,
        size: int = 128,
        batch_size: int = 32,
        val_share: float = 0.1,
        transform: Callable[[Sample], Sample] | None = None,
        estimates: bool = True,
        max_radius90: float | None = None,
        workers: int = 0,
        seed: int = 0,
    ) -> None:
        super().__init__()
        labels = as_labels(labels)
        labels = _with_media(labels.select(applicable(labels).any(1)))
        has_val = any(item.split == "val" for item in labels.items)
        self.labels = make_splits(labels, 0 if has_val else val_share, 0, seed)
        self.batch_size, self.workers = batch_size, workers
        train, val, test = (
            self.labels.select([item.split == split for item in self.labels.items])
            for split in ("train", "val", "test")
        )
        self.train_set = LandmarkDataset(train, size, True, transform, estimates, max_radius90)
        self.val_set, self.test_set = (LandmarkDataset(part, size, estimates=False) for part in (val, test))
        if not self.train_set.weights.any():
            raise InputError(f"{labels.title} has no points to train on in its `train` split.")

    def train_dataloader(self) -> DataLoader:
        return self._loader(self.train_set, shuffle=True)

    def val_dataloader(self) -> DataLoader:
        return self._loader(self.val_set)

    def test_dataloader(self) -> DataLoader:
        return self._loader(self.test_set)

    def _loader(self, dataset: LandmarkDataset, shuffle: bool = False) -> DataLoader:
        workers = self.workers
        return DataLoader(dataset, self.batch_size, shuffle, num_workers=workers, persistent_workers=workers > 0)


def _with_media(labels: LabelSet) -> LabelSet:
    """Without the items whose photo or scan is not there, which would stop the training in mid-epoch."""

    def is_there(item: Item) -> bool:
        return bool(read_header(item.media) if labels.dimension == 2 else item.media and item.media.is_file())

    there = [is_there(item) for item in labels.items]
    if not all(there):
        warnings.warn(
            f"{labels.title}: {there.count(False)} items have no readable media, and are left out.", stacklevel=3
        )
    return labels.select(there)
