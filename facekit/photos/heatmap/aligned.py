"""What the network predicts and what people clicked, side by side in each face's own frame."""

import torch
from torch import Tensor

from facekit.photos.heatmap.inference import NetworkOutput
from facekit.shape.calibration import HeldOut
from facekit.shape.covariances import transformed
from facekit.shape.joint_errors import matern_kernel

KRIGING_REACH, SPREAD_REACH = 0.5, 0.05  # in the frame: how far a point's movement, and its uncertainty, spread


def held_out(points: Tensor, covariance: Tensor, labels: Tensor, folds: Tensor, mirror: Tensor) -> HeldOut:
    """The network's bias may depend on all its points. `labels` may go on past those, which `extended` then adds."""
    features = torch.stack([points, points[:, mirror] * points.new_tensor([-1, 1])], 1).flatten(2)
    return HeldOut(points.double(), covariance.double(), labels.double(), folds, features.double())


def extended(faces: HeldOut, typical: Tensor, reference_shape: Tensor) -> HeldOut:
    """Add landmarks that the network has not learnt: each moves from `typical` (M, 2) as its neighbours do."""
    among = matern_kernel(reference_shape, reference_shape, KRIGING_REACH) + 0.05 * torch.eye(len(reference_shape)).to(
        reference_shape
    )
    weights = torch.linalg.solve(among, matern_kernel(reference_shape, typical, KRIGING_REACH)).T
    unlabelled = len(reference_shape) + len(typical) - faces.labels.shape[1]
    return faces._replace(
        points=torch.cat([faces.points, typical + weights @ (faces.points - reference_shape)], 1),
        covariance=torch.cat([faces.covariance, nearby_covariance(typical, reference_shape, faces.covariance)], 1),
        labels=torch.nn.functional.pad(faces.labels, (0, 0, 0, unlabelled), value=torch.nan),
    )


def into_frames(output: NetworkOutput) -> tuple[Tensor, Tensor]:
    """The points and their covariances in the frames that fit those points."""
    return output.frames(output.points), transformed(output.covariance, output.frames)


def nearby_covariance(spots: Tensor, landmarks: Tensor, covariance: Tensor) -> Tensor:
    """(N, M, 2, 2) at spots (M, 2), the mean covariance (N, L, 2, 2) of the landmarks (L, 2) closest to each."""
    return torch.einsum("ml,nlab->nmab", (-torch.cdist(spots, landmarks) / SPREAD_REACH).softmax(1), covariance)
