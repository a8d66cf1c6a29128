"""The exemplars that vote: sources aligned in one frame, quantised and indexed."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace

import numpy as np
import torch
from torch import Tensor

from facekit.errors import InputError
from facekit.io.digests import key_of
from facekit.labels import LabelSet, Scheme
from facekit.labels.folds import related_groups
from facekit.labels.symmetry import mirror_order
from facekit.locator.base import Locator
from facekit.locator.runtime import Runtime
from facekit.ops.chunks import chunk_size
from facekit.ops.procrustes import fit_similarity
from facekit.options.voting import VotingSettings
from facekit.photos.framing import boxes_of
from facekit.photos.photo_batches import photo_batches, read_photos
from facekit.photos.voting.alignment import (
    FACE,
    bounding_square,
    jitter,
    median_box,
    pose_of_boxes,
    pose_of_points,
    to_frame,
    upright_template,
)
from facekit.photos.voting.completion import complete_shapes
from facekit.photos.voting.integration import Integration
from facekit.photos.voting.search import BATCH, FACE_BYTES, PAIR_BYTES, Detections, Exemplars, ExemplarSearch
from facekit.photos.voting.vocabulary import learn_vocabulary, quantise
from facekit.photos.voting.word_grid import View, describe, read_grey, read_views

MOST_MIRRORED = 5000
SAMPLES_A_WORD, MOST_SAMPLES, FEWEST_WORDS = 40, 1_000_000, 256
JITTERED_VIEWS, JITTERED_LANDMARKS = 1000, 24
LINKING_FACES = 48
PAIRS_AT_ONCE = 20_000
WIDE, NARROW = 0.4 * FACE, 0.2 * FACE  # known points that span this much align a face better than a box, or a search


class VotingLibrary(Locator):
    """The part of `VotingLocator` that keeps the sources and looks faces up in them.

    Attributes:
        views: Where each source's exemplars came from, for pictures. It is not part of a checkpoint.
    """

    settings: VotingSettings
    template: Tensor
    box: Tensor
    branches: Tensor
    leaves: Tensor

    def __init__(self, settings: VotingSettings | None = None) -> None:
        super().__init__(settings)
        self.views: dict[int, list[View]] = {}
        self._search: ExemplarSearch | None = None

    @property
    def landmarks(self) -> Scheme:
        """The landmarks of `scheme` that some source face has."""
        return Scheme(tuple(self.metadata["landmarks"]))

    @property
    def search(self) -> ExemplarSearch:
        """What was learnt, indexed on the module's present device."""
        built = self._search
        if built is None or built.settings != self.settings or built.template.device != self.template.device:
            jittered, *sources = (
                Exemplars(*(self.get_buffer(f"{part.name}_{name}") for part in fields(Exemplars)))
                for name in ["jittered", *self.metadata["sources"]]
            )
            vocabulary = self.branches, self.leaves
            built = self._search = ExemplarSearch(
                self.settings, vocabulary, self.template, sources, jittered, self.metadata["seed"]
            )
        return built

    def index_sources(self, sources: Sequence[LabelSet], runtime: Runtime) -> tuple[list[LabelSet], Sequence[Tensor]]:
        """Stage 0 on the sources. The richest sets the frame and the vocabulary.

        Returns:
            Each source's usable faces, and their groups of related faces.
        """
        self.scheme = Scheme.union(source.scheme for source in sources)
        usable = [_usable(source) for source in sources]
        names = {name for source in usable for name in source.scheme.names}
        self.metadata |= {
            "landmarks": [n for n in self.scheme.names if n in names],
            "sources": [],
            "seed": runtime.seed,
        }
        self._buffers.clear()
        self.register_buffers(template=torch.full((len(names), 2), torch.nan))
        groups = torch.from_numpy(related_groups([item for source in usable for item in source.items]))
        source_groups = groups.split([len(source) for source in usable])
        for number in sorted(range(len(usable)), key=lambda n: -len(usable[n].scheme) * min(len(usable[n]), 100)):
            source = usable[number]
            self._add_to_template(source, runtime)
            if not self.metadata["sources"]:
                self._learn_vocabulary(source, max(len(other) for other in usable), runtime)
                self._index_jittered(source, source_groups[number], runtime)
            self.metadata["sources"].append(number)
            self.views[number] = []
            self.register_buffers(**{f"columns_{number}": self._columns(source)})
            self._index_faces(number, source, source_groups[number], runtime)
        return usable, source_groups

    def add_faces(self, number: int, faces: LabelSet, runtime: Runtime) -> None:
        """Add faces to the source that came at place `number` in `learn`. Nothing is trained again."""
        if number not in self.metadata["sources"]:
            raise InputError(f"There is no source {number}. Choose from {sorted(self.metadata['sources'])}.")
        names = tuple(self.metadata["landmarks"][column] for column in self.get_buffer(f"columns_{number}"))
        faces = _alignable(faces.in_scheme(replace(self.scheme, names=names)))
        unused = max(int(source.groups.max()) for source in self.search.sources) + 1
        self._index_faces(number, faces, torch.from_numpy(related_groups(faces.items)) + unused, runtime)

    def detect(
        self,
        faces: LabelSet,
        groups: Tensor | None,
        runtime: Runtime,
        description: str,
        logged: int = 0,
        starts: Tensor | None = None,
    ) -> Integration:
        """Run stages 0 to 3 on faces whose scheme begins with `landmarks`. Only the first `logged` keep their maps.

        Args:
            starts: (N, L, 2) rough points that align the faces, in place of the known ones.
        """
        left_out = torch.full((len(faces),), -1) if groups is None else groups
        points, boxes = torch.from_numpy(faces.points), boxes_of(faces.items)

        def step(rows: Tensor) -> Detections:
            search, photos = self.search, read_photos(faces.items, rows, read_grey)
            given = points[rows].to(self.device)
            known = given[:, : len(self.template)]
            poses = pose_of_boxes(boxes[rows].to(self.device), self.box)
            start = known if starts is None else starts[rows].to(self.device)
            spanned = bounding_square(torch.where(start.isfinite(), self.template, torch.nan))[1]
            by_points = (spanned > torch.where(poses[:, 0, 0].isfinite(), WIDE, NARROW)) & (
                bounding_square(start)[1] > 0
            )
            poses[by_points] = pose_of_points(start[by_points], self.template)
            for row in poses[:, 0, 0].isnan().nonzero()[:, 0].tolist():
                poses[row] = search.find_face(photos[row], given[row])
            excluded, rough = left_out[rows].to(self.device), (~by_points).nonzero()[:, 0]
            if len(rough):
                some = [photos[row] for row in rough.tolist()]
                poses[rough] = search.align(some, poses[rough], known[rough], excluded[rough])
            found = search.detect(photos, poses, known, excluded)
            return found._replace(maps=found.maps[: int((rows < logged).sum())].clone())

        largest = max(len(source.words) for source in self.search.sources)
        item_bytes, on_cpu = FACE_BYTES + PAIR_BYTES * largest, min(BATCH, PAIRS_AT_ONCE // largest)
        batches = photo_batches(faces.items, chunk_size(torch.device(runtime.accelerator), item_bytes, on_cpu))
        parts = runtime.map(self, step, batches, description, threads=True)
        detections = Detections(*map(torch.cat, zip(*parts, strict=True)))
        return Integration(self.search, detections, to_frame(detections.poses)(points).float(), left_out)

    def _columns(self, source: LabelSet) -> Tensor:
        index = self.landmarks.index
        return torch.tensor([index[name] for name in source.scheme.names])

    def stage_name(self, stage: str, faces: LabelSet) -> str:
        """A name for a cached stage that changes with the settings, these faces and the faces learnt so far."""
        learnt = [len(tensor) for name, tensor in self.named_buffers() if name.startswith("words")]
        return f"{stage}-{key_of(self.settings, faces.items, learnt, faces.points.tobytes())}"

    def _add_to_template(self, source: LabelSet, runtime: Runtime) -> None:
        """Put a source's landmarks into the template: by those it shares, or else by locating some of its faces."""
        points, columns = torch.from_numpy(source.points), self._columns(source)
        own, before = upright_template(points), self.template[columns].double()
        if not self.metadata["sources"]:
            self.register_buffers(box=median_box(boxes_of(source.items), pose_of_points(points, own)))
        elif bounding_square(torch.where(before.isfinite(), own, torch.nan))[1] > FACE / 2:
            own = fit_similarity(own, before)(own)
        else:
            some = _evenly_sampled(source, LINKING_FACES).in_scheme(self.landmarks)
            seen = self.detect(some, None, runtime, "Relating the sources").known[:, columns].double()
            own = fit_similarity(own, fit_similarity(own, seen)(own).median(0).values)(own)
        self.template[columns] = torch.where(before.isfinite(), before, own).float()

    def _poses(self, faces: LabelSet) -> Tensor:
        return pose_of_points(torch.from_numpy(faces.points), self.template[self._columns(faces)])

    def _learn_vocabulary(self, source: LabelSet, largest: int, runtime: Runtime) -> None:
        # Fewer exemplars get fewer words, so that a feature finds as many matches.
        faces = largest * (2 if self.settings.mirror else 1)
        words = max(
            round(self.settings.words * min(faces / self.settings.exemplars, 1)), min(self.settings.words, FEWEST_WORDS)
        )
        samples = min(SAMPLES_A_WORD * max(words, 1000), MOST_SAMPLES)
        some = _evenly_sampled(source, max(samples // 1000, 50))
        poses = self._poses(some)

        def sample(rows: Tensor) -> Tensor:
            photos = read_photos(some.items, rows, read_grey)
            found = describe(photos, poses[rows].to(self.device), self.settings).flatten(0, -2)
            order = torch.randperm(len(found), generator=torch.Generator().manual_seed(runtime.seed + int(rows[0])))
            return found[order[: -(-samples * len(rows) // len(some))]]

        def compute() -> tuple[Tensor, Tensor]:
            batches = photo_batches(some.items, BATCH)
            found = torch.cat(runtime.map(self, sample, batches, "Sampling features", threads=True))
            generator = runtime.generator()
            return runtime.map(
                self, lambda all_: learn_vocabulary(all_.to(self.device), words, generator), [found], "Learning words"
            )[0]

        branches, leaves = runtime.cached(self.stage_name("vocabulary", some), compute)
        self.register_buffers(branches=branches, leaves=leaves)

    def _index_faces(self, number: int, faces: LabelSet, groups: Tensor, runtime: Runtime) -> None:
        """Align faces and their mirror images, and append their words and shapes to a source's."""
        template, points = self.template[self._columns(faces)], torch.from_numpy(faces.points)[:, None]
        order = torch.from_numpy(mirror_order(faces))
        if self.settings.mirror and len(faces) <= MOST_MIRRORED and (order >= 0).double().mean() > 0.8:
            flipped = points[:, :, order] * torch.tensor([-1, 1])
            flipped[:, :, order < 0] = torch.nan
            points = torch.cat([points, flipped], 1)
        face, mirrored = (bounding_square(points)[1] > 0).nonzero().T
        poses = pose_of_points(points[face, mirrored], template)
        shapes = to_frame(poses)(points[face, mirrored]).float()
        views = [View(faces.items[f], bool(m), pose) for f, m, pose in zip(face, mirrored, poses, strict=True)]
        words = runtime.cached(self.stage_name("words", faces), self._quantiser(views, runtime, "Indexing a source"))
        for part, new in {"words": words, "shapes": shapes, "groups": groups[face]}.items():
            whole = torch.cat([getattr(self, f"{part}_{number}", new[:0]), new])
            self.register_buffers(
                **{f"{part}_{number}": complete_shapes(whole, template) if part == "shapes" else whole}
            )
        self.views.get(number, []).extend(views)
        self._search = None

    def _index_jittered(self, source: LabelSet, groups: Tensor, runtime: Runtime) -> None:
        """Index the faces that the first pass retrieves. A small source shows each face several times."""
        rows = np.linspace(0, len(source) - 1, min(JITTERED_VIEWS, 16 * len(source))).round().astype(int)
        some = slice(None, None, -(-len(source.scheme) // JITTERED_LANDMARKS))
        upright, columns = self._poses(source)[rows.tolist()], self._columns(source)
        poses = jitter(upright, runtime.generator())
        shapes = to_frame(upright)(torch.from_numpy(source.points[rows]))
        shapes = to_frame(upright).inverse()(complete_shapes(shapes, self.template[columns].double())[:, some])
        views = [View(source.items[row], False, pose) for row, pose in zip(rows, poses, strict=True)]
        self.register_buffers(
            words_jittered=runtime.cached(
                self.stage_name("jittered", source), self._quantiser(views, runtime, "Indexing tilted copies")
            ),
            shapes_jittered=to_frame(poses)(shapes).float(),
            columns_jittered=columns[some].clone(),
            groups_jittered=groups[rows.tolist()],
        )

    def _quantiser(self, views: Sequence[View], runtime: Runtime, description: str) -> Callable[[], Tensor]:
        """The work of finding the words (N, K, G, G) of some views."""

        def step(rows: Tensor) -> Tensor:
            photos, poses = read_views([views[row] for row in rows])
            return quantise(describe(photos, poses.to(self.device), self.settings), self.branches, self.leaves)

        most = chunk_size(torch.device(runtime.accelerator), FACE_BYTES, BATCH)
        batches = photo_batches([view.item for view in views], most)
        return lambda: torch.cat(runtime.map(self, step, batches, description, threads=True))


def _evenly_sampled(faces: LabelSet, most: int) -> LabelSet:
    return faces.select(np.linspace(0, len(faces) - 1, min(most, len(faces))).round())


def _alignable(faces: LabelSet) -> LabelSet:
    rows = (bounding_square(torch.from_numpy(faces.points))[1] > 0).numpy()
    if not rows.any():
        raise InputError(f"{faces.title}: no object has two labelled points apart, which voting needs to align it.")
    return faces.select(rows)


def _usable(source: LabelSet) -> LabelSet:
    """The faces that can be aligned, in the landmarks that have a place in the mean shape."""
    source = _alignable(source)
    placed = upright_template(torch.from_numpy(source.points)).isfinite().all(-1)
    names = tuple(name for name, kept in zip(source.scheme.names, placed, strict=True) if kept)
    return _alignable(source.in_scheme(replace(source.scheme, names=names)))
