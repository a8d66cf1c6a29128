"""Multi-atlas label fusion: `consensus`, the default method on scans."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from facekit.errors import InputError
from facekit.io.label_formats.format import few
from facekit.io.reading.placement import check_frames
from facekit.judge.prediction import Prediction
from facekit.judge.reasons import Reason
from facekit.judge.surface import OFF
from facekit.labels import Item, LabelSet, Scheme, Status
from facekit.locator.base import Locator
from facekit.locator.results import Estimate
from facekit.locator.runtime import Runtime
from facekit.options.consensus import ConsensusSettings
from facekit.scans.consensus.bank import Atlases
from facekit.scans.consensus.confidence import Confidence, assess
from facekit.scans.consensus.library import AtlasLibrary, learn_library, prepare_atlases
from facekit.scans.consensus.memo import recall
from facekit.scans.consensus.prediction import as_prediction
from facekit.scans.consensus.projection import project_to_surface
from facekit.scans.consensus.propagation import AtlasSelection
from facekit.scans.consensus.registration import Registration, place_specimen, register_scan, stacked
from facekit.scans.specimens import Specimen, specimens_of
from facekit.scans.surface import all_small
from facekit.shape.covariances import radius90

SCANS_PER_STAGE = 500  # a stopped run resumes after the last whole stage
FAR = 2 * OFF[0]  # an estimate that lies off the surface counts as hidden, and from this height on its scan is flagged
LOST = "facekit could not find the object on this scan"
UNMATCHED = "the scan has no matching surface for"


class ConsensusLocator(Locator):
    """Propagates the labels of other scans, the atlases, onto a scan by registering the patches around them.

    It keeps a bounded number of labelled scans, as patches, so time grows linearly with the scans that it is shown.
    """

    method = "consensus"
    dimension = 3
    settings_class = ConsensusSettings

    @property
    def library(self) -> AtlasLibrary:
        return AtlasLibrary.of(dict(self.named_buffers()))

    def learn(self, sources: Sequence[LabelSet], runtime: Runtime, target: LabelSet | None = None) -> None:
        sets = [labels for labels in (*sources, target) if labels is not None and labels.placed.any()]
        if not sets:
            raise InputError(
                "There are no labels to learn from. Estimated points do not count, nor do items of the test split "
                "without --include-test. Name a labelled set with --source."
            )
        self.scheme = Scheme.union([labels.scheme for labels in sets])
        for labels in sets:
            check_frames(labels)

        def learnt() -> dict[str, Tensor]:
            library, memo = learn_library(sets, self.scheme, self.settings, self, runtime)
            return library.tensors() | memo.tensors()

        self.register_buffers(**runtime.cached("library", learnt))

    def locate(self, target: LabelSet, runtime: Runtime) -> Estimate:
        check_frames(target)
        found, confidence, _ = self._examine(target, runtime, exact=True)
        given = target.in_scheme(self.scheme)
        wanted = torch.from_numpy(~given.placed & (given.status != Status.ABSENT))
        free = (self.library.reference.off_surface | confidence.missing)[..., None]
        points = found.motion(
            found.points.where(free, project_to_surface(found.points, found.points, found.patches))
        ).numpy()
        return Estimate(
            self.scheme,
            np.where(np.isnan(given.points), points, given.points),
            (radius90((1 + confidence.unseen) * confidence.covariance) * found.scale[:, None]).numpy(),
            hidden=(confidence.missing | (found.height > OFF[0])).numpy(),
            stages={"placed": found.motion(self.library.template.shape.double()).numpy()},
            flags=self._flags(confidence.lost, (confidence.unmatched | (found.height > FAR)) & wanted),
            statistics=self._statistics(found),
        )

    def predict(self, data: LabelSet, runtime: Runtime) -> Prediction:
        if not set(data.scheme.names) & set(self.scheme.names):
            raise InputError(
                f"{data.title} has none of the model's landmarks ({', '.join(self.scheme.names[:5])}, ...). "
                "Use the model's names, or leave out --model."
            )
        check_frames(data)
        found, confidence, heights = self._examine(data, runtime, exact=False)
        if not found.atlases.any():
            raise InputError(
                f"{data.title}: labels are judged by those of other scans, so it takes at least 2 labelled scans. "
                "Add some, or name a labelled set with --source."
            )
        first: dict[int, Item] = {}
        copies = {
            row: f"{Reason.DUPLICATE} (the same surface as {first[scan].id})"
            for row, (scan, item) in enumerate(zip(found.scan.tolist(), data.items, strict=True))
            if first.setdefault(scan, item).media != item.media
        }
        placed = torch.from_numpy(data.in_scheme(self.scheme).placed)
        columns = torch.tensor([self.scheme.index.get(name, -1) for name in data.scheme.names])
        return replace(
            as_prediction(found, confidence, heights, columns),
            flags=copies | self._flags(confidence.lost, confidence.unmatched & placed),
            statistics=self._statistics(found),
        )

    def _examine(self, labels: LabelSet, runtime: Runtime, *, exact: bool) -> tuple[Registration, Confidence, Tensor]:
        """Register each scan once, however many markups it has, and give each markup its scan's result."""
        specimens, count = specimens_of([labels], self.scheme), self.settings.partners

        @cache
        def atlases() -> Atlases:
            return prepare_atlases(self.library.bank, self.library.template, count)

        def register(specimen: Specimen) -> tuple[Registration, Tensor]:
            if not exact and (known := recall(dict(self.named_buffers()), specimen)):
                return known
            template = self.library.template
            rivals = [
                (register_scan(placed, template.shape, atlases(), AtlasSelection(count), exact=exact), placed.heights)
                for placed in place_specimen(specimen, template)
            ]
            (best, heights), *others = sorted(rivals, key=lambda rival: rival[0].overall_misfit)
            if any(other.rivals(best) for other, _ in others):
                best = best._replace(ambiguous=~best.ambiguous)
            return best, heights

        def stage(start: int) -> list[Tensor]:
            some = specimens[start : start + SCANS_PER_STAGE]
            title = "Finding the landmarks" + (f" from scan {start + 1}" if start else "")
            threads = all_small(one.media for one in some)
            registrations, heights = zip(*runtime.map(self, register, some, title, threads=threads), strict=True)
            return [*stacked(list(registrations)), torch.cat(heights)]

        starts = range(0, len(specimens), SCANS_PER_STAGE)
        name = "locate" if exact else "judge"
        stages = [runtime.cached(f"{name}-{start}", partial(stage, start)) for start in starts]
        *parts, heights = map(torch.cat, zip(*stages, strict=True))
        order = torch.tensor([row for one in specimens for row in one.rows]).argsort()
        found = (
            Registration(*parts)
            .with_offsets(self.library.bank, own=exact)
            .take(torch.repeat_interleave(torch.tensor([len(one.rows) for one in specimens]))[order])
        )
        return (
            found,
            assess(found, self.library.reference, self.library.template.reference_fit),
            heights[order].double(),
        )

    def _flags(self, lost: Tensor, unmatched: Tensor) -> dict[int, str]:
        """For the rows that are `lost` (N,), or have `unmatched` (N, L) landmarks."""
        names, rows = np.array(self.scheme.names), (lost | unmatched.any(1)).nonzero()[:, 0].tolist()
        return {row: LOST if lost[row] else f"{UNMATCHED} {few(names[unmatched[row].numpy()])}" for row in rows}

    def _statistics(self, found: Registration) -> dict[str, object]:
        return {
            "reference_scans": len(self.library.bank.scans),
            "mirrored_scans": int((found.rotation.det() < 0).sum()),
            "variance_factor": 1 + float(self.library.reference.unseen),
            "object_size": float(found.scale.median()),
        }
