"""Weigh labels against one or more predictions, and give the verdict."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from facekit.judge.comparison import Comparison
from facekit.judge.item_faults import FOREIGN, ItemFaults, find_item_faults
from facekit.judge.opinion import Opinion, form_opinion
from facekit.judge.prediction import Prediction
from facekit.judge.reasons import FAULTS, Reason
from facekit.judge.verdict import Policy, Verdict, faults_first
from facekit.labels import LabelSet
from facekit.labels.folds import assign_folds
from facekit.shape.covariances import mean_length
from facekit.shape.groups import group_sums, numbered

FOLDS = 3
USELESS = 0.22  # in the common frame: an uncalibrated locator that typically lies farther from the labels cannot judge
FEWEST_IN_GROUP = 3
WORTHWHILE = 0.5  # the share of the disagreement that must be the labels' noise before denoising is advised
ITEM_SCORE = 3.0  # the least score of a finding about a whole item
ONE_SIDED_SHARE = 0.6  # a point at a distance d from its best position is within about d + 0.6 radius90 of the truth
WHOLE_ITEM = (Reason.SHIFTED, Reason.UNUSUAL_POSE, *FOREIGN.values())


class Ruling(NamedTuple):
    """One prediction's part of the `Verdict`, in the items' own frames. `radius90` is around `best`."""

    corrected: NDArray[np.float64]
    suggested: NDArray[np.float64]
    best: NDArray[np.float64]
    radius90: NDArray[np.float64]
    score: NDArray[np.float64]
    reason: NDArray[np.object_]


def judge(data: LabelSet, predictions: Sequence[Prediction], mirror: Tensor, policy: Policy = Policy()) -> Verdict:  # noqa: B008
    """Each label is judged by the first prediction that could see it; the later ones add their evidence.

    Args:
        mirror: (L,) each landmark's partner, or -1.
    """
    usable = [prediction for prediction in predictions if _can_judge(prediction, data)]
    faults, opinions = form_opinions(data, usable, mirror, policy)
    movable = data.placed if policy.movable is None else data.placed & policy.movable
    repaired, nothing = faults.repaired.numpy(), np.full_like(data.points, np.nan)
    unchecked = np.full(data.placed.shape, Reason.UNCHECKED, object)
    ruling = Ruling(repaired, repaired, nothing, nothing[..., 0], nothing[..., 0], unchecked)
    for opinion in reversed(opinions):
        own = _ruling(opinion, faults, data)
        if policy.denoise:
            sound = torch.from_numpy(movable & ~np.isin(own.reason, FAULTS))
            own = own._replace(corrected=own.corrected + _denoising(opinion, sound, data, mirror, policy.groups))
        ruling = _overruled(ruling, own, repaired)

    named = (faults.wrong & ~faults.of_kind(Reason.UNUSUAL_POSE)[:, None]).numpy()
    reason = np.where(named, np.array(faults.kinds, object)[:, None], ruling.reason)
    score = np.fmax(ruling.score, ITEM_SCORE * (named | np.isin(reason, WHOLE_ITEM)))
    corrected = np.where(movable[..., None] & np.isfinite(ruling.corrected), ruling.corrected, data.points)
    away = np.linalg.norm(corrected - ruling.best, axis=-1)
    first = opinions[0] if opinions else None
    return Verdict(
        corrected,
        np.where(np.isfinite(ruling.suggested), ruling.suggested, data.points),
        np.fmax(ruling.radius90, away + ONE_SIDED_SHARE * ruling.radius90),
        faults_first(score, np.where(data.placed, reason, Reason.OK)),
        reason,
        _noise(first, data),
        flags=_flags(data, predictions, faults, reason),
        warnings=_warnings(data, predictions, first),
        statistics=_statistics(predictions, first),
    )


def form_opinions(
    data: LabelSet, predictions: Sequence[Prediction], mirror: Tensor, policy: Policy
) -> tuple[ItemFaults, list[Opinion]]:
    """Mend the faults of whole items by all predictions together, and then weigh the labels against each."""
    given, folds = torch.from_numpy(data.points), torch.from_numpy(assign_folds(data.items, FOLDS, policy.seed))
    if policy.groups is not None:
        predictions = [_with_group_offsets(prediction, given, numbered(policy.groups)) for prediction in predictions]
    comparisons = [Comparison(prediction, given, data.scheme, folds, mirror) for prediction in predictions]
    media = next((one.media.tolist() for one in predictions if one.media is not None), None)
    places = media or [item.media or item.id for item in data.items]
    markups = numbered([(place, item.rater, item.trial) for place, item in zip(places, data.items, strict=True)])
    unknown = (torch.nan,) * data.dimension
    sizes = torch.tensor([item.size or unknown for item in data.items], dtype=given.dtype)
    faults = find_item_faults(given, comparisons, mirror, markups, sizes)
    opinions: list[Opinion] = []
    for number, comparison in reversed(list(enumerate(comparisons))):
        if comparison.prediction.from_labels:  # it followed the labels that another prediction has had repaired
            stale = (faults.finder >= 0) & (faults.finder != number) & ~faults.of_kind(Reason.UNUSUAL_POSE)
            points = comparison.prediction.points.where(~stale[:, None, None], torch.nan)
            comparison.prediction = replace(comparison.prediction, points=points)
        precision = None if number else policy.precision
        opinions.insert(0, form_opinion(data, comparison, faults, folds, mirror, precision, *opinions[:1]))
    return faults, opinions


def _can_judge(prediction: Prediction, data: LabelSet) -> bool:
    gaps = prediction.frames.inverse()(torch.from_numpy(data.points)) - prediction.points
    return bool(gaps.norm(dim=-1).nanmedian() < (torch.inf if prediction.calibrated else USELESS))


def _with_group_offsets(prediction: Prediction, given: Tensor, groups: Tensor) -> Prediction:
    """Move the prediction by how each group's labels usually differ from the others'."""
    gaps, points = prediction.frames.inverse()(given) - prediction.points, prediction.points.clone()
    for group in groups.unique():
        own = gaps[groups == group]
        offset = own.nanquantile(0.5, 0) - gaps.nanmedian(0).values
        points[groups == group] += offset.where(own.isfinite().sum(0) >= FEWEST_IN_GROUP, 0)
    return replace(prediction, points=points)


def _ruling(opinion: Opinion, faults: ItemFaults, data: LabelSet) -> Ruling:
    """A label that was only renumbered or rescaled, or is left alone, never passes through the common frame."""
    frames, wrong = opinion.prediction.frames, opinion.wrong() | faults.repaired[..., 0].isnan()
    repaired = frames(opinion.repaired).where(wrong[..., None], faults.repaired)
    renamed = faults.wrong & ~faults.of_kind(Reason.UNUSUAL_POSE)[:, None]
    radius = opinion.radius90 * frames.scale[:, None]
    return Ruling(
        repaired.where(opinion.movable[..., None], faults.repaired).numpy(),
        repaired.where((wrong | renamed)[..., None], frames(opinion.residuals.estimate)).numpy(),
        frames(opinion.best).numpy(),
        radius.numpy() if opinion.prediction.shows_noise else np.full(radius.shape, np.nan),
        opinion.score.numpy(),
        _by_predictor(opinion.reason, data) if opinion.prediction.from_labels else opinion.reason,
    )


def _overruled(later: Ruling, first: Ruling, labels: NDArray[np.float64]) -> Ruling:
    """Where the first locator may have missed the pose, only a later one can find a fault, and nothing moves."""
    posed = first.reason == Reason.UNUSUAL_POSE
    speaks = (first.reason != Reason.UNCHECKED) & ~(posed & np.isin(later.reason, FAULTS))
    merged = Ruling(*(np.where(speaks.T, own.T, other.T).T for own, other in zip(first, later, strict=True)))
    return merged._replace(corrected=np.where(posed[..., None], labels, merged.corrected))


def _by_predictor(reason: NDArray[np.object_], data: LabelSet) -> NDArray[np.object_]:
    """Where only other labels speak against a point, its reason says which."""
    scans, subjects = numbered([item.id for item in data.items]), numbered([i.subject or (i.id,) for i in data.items])
    markups, relatives = scans.bincount()[scans].numpy(), subjects.bincount()[subjects].numpy()
    kinds = np.array([Reason.OFF_SHAPE, Reason.UNLIKE_REPLICATES, Reason.UNLIKE_MARKUPS], object)
    return np.where(reason == Reason.SLIP, kinds[np.where(markups > 1, 2, relatives > markups), None], reason)


def _denoising(
    opinion: Opinion, sound: Tensor, data: LabelSet, mirror: Tensor, groups: Sequence[str] | None
) -> NDArray[np.float64]:
    """(N, L, D) the moves of the `sound` (N, L) labels to their posteriors: never of one side, or of a group's mean."""
    frames, chosen = opinion.prediction.frames, sound & opinion.denoised
    columns = chosen.any(0) & torch.from_numpy(~np.isin(data.scheme.names, data.scheme.surface_sliding))
    partners = (columns | torch.from_numpy(~data.placed.any(0)))[mirror] | (mirror < 0)
    chosen = (chosen & columns & partners)[..., None]
    moves = (opinion.best - opinion.labels).where(chosen, 0)
    if groups is not None:
        moves = moves - group_sums(moves, numbered(groups)) / group_sums(chosen.double(), numbered(groups))
    return (frames.scale[:, None, None] * moves @ frames.rotation).where(chosen, 0).numpy()


def _noise(opinion: Opinion | None, data: LabelSet) -> NDArray[np.float64]:
    if opinion is None or not opinion.prediction.shows_noise:
        return np.full(len(data.scheme), np.nan)
    lengths = mean_length(opinion.noise) * opinion.prediction.frames.scale[:, None]
    return lengths.where(opinion.score.isfinite(), torch.nan).nanmedian(0).values.numpy()


def _flags(
    data: LabelSet, predictions: Sequence[Prediction], faults: ItemFaults, reason: NDArray[np.object_]
) -> dict[int, str]:
    flags = {row: why for prediction in reversed(predictions) for row, why in prediction.flags.items()}
    for kind in WHOLE_ITEM:
        flags |= dict.fromkeys(((reason == kind) & data.placed).any(1).nonzero()[0].tolist(), kind.value)
    for row, (kind, other) in enumerate(zip(faults.kinds, faults.other.tolist(), strict=True)):
        if kind != Reason.OK:
            flags[row] = f"{kind} ({data.items[other].id})" if other >= 0 else kind.value
    return flags


def _fell_back(predictions: Sequence[Prediction], first: Opinion | None) -> bool:
    """Whether the locator's predictions were of no use."""
    return not predictions[0].from_labels and (first is None or first.prediction.from_labels)


def _warnings(data: LabelSet, predictions: Sequence[Prediction], first: Opinion | None) -> tuple[str, ...]:
    warnings = [warning for prediction in predictions for warning in prediction.warnings]
    if _fell_back(predictions, first):
        warnings.append(
            "The predictions and the labels disagree on most items, so the labels were compared only with one another. "
            "There may be too few to learn from (add --source), or they may not belong to these photos or scans."
        )
    if first is not None:
        surface, names = first.surface, np.array(data.scheme.names)
        kept = {
            "lie off the surface in most scans": surface.floating,
            "are not fixed by the shape of the surface": surface.unlocatable & ~surface.floating,
        }
        warnings += [
            f"These landmarks {why}, so their labels are not moved: {', '.join(names[which.numpy()])}."
            for why, which in kept.items()
            if which.any()
        ]
    return tuple(warnings)


def _statistics(predictions: Sequence[Prediction], first: Opinion | None) -> dict[str, object]:
    statistics = {name: value for prediction in predictions for name, value in prediction.statistics.items()}
    if _fell_back(predictions, first):
        statistics["shape_only"] = True
    if first is not None and first.prediction.shows_noise:
        share = first.residuals.noise_share
        statistics |= {"noise_share": share, "denoise_worthwhile": share > WORTHWHILE}
    return statistics
