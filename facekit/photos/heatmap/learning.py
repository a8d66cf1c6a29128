"""Learning the finder, the votes, the patches and, from a large set, the network. The effort follows the data."""

import math
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from facekit.io.media.photos import read_photo
from facekit.locator.runtime import Runtime
from facekit.ops.procrustes import Similarity
from facekit.photos.framing import FLIP, take
from facekit.photos.heatmap import patches
from facekit.photos.heatmap.backbone import resnet
from facekit.photos.heatmap.features import Features
from facekit.photos.heatmap.finder import deep
from facekit.photos.heatmap.finder_training import finder_view, fit_parts, part_maps, parts_of
from facekit.photos.heatmap.model import HeatmapModel
from facekit.photos.heatmap.muon import MuonTraining
from facekit.photos.heatmap.network import Network
from facekit.photos.heatmap.patch_file import PatchFile
from facekit.photos.heatmap.source_views import Sources
from facekit.photos.heatmap.training import Examples, NetworkTraining
from facekit.photos.heatmap.views import cut_patches, patch_side
from facekit.photos.heatmap.vote_training import VoteExamples, VoteTraining
from facekit.photos.heatmap.votes import Votes
from facekit.photos.photo_batches import photo_batches, read_photos

# (for each root of the number of objects, least, most)
FINDER_VIEWS, VOTE_VIEWS, VOTE_STEPS = (22, 49, 280), (22, 24, 520), (55, 110, 800)
NETWORK_VIEWS = (900, 0, 28_000)
BESIDE_A_NETWORK = 100  # the votes learn as if from so many objects
COMPONENT_TOKENS = 12_000
EXEMPLARS = 20  # of each landmark, and their mirror images
VIEWS_AT_ONCE = 4


class HeatmapLearner(HeatmapModel):
    """Each stage is kept in the work folder, so a run that was stopped goes on."""

    def amount(self, rule: tuple[int, int, int], objects: int) -> int:
        """The network's cost is in step with the effort; that of the others, which gain less, with its root."""
        effort = self.settings.effort ** (1 if rule is NETWORK_VIEWS else 0.5)
        return math.ceil(effort * np.clip(rule[0] * math.sqrt(objects), *rule[1:]))

    def learn_finder(self, sources: Sources, runtime: Runtime) -> None:
        self.features = Features(self.settings.features)
        parts, handed = parts_of(self.reference_shape), self.reference.handed
        photo_of = torch.from_numpy(np.unique(sources.digests, return_inverse=True)[1])

        def step(row: int, numbers: range) -> tuple[Tensor, Tensor]:
            photo, frame = read_photo(sources.labels.items[row]), sources.coarse_frame(row)
            everyone = take(sources.frames, photo_of == photo_of[row])
            with torch.autocast(self.device.type, enabled=False):
                seen = [
                    finder_view(photo, frame, turn, draw, self.device) for turn, draw in sources.draws(row, numbers)
                ]
                maps = torch.cat([part_maps(parts, everyone, to_tokens, handed) for _, to_tokens in seen])
            views = torch.cat([view for view, _ in seen])
            return deep(self.features(views)).flatten(0, 2).half(), maps

        def fit() -> dict[str, Tensor]:
            views = self.amount(FINDER_VIEWS, len(sources.folds))
            tokens, maps = self._each_view(step, sources, views, runtime, "Viewing the sources")
            rotation = sources.frames.rotation.sum(0) / (len(sources.folds) + 2)
            return fit_parts(parts, tokens.float(), maps, rotation, runtime.generator())._asdict()

        self.register_buffers(**{f"finder_{name}": value for name, value in runtime.cached("finder", fit).items()})
        sides = torch.tensor([max(item.size or read_photo(item).shape) for item in sources.labels.items])
        self.metadata["least_unit"] = float((1 / sources.frames.scale / sides).quantile(0.1))

    def learn_votes(self, sources: Sources, objects: int, runtime: Runtime) -> None:
        heads, size, mirror = self.estimators["votes"]["heads"], self.input_size("votes"), self.mirror
        self.votes = Votes(self.features, len(self.scheme), heads)

        def step(row: int, numbers: range) -> tuple[Tensor, ...]:
            with torch.autocast(self.device.type, enabled=False):
                views, points, hidden = sources.vote_views(row, numbers, mirror, size, self.device)
            return self.features(views).half(), points, hidden, sources.folds[row].repeat(len(numbers))

        def train() -> tuple[dict[str, Tensor], Tensor]:
            views = self.amount(VOTE_VIEWS, objects)
            tokens, points, hidden, folds = self._each_view(step, sources, views, runtime, "Viewing the objects")
            some = torch.randperm(tokens[..., 0].numel(), generator=runtime.generator())[:COMPONENT_TOKENS]
            self.votes.fit_components(tokens.flatten(0, 2)[some].float())
            components = torch.stack([self.votes.components(view.float()).half() for view in tokens])
            allowed = (folds != torch.arange(heads)[:, None]) | (heads == 1)
            steps = self.amount(VOTE_STEPS, objects)
            examples = VoteExamples(components, points, hidden, allowed)
            _fit(VoteTraining(self.votes.heads, examples, steps, runtime.seed), runtime, "Learning the votes")
            return self.votes.state_dict(), allowed.float() @ points[..., 0].isfinite().float() > 0

        state, knows = runtime.cached("votes", train)
        self.votes.load_state_dict(state)
        self.register_buffers(votes_knows=knows)

    def learn_patches(self, sources: Sources, runtime: Runtime) -> None:
        order = sources.sample(len(sources.folds))
        placed = torch.from_numpy(sources.labels.placed)[order]
        rows = order[(placed & (placed.cumsum(0) <= EXEMPLARS)).any(1)][: 3 * EXEMPLARS]
        shape, mirror, levels = self.reference_shape, self.mirror, range(patches.levels(sources.frames))
        sides = 1 if self.reference.handed else 2

        def step(row: int) -> Tensor:
            photos = [read_photo(sources.labels.items[row])] * sides
            points = torch.stack(
                [sources.points[row], sources.points[row, mirror].where(mirror[:, None] >= 0, torch.nan)]
            )
            rotation, scale, shift = take(sources.frames, [row] * sides)
            hands = torch.stack([FLIP.abs(), FLIP])[:sides]
            frames = Similarity(rotation * hands[:, None], scale, shift * hands)
            axes = (patches.patch_axes(points[:sides], frames, shape, level) for level in levels)
            return torch.stack([patches.exemplars(photos, points[:sides], own, self.device) for own in axes]).half()

        found = runtime.map(self, step, rows.tolist(), "Cutting patches")
        self.register_buffers(
            exemplars=torch.cat(found, 1), exemplar_folds=sources.folds[rows].repeat_interleave(sides)
        )

    def learn_network(self, sources: Sources, chosen: Tensor, allowed: Tensor, runtime: Runtime) -> None:
        """Train a head on each row of `allowed` (K, n), which marks some of the `chosen` (n,) objects."""
        backbone = resnet(self.settings.architecture, self.settings.backbone)
        self.network = Network(backbone, len(self.scheme), len(allowed))
        self.network.load_state_dict(runtime.cached("network", partial(self._train, sources, chosen, allowed, runtime)))

    def _train(self, sources: Sources, chosen: Tensor, allowed: Tensor, runtime: Runtime) -> dict[str, Tensor]:
        items, frames, odds = sources.labels.select(chosen).items, take(sources.frames, chosen), sources.odds[chosen]
        # Several heads only have to tell slips from sound labels, and get fewer views.
        views = self.amount(NETWORK_VIEWS, int(allowed.any(0).sum())) / len(allowed)
        steps = math.ceil(views / self.settings.batch_size)
        if runtime.work:  # the system's folder for temporary files may be memory
            runtime.work.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=runtime.work) as file:
            stored = PatchFile(file, patch_side(self.settings.size))
            for rows in photo_batches(items, VIEWS_AT_ONCE):
                stored.extend(cut_patches(read_photos(items, rows, read_photo), take(frames, rows), self.settings.size))
            points = frames(sources.points[chosen]).float()
            examples = Examples(stored, points, sources.hidden[chosen], odds * allowed, self.mirror.cpu())
            training = NetworkTraining(self.network.train(), examples, self.settings, steps, runtime.seed)
            _fit(training, runtime, "Training")
        return self.network.state_dict()

    def _each_view(
        self, step: Callable[[int, range], Any], sources: Sources, views: int, runtime: Runtime, description: str
    ) -> list[Tensor]:
        """What `step` gives for about so many views of the sources, joined."""
        batches = [
            (row, numbers[first : first + VIEWS_AT_ONCE])
            for row, numbers in sources.share_out(views)
            for first in numbers[::VIEWS_AT_ONCE]
        ]
        precision = runtime.network_precision
        parts = runtime.map(self.eval(), lambda batch: step(*batch), batches, description, precision, threads=True)
        return [torch.cat(values) for values in zip(*parts, strict=True)]


def _fit(training: MuonTraining, runtime: Runtime, description: str) -> None:
    steps = training.steps
    ticks: DataLoader = DataLoader(range(steps), batch_size=None)  # type: ignore[arg-type]
    runtime.fit(training, ticks, description, runtime.network_precision, max_steps=steps, log_every_n_steps=10)
