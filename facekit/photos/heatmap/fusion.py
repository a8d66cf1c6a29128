"""Weigh the network, a shape model and known points, by covariances measured on held-out predictions."""

import torch
from torch import Tensor

from facekit.photos.heatmap.aligned import nearby_covariance
from facekit.shape.calibration import CLIP, Calibration, HeldOut, typical_covariance
from facekit.shape.covariances import radius90, square_root
from facekit.shape.joint_errors import DEGREES_OF_FREEDOM, coloured, diagonal_blocks, matern_kernel, patterns

# The network has learnt the shapes too, so the shape model counts as a witness of this many times its variance.
SHAPE_DISCOUNT = 3.0
BORROW_REACH = 0.3  # in the frame
CALIBRATION_FACES = 200
CHUNK_ENTRIES = 500_000


def _solved(root: Tensor, values: Tensor) -> Tensor:
    return torch.linalg.solve_triangular(root, values, upper=False)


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

    def solve(self, faces: HeldOut, without: int = -1) -> tuple[Tensor, Tensor]:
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
        rows = (self.held_out.folds == 0) & (self.held_out.labels[:, ~known, 0].isfinite().any(1))
        faces = self.held_out.select(rows.nonzero()[:, 0][:: int(rows.sum()) // CALIBRATION_FACES + 1])
        if not len(faces.folds):
            return 1.0
        points, radii = self.solve(faces._replace(labels=faces.labels.where(known[:, None], torch.nan)), without=0)
        return float(((points - faces.labels).norm(dim=-1) / radii)[:, ~known].nanquantile(0.9))

    def _shape_model(self, joint: Tensor, without: int) -> tuple[Tensor, Tensor]:
        """The mean (2 L,) and discounted covariance of true shapes. The network's points stand in for missing ones."""
        faces = self.held_out.select(self.held_out.folds != without)
        points, roots = self.predict(faces)
        sound = torch.linalg.solve(roots, faces.labels - points).norm(dim=-1, keepdim=True) < 2 * CLIP
        shapes = faces.labels.where(sound, points).flatten(1)
        # Few shapes span few directions, and stand-ins lack the labels' own scatter: both leave room for any error.
        share = sound[..., 0].double().mean(0).repeat_interleave(2)
        room = (len(share) / (len(shapes) * share + 1) + 1 - share).sqrt()
        typical = coloured(joint, roots.mean(0, keepdim=True))[0] * room * room[:, None]
        return shapes.mean(0), SHAPE_DISCOUNT * (torch.cov(shapes.T, correction=0) + typical)
