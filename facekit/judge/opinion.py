"""Weigh every label against one prediction, with what a second one says as further evidence."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from facekit.judge.comparison import Comparison, curve_tangents
from facekit.judge.item_faults import FOREIGN, ItemFaults
from facekit.judge.joint import Conditioned, condition
from facekit.judge.noise import posterior
from facekit.judge.prediction import Prediction
from facekit.judge.reasons import FAULTS, Reason
from facekit.judge.residuals import Residuals, conditional_residuals, plain_residuals
from facekit.judge.slip_odds import SoundLabels, mahalanobis, slip_odds
from facekit.judge.surface import SurfaceFindings, examine_surface
from facekit.labels import LabelSet
from facekit.ops.procrustes import fit_similarity
from facekit.shape.covariances import radius90, trace, transformed

SLIP_FROM = 1.0  # the log odds from which a label is called a slip
CERTAIN = 30.0  # the log likelihood ratio of a label that lies off the surface
AGREEMENT = 0.5  # the weight of a second prediction that merely agrees with the first
NOISY = 0.2  # an uncalibrated locator denoises only if this share of the disagreement is the labels' noise
DEVIATION = 0.15  # the weight in the score of a label's Mahalanobis distance, beside its expected error
# Labels that stay this many times as far off as usual are not of this item: as they are, or once moved as a whole.
MISFIT, MISFIT_MOVED = 4.0, 1.6
MOST_RUNS = 9  # nor are those that it takes more slips to explain
SAME_POSE = 0.9  # the cosine of the greatest turn between labels and a prediction that agree on the pose


@dataclass(frozen=True)
class Opinion:
    """Positions and lengths are in the prediction's common frame, and NaN where it says nothing.

    Attributes:
        labels: (N, L, D) with the faults of whole items and of parts undone.
        residuals, sound: The estimates of those, and how sound labels lie around them.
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
    prediction, inward = comparison.prediction, comparison.inward
    given, labels = inward(torch.from_numpy(data.points)), inward(faults.repaired)
    copies, tangents = faults.of_kind(Reason.DUPLICATE)[:, None], curve_tangents(prediction, data.scheme)
    renamed = faults.wrong & ~copies & ~faults.of_kind(Reason.UNUSUAL_POSE)[:, None]
    gaps = (labels - prediction.points).where(~(copies | tangents.any(-1))[..., None], torch.nan)
    surface = examine_surface(prediction, data.items, gaps, renamed)
    kinds: dict[Reason, Tensor] = {}
    if prediction.calibrated:
        joint, teaching = None, labels.where(~(surface.off | surface.missing | copies)[..., None], torch.nan)
        residuals = plain_residuals(teaching, prediction, data.items, tangents, mirror)
    else:
        joint = condition(prediction, labels, folds, mirror)
        labels, kinds = _undo_runs(labels, joint, comparison)
        residuals = conditional_residuals(labels, joint)
    if precision is not None:
        residuals = residuals.with_precision(precision / prediction.frames.scale)
    estimate, error, noise, _ = residuals

    gaps = labels - estimate
    gaps = gaps - tangents * (gaps * tangents).sum(-1, keepdim=True)
    kept, support = surface.unusual | surface.missing, torch.zeros_like(gaps[..., 0])
    doubted = torch.zeros_like(kept)
    if second is not None:
        intact = ~torch.stack([renamed, *kinds.values()]).any(0).any(1, keepdim=True)
        support, doubted = _support(second, prediction, labels, estimate, error) * intact, second.wrong() & intact
    # An unusual shape misleads both predictions alike, so their agreement counts in full only where the second finds
    # a fault by itself. A conditioned estimate has already heard the other labels, and gains nothing else from them.
    evidence = support.where(doubted | (support < 0), AGREEMENT * support * (joint is None)) + CERTAIN * surface.off
    odds, sound = slip_odds(gaps, error + noise.covariance, evidence)
    slipped = (odds > SLIP_FROM) & ~kept
    found = posterior(labels, estimate, error, noise, tangents, evidence)

    emptied = given.isfinite() & labels.isnan()
    best, spread, label_noise = found.position, found.covariance, noise.covariance.expand_as(error)
    repaired = (labels - gaps).where(slipped[..., None], labels).where(~emptied, estimate)
    suspicion = torch.zeros_like(odds)
    if joint is not None:
        best, label_noise, suspicion = best - joint.bias, label_noise + joint.bias_covariance, joint.suspicion
        spread = spread + joint.bias_doubt + joint.shift_covariance
    best, spread = best.where(~emptied, estimate), spread.where(~emptied[..., None], error)
    usual = trace(comparison.covariance).where(prediction.seen, torch.nan).nanmedian().sqrt()
    expected = ((best - given).square().sum(-1) + trace(spread)).sqrt() + suspicion
    score = expected / usual + DEVIATION * mahalanobis(gaps.nan_to_num(), sound.scale)[0].sqrt()

    if prediction.surface:
        project, clicked = prediction.surface.project, surface.clicked[:, None]
        best, repaired = (
            project(best).where(clicked, best),
            project(repaired).where(clicked & slipped[..., None], repaired),
        )
    fixed = (kept | surface.floating | (surface.unlocatable & ~surface.off)) & ~emptied[..., 0]
    unseen = prediction.unseen * prediction.covariance
    radius = radius90(spread + unseen)
    radius = radius.where(~fixed, radius90(label_noise + unseen).fmax(found.slip * gaps.norm(dim=-1)))

    kinds = {Reason.UNCHECKED: ~(given + estimate)[..., 0].isfinite(), Reason.OFF_SURFACE: surface.off} | kinds
    kinds |= {Reason.NO_SURFACE: surface.missing, Reason.UNUSUAL_ANATOMY: surface.unusual, Reason.SLIP: slipped}
    reason = np.select([mask.numpy() for mask in kinds.values()], [np.array(k, object) for k in kinds], Reason.OK)
    reason[(reason == Reason.OK) & doubted.numpy()] = Reason.UNUSUAL_ANATOMY
    noisy = prediction.shows_noise and (prediction.calibrated or residuals.noise_share > NOISY)
    return Opinion(
        prediction,
        labels,
        residuals,
        sound,
        repaired.where(~fixed[..., None], labels),
        best.where(~fixed[..., None], labels),
        radius.where(score.isfinite(), torch.nan),
        score,
        reason,
        label_noise,
        ~fixed,
        ~fixed & score.isfinite() & noisy,
        surface,
    )


def _undo_runs(labels: Tensor, joint: Conditioned, comparison: Comparison) -> tuple[Tensor, dict[Reason, Tensor]]:
    """The labels with their slipped runs moved back, and the points (N, L) of each finding.

    To move or replace most of an item, the locator must have been right about it. It must have predicted the labels'
    very shape, or be sure and agree with them on the pose. Otherwise the pose may be a rare one that it has missed.
    """
    undone, placed = labels - joint.shift, (labels + joint.points)[..., 0].isfinite()
    count = placed.sum(1, keepdim=True)
    left = ((undone - joint.points).norm(dim=-1) / trace(joint.covariance).sqrt()).nanmean(1, keepdim=True)
    whole = (2 * (joint.size == count).sum(1, keepdim=True) > count) & (count > 2)
    misfit = (left > torch.where(whole, MISFIT_MOVED, MISFIT) * left.nanmedian()) | (joint.slips > MOST_RUNS)
    misfit = misfit.any(1, keepdim=True) & (count > 2)
    drastic = misfit | (2 * (joint.size > 0).sum(1, keepdim=True) >= count)
    rows, turn = torch.arange(len(labels)), fit_similarity(labels, joint.points).rotation
    same_pose = trace(turn) >= labels.shape[-1] - 2 + 2 * SAME_POSE
    recognised = comparison.recognises(rows, labels)
    precise = recognised[placed.any(1)].double().mean() > 0.5
    trusted = (recognised & ~misfit[:, 0]) | (comparison.sure & same_pose & precise)
    doubted, foreign = drastic & ~trusted[:, None], misfit & trusted[:, None]
    kinds = {
        Reason.UNUSUAL_POSE: doubted & placed,
        FOREIGN[labels.shape[-1]]: foreign & placed,
        Reason.SHIFTED: whole & (joint.size == count),
        Reason.PART_SLIPPED: joint.size > 0,
    }
    return undone.where(~(foreign[..., None] & placed[..., None]), torch.nan), kinds


def _support(second: Opinion, prediction: Prediction, labels: Tensor, estimate: Tensor, error: Tensor) -> Tensor:
    """(N, L) the log likelihood ratio for a slip that a second prediction adds.

    If the label is sound, the second estimate lies near it. If it slipped, it lies near the first estimate.
    """
    inward = second.prediction.frames.inverse()
    labels, estimate = (inward(prediction.frames(points)) - second.residuals.estimate for points in (labels, estimate))
    wider = second.sound._replace(scale=second.sound.scale + transformed(transformed(error, prediction.frames), inward))
    return (wider.log_density(estimate) - second.sound.log_density(labels)).nan_to_num(0, 0, 0)
