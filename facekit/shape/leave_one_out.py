"""What a set's other labels say of each label: other shapes, the subject's other scans, the scan's other markups."""

from typing import NamedTuple

import torch
from scipy.special import chdtri
from torch import Tensor

from facekit.ops.procrustes import fit_similarity
from facekit.shape.factors import Offsets, fit_factors, predict_from_others, smooth_modes, trust
from facekit.shape.groups import group_sums
from facekit.shape.poses import Mirror, Poses

LEARNING_ROUNDS = 3
WEIGHING_ROUNDS = 4
MOST_EXAMPLES = 1000
REPLICATE_FOLDS = 5
POOLED_POINTS = 20.0  # all landmarks' common variance counts as this many points of each
LEAST_VARIANCE = 1e-8  # in squared radii of the shape
UNIQUE_SHARE = 0.85  # of a held-out residual's variance, the part that is the point's own and not the model's error


class LeaveOneOut(NamedTuple):
    """Each label beside what all the others predict of it.

    Attributes:
        offset: (N, L, D) the label less its prediction; NaN where nothing predicts it.
        squares: (N, L) the squared Mahalanobis length of `offset`.
        noise: (L, D, D) the covariance of `offset`, apart from `spread`.
        spread: (N, L) the variance of `offset` over that of the label's own error.
        repeated: Whether replicates or markups took part; without them a label's own error is not known.
    """

    offset: Tensor
    squares: Tensor
    noise: Tensor
    spread: Tensor
    repeated: bool


def leave_one_out(poses: Poses, scans: Tensor, subjects: Tensor, folds: Tensor, markups: bool = True) -> LeaveOneOut:
    """Predict every label without itself, in the frame of the mean shape.

    The shape model comes first, so that of two markups or replicates that disagree, the odd one loses its weight.

    Args:
        scans: (N,) a number below N that is the same for markups of one scan.
        subjects: (N,) likewise for the scans of one subject.
        folds: (N,) with each subject in one fold.
        markups: Whether the other markups of a scan take part.
    """
    by_shape = held_out(poses.shapes - poses.shape, poses.shape, folds, poses.mirror)
    joint = combine([by_shape], repeated=False)
    has_replicates, has_markups = (
        len(subjects.unique()) < len(scans.unique()),
        markups and len(scans.unique()) < len(scans),
    )
    for _ in range(WEIGHING_ROUNDS if has_replicates or has_markups else 0):
        weights = trust(joint.squares.nan_to_num()) * poses.points[..., 0].isfinite()
        predictors = [by_shape]
        if has_replicates:
            predictors.append(from_replicates(poses.shapes, weights, subjects, scans, poses.shape))
        if has_markups:
            offset, spread = from_others(poses.points, weights, scans, torch.arange(len(scans)).to(scans))
            predictors.append(Offsets(offset @ poses.pose.rotation.mT / poses.pose.scale[:, None, None], spread))
        joint = combine(predictors, repeated=True)
    return joint


def scatter(residuals: Offsets) -> tuple[Tensor, Tensor]:
    """Each landmark's covariance (L, D, D) without its slips, and the squared Mahalanobis distances (N, L)."""
    scaled = residuals.offset / residuals.spread.sqrt()[..., None]
    dimension, filled = scaled.shape[-1], scaled.nan_to_num()
    identity, median = torch.eye(dimension).to(scaled), chdtri(dimension, 0.5)
    squares = scaled.square().sum(-1)
    pooled = (squares.nanmedian() / median).nan_to_num().clamp(min=LEAST_VARIANCE)
    squares = squares / (squares.nanmedian(0).values / median).fmax(pooled / 4)
    for _ in range(3):
        weights = trust(squares / 2)
        total = torch.einsum("nl,nla,nlb->lab", weights, filled, filled) + POOLED_POINTS * pooled * identity
        covariance = total / (weights.sum(0) + POOLED_POINTS)[:, None, None] + LEAST_VARIANCE * identity
        squares = torch.einsum("nla,lab,nlb->nl", scaled, covariance.inverse(), scaled)
    return covariance, squares


def held_out(offsets: Tensor, shape: Tensor, folds: Tensor, mirror: Mirror | None) -> Offsets:
    """Predict each point of offsets (N, L, D) from its item's other points, by a model of the other folds.

    Each round learns from shapes whose slips the round before has replaced, and measures the noise on held-out ones.
    """
    plain = Offsets(offsets, torch.ones_like(offsets[..., 0]))
    noise, squares = scatter(plain)
    weights, residuals = trust(squares), plain
    counts = offsets[..., 0].isfinite().sum(1)
    examples = (counts > 0) & (counts.argsort(descending=True, stable=True).argsort() < MOST_EXAMPLES)
    noise, smooth = noise / 4, smooth_modes(shape)
    for number in range(LEARNING_ROUNDS):
        cleaned = (offsets - (1 - trust(squares))[..., None] * residuals.offset.nan_to_num()).nan_to_num()
        asked = examples | (number == LEARNING_ROUNDS - 1)
        residuals = Offsets(*(torch.full_like(part, torch.nan) for part in plain))
        for fold in folds[asked].unique():
            seen, rows = cleaned[examples & (folds != fold)], asked & (folds == fold)
            if not len(seen):
                continue
            model = fit_factors(torch.cat([seen, mirror(seen)]) if mirror else seen, noise, shape, smooth)
            residuals.offset[rows], residuals.spread[rows] = predict_from_others(model, offsets[rows], weights[rows])
        residuals = residuals._replace(spread=residuals.spread / residuals.spread.nanmedian(0).values)
        noise, squares = scatter(residuals)
        noise = UNIQUE_SHARE * noise
    return residuals


def from_others(points: Tensor, weights: Tensor, groups: Tensor, own: Tensor) -> Offsets:
    """Compare points (N, L, D) with the weighted mean of their group (N,), less the part (N,) that they are in."""
    terms = torch.cat([weights[..., None] * points.nan_to_num(), weights[..., None]], -1)
    sums = group_sums(terms, groups) - group_sums(terms, own)
    count = sums[..., -1].where(sums[..., -1] > 1e-6, torch.nan)
    return Offsets(points - sums[..., :-1] / count[..., None], 1 + 1 / count)


def from_replicates(shapes: Tensor, weights: Tensor, subjects: Tensor, scans: Tensor, shape: Tensor) -> Offsets:
    """Compare shapes with their subject's other scans, allowing for how scans differ: by expression, for one."""
    weights = weights * shapes[..., 0].isfinite()
    centre = group_sums(weights[..., None] * shapes.nan_to_num(), subjects) / group_sums(weights, subjects)[..., None]
    motion = fit_similarity(shapes, centre, weights)
    plain = from_others(motion(shapes), weights / group_sums(weights, scans).clamp(min=1), subjects, scans)
    rows = plain.offset[..., 0].isfinite().sum(1) > shapes.shape[-1]
    offset = plain.offset.clone()
    if len(subjects[rows].unique()) > 1:
        typical = plain.spread.nanmedian(1, keepdim=True).values[rows, :, None].sqrt()
        within = held_out(
            plain.offset[rows] / typical, shape, subjects[rows].unique(return_inverse=True)[1] % REPLICATE_FOLDS, None
        )
        offset[rows] = within.offset * typical
    return Offsets(offset @ motion.rotation.mT / motion.scale[:, None, None], plain.spread)


def combine(predictors: list[Offsets], repeated: bool) -> LeaveOneOut:
    """Average the predictions, each by the inverse of the variance that it adds to the label's own."""
    predictors = [one for one in predictors if one.offset.isfinite().any()] or predictors
    variances = torch.stack([scatter(one)[0].diagonal(dim1=-2, dim2=-1).mean(-1) for one in predictors])
    own = variances.amin(0) * (1 if repeated else 0.5)
    offsets, spreads = (torch.stack(part) for part in zip(*predictors, strict=True))
    added = (variances[:, None] * spreads / own - 1).clamp(min=0.05)
    weights = (offsets[..., 0].isfinite() / added).nan_to_num()
    joint = Offsets((weights[..., None] * offsets).nansum(0) / weights.sum(0)[..., None], 1 + 1 / weights.sum(0))
    covariance, squares = scatter(joint)
    return LeaveOneOut(joint.offset, squares, covariance, joint.spread, repeated)
