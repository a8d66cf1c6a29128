"""Patch consensus: the default method on scans."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from facekit.errors import InputError
from facekit.labels import Item, LabelSet, Scheme
from facekit.locator.base import Locator
from facekit.locator.results import Estimate, Verdict
from facekit.locator.runtime import Runtime
from facekit.options.consensus import ConsensusSettings
from facekit.scans.consensus.atlas import Atlas, learn_atlas, partners_of
from facekit.scans.consensus.bank import Partners
from facekit.scans.consensus.confidence import UNSEEN, assess
from facekit.scans.consensus.projection import project_to_surface
from facekit.scans.consensus.propagation import Panel
from facekit.scans.consensus.registration import Registration, place_specimen, register_scan, stacked
from facekit.scans.specimens import Specimen, check_frames, specimens_of
from facekit.scans.surface import all_small
from facekit.scans.weighing import UNCHECKED, Evidence, judge_markups
from facekit.shape.faults import DUPLICATE
from facekit.shape.label_noise import radius90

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
    job_settings = ("frozen", "precision")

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
        self._check_frozen(Scheme.union([self.scheme, *([target.scheme] if target else [])]))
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

    def judge(self, data: LabelSet, runtime: Runtime) -> Verdict:
        self._check_frozen(Scheme.union([self.scheme, data.scheme]))
        if not set(data.scheme.names) & set(self.scheme.names):
            raise InputError(
                f"{data.title} has none of the model's landmarks ({', '.join(self.scheme.names[:5])}, ...). "
                "Use the model's names, or leave out --model."
            )
        check_frames(data)
        evidence = survey, confidence, _ = self._examine(data, runtime, exact=False)
        if not survey.partners.any():
            raise InputError(
                f"{data.title}: labels are judged by those of other scans, so it takes at least 2 labelled scans. "
                "Add some, or name a labelled set with --source."
            )
        own = data.in_scheme(replace(self.scheme, curves=Scheme.union([self.scheme, data.scheme]).curves))
        judged = judge_markups(own, evidence, self.atlas.template.mirror, self.settings.precision)
        columns = np.array([self.scheme.index.get(name, -1) for name in data.scheme.names])

        def in_data(values: Tensor | np.ndarray, fill: object) -> np.ndarray:
            """From the atlas's landmarks (N, L, ...) to the data's."""
            taken = np.asarray(values)[:, columns]
            taken[:, columns < 0] = fill
            return taken

        moved = in_data(judged.moved, False) & ~np.isin(data.scheme.names, self.settings.frozen)
        suggested = in_data(survey.motion(judged.estimate), np.nan)
        first: dict[int, Item] = {}
        copies = {
            row: f"{DUPLICATE} (the same surface as {first[scan].id})"
            for row, (scan, item) in enumerate(zip(survey.scan.tolist(), data.items, strict=True))
            if first.setdefault(scan, item).media != item.media
        }
        flags = {row: kind for row, kind in enumerate(judged.faults.kinds) if kind}
        flags |= {
            row: f"{flags[row]} ({data.items[other].id})"
            for row, other in enumerate(judged.faults.other.tolist())
            if other >= 0
        }
        names = np.array(self.scheme.names)
        kept = {
            "lie off the surface in most scans": judged.afloat,
            "are not fixed by the shape of the surface": judged.unlocatable & ~judged.afloat,
        }
        return Verdict(
            corrected=np.where(moved[..., None], in_data(survey.motion(judged.position), np.nan), data.points),
            suggested=np.where(np.isnan(suggested), data.points, suggested),
            radius90=in_data(judged.radius90 * survey.scale[:, None], np.nan),
            score=in_data(judged.score, 0),
            reason=in_data(judged.reason, UNCHECKED),
            noise=in_data(judged.noise[None] * survey.scale.median(), np.nan)[0],
            flags=copies | flags | dict.fromkeys(confidence.lost.nonzero()[:, 0].tolist(), LOST),
            warnings=tuple(
                f"These landmarks {why}, so their labels are not moved: {', '.join(names[which.numpy()])}."
                for why, which in kept.items()
                if which.any()
            ),
            statistics=self._statistics(survey),
        )

    def _examine(self, labels: LabelSet, runtime: Runtime, *, exact: bool) -> Evidence:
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
        return Evidence(
            survey, assess(survey, self.atlas.usual, self.atlas.template.usual_fit), heights[order].double()
        )

    def _check_frozen(self, scheme: Scheme) -> None:
        if unknown := [name for name in self.settings.frozen if name not in scheme.index]:
            raise InputError(
                f"consensus.frozen names {', '.join(unknown)}, which the labels do not have. "
                f"Choose from {', '.join(scheme.names)}."
            )

    def _statistics(self, survey: Registration) -> dict[str, object]:
        return {
            "reference_scans": len(self.atlas.bank.scans),
            "mirrored_scans": int((survey.rotation.det() < 0).sum()),
            "object_size": float(survey.scale.median()),
        }
