"""Learning as a whole, and measuring what was learnt on objects that it has not seen."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from facekit.io.media.photos import read_photo
from facekit.labels import LabelSet, Visibility
from facekit.labels.folds import assign_folds
from facekit.labels.symmetry import mirror_order_of_bending
from facekit.locator.runtime import Runtime
from facekit.photos.faces import merge_faces
from facekit.photos.framing import choose, learn_reference_shape
from facekit.photos.heatmap import patches
from facekit.photos.heatmap.aligned import into_frames
from facekit.photos.heatmap.inference import NetworkOutput
from facekit.photos.heatmap.learning import BESIDE_A_NETWORK, HeatmapLearner
from facekit.photos.heatmap.source_views import Sources
from facekit.photos.heatmap.training import MOST_WITHHELD
from facekit.photos.photo_batches import photo_batches, read_photos

HELD_OUT = {"votes": 150, "network": 800}  # the most objects on which each is measured
WITHHELD = 0.1  # the share of the objects that a network of one head does not see
FOR_PATCHES = 100  # the objects that choose the gains
ONE_VIEW_FROM = 300  # objects to judge
LEAST_GAIN = 0.005  # the share of the error that a level of patches must remove
UNMEASURED_GAIN = 16.0
FAR = 0.15  # in the frame: a larger error counts as this


class MeasuredModel(HeatmapLearner):
    """Keeps each estimator's predictions for objects that it did not learn from, beside their labels."""

    def learn_from(
        self, sets: Sequence[LabelSet], runtime: Runtime, judged: Sequence[str] = (), moves: bool = False
    ) -> None:
        """Learn from the sets.

        Args:
            judged: The `fingerprints` of photos that the model is to judge, so that some head must not see each.
            moves: Their labels may be moved, for which the votes alone are not enough if a network can be had.
        """
        sources = self._sources(sets, runtime.seed)
        free = torch.from_numpy(~np.isin(sources.digests, judged)).nonzero()[:, 0]
        counts = (np.median(sources.labels.placed[rows].sum(0)) for rows in (free.numpy(), slice(None)))
        apart, in_all = (count >= self.settings.network_from for count in counts)
        large = bool(sources.folds.any()) and (apart or (in_all and moves))
        votes = {
            "heads": int(sources.folds.max()) + 1,
            "views": 1 if large or len(judged) >= ONE_VIEW_FROM else 2,
            "fold_of_photo": dict(zip(sources.digests, sources.folds.tolist(), strict=True)),
        }
        self.metadata["estimators"] = {"votes": votes}
        self.learn_finder(sources, runtime)
        self.learn_votes(sources, BESIDE_A_NETWORK if large else len(sources.folds), runtime)
        self.learn_patches(sources, runtime)
        rows = sources.sample(BESIDE_A_NETWORK if large else HELD_OUT["votes"])
        self._measure("votes", sources, rows, sources.folds[rows], runtime)
        if large and apart:
            self._add_network(sources, free, runtime)
        elif large:
            self._add_network_of_halves(sources, runtime)
        self.metadata["estimators"] = dict(sorted(self.estimators.items(), key=lambda pair: pair[1]["error"]))

    def _sources(self, sets: Sequence[LabelSet], seed: int) -> Sources:
        """The objects of all sets as one set, with swapped sides put right."""
        labels, digests = merge_faces(sets)
        mirror = torch.from_numpy(mirror_order_of_bending(labels))
        reference = learn_reference_shape(labels, mirror)
        self.scheme = labels.scheme
        self.register_buffers(reference_shape=reference.points, reference_box=reference.box, mirror=mirror)
        points = reference.unswapped(torch.from_numpy(labels.points), mirror)[0]
        flags = np.maximum(labels.visibility, Visibility.HIDDEN)
        labels = LabelSet.build(labels.scheme, labels.items, points.numpy(), flags)
        fitted, spanned = reference.frames_from_points(points)
        folds = torch.from_numpy(assign_folds(labels.items, self.settings.folds, seed))
        return Sources(labels, digests, choose(spanned, fitted, reference.frames_from_boxes(labels)), folds, seed)

    def _add_network(self, sources: Sources, free: Tensor, runtime: Runtime) -> None:
        """Its fold 0 is withheld. The photos of fold 1 have taught its only head."""
        shares = round(max(1 / WITHHELD, len(free) / MOST_WITHHELD))
        parts = torch.from_numpy(assign_folds(sources.labels.select(free).items, shares, runtime.seed))
        if not parts.any():
            return
        withheld = parts == parts.max()  # the first parts hold the largest groups
        self.learn_network(sources, free, ~withheld[None], runtime)
        pairs = zip(free.tolist(), withheld.tolist(), strict=True)
        self.estimators["network"] = {
            "heads": 1,
            "fold_of_photo": {sources.digests[row]: 1 - out for row, out in pairs},
        }
        # The learnt objects add what few withheld ones cannot show: how the errors of many landmarks go together.
        order = sources.sample(len(sources.folds))
        learnt = order[torch.isin(order, free[~withheld])][: HELD_OUT["network"] - MOST_WITHHELD]
        folds = torch.cat([torch.zeros_like(free[withheld]), 1 + torch.arange(len(learnt)) % 2])
        self._measure("network", sources, torch.cat([free[withheld], learnt]), folds, runtime)

    def _add_network_of_halves(self, sources: Sources, runtime: Runtime) -> None:
        """Each of its two heads learns from one half of the photos, and judges the other."""
        folds = torch.from_numpy(assign_folds(sources.labels.items, 2, runtime.seed))
        self.learn_network(sources, torch.arange(len(folds)), folds != torch.arange(2)[:, None], runtime)
        self.estimators["network"] = {
            "heads": 2,
            "fold_of_photo": dict(zip(sources.digests, folds.tolist(), strict=True)),
        }
        rows = sources.sample(HELD_OUT["network"] // 2)
        self._measure("network", sources, rows, folds[rows], runtime)

    def _measure(self, estimator: str, sources: Sources, rows: Tensor, folds: Tensor, runtime: Runtime) -> None:
        labels, digests = sources.labels.select(rows), [sources.digests[row] for row in rows.tolist()]
        record, clicks, description = self.estimators[estimator], sources.points[rows], f"Measuring the {estimator}"
        unseen = (self.folds_of(estimator, digests) < record["heads"]) & bool(sources.folds.any())

        def measured() -> tuple[tuple[Tensor, ...], list[float]]:
            start = self.start_frames(labels, trusted=estimator == "network")[:2]
            output = self.run(estimator, labels, start, runtime, description, digests)
            if not unseen.any():
                return tuple(output), [UNMEASURED_GAIN] * len(self.exemplars)
            fit = partial(self._fit_level, labels, digests, output, unseen.nonzero()[:FOR_PATCHES, 0], runtime)
            return tuple(output), [fit(level) for level in range(len(self.exemplars))]

        values, gains = runtime.cached(f"held-{estimator}", measured)
        output = NetworkOutput(*values)
        (points, covariance), clicks = into_frames(output), output.frames(clicks)
        errors, sizes = (points - clicks).norm(dim=-1), self.reference_shape.amax(0) - self.reference_shape.amin(0)
        if unseen.any() and not unseen.all():
            understated = errors[unseen].nanmedian() / errors[~unseen].nanmedian()
            points = torch.where(unseen[:, None, None] | clicks.isnan(), points, clicks.lerp(points, understated))
        held = {"points": points.float(), "covariance": covariance.float(), "labels": clicks.float(), "folds": folds}
        self.register_buffers(**{f"{estimator}_held_{name}": value for name, value in held.items()})
        error = 100 * float(errors[unseen].nanmean(1).median() / sizes.mean().clamp(min=0.5)) if unseen.any() else None
        record |= {"gains": gains, "held_photos": digests, "error": error, "measured_on": int(unseen.sum())}
        record["median_deviation"] = float(output.deviation[unseen if unseen.any() else ...].median())

    def _fit_level(
        self, labels: LabelSet, digests: list[str], output: NetworkOutput, rows: Tensor, runtime: Runtime, level: int
    ) -> float:
        """The gain under which one level of patches brings the `rows` closest to their labels. It moves `output`."""
        matched, clicks = self.matcher(digests), torch.from_numpy(labels.points)

        def step(some: Tensor) -> Tensor:
            own = output.select(some)
            axes, fits = matched(read_photos(labels.items, some, read_photo), some, own, level)
            return torch.stack([patches.moved(own.points, axes, fits, gain) for gain in patches.GAINS], 1)

        def moved(some: Tensor) -> Tensor:
            return torch.cat(runtime.map(self, step, photo_batches(labels.items, 8, some), "Matching", threads=True))

        tried = moved(rows)
        errors = (tried - clicks[rows, None]).norm(dim=-1) * output.scale[rows, None, None]
        errors = errors.clamp(max=FAR).nanmean((0, 2))
        best = int(errors.argmin()) if errors.min() < (1 - LEAST_GAIN) * errors[0] else 0
        output.points[rows] = tried[:, best]
        if best and len(rest := torch.from_numpy(np.setdiff1d(np.arange(len(labels)), rows))):
            output.points[rest] = moved(rest)[:, best]
        return patches.GAINS[best]
