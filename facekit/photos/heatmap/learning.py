"""The part of the heatmap method that looks at pixels: learning the network, and running it."""

import math
import tempfile
from collections.abc import Sequence
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from facekit.errors import InputError
from facekit.io.media.photos import read_photo
from facekit.labels import LabelSet, Visibility
from facekit.labels.folds import assign_folds
from facekit.labels.symmetry import mirror_order
from facekit.locator.base import Locator
from facekit.locator.runtime import Runtime
from facekit.ops.chunks import chunk_size
from facekit.ops.procrustes import Similarity
from facekit.options.heatmap import HeatmapSettings
from facekit.photos.faces import merge_faces
from facekit.photos.framing import ReferenceShape, learn_reference_shape
from facekit.photos.heatmap.backbone import resnet
from facekit.photos.heatmap.inference import MultiViewPredictor, NetworkOutput
from facekit.photos.heatmap.network import Network
from facekit.photos.heatmap.patch_file import PatchFile
from facekit.photos.heatmap.training import Examples, NetworkTraining
from facekit.photos.heatmap.views import cut_patches, patch_side
from facekit.photos.photo_batches import photo_batches, read_photos

VIEWS_AT_FULL_EFFORT = 48_000  # for sets of FULL_SET faces or more; smaller ones get the root of their share
FULL_SET = 1000
FACES_CUT_AT_ONCE = 8
PIXELS_AT_ONCE = 8 * 128**2  # of the input, when labelling on a CPU
BYTES_A_PIXEL = 2000  # of the input, for an uncertain face with all its starts
SEARCH_FROM = 1.6  # a face gets other starts from this many medians of the held-out faces' deviations


class HeatmapNetwork(Locator):
    """A network that knows which of its heads has never seen which photo."""

    dimension = 2
    settings_class = HeatmapSettings
    reference_shape: Tensor
    reference_box: Tensor
    mirror: Tensor

    def build(self, weights: str = "none") -> None:
        self.network = Network(resnet(self.settings.architecture, weights), len(self.scheme), self.metadata["heads"])

    def learn_network(self, sets: Sequence[LabelSet], runtime: Runtime) -> LabelSet:
        """Train on the faces of all sets, and return those faces as one set, with swapped sides put right."""
        faces, digests = merge_faces(sets)
        folds = assign_folds(faces.items, self.settings.folds, runtime.seed)
        if len(faces) < 3 or not folds.any():
            raise InputError(
                f"{sets[0].title}: the heatmap method needs at least 3 labelled objects, from 2 or more photos and "
                f"subjects; there are {len(faces)}. Add a labelled set with --source."
            )
        self.scheme = faces.scheme
        self.metadata |= {
            "heads": int(folds.max()) + 1,
            "fold_of_photo": dict(zip(digests, folds.tolist(), strict=True)),
        }
        self.build(self.settings.backbone)
        mirror = torch.from_numpy(mirror_order(faces))
        reference = learn_reference_shape(faces, mirror)
        self.register_buffers(reference_shape=reference.points, reference_box=reference.box, mirror=mirror)
        points = reference.unswapped(torch.from_numpy(faces.points), mirror)[0]
        faces = LabelSet.build(
            faces.scheme, faces.items, points.numpy(), np.maximum(faces.visibility, Visibility.HIDDEN)
        )
        self.network.load_state_dict(runtime.cached("network", partial(self._train, faces, folds, runtime)))
        return faces

    def _train(self, faces: LabelSet, folds: np.ndarray, runtime: Runtime) -> dict[str, Tensor]:
        points, side = torch.from_numpy(faces.points), patch_side(self.settings.size)
        frames = self.start_frames(faces, trusted=True)
        odds = _odds(faces)
        views = self.settings.effort * VIEWS_AT_FULL_EFFORT * math.sqrt(min(len(faces) / FULL_SET, 1))
        steps = math.ceil(views / self.settings.batch_size)
        if runtime.work:  # the system's folder for temporary files may be memory
            runtime.work.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=runtime.work) as file:
            patches = PatchFile(file, side)
            for rows in photo_batches(faces.items, FACES_CUT_AT_ONCE):
                some = read_photos(faces.items, rows, read_photo), Similarity(*(part[rows] for part in frames))
                patches.extend(cut_patches(*some, self.settings.size))
            by_fold = odds * (torch.from_numpy(folds) == torch.arange(self.metadata["heads"])[:, None])
            hidden = torch.from_numpy(faces.visibility == Visibility.HIDDEN)
            examples = Examples(patches, frames(points).float(), hidden, by_fold, self.mirror.cpu())
            training = NetworkTraining(self.network.train(), examples, self.settings, steps, runtime.seed)
            ticks: DataLoader = DataLoader(range(steps), batch_size=None)  # type: ignore[arg-type]
            runtime.fit(training, ticks, "Training", runtime.network_precision, max_steps=steps, log_every_n_steps=10)
        return self.network.state_dict()

    def start_frames(self, labels: LabelSet, trusted: bool) -> Similarity:
        """Where to look first: at `trusted` points if they span the face, else at the box, else at any points."""
        reference = ReferenceShape(self.reference_shape, self.reference_box)
        points = reference.unswapped(torch.from_numpy(labels.in_scheme(self.scheme).points), self.mirror)[0]
        if not trusted:
            points = torch.where(torch.tensor([bool(i.box) for i in labels.items])[:, None, None], torch.nan, points)
        return reference.frames_from_points(points, reference.frames_from_boxes(labels))

    def run_network(
        self, labels: LabelSet, runtime: Runtime, description: str, *, trusted: bool, out_of_fold: Sequence[str] = ()
    ) -> NetworkOutput:
        """Predict every learnt landmark on each item.

        Args:
            out_of_fold: The items' `fingerprints`, to use only the heads that never learnt from each photo.
        """
        frames = self.start_frames(labels, trusted)
        heads = torch.ones(len(labels), self.metadata["heads"], dtype=torch.bool)
        if out_of_fold:
            folds = torch.tensor([self.metadata["fold_of_photo"].get(digest, -1) for digest in out_of_fold])
            heads = (folds[:, None] < 0) | (folds[:, None] == torch.arange(heads.shape[1]))

        size, shape, mirror = self.settings.size, self.reference_shape, self.mirror
        threshold = SEARCH_FROM * self.metadata.get("median_deviation", math.inf)
        predictor = cache(lambda device: MultiViewPredictor(self.network.folded(), shape, mirror, size, device))

        def step(rows: Tensor) -> NetworkOutput:
            photos, some = read_photos(labels.items, rows, read_photo), Similarity(*(part[rows] for part in frames))
            return predictor(self.device).search(photos, some, heads[rows], threshold)

        # Faces with the same heads share a batch, which keeps the batches of each head full.
        order = (heads.long() @ 2 ** torch.arange(heads.shape[1])).argsort(stable=True)
        most = chunk_size(torch.device(runtime.accelerator), BYTES_A_PIXEL * size**2, PIXELS_AT_ONCE // size**2)
        batches = photo_batches(labels.items, most, order)
        parts = runtime.map(self.eval(), step, batches, description, runtime.network_precision, threads=True)
        return NetworkOutput.join(parts).select(order.argsort())


def _odds(faces: LabelSet) -> Tensor:
    """(N,) how often to draw each face: more if it has many points, and if few other faces have them."""
    placed = torch.from_numpy(faces.placed).float()
    worth = placed.sum(1).sqrt()
    rarity = (placed / placed.sum(0).clamp(min=1).sqrt()).sum(1) / placed.sum(1)
    return worth * rarity
