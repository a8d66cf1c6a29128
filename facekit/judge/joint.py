"""Calibrate a locator on the labels, and condition each point on its errors at all the others.

A network misses a whole brow rather than one point of it. So a label is compared not with the predicted point, but
with that point moved by what the other labels show of the error.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from facekit.judge.noise_split import annotator_bias, independent_noise
from facekit.judge.prediction import ErrorPrior, Prediction
from facekit.judge.runs import Runs, Slips, find_slips
from facekit.judge.slip_odds import mahalanobis, student
from facekit.shape.calibration import Calibration, HeldOut, typical_covariance
from facekit.shape.covariances import square_root, trace
from facekit.shape.joint_errors import DEGREES_OF_FREEDOM, coloured, diagonal_blocks

MOST_LANDMARKS = 300  # a larger scheme is cut into regions, so that time and memory grow linearly with it
MOST_FITTED = 2000
CORE = 0.6  # the share of the items from which the search for sound ones starts
MOST_ROUNDS, SETTLED = 4, 0.02  # it ends when the items with several slips gain fewer than this many an item
SOUND_MISFIT = 2.5  # times that of the core
MOSTLY_SOUND = 0.25  # an item teaches the covariance unless more than this share of its points slipped
RESOLUTION = 0.018  # in the common frame: a locator's own jitter, below which label noise cannot be seen
JITTER = 0.6  # a weaker locator jitters more: by this share of the variance of its smooth errors


class Conditioned(NamedTuple):
    """Each field is (N, L, ...), in the common frame.

    Attributes:
        points, covariance: The calibrated prediction, and the covariance of a sound label about it.
        slips: How many runs slipped in the point's region of its item.
        noise: The covariance of the part of the label's error that it shares with no other.
        noise_share: See `independent_noise`.
        bias, bias_covariance, bias_posterior: The expected annotator bias, its covariance about zero, and about that.
        alone, size, shift, shift_covariance, suspicion, residual, residual_covariance: See `Slips`.
    """

    points: Tensor
    covariance: Tensor
    slips: Tensor
    noise: Tensor
    noise_share: Tensor
    bias: Tensor
    bias_covariance: Tensor
    bias_posterior: Tensor
    alone: Tensor
    size: Tensor
    shift: Tensor
    shift_covariance: Tensor
    suspicion: Tensor
    residual: Tensor
    residual_covariance: Tensor


class Region(NamedTuple):
    """Landmarks whose errors are modelled together.

    Attributes:
        columns: (l,) their places in the scheme.
        mirror: (l,) each one's partner among them, or -1.
    """

    columns: Tensor
    items: HeldOut
    mirror: Tensor
    prior: ErrorPrior | None

    def calibrate(self, rows: Tensor, shift: Tensor | float = 0.0) -> Calibration:
        """Fit the items of a mask (N,), and any with landmarks that those lack, less the `shift` of their slips."""
        labelled = self.items.labels[..., 0].isfinite()
        chosen = ((rows & labelled.any(1)) | labelled[:, ~labelled[rows].any(0)].any(1)).nonzero()[:, 0]
        items = self.items._replace(labels=self.items.labels - shift).select(chosen[:: len(chosen) // MOST_FITTED + 1])
        return Calibration.fit(items.with_mirror_images(self.mirror))


class JointErrors:
    """A first calibration, on the labels as they came. It is good enough to compare two numberings of an item.

    Attributes:
        points: (N, L, D) without their bias.
        covariance: (N, L, D, D) of a sound label about them.
    """

    def __init__(self, prediction: Prediction, labels: Tensor, folds: Tensor, mirror: Tensor) -> None:
        self.points, self.roots = prediction.points.clone(), square_root(prediction.covariance)
        self.joints = []
        for region in regions(prediction, labels, folds, mirror):
            calibration = region.calibrate(torch.ones_like(folds, dtype=torch.bool))
            self.points[:, region.columns], self.roots[:, region.columns] = calibration.predict(region.items)
            self.joints.append((region.columns, calibration.joint()))
        self.points[~prediction.seen] = torch.nan
        self.covariance = self.roots @ self.roots

    def log_density(self, row: int, labels: Tensor) -> float:
        """Of one item's labels (L, D), but for a constant."""
        white, total = torch.linalg.solve(self.roots[row], labels - self.points[row]), 0.0
        for columns, joint in self.joints:
            errors = white[columns].flatten()
            seen = errors.isfinite()
            squares = mahalanobis(errors[seen], joint[seen][:, seen])[0]
            total += float(student(squares, 0.0, int(seen.sum()), DEGREES_OF_FREEDOM))
        return total


def regions(prediction: Prediction, labels: Tensor, folds: Tensor, mirror: Tensor) -> list[Region]:
    """Cut the landmarks that have labels (N, L, D) and predictions into regions."""
    shape, labels = prediction.shape, labels.where(prediction.seen[..., None], torch.nan)
    points, dimension = prediction.points.where(prediction.seen[..., None], shape), labels.shape[-1]
    todo, found = [labels[..., 0].isfinite().any(0).nonzero()[:, 0]], []
    while todo:
        if len(columns := todo.pop()) > MOST_LANDMARKS:
            order = shape[columns, shape[columns].std(0).argmax()].argsort(stable=True)
            todo += [half.sort().values for half in columns[order].chunk(2)]
            continue
        features = points[:, None, columns].flatten(2) if prediction.features is None else prediction.features
        items = HeldOut(points, prediction.covariance, labels, folds, features).columns(columns)
        places = torch.full((len(shape) + 1,), -1).index_put_((columns,), torch.arange(len(columns)))
        prior = prediction.prior
        if prior is not None:
            axes = (dimension * columns[:, None] + torch.arange(dimension)).flatten()
            prior = ErrorPrior(prior.covariance[axes][:, axes], prior.shared[columns])
        found.append(Region(columns, items, places[mirror[columns]], prior))
    return found


def condition(prediction: Prediction, labels: Tensor, folds: Tensor, mirror: Tensor) -> Conditioned:
    """Find the runs that slipped in labels (N, L, D), and each label's conditional residual."""
    parts = regions(prediction, labels, folds, mirror)
    found = [_condition(region) for region in parts]
    places = torch.zeros(labels.shape[1], dtype=torch.long)
    columns = torch.cat([region.columns for region in parts])
    places[columns] = torch.arange(len(columns))
    joined = Conditioned(*(torch.cat(values, 1)[:, places] for values in zip(*found, strict=True)))
    seen = prediction.seen & torch.isin(torch.arange(len(places)), columns)
    return joined._replace(points=joined.points.where(seen[..., None], torch.nan), size=joined.size * seen)


def _condition(region: Region) -> Conditioned:
    """If many items are bad, their faults would pass for the locator's errors. So the covariance is first measured on
    the items that agree best, and then on all in which it finds little wrong (a reweighted trimmed estimate)."""
    runs, placed = Runs.of(region.items.points.mean(0)), region.items.labels[..., 0].isfinite()
    rows = placed.any(1).nonzero()[:, 0]
    some = torch.isin(torch.arange(len(placed)), rows[:: len(rows) // MOST_FITTED + 1])
    sample = region._replace(items=region.items.select(some | placed[:, ~placed[some].any(0)].any(1)))
    items = sample.items
    points, roots = sample.calibrate(torch.ones_like(items.folds, dtype=torch.bool)).predict(items)
    misfit = torch.linalg.solve(roots, items.labels - points).norm(dim=-1).nanmean(1)
    core = misfit <= misfit.quantile(CORE)
    calibration, rates, found = sample.calibrate(core), misfit.new_zeros(2, runs.total), 0
    for _ in range(MOST_ROUNDS):
        slips = _explain(calibration, sample, runs, rates)[0]
        usual = slips.misfit <= SOUND_MISFIT * slips.misfit[core].median()
        sound = usual & ((slips.size > 0).sum(1) <= MOSTLY_SOUND * items.labels[..., 0].isfinite().sum(1))
        shift = slips.shift + slips.alone[..., None] * slips.residual
        calibration, rates = sample.calibrate(core | sound, shift), runs.rates(slips.tried, slips.chances)
        found, before = int((slips.chances[:, 1:] > 0.5).sum()), found
        if found - before < SETTLED * len(core):
            break
    return _explain(calibration, region, runs, rates)[1]


def _explain(calibration: Calibration, region: Region, runs: Runs, rates: Tensor) -> tuple[Slips, Conditioned]:
    """Explain each fold's disagreements with the covariance of the other folds."""
    items, dimension = region.items, region.items.points.shape[-1]
    points, roots = calibration.predict(items)
    (smooth, _), typical, prior = calibration.field, typical_covariance(roots), torch.add(*calibration.field)
    if region.prior is None:
        jitter = (dimension * RESOLUTION**2 / trace(typical)).clamp(min=JITTER * smooth[0, 0])
        locator = smooth + jitter.repeat_interleave(dimension).diag()
    else:
        locator = coloured(region.prior.covariance, square_root(typical).inverse()[None])[0]
        prior = (prior + locator) / 2
    weight = calibration.prior_weight(prior)
    overfit = calibration.overfit(weight)
    noise, share = independent_noise(overfit * calibration.joint(-1, prior, weight), locator, dimension)
    parts, places = [], []
    for fold in items.folds.unique().tolist():
        rows, joint = (items.folds == fold).nonzero()[:, 0], calibration.joint(fold, prior, weight)
        slips, root = find_slips((items.labels - points)[rows], roots[rows], joint, runs, rates), roots[rows]
        bias = torch.zeros_like(joint)
        if region.prior is not None:
            bias = annotator_bias(noise, joint, locator, region.prior.shared)
        white = ((root @ slips.information[..., None]).flatten(1) @ bias).view(*slips.information.shape, 1)
        blocks = (diagonal_blocks(part, dimension) for part in (bias, bias - bias @ torch.linalg.solve(joint, bias)))
        parts.append((*slips, (root @ white)[..., 0], *(root @ block @ root for block in blocks)))
        places.append(rows)
    *fields, bias, about_zero, left = (torch.cat(v)[torch.cat(places).argsort()] for v in zip(*parts, strict=True))
    slips = Slips(*fields)
    return slips, Conditioned(
        points,
        roots @ roots,
        (slips.chances > 0.5).sum(1, keepdim=True).expand_as(slips.size),
        roots @ noise @ roots,
        torch.full_like(slips.size, share),
        bias,
        about_zero,
        left,
        slips.alone,
        slips.size,
        slips.shift,
        slips.shift_covariance,
        slips.suspicion,
        slips.residual,
        slips.residual_covariance * overfit**2,  # once for its own items, and once more for new ones
    )
