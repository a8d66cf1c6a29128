"""`transfer --method template` and `--method svr`: SRILF with each of the paper's two scorers."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np
import torch
from lightning.pytorch.utilities import move_data_to_device
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader

from facekit.errors import InputError
from facekit.labels import Item, LabelSet, Status
from facekit.labels.error_model import SIGMAS_IN_RADIUS90
from facekit.labels.folds import assign_folds
from facekit.labels.symmetry import mirror_order
from facekit.locator.results import Estimate
from facekit.locator.runtime import Runtime
from facekit.ops.procrustes import mean_shape
from facekit.scans.srilf.candidates import Candidates, candidates_to_keep, false_positives, find_candidates
from facekit.scans.srilf.described import DescribedScan
from facekit.scans.srilf.descriptor_locator import DescriptorLocator, LabelDescriptors, TrainingScans, power_of_ten
from facekit.scans.srilf.lscu import median_template
from facekit.scans.srilf.placement import mirrored, place
from facekit.scans.srilf.search import SearchModel, Solution
from facekit.scans.srilf.shape_model import GaussianShape
from facekit.scans.srilf.svr import NuSvr, Regressors
from facekit.scans.srilf.tensorboard import log_score_maps
from facekit.scans.srilf.training import (
    find_mirror_images,
    fit_search_model,
    found_radii,
    own_error_share,
    radius_inflation,
    shrunk_mean,
)

Scorer = Callable[[Tensor], Tensor]
"""From descriptors (V, C) to scores (V, L); higher is likelier."""

FOLDS = 3
MOST_LANDMARKS = 300
ENOUGH_SUPPORT = 0.65  # of the usual support
INFERRED_WIDENING = 1.5
SVR_VERTICES = 64
MOST_SVR_STEPS = 400


class SrilfLocator(DescriptorLocator):
    """Shape Regression with Incomplete Local Features. A subclass supplies the scorer."""

    corrects_by_default: ClassVar[bool]
    candidate_counts: Tensor
    shape_mean: Tensor
    shape_covariance: Tensor
    normals: Tensor
    cones: Tensor
    noise: Tensor
    radii: Tensor
    templates: Tensor
    median_dissimilarity: Tensor

    def fit_scorers(
        self, training: TrainingScans, described: LabelDescriptors, uses: Tensor, runtime: Runtime
    ) -> list[Scorer]:
        """Fit a scorer on the scans of each row of `uses` (F, N). The last row has them all, and becomes `score`."""
        raise NotImplementedError

    def score(self, descriptors: Tensor) -> Tensor:
        """The `Scorer` that learnt from every scan."""
        raise NotImplementedError

    def learn(
        self, sources: Sequence[LabelSet], runtime: Runtime, target: LabelSet | None = None, calibrate: bool = True
    ) -> None:
        """Learn from the sources. Scorers that left a fold out count false positives, and are searched with.

        Args:
            calibrate: False skips those searches, and leaves `radius90` at the tolerance.
        """
        if not sources:
            raise InputError(f"The method {self.method} only transfers, and needs a --source to learn from.")
        training = self.study(sources, runtime)
        self._check_landmarks(training.labels)
        settings, labels = self.settings, training.labels
        radius = self.radius_share(settings.tolerance if self.corrects_by_default else 0.0)
        described, _ = self.train_marks(training, radius, runtime, settings.calibration_scans)
        shapes, normals = described.points.double(), described.normals.double()
        other_hand = find_mirror_images(shapes)[:, None, None]
        shapes, normals = (torch.where(other_hand, mirrored(values), values) for values in (shapes, normals))
        mean = mean_shape(shapes, scaling=False)
        self._check_linked(labels, mean)

        folds = torch.from_numpy(assign_folds(labels.items, FOLDS, runtime.seed))
        unseen = min(len(labels), settings.calibration_scans) if folds.any() else 0
        uses = folds != torch.tensor([*(folds.unique().tolist() if unseen else []), -1])[:, None]
        scorers = self.fit_scorers(training, described, uses, runtime)

        def propose(row: int, scan: DescribedScan) -> tuple[Tensor, ...]:
            return tuple(find_candidates(scan, scorers[folds[row]](scan.everywhere), settings.tolerance / 2))

        proposals = runtime.cached("candidates", lambda: self.each_scan(training, propose, runtime, "Scoring", unseen))
        counts, misses = torch.full((2, max(1, unseen), len(mean)), torch.nan, dtype=torch.float64)
        for row, proposal in enumerate(proposals):
            counts[row], misses[row] = false_positives(Candidates(*proposal), described.points[row], settings.tolerance)
        noise = shrunk_mean(misses.square() / 3, (settings.tolerance / 4) ** 2)
        model = fit_search_model(shapes, normals, mean, noise)
        self.register_buffers(
            candidate_counts=candidates_to_keep(counts) * described.descriptors[..., 0].isfinite().any(0),
            shape_mean=mean,
            shape_covariance=model.shape.covariance,
            normals=model.normals,
            cones=model.cones,
            noise=noise,
            templates=median_template(described.descriptors).nan_to_num(),
            median_dissimilarity=torch.full_like(noise, torch.nan),
            radii=torch.full_like(noise, settings.tolerance),
        )
        partners = mirror_order(labels)
        two_sided = bool(((partners >= 0) & (partners != np.arange(len(partners)))).any())
        hands = "one" if two_sided else "both" if other_hand.any() else "either"
        self.metadata |= {"radius": radius, "hands": hands, "support": 0.8 * len(mean)}
        if calibrate and unseen:
            models = [fit_search_model(shapes[use], normals[use], mean, noise) for use in uses[:-1]]
            self._calibrate(training, proposals, [models[fold] for fold in folds[:unseen]], other_hand, runtime)
        if runtime.summary_writer is not None:
            scan = self.scan(labels.items[0], float(training.lengths[0]))
            log_score_maps(runtime.summary_writer, scan.surface, self.score(scan.everywhere), self.scheme.names)

    def _check_landmarks(self, labels: LabelSet) -> None:
        if not 3 <= labels.placed.sum(1).max() <= len(labels.scheme) <= MOST_LANDMARKS:
            raise InputError(
                f"{labels.title}: the method {self.method} needs 3 to {MOST_LANDMARKS} landmarks on a scan, and there "
                f"are {labels.placed.sum(1).max()} of {len(labels.scheme)}. Leave out --method to use the default."
            )

    def _check_linked(self, labels: LabelSet, mean: Tensor) -> None:
        if loose := [name for name, point in zip(labels.scheme.names, mean, strict=True) if point.isnan().any()]:
            raise InputError(
                f"{labels.title}: no scan has {', '.join(loose[:5])} together with three of the other landmarks, so "
                "no shape model can place them. Remove them, or transfer from each source in a run of its own."
            )

    def _calibrate(
        self, training: TrainingScans, proposals: list, models: list[SearchModel], other_hand: Tensor, runtime: Runtime
    ) -> None:
        """Search scans that neither scorer nor shape model has seen, and compare with their labels as given."""

        def trial(row: int, scan: DescribedScan) -> tuple[Tensor, Tensor, Tensor]:
            labels = scan.local(training.labels.points[row]).double()
            candidates, model = move_data_to_device((Candidates(*proposals[row]), models[row]), self.device)
            known = torch.zeros_like(self.candidate_counts, dtype=torch.bool)
            solution = place(scan.surface, candidates.first(self.candidate_counts), known, model, bool(other_hand[row]))
            if solution is None:
                return labels * torch.nan, labels, labels[:, 0] * torch.nan
            return (
                solution.points.where(solution.found[:, None], torch.nan),
                labels,
                self._dissimilarity(scan, solution),
            )

        trials = runtime.cached(
            "trials", lambda: self.each_scan(training, trial, runtime, "Calibrating", len(proposals))
        )
        found, labels, dissimilarity = map(torch.stack, zip(*trials, strict=True))
        found, labels = (
            torch.where(other_hand[: len(proposals)], mirrored(points), points) for points in (found, labels)
        )
        self.median_dissimilarity = dissimilarity.nanmedian(0).values
        distances = (found - labels).norm(dim=-1) / radius_inflation(dissimilarity, self.median_dissimilarity)
        share = own_error_share(found, labels, GaussianShape.fit(labels, self.shape_mean))
        self.radii = found_radii(distances, share, self.settings.tolerance)
        self.metadata["support"] = max(float(found[..., 0].isfinite().sum(1).median()), len(share) / 2)

    def _dissimilarity(self, scan: DescribedScan, solution: Solution) -> Tensor:
        """(L,) one less the correlation of each chosen candidate with its template; NaN where there is none."""
        return 1 - (self.describe_points(scan, solution.candidates)[2] * self.templates).sum(1).double()

    def locate(self, target: LabelSet, runtime: Runtime) -> Estimate:
        labels = target.in_scheme(self.scheme)

        def visit(row: int) -> dict[str, Any]:
            return self._locate_one(labels.items[row], labels.points[row], labels.status[row] == Status.ABSENT)

        results = self.each_item(labels, visit, runtime, "Searching")
        points, radius90, chosen = (np.array([one[key] for one in results]) for key in ("points", "radius90", "chosen"))
        found = np.isfinite(chosen[..., 0])
        return Estimate(
            self.scheme,
            np.where(labels.placed[..., None], labels.points, points),
            radius90,
            flags={row: one["flag"] for row, one in enumerate(results) if one["flag"]},
            statistics={
                "combinations": float(np.mean([one["combinations"] for one in results])),
                "support": float(found.sum(1).mean()),
                "inferred_points": int((~found & np.isfinite(radius90)).sum()),
                "candidates_kept": dict(zip(self.scheme.names, self.candidate_counts.tolist(), strict=True)),
                "radius": self.metadata["radius"] * self.metadata["size"],
                "size": self.metadata["size"],
            },
            stages={"candidates": chosen},
        )

    def _lengths_to_try(self, item: Item, given: NDArray[np.float64]) -> list[float]:
        """The object's size if the scan has other units than the sources, or any scale, or their very units."""
        ratio = np.array(self.store.extent(cast(Path, item.media)) / self.metadata["extent"])
        guesses = [
            *self.lengths(given[None]),
            *(self.metadata["size"] * unit for unit in (power_of_ten(ratio), ratio, 1)),
        ]
        lengths: list[float] = []
        for guess in guesses:
            if 0.1 < guess / (self.metadata["size"] * ratio) < 10 and all(
                abs(np.log(guess / n)) > 0.1 for n in lengths
            ):
                lengths.append(float(guess))
        return lengths

    def _locate_one(self, item: Item, given: NDArray[np.float64], absent: NDArray[np.bool_]) -> dict[str, Any]:
        """Search at the likeliest size and hand, and try others only while the support is too small to trust."""
        model = SearchModel(GaussianShape(self.shape_mean, self.shape_covariance), self.normals, self.cones, self.noise)
        known = torch.from_numpy(np.isfinite(given[:, 0])).to(self.device)
        counts = self.candidate_counts.masked_fill(torch.from_numpy(absent).to(self.device), 0).masked_fill(known, 1)
        needed = ENOUGH_SUPPORT * self.metadata["support"] * (1 - absent.mean())
        first, combinations = None, 0
        try:
            lengths = self._lengths_to_try(item, given)
        except InputError as error:
            return _nothing(len(given), str(error))
        for length in lengths:
            scan = self.scan(item, length, keep=self.shares_store)
            candidates = find_candidates(scan, self.score(scan.everywhere), self.settings.tolerance / 2).first(counts)
            places = scan.local(given)[known]
            candidates.points[known, 0], candidates.mask[known, 0] = places, True
            candidates.normals[known, 0] = scan.surface.normals[scan.surface.neighbours.nearest(places)[1]]
            hands = (False,) if self.metadata["hands"] == "one" else (False, True)
            solutions = [found for hand in hands if (found := place(scan.surface, candidates, known, model, hand))]
            combinations += sum(solution.combinations for solution in solutions)
            if solutions:
                # The sources' own hand wins a tie in support, unless they have both.
                best = max(solutions, key=lambda one: one.rank if self.metadata["hands"] == "both" else one.rank[:1])
                if best.found.sum() >= needed:
                    return self._report(scan, best, combinations, "")
                first = first or (scan, best)
        if first:
            flag = (
                f"Only {int(first[1].found.sum())} of {len(given)} landmarks were found; the scan may show too little."
            )
            return self._report(*first, combinations, flag)
        return _nothing(len(given), "No three landmarks were found; the scan may show another object.")

    def _report(self, scan: DescribedScan, solution: Solution, combinations: int, flag: str) -> dict[str, Any]:
        """Give each point its radius. An inferred one's is wider than the found ones', since nothing confirms it."""
        found = self.radii * radius_inflation(self._dissimilarity(scan, solution), self.median_dissimilarity)
        inferred = (SIGMAS_IN_RADIUS90[3] * solution.variance.sqrt()).hypot(self.radii)
        inferred = inferred.clamp(min=INFERRED_WIDENING * found.clamp(min=found[solution.found].quantile(0.5)))
        radii = torch.where(solution.found, found, inferred)
        return {
            "points": torch.from_numpy(scan.world(solution.points)),
            "radius90": (radii.clamp(min=1) if flag else radii) * scan.length,
            "chosen": torch.from_numpy(scan.world(solution.candidates)),
            "combinations": combinations,
            "flag": flag,
        }


def _nothing(landmarks: int, flag: str) -> dict[str, Any]:
    unknown = torch.full((landmarks, 3), torch.nan, dtype=torch.float64)
    return {"points": unknown, "radius90": unknown[:, 0], "chosen": unknown, "combinations": 0, "flag": flag}


class TemplateLocator(SrilfLocator):
    """Scores a vertex by its descriptor's correlation with the landmark's median template (eq. 4)."""

    method = "template"
    corrects_by_default = True

    def fit_scorers(
        self, training: TrainingScans, described: LabelDescriptors, uses: Tensor, runtime: Runtime
    ) -> list[Scorer]:
        templates = [median_template(described.descriptors[use]).nan_to_num() for use in uses]
        return [lambda descriptors, own=own: _correlations(descriptors, own) for own in templates]  # type: ignore[misc]

    def score(self, descriptors: Tensor) -> Tensor:
        return _correlations(descriptors, self.templates)


def _correlations(descriptors: Tensor, templates: Tensor) -> Tensor:
    return torch.cat([block.float() @ templates.T.to(block.device) for block in descriptors.split(1024)])


class SvrLocator(SrilfLocator):
    """Scores a vertex by its distance from the landmark, as a nu-SVR predicts it from the descriptor (section IV-C)."""

    method = "svr"
    corrects_by_default = False

    def fit_scorers(
        self, training: TrainingScans, described: LabelDescriptors, uses: Tensor, runtime: Runtime
    ) -> list[Scorer]:
        settings = self.settings

        def sample(row: int, scan: DescribedScan) -> tuple[Tensor, Tensor]:
            labels = described.points[row].to(self.device)
            distance, index = scan.surface.neighbours.k_nearest(labels.nan_to_num(), SVR_VERTICES)
            distance = (distance / settings.svr_reach).masked_fill(labels[:, :1].isnan(), torch.inf)
            return scan.at(index).half(), distance

        def train() -> list[tuple[Tensor, ...]]:
            descriptors, distances = zip(*self.each_scan(training, sample, runtime, "Sampling"), strict=True)
            owner = torch.arange(len(distances)).repeat_interleave(torch.tensor([d.shape[1] for d in distances]))
            targets, order = torch.cat(distances, 1).sort(stable=True)
            order = order[:, : max(1, int((targets <= 1).sum(1).max()))]
            targets = targets[:, : order.shape[1]]
            features = torch.cat(descriptors, 1)[torch.arange(len(order))[:, None], order].float()
            near = (targets <= 1)[:, None]
            centre = near.float() @ features / near.sum(-1, keepdim=True).clamp(min=1)
            gamma = settings.sharpness / (1 - centre.square().sum((1, 2))).clamp(min=1e-3)
            mask = near & uses[:, owner[order]].transpose(0, 1)
            svr = NuSvr(features, targets.clamp(max=1), mask, gamma, settings.nu, settings.penalty)
            steps = DataLoader(range(MOST_SVR_STEPS), batch_size=None)  # type: ignore[arg-type,var-annotated]
            runtime.fit(svr, steps, "Fitting the SVR", max_epochs=1, log_every_n_steps=1, use_distributed_sampler=False)
            return [tuple(solution) for solution in svr.solutions()]

        solutions = runtime.cached("svr", train)
        self.register_buffers(
            **{f"svr_{name}": value for name, value in zip(Regressors._fields, solutions[-1], strict=True)}
        )
        return [lambda descriptors, own=own: _nearness(descriptors, own) for own in solutions]  # type: ignore[misc]

    def score(self, descriptors: Tensor) -> Tensor:
        return _nearness(descriptors, [getattr(self, f"svr_{name}") for name in Regressors._fields])


def _nearness(descriptors: Tensor, regressors: Sequence[Tensor]) -> Tensor:
    return -Regressors(*(part.to(descriptors.device) for part in regressors))(descriptors)
