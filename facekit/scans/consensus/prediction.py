"""A registration result as the judge takes it."""

import torch
from torch import Tensor

from facekit.judge.prediction import Prediction, SurfaceEvidence
from facekit.scans.consensus.confidence import Confidence
from facekit.scans.consensus.projection import project_to_surface
from facekit.scans.consensus.registration import Registration


def as_prediction(found: Registration, confidence: Confidence, heights: Tensor, columns: Tensor) -> Prediction:
    """For N markups, each with its scan's registration.

    Args:
        heights: (N, L) of the markups' labels above the surface.
        columns: (l,) the model's landmark for each of the data's, or -1.
    """
    seen = ~confidence.lost[:, None] & (columns >= 0)
    points, patches = found.points[:, columns], found.patches[:, columns]
    slack = found.slack[..., 1:].mean(-1).where(found.atlases > 0, torch.nan).nanmedian(0).values
    return Prediction(
        points.where(seen[..., None], torch.nan),
        confidence.covariance[:, columns],
        found.motion,
        calibrated=True,
        unseen=confidence.unseen,
        media=found.scan,
        surface=SurfaceEvidence(
            heights[:, columns].where(seen, torch.nan),
            confidence.unusual[:, columns] & seen,
            confidence.missing[:, columns] & seen,
            slack[columns].where(columns >= 0, torch.nan),
            lambda near: project_to_surface(near, points, patches),
        ),
    )
