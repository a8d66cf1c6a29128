"""Weigh the network, a shape model and known points, by covariances measured on held-out predictions."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from facekit.photos.heatmap.aligned import Evidence, nearby_covariance
from facekit.shape.joint_errors import (
    DEGREES_OF_FREEDOM,
    coloured,
    diagonal_blocks,
    joint_covariance,
    matern_kernel,
    patterns,
    smooth_field,
)
from facekit.shape.label_noise import radius90, trace
from facekit.shape.refinement import Refinement, fit_refinement

# The network has learnt the shapes too, so the shape model counts as a witness of this many times its variance.
SHAPE_DISCOUNT = 3.0
CLIP = 5.0  # standard deviations up to which an error counts toward the covariance
POOLED_POINTS = 10  # each landmark's scale is drawn toward that of all, as if by this many labels
BORROW_REACH = 0.3  # in the frame
CALIBRATION_FACES = 200
CHUNK_ENTRIES = 500_000


def square_root(covariance: Tensor) -> Tensor:
    """The symmetric root of 2 x 2 matrices. Unlike Cholesky's, it treats both axes alike."""
    xx, xy, _, yy = covariance.flatten(-2).unbind(-1)
    area = (xx * yy - xy * xy).sqrt()[..., None, None]
    return (covariance + area * torch.eye(2).to(covariance)) / ((xx + yy)[..., None, None] + 2 * area).sqrt()


def typical_covariance(roots: Tensor) -> Tensor:
    """(L, 2, 2) each landmark's mean form at its median size, over the faces' roots (N, L, 2, 2)."""
    covariance = roots @ roots
    size = trace(covariance)[..., None, None]
    return (covariance / size).mean(0) * size.median(0).values


def _whitened(errors: Tensor, roots: Tensor) -> Tensor:
    return torch.linalg.solve(roots, errors)


def _solved(root: Tensor, values: Tensor) -> Tensor:
    return torch.linalg.solve_triangular(root, values, upper=False)


def _gram_blocks(rows: Tensor) -> Tensor:
    """(N, L, 2, 2) the diagonal blocks of `rows.mT @ rows`, for rows (N, R, 2 L)."""
    pairs = rows.mT.unflatten(1, (-1, 2))
    return pairs @ pairs.mT


@dataclass(frozen=True, eq=False)
class Fusion:
    """How the network errs: by `roots` times a field whose joint covariance is the same on every face.

    Attributes:
        evidence: The held-out faces that it is fitted to.
        scale: (L,) the measured size of each landmark's errors over the size that the network states.
    """

    evidence: Evidence
    refinement: Refinement
    scale: Tensor

    @staticmethod
    def fit(evidence: Evidence) -> Fusion:
        variance = trace(evidence.covariance).mean(1)
        features, errors = evidence.features[:, 0], evidence.labels - evidence.points
        refinement = fit_refinement(features, errors, (variance.median() / variance).sqrt(), evidence.folds)
        lengths = _whitened(errors - refinement(features, evidence.folds), square_root(evidence.covariance)).norm(
            dim=-1
        )
        counts, pooled = lengths.isfinite().sum(0), lengths.nanmedian().clamp(min=1e-3)
        own = lengths.nanmedian(0).values.nan_to_num()
        # The median length of a standard Gaussian in two dimensions is 1.177.
        return Fusion(evidence, refinement, (counts * own + POOLED_POINTS * pooled) / (counts + POOLED_POINTS) / 1.177)

    def predict(self, evidence: Evidence) -> tuple[Tensor, Tensor]:
        """The refined points (N, L, 2) and the roots (N, L, 2, 2) of their calibrated covariances."""
        points = evidence.points + self.refinement(evidence.features[:, 0], evidence.folds)
        return points, square_root(evidence.covariance) * self.scale[:, None, None]

    @cached_property
    def shape(self) -> Tensor:
        """(L, 2) the typical face."""
        return self.evidence.points.mean(0)

    @cached_property
    def whitened(self) -> Tensor:
        points, roots = self.predict(self.evidence)
        errors = _whitened(self.evidence.labels - points, roots)
        return errors * (CLIP / errors.norm(dim=-1, keepdim=True)).clamp(max=1)

    @cached_property
    def field(self) -> tuple[Tensor, Tensor]:
        return smooth_field(self.whitened, self.shape)

    def joint(self, without: int = -1, prior: Tensor | None = None) -> Tensor:
        """(2 L, 2 L) the covariance of the whitened errors, from the faces outside one fold."""
        prior = torch.add(*self.field) if prior is None else prior
        return joint_covariance(self.whitened[self.evidence.folds != without], prior, 20 + len(self.shape))

    def typical_errors(self, roots: Tensor) -> Tensor:
        """(2 L, 2 L) the errors' covariance on a typical one of the faces whose `roots` are given.

        At a landmark that the held-out faces lack, the network's stated covariance includes the noise of the labels
        that it learnt from, so that of the labelled landmarks close by stands in.
        """
        own, labelled = typical_covariance(roots), self.evidence.labels[..., 0].isfinite().any(0)
        borrowed = nearby_covariance(self.shape, self.shape[labelled], own[None, labelled])[0]
        near = matern_kernel(self.shape, self.shape[labelled], BORROW_REACH).amax(1) * ~labelled
        return coloured(self.joint(), square_root(own.lerp(borrowed, near[:, None, None]))[None])[0]

    def solve(self, faces: Evidence, without: int = -1) -> tuple[Tensor, Tensor]:
        """Take the faces' labels as exact, and return all points (N, L, 2) with an uncalibrated radius90 (N, L).

        Args:
            without: A fold of the held-out faces to leave out.
        """
        landmarks, joint = len(self.shape), self.joint(without)
        mean, prior = self._shape_model(joint, without)
        points, roots = self.predict(faces)
        solved, radii = torch.empty_like(points), torch.empty_like(points[..., 0])
        for group, known in patterns(faces.labels[..., 0].isfinite()):
            seen = known.repeat_interleave(2)
            for rows in group.split(max(1, CHUNK_ENTRIES // joint.numel())):
                # The shape model is the prior, of which `taken.mT @ taken` is what the network's answer removes.
                root = torch.linalg.cholesky(coloured(joint, roots[rows]).add_(prior))
                taken = _solved(root, prior)
                centre = mean[:, None] + taken.mT @ _solved(root, (points[rows].flatten(1) - mean)[..., None])
                errors = prior[seen] - taken[..., seen].mT @ taken
                root = torch.linalg.cholesky(errors[..., seen])
                white = _solved(root, faces.labels[rows].flatten(1)[:, seen, None] - centre[:, seen])
                loadings = _solved(root, errors)
                solved[rows] = (centre + loadings.mT @ white).view(-1, landmarks, 2)
                blocks = diagonal_blocks(prior, 2) - _gram_blocks(taken) - _gram_blocks(loadings)
                hardness = (DEGREES_OF_FREEDOM + white.square().sum((1, 2))) / (DEGREES_OF_FREEDOM + white.shape[1])
                # Half of a face's hardness is taken to be its labeller's, and not to carry over to other points.
                radii[rows] = radius90(blocks).nan_to_num() * hardness[:, None] ** 0.25
        return solved, radii

    def calibration(self, known: Tensor) -> float:
        """The factor that makes radii hold nine in ten held-out labels, when the landmarks `known` (L,) are given."""
        rows = (self.evidence.folds == 0) & (self.evidence.labels[:, ~known, 0].isfinite().any(1))
        faces = self.evidence.select(rows.nonzero()[:, 0][:: int(rows.sum()) // CALIBRATION_FACES + 1])
        if not len(faces.folds):
            return 1.0
        points, radii = self.solve(faces._replace(labels=faces.labels.where(known[:, None], torch.nan)), without=0)
        return float(((points - faces.labels).norm(dim=-1) / radii)[:, ~known].nanquantile(0.9))

    def _shape_model(self, joint: Tensor, without: int) -> tuple[Tensor, Tensor]:
        """The mean (2 L,) and discounted covariance of true shapes. The network's points stand in for missing ones."""
        faces = self.evidence.select(self.evidence.folds != without)
        points, roots = self.predict(faces)
        sound = _whitened(faces.labels - points, roots).norm(dim=-1, keepdim=True) < 2 * CLIP
        shapes = faces.labels.where(sound, points).flatten(1)
        # Few shapes span few directions, and stand-ins lack the labels' own scatter: both leave room for any error.
        share = sound[..., 0].double().mean(0).repeat_interleave(2)
        room = (len(share) / (len(shapes) * share + 1) + 1 - share).sqrt()
        typical = coloured(joint, roots.mean(0, keepdim=True))[0] * room * room[:, None]
        return shapes.mean(0), SHAPE_DISCOUNT * (torch.cov(shapes.T, correction=0) + typical)
