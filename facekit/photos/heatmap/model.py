"""What the heatmap method has learnt, and running it on photos.

An estimator is `votes`, the heads on frozen features, or `network`. `metadata["estimators"]` has a record for each,
the most accurate first, and its tensors' names start with its own. Models of formats 1 and 2 have a network alone.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from facekit.io.media.photos import read_photo
from facekit.labels import LabelSet
from facekit.locator.base import Locator
from facekit.locator.runtime import Runtime
from facekit.ops.chunks import chunk_size
from facekit.ops.procrustes import Similarity
from facekit.options.heatmap import HeatmapSettings
from facekit.photos.crops import Photo
from facekit.photos.framing import ReferenceShape, boxes_of, choose, is_handed, take
from facekit.photos.heatmap import patches
from facekit.photos.heatmap.backbone import resnet
from facekit.photos.heatmap.features import TOKEN, Features
from facekit.photos.heatmap.finder import Finder, PartModel, Poses
from facekit.photos.heatmap.inference import MultiViewPredictor, NetworkOutput
from facekit.photos.heatmap.network import Network
from facekit.photos.heatmap.photo_search import search_photo
from facekit.photos.heatmap.starts import Starts
from facekit.photos.heatmap.votes import Votes
from facekit.photos.photo_batches import photo_batches, read_photos

PIXELS_AT_ONCE = 8 * 128**2  # of the input, when labelling on a CPU
BYTES_A_PIXEL = 2000  # of the input, for an uncertain object with all its starts
ONE_POSE = 0.85  # the length of the sources' mean rotation from which a box tells a network enough


class HeatmapModel(Locator):
    """A finder, one or two estimators that know which photos they have seen, and the sources' patches."""

    dimension = 2
    settings_class = HeatmapSettings
    reference_shape: Tensor
    reference_box: Tensor
    mirror: Tensor
    votes_knows: Tensor
    exemplars: Tensor
    exemplar_folds: Tensor

    def build(self) -> None:
        if self.has_finder:
            self.features = Features()
            self.votes = Votes(self.features, len(self.scheme), self.estimators["votes"]["heads"])
        if "network" in self.estimators:
            heads = self.estimators["network"]["heads"]
            self.network = Network(resnet(self.settings.architecture), len(self.scheme), heads)

    @property
    def estimators(self) -> dict[str, dict[str, Any]]:
        return self.metadata["estimators"]

    @property
    def has_finder(self) -> bool:
        """The finder, the votes and the patches come together."""
        return "votes" in self.estimators

    @property
    def reference(self) -> ReferenceShape:
        mirrors = self.has_finder and is_handed(self.mirror)
        return ReferenceShape(self.reference_shape, self.reference_box, mirrors)

    def finder(self) -> Callable[[torch.device], Finder]:
        """The finder on a device. Call this before a stage moves the buffers there."""
        model = PartModel(*(self.get_buffer(f"finder_{name}") for name in PartModel._fields))
        handed = self.reference.handed
        return cache(lambda device: Finder(self.features, model, handed, device))

    def search(self, photos: LabelSet, runtime: Runtime) -> list[Poses]:
        """The objects on each item's photo."""
        finder, least_unit = self.finder(), self.metadata["least_unit"]
        return runtime.map(
            self.eval(),
            lambda row: search_photo(finder(self.device), read_photo(photos.items[row]), least_unit),
            range(len(photos)),
            "Finding",
            runtime.network_precision,
            threads=True,
        )

    def start_frames(self, labels: LabelSet, trusted: bool) -> tuple[Similarity, Tensor, Tensor]:
        """Where to look first: at `trusted` points if they span the object, else at the box, else at any points.

        Returns:
            The frames, (N,) whether they come from trusted points, and (N,) whether nothing says where the object is.
        """
        reference, boxes = self.reference, boxes_of(labels.items)
        points = reference.unswapped(torch.from_numpy(labels.in_scheme(self.scheme).points), self.mirror)[0]
        fitted, spanned = reference.frames_from_points(points)
        wholes = boxes.new_tensor([(0, 0, *(item.size or (0, 0))) for item in labels.items]).view(-1, 4)
        boxed = boxes[:, 0].isfinite() & (boxes != wholes).any(1)
        others = torch.from_numpy(labels.placed.sum(1)) > points[..., 0].isfinite().sum(1) + 2
        frames = choose(spanned & (trusted | ~boxed), fitted, reference.frames_from_boxes(labels))
        return frames, spanned & trusted, ~(boxed | spanned | others)

    def run(
        self,
        estimator: str,
        labels: LabelSet,
        start: tuple[Similarity, Tensor],
        runtime: Runtime,
        description: str,
        out_of_fold: Sequence[str] = (),
    ) -> NetworkOutput:
        """Predict every learnt landmark on each item.

        Args:
            start: Each item's frame, and (N,) whether it is more than a guess.
            out_of_fold: The items' `fingerprints`, to use only the heads and patches that are not from each photo.
        """
        record, (frames, posed) = self.estimators[estimator], start
        digests = out_of_fold or [""] * len(labels)
        folds = self.folds_of(estimator, digests)
        heads = (folds[:, None] < 0) | (folds[:, None] % record["heads"] == torch.arange(record["heads"]))
        size, starts = self.input_size(estimator), self.starts(estimator)
        matched = self.matcher(digests)

        def step(rows: Tensor) -> NetworkOutput:
            photos = read_photos(labels.items, rows, read_photo)
            output = starts(self.device)(photos, take(frames, rows), posed[rows], heads[rows])
            for level, gain in enumerate(record.get("gains", ())):
                if gain:
                    axes, fits = matched(photos, rows, output, level)
                    output.points[:] = patches.moved(output.points, axes, fits, gain)
            return output

        # Objects with the same heads share a batch, which keeps the batches of each head full.
        order = folds.argsort(stable=True)
        most = chunk_size(torch.device(runtime.accelerator), BYTES_A_PIXEL * size**2, PIXELS_AT_ONCE // size**2)
        batches = photo_batches(labels.items, most, order)
        parts = runtime.map(self.eval(), step, batches, description, runtime.network_precision, threads=True)
        return NetworkOutput.join(parts).select(order.argsort())

    def folds_of(self, estimator: str, digests: Sequence[str]) -> Tensor:
        """(N,) each photo's fold, or -1 if the estimator has not met it. The head of that number has not either."""
        known = self.estimators.get(estimator, {}).get("fold_of_photo", {})
        return torch.tensor([known.get(digest, -1) for digest in digests], dtype=torch.long)

    def matcher(self, digests: Sequence[str]) -> Callable[[Sequence[Photo], Tensor, NetworkOutput, int], tuple]:
        """Gives the axes and the fits of one level's patches on some rows, without the patches of each one's fold."""
        shape, folds = self.reference_shape, self.folds_of("votes", digests)
        own = self.exemplar_folds == folds[:, None] if self.has_finder else folds

        def matched(photos: Sequence[Photo], rows: Tensor, output: NetworkOutput, level: int) -> tuple[Tensor, Tensor]:
            axes, stored = patches.patch_axes(output.points, output.frames, shape, level), self.exemplars[level].float()
            allowed = (~own[rows]).to(self.device, non_blocking=True)
            with torch.autocast(self.device.type, enabled=False):
                fits = [
                    patches.match(*one, stored * allowed[row, :, None, None, None, None])
                    for row, one in enumerate(zip(photos, output.points, axes, strict=True))
                ]
            return axes, torch.stack(fits).cpu()

        return matched

    def input_size(self, estimator: str) -> int:
        return self.settings.tokens * TOKEN if estimator == "votes" else self.settings.size

    def starts(self, estimator: str) -> Callable[[torch.device], Starts]:
        """An estimator, ready to run on a device. Call this before a stage moves the buffers there."""
        size = self.input_size(estimator)
        record, shape, mirror = self.estimators[estimator], self.reference_shape, self.mirror
        deviation = record.get("median_deviation", math.inf)
        finder = self.finder() if self.has_finder else lambda _: None
        knows = self.votes_knows if estimator == "votes" else None
        varied = self.has_finder and torch.linalg.det(self.get_buffer("finder_rotation")) < ONE_POSE**2

        def on(device: torch.device) -> Starts:
            predictor = MultiViewPredictor(getattr(self, estimator).folded(), shape, mirror, size, device, knows)
            views = record.get("views", 0)
            return Starts(predictor, finder(device), views, bool(views or varied), deviation)

        return cache(on)
