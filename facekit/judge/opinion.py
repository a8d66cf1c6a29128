"""Weigh every label against one prediction, with what a second one says as further evidence."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from facekit.judge.comparison import Comparison, curve_tangents
from facekit.judge.item_faults import ItemFaults
from facekit.judge.joint import condition
from facekit.judge.noise import posterior
from facekit.judge.parts import undo_runs
from facekit.judge.prediction import Prediction
from facekit.judge.reasons import FAULTS, Reason
from facekit.judge.residuals import Residuals, conditional_residuals, plain_residuals
from facekit.judge.slip_odds import SoundLabels, mahalanobis, slip_odds
from facekit.judge.surface import SurfaceFindings, examine_surface
from facekit.labels import LabelSet
from facekit.shape.covariances import radius90, trace, transformed

SLIP_FROM = 1.0  # the log odds from which a label is called a slip
CERTAIN = 30.0  # the log likelihood ratio of a label that lies off the surface
AGREEMENT = 0.5  # the weight of a second prediction that merely agrees with the first
NOISY = 0.2  # an uncalibrated locator denoises only if this share of the disagreement is the labels' noise
CAUTION = 3.0  # of two labels equally far from their posterior, the one whose posterior is wider is likelier wrong
# Beside a label's expected error, its Mahalanobis and its plain distance order those that the posterior finds alike.
DEVIATION, DISTANCE = 0.15, 0.2


@dataclass(frozen=True)
class Opinion:
    """Positions and lengths are in the prediction's common frame, and NaN where it says nothing.

    Attributes:
        labels: (N, L, D) with the faults of whole items and of parts undone.
        residuals, sound: The estimates of those, and how sound labels lie around them.
        slip: (N, L) the weight that the posterior gives to a slip. It can be high where the reason is no fault.
        repaired: (N, L, D) where each label goes if it is wrong.
        best: (N, L, D) the posterior mean; the label where the locator cannot place the point.
        radius90, score, reason: (N, L) see `Verdict`. The radius is around `best`.
        noise: (N, L, D, D) the covariance of the labels' errors, slips aside.
        movable, denoised: (N, L) the labels that may go to `repaired`, and to `best`.
    """

    prediction: Prediction
    labels: Tensor
    residuals: Residuals
    sound: SoundLabels
    slip: Tensor
    repaired: Tensor
    best: Tensor
    radius90: Tensor
    score: Tensor
    reason: NDArray[np.object_]
    noise: Tensor
    movable: Tensor
    denoised: Tensor
    surface: SurfaceFindings

    def wrong(self) -> Tensor:
        return torch.from_numpy(np.isin(self.reason, FAULTS))


def form_opinion(
    data: LabelSet,
    comparison: Comparison,
    faults: ItemFaults,
    folds: Tensor,
    mirror: Tensor,
    precision: float | None = None,
    second: Opinion | None = None,
) -> Opinion:
    """Find the slipped parts, the noise and the slips, and take each label's posterior.

    Args:
        precision: See `Policy`.
        second: The opinion of the next prediction.
    """
    prediction, posed = comparison.prediction, faults.of_kind(Reason.UNUSUAL_POSE)
    given, labels = comparison.inward(torch.from_numpy(data.points)), comparison.inward(faults.repaired)
    copies, tangents = faults.of_kind(Reason.DUPLICATE)[:, None], curve_tangents(prediction, data.scheme)
    renamed = faults.wrong & ~copies & ~posed[:, None]
    gaps = (labels - prediction.points).where(~(copies | tangents.any(-1))[..., None], torch.nan)
    surface = examine_surface(prediction, data.items, gaps, renamed)
    parts: dict[Reason, Tensor] = {}
    if prediction.calibrated:
        teaching = labels.where(~(surface.off | surface.missing | copies)[..., None], torch.nan)
        joint, residuals = None, plain_residuals(teaching, prediction, data.items, tangents, mirror)
    else:
        joint = condition(prediction, labels, folds, mirror)
        labels, parts = undo_runs(labels, joint, comparison, posed)
        residuals = conditional_residuals(labels, joint)
    if precision is not None:
        residuals = residuals.with_precision(precision / prediction.frames.scale)
    estimate, error, noise, noise_share = residuals

    intact = ~torch.stack([renamed, *parts.values()]).any((0, 2))[:, None]
    doubted = second.wrong() & intact if second else torch.zeros_like(renamed)
    evidence = CERTAIN * surface.off + (intact * _support(second, prediction, labels, residuals) if second else 0)
    gaps = labels - estimate
    gaps = gaps - tangents * (gaps * tangents).sum(-1, keepdim=True)
    odds, sound = slip_odds(gaps, error + noise.covariance, evidence)
    excused = surface.unusual | surface.missing
    slipped, emptied = (odds > SLIP_FROM) & ~excused, (given.isfinite() & labels.isnan())[..., 0]

    best, spread, slip = posterior(labels, estimate, error, noise, tangents, evidence)
    label_noise, suspicion = noise.covariance.expand_as(error), joint.suspicion if joint else 0
    if joint:
        best, label_noise = best - joint.bias, label_noise + joint.bias_covariance
        spread = spread + joint.bias_posterior + joint.shift_covariance
    best, spread = best.where(~emptied[..., None], estimate), spread.where(~emptied[..., None, None], error)
    repaired = best.where(((slipped & (slip > 0.5)) | emptied)[..., None], labels - slipped[..., None] * gaps)
    if second:
        repaired = _fused(second, prediction, residuals).where((slipped & doubted)[..., None], repaired)

    # The score is the label's expected error, in usual disagreements.
    usual = trace(comparison.covariance).where(prediction.seen, torch.nan).nanmedian().sqrt()
    score = ((best - given).square().sum(-1) + CAUTION * trace(spread) + suspicion).sqrt() / usual
    score += DEVIATION * mahalanobis(gaps.nan_to_num(), sound.scale)[0].sqrt()
    score += DISTANCE * (given - comparison.points).norm(dim=-1) / usual

    if prediction.surface:
        best = prediction.surface.project(best).where(surface.clicked[:, None], best)
        repaired = prediction.surface.project(repaired).where((surface.clicked & slipped)[..., None], repaired)
    free = ~(excused | surface.floating | (surface.unlocatable & ~surface.off)) | emptied
    unseen = prediction.unseen * prediction.covariance
    radius = radius90(spread + unseen).where(free, radius90(label_noise + unseen).fmax(slip * gaps.norm(dim=-1)))
    reasons = [
        (Reason.UNCHECKED, (given + estimate)[..., 0].isnan()),
        (Reason.OFF_SURFACE, surface.off),
        *parts.items(),
        (Reason.NO_SURFACE, surface.missing),
        (Reason.SLIP, slipped),
        (Reason.UNUSUAL_ANATOMY, surface.unusual | doubted),
    ]
    noisy = prediction.shows_noise and (prediction.calibrated or noise_share > NOISY)
    return Opinion(
        prediction=prediction,
        labels=labels,
        residuals=residuals,
        sound=sound,
        slip=slip.where(~excused, 0),
        repaired=repaired,
        best=best.where(free[..., None], labels),
        radius90=radius.where(score.isfinite(), torch.nan),
        score=score,
        reason=np.select([mask.numpy() for _, mask in reasons], [np.array(r, object) for r, _ in reasons], Reason.OK),
        noise=label_noise,
        movable=free & (_pinned(labels, slipped) if prediction.from_labels else True),
        denoised=free & ~emptied & score.isfinite() & noisy,
        surface=surface,
    )


def _pinned(labels: Tensor, slipped: Tensor) -> Tensor:
    """(N, 1) whether enough of an item's points are sound for shape alone to tell that the others have slipped."""
    sound = (labels[..., 0].isfinite() & ~slipped).sum(1, keepdim=True)
    return (sound > labels.shape[-1] + 1) & (sound >= 3 * slipped.sum(1, keepdim=True))


def _fused(second: Opinion, prediction: Prediction, first: Residuals) -> Tensor:
    """(N, L, D) the two estimates, each weighted by its precision."""
    inward, frames = prediction.frames.inverse(), second.prediction.frames
    total = first.error + transformed(transformed(second.sound.scale, frames), inward)
    step = torch.linalg.solve_ex(total, (inward(frames(second.residuals.estimate)) - first.estimate)[..., None]).result
    return first.estimate + (first.error @ step)[..., 0]


def _support(second: Opinion, prediction: Prediction, labels: Tensor, first: Residuals) -> Tensor:
    """(N, L) the log likelihood ratio for a slip that a second prediction adds.

    If the label is sound, the second estimate lies near it. If it slipped, it lies near the first estimate. But an
    unusual shape misleads both alike, so their agreement counts in full only where the second finds a fault by itself,
    and not at all for a conditioned estimate, which has heard the other labels already.
    """
    inward, frames = second.prediction.frames.inverse(), prediction.frames
    label, estimate = (inward(frames(points)) - second.residuals.estimate for points in (labels, first.estimate))
    wider = second.sound._replace(scale=second.sound.scale + transformed(transformed(first.error, frames), inward))
    ratio, wrong = (wider.log_density(estimate) - second.sound.log_density(label)).nan_to_num(0, 0, 0), second.wrong()
    # On an item in which it finds a fault, it may have blamed the wrong point, and vouches for no other.
    vouches = ~wrong.any(1, keepdim=True)
    return ratio * torch.where(ratio < 0, wrong | vouches, torch.where(wrong, 1, AGREEMENT * prediction.calibrated))
