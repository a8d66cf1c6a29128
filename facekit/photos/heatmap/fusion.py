"""Weigh the network, a shape model and known points, by covariances measured on held-out predictions."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from facekit.ops.conditioning import condition
from facekit.photos.heatmap.aligned import nearby_covariance
from facekit.shape.calibration import CLIP, Calibration, HeldOut, typical_covariance
from facekit.shape.covariances import radius90, square_root
from facekit.shape.joint_errors import DEGREES_OF_FREEDOM, coloured, diagonal_blocks, matern_kernel, patterns

# The estimator has learnt the shapes too, so the shape model counts with a multiple of its covariance.
DISCOUNTS = (1000.0, 10.0, 2.5)
SMOOTH_SHAPES, ROOM = 10, 2  # in shapes: the weights of smooth deformations, and of the errors' own covariance
BORROW_REACH, SMOOTH_REACH = 0.3, 0.5  # in the frame
CALIBRATION_FACES = 150
COVERAGE_SCATTER = 0.1  # the deviation, between objects, of the share of their labels that the radii hold
UNMEASURED_SCALE = 0.3  # about what is measured from five objects
CHUNK_ENTRIES = 500_000


def _gram_blocks(rows: Tensor) -> Tensor:
    """(N, L, 2, 2) the diagonal blocks of `rows.mT @ rows`, for rows (N, R, 2 L)."""
    pairs = rows.mT.unflatten(1, (-1, 2))
    return pairs @ pairs.mT


class Fusion(Calibration):
    """What the network's measured errors say of the true shape."""

    def typical_errors(self, roots: Tensor) -> Tensor:
        """(2 L, 2 L) the errors' covariance on a typical one of the faces whose `roots` are given.

        At a landmark that the held-out faces lack, the network's stated covariance includes the noise of the labels
        that it learnt from, so that of the labelled landmarks close by stands in.
        """
        own, labelled = typical_covariance(roots), self.held_out.labels[..., 0].isfinite().any(0)
        borrowed = nearby_covariance(self.shape, self.shape[labelled], own[None, labelled])[0]
        near = matern_kernel(self.shape, self.shape[labelled], BORROW_REACH).amax(1) * ~labelled
        return coloured(self.joint(), square_root(own.lerp(borrowed, near[:, None, None]))[None])[0]

    def solve(self, faces: HeldOut, without: int = -1, discount: float = DISCOUNTS[0]) -> tuple[Tensor, Tensor]:
        """Take the faces' labels as exact, and return all points (N, L, 2) with an uncalibrated radius90 (N, L).

        The true shape x ~ N(mean, prior) is conditioned on the network's points y = x + error, and then on the known
        ones among its own coordinates. Of each posterior covariance, only the rows and blocks in use are formed.

        Args:
            without: A fold of the held-out faces to leave out.
        """
        landmarks, joint = len(self.shape), self.joint(without)
        mean, prior = self._shape_model(joint, without)
        prior *= discount
        points, roots = self.predict(faces)
        solved, radii = torch.empty_like(points), torch.empty_like(points[..., 0])
        for group, known in patterns(faces.labels[..., 0].isfinite()):
            seen = known.repeat_interleave(2)
            for rows in group.split(max(1, CHUNK_ENTRIES // joint.numel())):
                predicted, labels = (part[rows].flatten(1)[:, None] for part in (points, faces.labels))
                by_network = condition(coloured(joint, roots[rows]).add_(prior), prior, predicted - mean)
                centre = mean + by_network.shift
                cross = prior[seen] - by_network.loadings[..., seen].mT @ by_network.loadings
                by_labels = condition(cross[..., seen], cross, (labels - centre)[..., seen])
                solved[rows] = (centre + by_labels.shift).view(-1, landmarks, 2)
                explained = _gram_blocks(by_network.loadings) + _gram_blocks(by_labels.loadings)
                hardness = (DEGREES_OF_FREEDOM + by_labels.mahalanobis) / (DEGREES_OF_FREEDOM + seen.sum())
                # Half of a face's hardness is taken to be its labeller's, and not to carry over to other points.
                radii[rows] = radius90(diagonal_blocks(prior, 2) - explained).nan_to_num() * hardness**0.25
        return solved, radii

    def calibration(self, known: Tensor, every_fold: bool = False) -> tuple[float, float]:
        """The discount that does best on fold 0, or on all folds, when the landmarks `known` (L,) are given, and the
        factor that then makes radii hold nine in ten labels."""
        held, tests = self.held_out, []
        folds = held.folds.unique().tolist() if every_fold else [0]
        for fold in folds:
            rows = ((held.folds == fold) & held.labels[:, ~known, 0].isfinite().any(1)).nonzero()[:, 0]
            if len(rows) and (held.folds != fold).any():
                tests.append((held.select(rows[:: len(rows) * len(folds) // CALIBRATION_FACES + 1]), fold))
        if not tests:
            return DISCOUNTS[0], 1.0
        labels, results = torch.cat([faces.labels for faces, _ in tests]), []
        given = [(faces._replace(labels=faces.labels.where(known[:, None], torch.nan)), fold) for faces, fold in tests]
        level = 0.9 + COVERAGE_SCATTER / len(labels) ** 0.5  # one standard error more, as few objects may be easy ones
        for discount in DISCOUNTS:
            points, radii = map(torch.cat, zip(*(self.solve(*test, discount) for test in given), strict=True))
            errors = (points - labels).norm(dim=-1)[:, ~known]
            results.append((float(errors.nanmean()), discount, float((errors / radii[:, ~known]).nanquantile(level))))
        return min(results)[1:]

    def _shape_model(self, joint: Tensor, without: int) -> tuple[Tensor, Tensor]:
        """The mean (2 L,) and covariance of true shapes. Predicted points stand in for missing ones."""
        faces = self.held_out.select(self.held_out.folds != without)
        points, roots = self.predict(faces)
        sound = torch.linalg.solve(roots, faces.labels - points).norm(dim=-1, keepdim=True) < 2 * CLIP
        shapes, count = faces.labels.where(sound, points).flatten(1), len(points)
        sample, mean = torch.cov(shapes.T, correction=0), shapes.mean(0)
        # Few shapes span few directions, so smooth deformations of the same size are mixed in.
        smooth = torch.kron(matern_kernel(mean.view(-1, 2), mean.view(-1, 2), SMOOTH_REACH), torch.eye(2).double())
        covariance = sample.lerp(smooth * sample.diagonal().mean(), SMOOTH_SHAPES / (SMOOTH_SHAPES + count))
        # Their mean is uncertain too, and stand-ins lack the labels' own scatter: both leave room for any error.
        room = (ROOM / count + 1 - sound[..., 0].double().mean(0).repeat_interleave(2)).sqrt()
        return mean, covariance + coloured(joint, roots.mean(0, keepdim=True))[0] * room * room[:, None]


class UnmeasuredFusion(Fusion):
    """For a model that learnt from all its objects: its errors count as half smooth, and a share of those it states."""

    @classmethod
    def fit(cls, held_out: HeldOut) -> Self:
        fitted = super().fit(held_out)
        return replace(fitted, scale=torch.full_like(fitted.scale, UNMEASURED_SCALE))

    @cached_property
    def field(self) -> tuple[Tensor, Tensor]:
        smooth, eye = matern_kernel(self.shape, self.shape, BORROW_REACH), torch.eye(self.shape.numel()).double()
        return torch.kron(smooth, eye[:2, :2].contiguous()) / 2, eye / 2
