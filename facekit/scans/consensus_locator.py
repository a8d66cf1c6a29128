"""Patch consensus: the default method on scans."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from facekit.errors import InputError
from facekit.io.reading.placement import check_frames
from facekit.judge.prediction import Prediction
from facekit.judge.reasons import Reason
from facekit.labels import Item, LabelSet, Scheme
from facekit.locator.base import Locator
from facekit.locator.results import Estimate
from facekit.locator.runtime import Runtime
from facekit.options.consensus import ConsensusSettings
from facekit.scans.consensus.atlas import Atlas, learn_atlas, partners_of
from facekit.scans.consensus.bank import Partners
from facekit.scans.consensus.confidence import UNSEEN, Confidence, assess
from facekit.scans.consensus.prediction import as_prediction
from facekit.scans.consensus.projection import project_to_surface
from facekit.scans.consensus.propagation import Panel
from facekit.scans.consensus.registration import Registration, place_specimen, register_scan, stacked
from facekit.scans.specimens import Specimen, specimens_of
from facekit.scans.surface import all_small
from facekit.shape.covariances import radius90

SCANS_PER_STAGE = 500  # a stopped run resumes after the last whole stage
UNDECIDED = 0.2  # in the logarithm of the misfit; a scan whose two best placements are closer counts as lost
LOST = "facekit could not find the object on this scan"


class ConsensusLocator(Locator):
    """Carries the labels of other scans onto a scan by registering the patches around them.

    It keeps a bounded number of labelled scans, as patches, so time grows linearly with the scans that it is shown.
    """

    method = "consensus"
    dimension = 3
    settings_class = ConsensusSettings

    @property
    def atlas(self) -> Atlas:
        return Atlas.of(dict(self.named_buffers()))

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
        learn = partial(learn_atlas, sets, self.scheme, self.settings, self, runtime)
        self.register_buffers(**runtime.cached("atlas", lambda: learn().tensors()))

    def locate(self, target: LabelSet, runtime: Runtime) -> Estimate:
        check_frames(target)
        survey, confidence, _ = self._examine(target, runtime, exact=True)
        known = target.in_scheme(self.scheme).points
        free = (self.atlas.usual.afloat | confidence.bare)[..., None]
        points = survey.motion(
            survey.points.where(free, project_to_surface(survey.points, survey.points, survey.ground))
        ).numpy()
        return Estimate(
            self.scheme,
            np.where(np.isnan(known), points, known),
            (radius90((1 + UNSEEN) * confidence.covariance) * survey.scale[:, None]).numpy(),
            hidden=confidence.bare.numpy(),
            stages={"placed": survey.motion(self.atlas.template.shape.double()).numpy()},
            flags=dict.fromkeys(confidence.lost.nonzero()[:, 0].tolist(), LOST),
            statistics=self._statistics(survey),
        )

    def predict(self, data: LabelSet, runtime: Runtime) -> Prediction:
        if not set(data.scheme.names) & set(self.scheme.names):
            raise InputError(
                f"{data.title} has none of the model's landmarks ({', '.join(self.scheme.names[:5])}, ...). "
                "Use the model's names, or leave out --model."
            )
        check_frames(data)
        survey, confidence, heights = self._examine(data, runtime, exact=False)
        if not survey.partners.any():
            raise InputError(
                f"{data.title}: labels are judged by those of other scans, so it takes at least 2 labelled scans. "
                "Add some, or name a labelled set with --source."
            )
        first: dict[int, Item] = {}
        copies = {
            row: f"{Reason.DUPLICATE} (the same surface as {first[scan].id})"
            for row, (scan, item) in enumerate(zip(survey.scan.tolist(), data.items, strict=True))
            if first.setdefault(scan, item).media != item.media
        }
        columns = torch.tensor([self.scheme.index.get(name, -1) for name in data.scheme.names])
        return replace(
            as_prediction(survey, confidence, heights, columns),
            flags=copies | dict.fromkeys(confidence.lost.nonzero()[:, 0].tolist(), LOST),
            statistics=self._statistics(survey),
        )

    def _examine(self, labels: LabelSet, runtime: Runtime, *, exact: bool) -> tuple[Registration, Confidence, Tensor]:
        """Registration each scan once, however many markups it has, and give each markup its scan's findings."""
        specimens, count = specimens_of([labels], self.scheme), self.settings.partners

        @cache
        def bank() -> Partners:
            return partners_of(self.atlas.bank, self.atlas.template, count)

        def look(specimen: Specimen) -> tuple[Registration, Tensor]:
            template = self.atlas.template
            rivals = [
                (register_scan(placed, template.shape, bank(), Panel(count), exact=exact), placed.heights)
                for placed in place_specimen(specimen, template)
            ]
            (best, heights), *others = sorted(rivals, key=lambda rival: rival[0].overall_misfit)
            if others and others[0][0].overall_misfit - best.overall_misfit < UNDECIDED:
                best = best._replace(fit=0 * best.fit)
            return best, heights

        def stage(start: int) -> list[Tensor]:
            some = specimens[start : start + SCANS_PER_STAGE]
            title = "Finding the landmarks" + (f" from scan {start + 1}" if start else "")
            threads = all_small(one.media for one in some)
            surveys, heights = zip(*runtime.map(self, look, some, title, threads=threads), strict=True)
            return [*stacked(list(surveys)), torch.cat(heights)]

        starts = range(0, len(specimens), SCANS_PER_STAGE)
        name = "locate" if exact else "judge"
        stages = [runtime.cached(f"{name}-{start}", partial(stage, start)) for start in starts]
        *parts, heights = map(torch.cat, zip(*stages, strict=True))
        order = torch.tensor([row for one in specimens for row in one.rows]).argsort()
        survey = Registration(*parts).take(
            torch.repeat_interleave(torch.tensor([len(one.rows) for one in specimens]))[order]
        )
        return survey, assess(survey, self.atlas.usual, self.atlas.template.usual_fit), heights[order].double()

    def _statistics(self, survey: Registration) -> dict[str, object]:
        return {
            "reference_scans": len(self.atlas.bank.scans),
            "mirrored_scans": int((survey.rotation.det() < 0).sum()),
            "object_size": float(survey.scale.median()),
        }
