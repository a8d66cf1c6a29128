"""The default method on photos: votes or a network, fused with a shape model and the labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import compress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from facekit.errors import InputError
from facekit.judge.prediction import ErrorPrior, Prediction
from facekit.labels import LabelSet, Scheme
from facekit.labels.folds import assign_folds, related_groups
from facekit.labels.found import NOT_FOUND
from facekit.labels.symmetry import mirror_order
from facekit.locator.results import Estimate
from facekit.locator.runtime import Runtime
from facekit.ops.procrustes import Similarity
from facekit.photos.faces import fingerprints
from facekit.photos.framing import joined, put, take
from facekit.photos.heatmap.aligned import extended, held_out, into_frames
from facekit.photos.heatmap.fusion import Fusion, UnmeasuredFusion
from facekit.photos.heatmap.inference import NetworkOutput
from facekit.photos.heatmap.measuring import MeasuredModel
from facekit.photos.heatmap.starts import OUTLYING
from facekit.photos.heatmap.tensorboard import log_faces
from facekit.photos.heatmap.warnings import ENOUGH_TO_CALIBRATE, model_warnings
from facekit.photos.network_detector import BLIND, NetworkDetector
from facekit.photos.pyramid import search_photos
from facekit.shape.calibration import HeldOut
from facekit.shape.groups import numbered
from facekit.shape.joint_errors import patterns

MOST_MAPPED = 2000  # objects of the target on which landmarks outside the model are measured
OUTLIER_RADIUS = 0.5  # the least radius90 on an object that is out of distribution, in the frame
LEAST_TO_MAP = 10  # objects that a landmark outside the model needs before it steers the others
TRUNK_ALLOWANCE = 1.07  # errors on new photos over those of one of a network's several heads, whose trunk saw the photo
# On photos that are harder than the sources, errors outgrow the stated deviation by this power, plus so much over the
# number of held-out objects: a model from a few is the more overconfident away from them.
WIDENING, WIDENING_OF_FEW = 0.25, 4.0
RADIUS = 0.55  # of an object in the frame
CONTRADICTS = 0.12  # the distance in the frame between labels and estimate from which it starts again
AS_SURE = 1.25  # what it finds from the labels stands unless its deviation is this many times greater
UNRECOGNISED = "the object is not recognised, so only shape judged its labels"
OUT_OF_DISTRIBUTION = "the object is unlike those of the sources"


class HeatmapLocator(MeasuredModel):
    """Fits the fusion to the held-out predictions for each job."""

    method = "heatmap"

    def learn(self, sources: Sequence[LabelSet], runtime: Runtime, target: LabelSet | None = None) -> None:
        self.learn_from(_teaching(sources, target), runtime)

    def learn_to_judge(self, sources: Sequence[LabelSet], runtime: Runtime, data: LabelSet | None, moves: bool) -> None:
        sets = _teaching(sources, data)
        items = [item for labels in sets for item in labels.select(labels.placed.any(1)).items]
        if len(sets) > len(sources) and (len(items) < 3 or not related_groups(items).any()):
            raise InputError(
                f"{sets[-1].title}: judging labels takes at least 3 labelled objects, from 2 or more photos and "
                f"subjects; there are {len(items)}. Add a labelled set with --source."
            )
        self.learn_from(sets, runtime, fingerprints(sets[-1]) if len(sets) > len(sources) else (), moves)

    def held_out(self, estimator: str) -> HeldOut:
        points, covariance, labels, folds = (
            self.get_buffer(f"{estimator}_held_{name}") for name in HeldOut._fields[:4]
        )
        return held_out(points, covariance, labels, folds, self.mirror)

    def find(self, photos: LabelSet, runtime: Runtime) -> tuple[NDArray[np.intp], Estimate]:
        if not self.has_finder:
            return self._find_by_network(photos, runtime)
        estimator, found = next(iter(self.estimators)), self.search(photos, runtime)
        rows = np.repeat(np.arange(len(photos)), [len(poses.scores) for poses in found])
        objects = photos.select(rows, [replace(photos.items[row], id=str(number)) for number, row in enumerate(rows)])
        if not len(rows):
            return rows, Estimate.of_nothing(self.scheme)
        start = joined([poses.frames for poses in found]), torch.ones(len(rows), dtype=torch.bool)
        output = self.run(estimator, objects, start, runtime, "Locating")
        kept = output.deviation.isfinite().nonzero()[:, 0].numpy()
        return rows[kept], self._fused(estimator, objects, output, runtime).select(kept)

    def locate(self, target: LabelSet, runtime: Runtime) -> Estimate:
        """On a photo with no box, the object is the one nearest to the known points, or else the most prominent."""
        estimator, (frames, posed, bare) = next(iter(self.estimators)), self.start_frames(target, trusted=True)
        rows = (bare & self.has_finder).nonzero()[:, 0].tolist()
        for row, (found, _) in zip(rows, self.search(target.select(rows), runtime) if rows else (), strict=True):
            if len(found.scale):
                nearest = found(torch.from_numpy(target.points[row])).norm(dim=-1).nansum(1).argmin()
                put(frames, row, take(found, nearest))
                posed[row] = True
        output = self.run(estimator, target, (frames, posed), runtime, "Locating")
        estimate, seen = self._fused(estimator, target, output, runtime), posed & output.deviation.isfinite()
        lost = [row for row in rows if not (seen[row] or target.items[row].box or target.placed[row].any())]
        estimate.points[lost] = estimate.radius90[lost] = np.nan
        return replace(estimate, flags={**estimate.flags, **dict.fromkeys(lost, NOT_FOUND)})

    def _find_by_network(self, photos: LabelSet, runtime: Runtime) -> tuple[NDArray[np.intp], Estimate]:
        starts, deviation = self.starts("network"), self.estimators["network"]["median_deviation"]
        detector = cache(lambda device: NetworkDetector(starts(device).predictor, deviation, OUTLYING))

        def locate(objects: LabelSet, rough: Tensor) -> Estimate:
            output = self.run("network", objects, self.reference.frames_from_points(rough), runtime, "Locating")
            return self._fused("network", objects, output, runtime)

        if detector(self.device).blind:
            rows, estimate = super().find(photos, runtime)
            return rows, replace(estimate, warnings=(*estimate.warnings, BLIND))
        return search_photos(self, detector, locate, photos, runtime, runtime.network_precision)

    def _fused(self, estimator: str, target: LabelSet, output: NetworkOutput, runtime: Runtime) -> Estimate:
        record, counts = self.estimators[estimator], dict(zip(target.scheme.names, target.placed.sum(0), strict=True))
        new = tuple(name for name, count in counts.items() if name not in self.scheme.index and count >= LEAST_TO_MAP)
        faces, held, mirror = self._in_frames(estimator, target, output, new, runtime.seed)
        outlying, kind = self._out_of_distribution(estimator, output), Fusion if held.folds.any() else UnmeasuredFusion
        if new:
            held = held.joined(faces.select((~outlying).nonzero()[:MOST_MAPPED, 0]))
        fusion = kind.fit(held.with_mirror_images(mirror))
        known = faces.labels[..., 0].isfinite()
        discount, factor = fusion.calibration(next(patterns(known))[1], every_fold=estimator == "votes")
        points, radii = fusion.solve(faces._replace(folds=torch.full_like(faces.folds, -1)), discount=discount)
        power = WIDENING + WIDENING_OF_FEW / max(len(record["held_photos"]), ENOUGH_TO_CALIBRATE)
        radii *= factor * (output.deviation[:, None] / record["median_deviation"]).clamp(1, OUTLYING) ** power
        if estimator == "network" and record["heads"] > 1:
            # Known points show how hard an object is, unless the network has learnt from them.
            radii[(self.folds_of(estimator, fingerprints(target)) >= 0) | ~known.any(1)] *= TRUNK_ALLOWANCE
        radii[outlying] = radii[outlying].clamp(min=OUTLIER_RADIUS)
        log_faces(runtime.summary_writer, target, output.frames, faces.points, points)
        count, to_photo = len(self.scheme), output.frames.inverse()
        return Estimate(
            self.scheme,
            to_photo(points)[:, :count].numpy(),
            (radii * to_photo.scale[:, None])[:, :count].numpy(),
            (output.hidden > 0.5).numpy(),
            {"network": output.points.numpy()},
            flags=dict.fromkeys(outlying.nonzero()[:, 0].tolist(), OUT_OF_DISTRIBUTION),
            warnings=model_warnings(self.scheme, self.held_out(estimator), record, radii=True),
            statistics={"held_out_error": round(record["error"], 2)} if record.get("error") else {},
        )

    def predict(self, data: LabelSet, runtime: Runtime) -> Prediction:
        digests = fingerprints(data)
        estimator = self._impartial_estimator(data, digests)
        output = self._run_with_restart(estimator, data, runtime, digests)
        new = tuple(name for name in compress(data.scheme.names, data.placed.any(0)) if name not in self.scheme.index)
        faces, held, mirror = self._in_frames(estimator, data, output, new, runtime.seed)
        index = Scheme((*self.scheme.names, *new)).index
        columns = torch.tensor([index.get(name, 0) for name in data.scheme.names])
        points, covariance, prior = faces.points, faces.covariance, None

        # What the model's other objects teach about its errors is applied first, and bounds the noise from above.
        others = torch.from_numpy(~np.isin(self.estimators[estimator]["held_photos"], digests))
        if held.folds[others].unique().numel() > 1:
            fusion = Fusion.fit(held.select(others).with_mirror_images(mirror))
            points, roots = fusion.predict(faces._replace(folds=torch.full_like(faces.folds, -1)))
            covariance, both = roots @ roots, (2 * columns[:, None] + torch.arange(2)).flatten()
            shared = fusion.held_out.labels[:, columns, 0].isfinite().any(0)
            prior = ErrorPrior(fusion.typical_errors(roots)[both][:, both] / RADIUS**2, shared)

        outlying = self._out_of_distribution(estimator, output)
        seen = ~outlying[:, None] & torch.from_numpy(data.placed.any(0))
        rotation, scale, shift = output.frames.inverse()
        return Prediction(
            points[:, columns].where(seen[..., None], torch.nan) / RADIUS,
            covariance[:, columns] / RADIUS**2,
            Similarity(rotation, scale * RADIUS, shift),
            calibrated=False,
            media=numbered(digests),
            features=faces.features / RADIUS,
            prior=prior,
            flags=dict.fromkeys(outlying.nonzero()[:, 0].tolist(), UNRECOGNISED),
            warnings=model_warnings(self.scheme, self.held_out(estimator), self.estimators[estimator], radii=False),
        )

    def _impartial_estimator(self, data: LabelSet, digests: list[str]) -> str:
        """The most accurate one that has, for each photo, a head that never learnt from it."""
        for name, record in self.estimators.items():
            folds = self.folds_of(name, digests)
            if (folds < (record["heads"] if record.get("measured_on", 1) else 0)).all():
                return name
        raise InputError(
            f"The model has learnt from one photo or subject alone, which {data.title} has too. Leave out --model."
        )

    def _out_of_distribution(self, estimator: str, output: NetworkOutput) -> Tensor:
        return output.deviation > OUTLYING * self.estimators[estimator]["median_deviation"]

    def _run_with_restart(self, estimator: str, data: LabelSet, runtime: Runtime, digests: list[str]) -> NetworkOutput:
        """Start from each box. Where that contradicts the labels, start from them too: the pose may be a rare one."""
        output = self.run(estimator, data, self.start_frames(data, trusted=False)[:2], runtime, "Checking", digests)
        labels = torch.from_numpy(data.in_scheme(self.scheme).points)
        distance = (labels - output.points).norm(dim=-1).nanmedian(1).values
        if len(rows := (distance * output.scale > CONTRADICTS).nonzero()[:, 0]):
            some, photos = data.select(rows), [digests[row] for row in rows.tolist()]
            start = self.start_frames(some, trusted=True)[:2]
            again = self.run(estimator, some, start, runtime, "Checking again", photos)
            closer = (labels[rows] - again.points).norm(dim=-1).nanmedian(1).values < distance[rows] / 2
            better = closer & (again.deviation < AS_SURE * output.deviation[rows])
            output.put(rows[better], again.select(better))
        return output

    def _in_frames(
        self, estimator: str, labels: LabelSet, output: NetworkOutput, new: tuple[str, ...], seed: int
    ) -> tuple[HeldOut, HeldOut, Tensor]:
        """The set's objects and the held-out ones over the learnt and the `new` landmarks, and the mirror."""
        scheme, held = Scheme((*self.scheme.names, *new)), self.held_out(estimator)
        folds = torch.from_numpy(assign_folds(labels.items, max(int(held.folds.max()) + 1, 2), seed))
        clicks = output.frames(torch.from_numpy(labels.in_scheme(scheme).points))
        faces = held_out(*into_frames(output), clicks, folds, self.mirror)
        if not new:
            return faces, held, self.mirror
        typical = faces.labels[:, len(self.scheme) :].nanmedian(0).values
        order = mirror_order(labels)
        partners = [labels.scheme.names[i] if (i := order[labels.scheme.index[name]]) >= 0 else None for name in new]
        mirror = torch.cat([self.mirror, torch.tensor([scheme.index[n] if n in new else -1 for n in partners])])
        return extended(faces, typical, self.reference_shape), extended(held, typical, self.reference_shape), mirror


def _teaching(sources: Sequence[LabelSet], own: LabelSet | None) -> list[LabelSet]:
    """The sources, and last the job's own set if it has labels."""
    return [*sources, own] if own is not None and own.placed.any() else [*sources]
