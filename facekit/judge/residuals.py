"""Each label beside its best estimate, with the disagreement split into the estimate's error and the label's noise."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from facekit.judge.joint import RESOLUTION, Conditioned
from facekit.judge.markups import with_other_markups
from facekit.judge.noise import NoiseModel, fit_noise
from facekit.judge.prediction import Prediction
from facekit.labels import Item
from facekit.ops.procrustes import fit_similarity
from facekit.shape.covariances import clip_variances, mean_length, trace

LEAST_ERROR = 0.05  # of a conditional residual's variance is always the locator's
LEAST_VARIANCE = 1e-8  # a calibration on a handful of labels can explain them exactly


class Residuals(NamedTuple):
    """In the common frame.

    Attributes:
        estimate: (N, L, D) made without the label.
        error: (N, L, D, D) its covariance.
        noise_share: The part of a typical disagreement's variance that is the label's.
    """

    estimate: Tensor
    error: Tensor
    noise: NoiseModel
    noise_share: float

    def with_precision(self, precision: Tensor) -> Residuals:
        """Scale the noise to a mean length (N,). What that leaves unexplained is the estimate's error, not slips."""
        noise = self.noise.covariance
        share = (precision[:, None] / mean_length(noise)).square()[..., None, None]
        error = self.error + (1 - share).clamp(min=0) * noise
        return self._replace(error=error, noise=self.noise._replace(covariance=share * noise))


def conditional_residuals(labels: Tensor, joint: Conditioned) -> Residuals:
    """For an uncalibrated locator, from labels (N, L, D) whose slipped runs are undone."""
    estimate = (labels - joint.residual).where((labels + joint.points).isfinite(), joint.points)
    total = joint.residual_covariance.where(labels[..., None].isfinite(), joint.covariance)
    least = (LEAST_ERROR * trace(total)[..., None] / labels.shape[-1]).clamp(min=LEAST_VARIANCE)
    error = clip_variances(total - joint.noise, least)
    floor = RESOLUTION**2 / 8 * torch.eye(labels.shape[-1])
    noise = fit_noise(labels, estimate, error)._replace(covariance=joint.noise + floor)
    return Residuals(estimate, error, noise, float(joint.noise_share.median()))


def plain_residuals(
    labels: Tensor, prediction: Prediction, items: Sequence[Item], tangents: Tensor, mirror: Tensor
) -> Residuals:
    """For a calibrated locator, from labels (N, L, D) that are NaN where they must teach nothing."""
    estimate, error, scans = prediction.points, prediction.covariance, prediction.media
    noise = fit_noise(labels, estimate, error, tangents)
    used = labels[..., 0].isfinite().any(1)
    if prediction.surface and scans is not None and len(scans[used].unique()) < used.sum():
        estimate, error = with_other_markups(items, scans, labels, estimate, error, noise, tangents)
        noise = fit_noise(labels, estimate, error, tangents)
    noise = noise._replace(covariance=_symmetric(noise.covariance, prediction.shape, mirror))
    share = trace(noise.covariance) / trace(noise.covariance + error)
    return Residuals(estimate, error, noise, float(share.where(prediction.seen, torch.nan).nanmedian()))


def _symmetric(covariance: Tensor, shape: Tensor, mirror: Tensor) -> Tensor:
    """Give mirror partners one covariance (L, D, D). Otherwise denoising would treat the two sides differently."""
    paired = (mirror >= 0) & shape.any(-1) & shape.any(-1)[mirror]
    if paired.sum() <= shape.shape[-1]:
        return covariance
    flip = torch.eye(shape.shape[-1]).to(shape)
    flip[0, 0] = -1
    turn = flip @ fit_similarity(shape[mirror[paired]] @ flip, shape[paired]).rotation
    return covariance.where(~paired[:, None, None], (covariance + turn.T @ covariance[mirror] @ turn) / 2)
