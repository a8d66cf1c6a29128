"""The default method on photos: the heatmap network, fused with a shape model and the labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import compress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from facekit.judge.prediction import ErrorPrior, Prediction
from facekit.labels import LabelSet, Scheme
from facekit.labels.folds import assign_folds
from facekit.labels.symmetry import mirror_order
from facekit.locator.results import Estimate
from facekit.locator.runtime import Runtime
from facekit.ops.procrustes import Similarity
from facekit.photos.faces import fingerprints
from facekit.photos.heatmap.aligned import extended, held_out, into_frames
from facekit.photos.heatmap.fusion import Fusion
from facekit.photos.heatmap.inference import MultiViewPredictor, NetworkOutput
from facekit.photos.heatmap.learning import HeatmapNetwork
from facekit.photos.heatmap.tensorboard import log_faces
from facekit.photos.network_detector import BLIND, NetworkDetector
from facekit.photos.pyramid import search_photos
from facekit.shape.calibration import HeldOut
from facekit.shape.covariances import trace
from facekit.shape.groups import numbered
from facekit.shape.joint_errors import patterns

MOST_HELD_OUT, FEWEST_HELD_OUT = 2000, 500  # a short training measures fewer faces, in step with its effort
OUTLIER_FROM = 3.0  # a face is out of distribution from this many medians of the held-out faces' deviations
OUTLIER_RADIUS = 0.5  # the least radius90 on such a face, in the frame
LEAST_TO_MAP = 10  # faces that a landmark outside the model needs before it steers the others
TRUNK_ALLOWANCE = 1.07  # errors on new photos over those of an out-of-fold head, whose trunk has seen the photo
SAME_POINT = 0.6  # two names are one point if they lie within this share of a typical error
RADIUS = 0.55  # of a face in the frame
CONTRADICTS = 0.12  # the distance in the frame between labels and network from which it starts again
AS_SURE = 1.25  # what it finds from the labels stands unless its deviation is this many times greater
UNRECOGNISED = "the network does not recognise the object, so only shape judged its labels"
OUT_OF_DISTRIBUTION = "the object is unlike those of the sources"


class HeatmapLocator(HeatmapNetwork):
    """Keeps the out-of-fold predictions for the faces that it learnt from, and fits the fusion to them for each job."""

    method = "heatmap"
    held_points: Tensor
    held_covariance: Tensor
    held_labels: Tensor
    held_folds: Tensor

    def learn(self, sources: Sequence[LabelSet], runtime: Runtime, target: LabelSet | None = None) -> None:
        faces = self.learn_network(
            [*sources, *([target] if target is not None and target.placed.any() else [])], runtime
        )
        # Faces with rare landmarks go first, so that no scheme is left without held-out faces.
        rarity = (faces.placed / np.maximum(faces.placed.sum(0), 1)).max(1)
        draws = np.random.default_rng(runtime.seed).random(len(faces)) / rarity
        most = max(round(MOST_HELD_OUT * min(self.settings.effort, 1)), FEWEST_HELD_OUT)
        faces = faces.select(np.sort(np.argsort(draws)[:most]))
        digests = fingerprints(faces)
        seen = runtime.cached(
            "held", lambda: tuple(self.run_network(faces, runtime, "Measuring", trusted=True, out_of_fold=digests))
        )
        folds = torch.tensor([self.metadata["fold_of_photo"][digest] for digest in digests])
        points, covariance, frames = into_frames(NetworkOutput(*seen), self.reference_shape)
        self.register_buffers(held_points=points.float(), held_covariance=covariance.float())
        self.register_buffers(held_labels=frames(torch.from_numpy(faces.points)).float(), held_folds=folds)
        self.metadata |= {"median_deviation": float(NetworkOutput(*seen).deviation.median()), "held_photos": digests}

    @property
    def held_out(self) -> HeldOut:
        return held_out(self.held_points, self.held_covariance, self.held_labels, self.held_folds, self.mirror)

    def find(self, photos: LabelSet, runtime: Runtime) -> tuple[NDArray[np.intp], Estimate]:
        shape, mirror, size = self.reference_shape, self.mirror, self.settings.size

        @cache
        def detector(device: torch.device) -> NetworkDetector:
            predictor = MultiViewPredictor(self.network.folded(), shape, mirror, size, device)
            return NetworkDetector(predictor, self.metadata["median_deviation"], OUTLIER_FROM)

        def locate(objects: LabelSet, starts: Tensor) -> Estimate:
            return self.locate(objects, runtime, LabelSet.build(self.scheme, objects.items, starts.numpy()))

        if detector(self.device).blind:
            rows, estimate = super().find(photos, runtime)
            return rows, replace(estimate, warnings=(*estimate.warnings, BLIND))
        return search_photos(self, detector, locate, photos, runtime, runtime.network_precision)

    def locate(self, target: LabelSet, runtime: Runtime, starts: LabelSet | None = None) -> Estimate:
        """`starts` has the same items, with rough points to look at first."""
        output = self.run_network(starts or target, runtime, "Locating", trusted=True)
        counts = dict(zip(target.scheme.names, target.placed.sum(0), strict=True))
        new = tuple(name for name, count in counts.items() if name not in self.scheme.index and count >= LEAST_TO_MAP)
        faces, held, frames, mirror = self._in_frames(target, output, new, runtime.seed)
        outlying = self._out_of_distribution(output)
        if new:
            held = held.joined(faces.select((~outlying).nonzero()[:MOST_HELD_OUT, 0]))
        fusion = Fusion.fit(held.with_mirror_images(mirror))
        points, radii = fusion.solve(faces._replace(folds=torch.full_like(faces.folds, -1)))
        known = faces.labels[..., 0].isfinite()
        radii *= fusion.calibration(next(patterns(known))[1])
        # Known points show how hard a face is, unless the network has learnt from them.
        learnt = torch.tensor([digest in self.metadata["fold_of_photo"] for digest in fingerprints(target)])
        radii[learnt | ~known.any(1)] *= TRUNK_ALLOWANCE
        radii[outlying] = radii[outlying].clamp(min=OUTLIER_RADIUS)
        log_faces(runtime.summary_writer, target, frames, faces.points, points)
        count, to_photo = len(self.scheme), frames.inverse()
        return Estimate(
            self.scheme,
            to_photo(points)[:, :count].numpy(),
            (radii * to_photo.scale[:, None])[:, :count].numpy(),
            (output.hidden > 0.5).numpy(),
            {"network": output.points.numpy()},
            flags=dict.fromkeys(outlying.nonzero()[:, 0].tolist(), OUT_OF_DISTRIBUTION),
            warnings=self._synonyms(),
        )

    def predict(self, data: LabelSet, runtime: Runtime) -> Prediction:
        digests = fingerprints(data)
        output = self._run_with_restart(data, runtime, digests)
        new = tuple(name for name in compress(data.scheme.names, data.placed.any(0)) if name not in self.scheme.index)
        faces, held, frames, mirror = self._in_frames(data, output, new, runtime.seed)
        index = Scheme((*self.scheme.names, *new)).index
        columns = torch.tensor([index.get(name, 0) for name in data.scheme.names])
        points, covariance, prior = faces.points, faces.covariance, None

        # What the model's other faces teach about its errors is applied first, and bounds the noise from above.
        others = torch.from_numpy(~np.isin(self.metadata["held_photos"], digests))
        if held.folds[others].unique().numel() > 1:
            fusion = Fusion.fit(held.select(others).with_mirror_images(mirror))
            points, roots = fusion.predict(faces._replace(folds=torch.full_like(faces.folds, -1)))
            covariance, both = roots @ roots, (2 * columns[:, None] + torch.arange(2)).flatten()
            shared = fusion.held_out.labels[:, columns, 0].isfinite().any(0)
            prior = ErrorPrior(fusion.typical_errors(roots)[both][:, both] / RADIUS**2, shared)

        outlying = self._out_of_distribution(output)
        seen = ~outlying[:, None] & torch.from_numpy(data.placed.any(0))
        rotation, scale, shift = frames.inverse()
        return Prediction(
            points[:, columns].where(seen[..., None], torch.nan) / RADIUS,
            covariance[:, columns] / RADIUS**2,
            Similarity(rotation, scale * RADIUS, shift),
            calibrated=False,
            media=numbered(digests),
            features=faces.features / RADIUS,
            prior=prior,
            flags=dict.fromkeys(outlying.nonzero()[:, 0].tolist(), UNRECOGNISED),
            warnings=self._synonyms(),
        )

    def _out_of_distribution(self, output: NetworkOutput) -> Tensor:
        return output.deviation > OUTLIER_FROM * self.metadata["median_deviation"]

    def _run_with_restart(self, data: LabelSet, runtime: Runtime, digests: list[str]) -> NetworkOutput:
        """Start from each box. Where that contradicts the labels, start from them too: the pose may be a rare one."""
        output = self.run_network(data, runtime, "Checking", trusted=False, out_of_fold=digests)
        labels = torch.from_numpy(data.in_scheme(self.scheme).points)
        distance = (labels - output.points).norm(dim=-1).nanmedian(1).values
        far = distance * into_frames(output, self.reference_shape)[2].scale > CONTRADICTS
        rows = (far & torch.tensor([bool(item.box) for item in data.items])).nonzero()[:, 0]
        if len(rows):
            photos = [digests[row] for row in rows.tolist()]
            again = self.run_network(data.select(rows), runtime, "Checking again", trusted=True, out_of_fold=photos)
            closer = (labels[rows] - again.points).norm(dim=-1).nanmedian(1).values < distance[rows] / 2
            better = closer & (again.deviation < AS_SURE * output.deviation[rows])
            for values, others in zip(output, again, strict=True):
                values[rows[better]] = others[better]
        return output

    def _in_frames(
        self, labels: LabelSet, output: NetworkOutput, new: tuple[str, ...], seed: int
    ) -> tuple[HeldOut, HeldOut, Similarity, Tensor]:
        """The set's faces and the held-out ones over the learnt and the `new` landmarks, its frames, and the mirror."""
        scheme = Scheme((*self.scheme.names, *new))
        folds = torch.from_numpy(assign_folds(labels.items, self.metadata["heads"], seed))
        points, covariance, frames = into_frames(output, self.reference_shape)
        clicks = frames(torch.from_numpy(labels.in_scheme(scheme).points))
        faces = held_out(points, covariance, clicks, folds, self.mirror)
        if not new:
            return faces, self.held_out, frames, self.mirror
        typical = faces.labels[:, len(self.scheme) :].nanmedian(0).values
        order = mirror_order(labels)
        partners = [labels.scheme.names[i] if (i := order[labels.scheme.index[name]]) >= 0 else None for name in new]
        mirror = torch.cat([self.mirror, torch.tensor([scheme.index[n] if n in new else -1 for n in partners])])
        return (
            extended(faces, typical, self.reference_shape),
            extended(self.held_out, typical, self.reference_shape),
            frames,
            mirror,
        )

    def _synonyms(self) -> tuple[str, ...]:
        """Report fixed points that no face has together, and that the network puts on one spot."""
        held = self.held_out.select(torch.arange(0, len(self.held_folds), len(self.held_folds) // 100 + 1))
        seen, names = self.held_labels[..., 0].isfinite().double(), self.scheme.names
        on_curves = self.scheme.tangent_neighbours()
        sliding = torch.tensor([name in on_curves for name in names])
        error = trace(held.covariance).sqrt().median(0).values
        gaps = torch.cdist(held.points, held.points).median(0).values / torch.minimum(error, error[:, None])
        gaps = gaps.masked_fill((seen.T @ seen > 0) | sliding | sliding[:, None], torch.inf)
        nearest = gaps.argmin(1).tolist()
        pairs = [
            f"{names[one]} and {names[other]}"
            for one, other in enumerate(nearest)
            if one < other and nearest[other] == one and gaps[one, other] < SAME_POINT
        ]
        return (f"Two names seem to mean one point: {'; '.join(pairs)}. Both are kept.",) if pairs else ()
