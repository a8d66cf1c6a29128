"""`--method voting`: the pipeline of Smith and Zhang (ECCV 2014) as a locator."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from facekit.errors import InputError
from facekit.labels import LabelSet, Scheme
from facekit.locator.results import Estimate
from facekit.locator.runtime import Runtime
from facekit.ops.chunks import chunk_size
from facekit.options.voting import VotingSettings
from facekit.photos.pyramid import search_photos
from facekit.photos.voting.alignment import to_frame
from facekit.photos.voting.integration import FEWEST_TARGETS, Integration
from facekit.photos.voting.library import VotingLibrary
from facekit.photos.voting.matching import match_graph
from facekit.photos.voting.radius import (
    PREDICTORS,
    error_predictors,
    fit_radius,
    held_out_faces,
    lost_faces,
    predict_radius,
)
from facekit.photos.voting.tensorboard import log_convergence, log_face
from facekit.photos.voting.word_detector import WordDetector

BLOCK = 1500  # targets that are labelled jointly; without a limit, stage 4 would be quadratic
POINTS_AT_ONCE, POINT_BYTES = 2200, 40_000
LOGGED_FACES = 3
STAGES = ("levelling", "voting", "regularisation", "integration")  # as results.csv calls them; the first is alignment


class VotingLocator(VotingLibrary):
    """Retrieves similar source faces, lets their features vote, and joins the votes under a shape constraint."""

    method = "voting"
    dimension = 2
    settings_class = VotingSettings
    slopes: Tensor
    offsets: Tensor

    def learn(self, sources: Sequence[LabelSet], runtime: Runtime, target: LabelSet | None = None) -> None:
        """Index the sources. Then locate some of their faces, each without its photo or subject, to fit `radius90`."""
        if not sources:
            raise InputError("The method voting needs labelled photos to vote. Name them with --source.")
        sources, groups = self.index_sources(sources, runtime)
        faces, left_out, truth = held_out_faces(sources, groups, self.landmarks, self.settings.held_out, runtime.seed)
        predictors, errors = torch.zeros(0, len(self.template), PREDICTORS), torch.zeros(0, len(self.template))
        if len(faces):
            label = partial(self._label, faces, left_out, runtime, "Calibrating")
            found = runtime.cached(self.stage_name("held-out", faces), label)
            predictors = found["predictors"]
            errors = ((found["stages"][-1] - truth).norm(dim=-1) * found["scale"][:, None]).float()
            errors[faces.placed] = torch.nan
        slopes, offsets = fit_radius(predictors, errors)
        self.register_buffers(slopes=slopes, offsets=offsets)

    def find(self, photos: LabelSet, runtime: Runtime) -> tuple[NDArray[np.intp], Estimate]:
        detector = cache(lambda _: WordDetector(self.search))
        return search_photos(self, detector, lambda some, starts: self.locate(some, runtime, starts), photos, runtime)

    def locate(self, target: LabelSet, runtime: Runtime, starts: Tensor | None = None) -> Estimate:
        target = target.in_scheme(Scheme.union([self.landmarks, target.scheme]))
        columns = [self.scheme.index[name] for name in self.landmarks.names]
        stages = np.full((len(STAGES), len(target), len(self.scheme), 2), np.nan)
        radius90, gaps = np.full(stages.shape[1:3], np.nan), []
        flags: dict[int, str] = {}
        for rows in np.array_split(np.arange(len(target)), -(-len(target) // BLOCK)) if len(target) else []:
            block = target.select(rows)
            logged, start = 0 if rows[0] else LOGGED_FACES, None if starts is None else starts[rows.tolist()]
            label = partial(self._label, block, None, runtime, "Locating", logged, start)
            found = runtime.cached(self.stage_name("found", block), label)
            radius = predict_radius(found["predictors"], self.slopes, self.offsets)
            given, points = block.placed[:, : len(columns)], block.points[:, : len(columns)]
            stages[:, rows[:, None], columns] = np.where(given[..., None], points, found["stages"])
            radius90[rows[:, None], columns] = np.where(given, 0, radius / found["scale"][:, None])
            lost = rows[lost_faces(found["predictors"]).numpy() & ~given.all(1)]
            flags |= dict.fromkeys(lost.tolist(), "the votes do not agree on an object")
            gaps += found["gap"].tolist()
        warnings = []
        if not self.slopes.any():
            warnings.append("Too few sources could be held out to measure radius90: it is a quarter of each object.")
        if self.settings.shapes == "targets" and len(target) < FEWEST_TARGETS:
            warnings.append(f"With fewer than {FEWEST_TARGETS} targets, the shape weights come from the sources.")
        return Estimate(
            self.scheme,
            stages[-1],
            radius90,
            stages=dict(zip(STAGES, stages, strict=True)),
            flags=flags,
            warnings=tuple(warnings),
            statistics={"largest_matching_gap": round(max(gaps, default=0), 4)},
        )

    def _label(
        self,
        faces: LabelSet,
        groups: Tensor | None,
        runtime: Runtime,
        description: str,
        logged: int = 0,
        starts: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """All stages on one block: their points (4, N, L, 2) in the photos, and what `radius90` is made from."""
        block = self.detect(faces, groups, runtime, description, logged if runtime.summary_writer else 0, starts)
        detections, count = block.detections, len(self.template)
        on_device: dict[torch.device, Integration] = {}

        def step(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            here = on_device.setdefault(self.device, replace(block, search=self.search))
            matching = match_graph(*here.problem(rows))
            return matching.points[:, :count], matching.gap, matching.history

        most = chunk_size(torch.device(runtime.accelerator), POINT_BYTES * count, POINTS_AT_ONCE // count)
        parts = runtime.map(self, step, torch.arange(len(faces)).split(most), "Matching shapes", threads=True)
        solved, gaps, histories = zip(*parts, strict=True)
        points, fit = torch.cat(solved), to_frame(detections.poses)
        stages = torch.stack([self.template.expand_as(points), detections.peaks, detections.shapes.nanmean(1), points])
        if logged and (writer := runtime.summary_writer):
            log_convergence(writer, histories[0])
            views = [self.views.get(number) for number in self.metadata["sources"]]
            for row in range(len(detections.maps)):
                log_face(writer, faces.items[row], block, row, dict(zip(STAGES, stages[:, row], strict=True)), views)
        return {
            "stages": fit.inverse()(stages.double()),
            "predictors": error_predictors(block.search, detections, block.known[:, :count], points),
            "scale": fit.scale,
            "gap": torch.cat(gaps),
        }
