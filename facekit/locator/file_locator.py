"""A detector's own output as a prediction. The judge measures its errors on the labels, so nothing is trained."""

import torch

from facekit.judge.prediction import Prediction
from facekit.labels import LabelSet
from facekit.labels.alignment import median_shape
from facekit.ops.procrustes import Similarity, fit_similarity

DITHER = 0.002  # in radii. Labels that began as this output equal it, and errors of zero have no covariance to invert
STATED = 0.03  # any deviation will do, since the judge scales it; the file's radii, if it has any, say where it varies


def predict_from_file(found: LabelSet) -> Prediction:
    """`found` has the items and the landmarks of the labels."""
    points, dimension = torch.from_numpy(found.points), found.dimension
    enough = found.placed.sum(1) >= min(2, len(found.scheme))
    shape = torch.from_numpy(median_shape(found.points[enough] if enough.any() else found.points))
    rotation, scale, shift = fit_similarity(shape, points, reflection=True)
    usable = torch.from_numpy(enough) & (scale > 0)
    frames = Similarity(rotation, scale.where(usable, 1), shift)
    radii = torch.from_numpy(found.radius90) / frames.scale[:, None]
    deviation = STATED * (radii / radii.nanmedian()).nan_to_num(1, 1).clamp(0.25, 4)
    dither = torch.randn(points.shape, dtype=points.dtype, generator=torch.Generator().manual_seed(0))
    missed = int((~usable).sum())
    return Prediction(
        (frames.inverse()(points) + DITHER * dither).where(usable[:, None, None], torch.nan),
        deviation.square()[..., None, None] * torch.eye(dimension),
        frames,
        calibrated=False,
        warnings=(f"{found.title} has no prediction for {missed} items, so only shape judged them.",) * (missed > 0),
    )
