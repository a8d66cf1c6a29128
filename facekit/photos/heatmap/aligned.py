"""What the network saw and what people clicked, side by side in each face's own frame."""

from typing import NamedTuple

import torch
from torch import Tensor

from facekit.ops.procrustes import Similarity, fit_similarity
from facekit.photos.heatmap.inference import NetworkOutput
from facekit.shape.joint_errors import matern_kernel

CARRY_REACH, SPREAD_REACH = 0.5, 0.05  # in the frame: how far a point's movement, and its uncertainty, carry


class Evidence(NamedTuple):
    """N faces, in frames that are fitted to the network's points.

    Attributes:
        points: (N, L, 2) the network's.
        covariance: (N, L, 2, 2) as the network states it.
        labels: (N, L, 2) NaN where unlabelled.
        folds: (N,) the head that never saw the face, or -1 if none did.
        features: (N, 2, F) the network's points at all that it has learnt, on the face and on its mirror image.
    """

    points: Tensor
    covariance: Tensor
    labels: Tensor
    folds: Tensor
    features: Tensor

    @staticmethod
    def of(points: Tensor, covariance: Tensor, labels: Tensor, folds: Tensor, mirror: Tensor) -> Evidence:
        """`labels` may go on past the network's landmarks, which `extended` then adds."""
        features = torch.stack([points, points[:, mirror] * points.new_tensor([-1, 1])], 1).flatten(2)
        return Evidence(points.double(), covariance.double(), labels.double(), folds, features.double())

    def select(self, rows: Tensor) -> Evidence:
        return Evidence(*(values[rows] for values in self))

    def columns(self, chosen: Tensor) -> Evidence:
        return self._replace(
            points=self.points[:, chosen], covariance=self.covariance[:, chosen], labels=self.labels[:, chosen]
        )

    def joined(self, other: Evidence) -> Evidence:
        return Evidence(*map(torch.cat, zip(self, other, strict=True)))

    def extended(self, typical: Tensor, template: Tensor) -> Evidence:
        """Add landmarks that the network has not learnt: each moves from `typical` (M, 2) as its neighbours do."""
        among = matern_kernel(template, template, CARRY_REACH) + 0.05 * torch.eye(len(template)).to(template)
        carry = torch.linalg.solve(among, matern_kernel(template, typical, CARRY_REACH)).T
        unlabelled = len(template) + len(typical) - self.labels.shape[1]
        return Evidence(
            torch.cat([self.points, typical + carry @ (self.points - template)], 1),
            torch.cat([self.covariance, nearby_covariance(typical, template, self.covariance)], 1),
            torch.nn.functional.pad(self.labels, (0, 0, 0, unlabelled), value=torch.nan),
            self.folds,
            self.features,
        )

    def with_mirror_images(self, mirror: Tensor) -> Evidence:
        """Twice the faces, if every landmark has a partner (L,)."""
        if (mirror < 0).any():
            return self
        flip = self.points.new_tensor([-1, 1])
        other = self.columns(mirror)
        return self.joined(
            Evidence(
                other.points * flip,
                other.covariance * flip * flip[:, None],
                other.labels * flip,
                self.folds,
                self.features.flip(1),
            )
        )


def into_frames(sighting: NetworkOutput, template: Tensor) -> tuple[Tensor, Tensor, Similarity]:
    """A sighting's points and covariances in the frames that fit those points, and the frames."""
    frames = fit_similarity(template, sighting.points).inverse()
    linear = (frames.rotation * frames.scale[:, None, None])[:, None]
    return frames(sighting.points), linear.mT @ sighting.covariance @ linear, frames


def nearby_covariance(spots: Tensor, landmarks: Tensor, covariance: Tensor) -> Tensor:
    """(N, M, 2, 2) at spots (M, 2), the mean covariance (N, L, 2, 2) of the landmarks (L, 2) closest to each."""
    return torch.einsum("ml,nlab->nmab", (-torch.cdist(spots, landmarks) / SPREAD_REACH).softmax(1), covariance)
