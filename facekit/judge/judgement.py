"""Weigh labels against one or more predictions, and give the verdict."""

from collections.abc import Sequence
from dataclasses import replace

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


def judge(data: LabelSet, predictions: Sequence[Prediction], mirror: Tensor, policy: Policy = Policy()) -> Verdict:  # noqa: B008
    """Each label is judged by the first prediction that could see it; the later ones add their evidence.

    Args:
        mirror: (L,) each landmark's partner, or -1.
    """
    given = torch.from_numpy(data.points)
    usable = [prediction for prediction in predictions if _can_judge(prediction, given)]
    faults, opinions = form_opinions(data, usable, mirror, policy)
    movable = torch.from_numpy(data.placed if policy.movable is None else data.placed & policy.movable)
    best, suggested, corrected = torch.full_like(given, torch.nan), given.clone(), given.clone()
    radius, score = torch.full_like(given[..., 0], torch.nan), torch.zeros_like(given[..., 0])
    reason = np.full(data.placed.shape, Reason.UNCHECKED, object)
    for opinion in reversed(opinions):
        frames, own = opinion.prediction.frames, _named(opinion, data)
        speaks = torch.from_numpy(own != Reason.UNCHECKED)
        # An item whose pose the locator may have missed is listed, and only the later predictions can find it wrong.
        posed = torch.from_numpy(own == Reason.UNUSUAL_POSE) | (faults.of_kind(Reason.UNUSUAL_POSE)[:, None] & speaks)
        if opinion is not opinions[-1] or not opinion.prediction.from_labels:
            reason[posed.numpy() & ~np.isin(reason, FAULTS)] = Reason.UNUSUAL_POSE
            score[posed], speaks = opinion.score.fmax(score)[posed], speaks & ~posed
        wrong = torch.from_numpy(np.isin(own, FAULTS))
        mended = frames(opinion.repaired).where((wrong & opinion.movable)[..., None], faults.repaired)
        mended = mended.where(mended.isfinite(), frames(opinion.repaired))
        suggested[speaks] = mended.where((wrong | faults.wrong)[..., None], frames(opinion.residuals.estimate))[speaks]
        if policy.denoise:
            mended = _denoised(opinion, mended, speaks & movable & ~wrong, data, mirror, policy.groups)
        corrected[speaks], best[speaks] = mended[speaks], frames(opinion.best)[speaks]
        reason[speaks.numpy()], score[speaks] = own[speaks.numpy()], opinion.score[speaks]
        radius[speaks] = (
            (opinion.radius90 * frames.scale[:, None])[speaks] if opinion.prediction.shows_noise else torch.nan
        )

    named = faults.wrong.numpy() & ~(faults.of_kind(Reason.UNUSUAL_POSE)[:, None].numpy() & np.isin(reason, FAULTS))
    reason = np.where(named, np.array(faults.kinds, object)[:, None], reason)
    unjudged = (faults.wrong & best[..., 0].isnan())[..., None] & faults.repaired.isfinite()
    corrected, suggested = (faults.repaired.where(unjudged, points) for points in (corrected, suggested))
    corrected = corrected.where(movable[..., None] & corrected.isfinite(), given)
    score = score.where(~torch.from_numpy(named | np.isin(reason, WHOLE_ITEM)), score.clamp(min=ITEM_SCORE))
    first = opinions[0] if opinions else None
    return Verdict(
        corrected.numpy(),
        suggested.where(suggested.isfinite(), given).numpy(),
        radius.fmax((corrected - best).norm(dim=-1) + ONE_SIDED_SHARE * radius).numpy(),
        faults_first(score.nan_to_num().numpy(), np.where(data.placed, reason, Reason.OK)),
        reason,
        _noise(first, data),
        flags=_flags(data, predictions, faults, reason),
        warnings=_warnings(data, predictions, usable, first),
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


def _can_judge(prediction: Prediction, given: Tensor) -> bool:
    distance = (prediction.frames.inverse()(given) - prediction.points).norm(dim=-1).nanmedian()
    return bool(distance < (torch.inf if prediction.calibrated else USELESS))


def _with_group_offsets(prediction: Prediction, given: Tensor, groups: Tensor) -> Prediction:
    """Move the prediction by how each group's labels usually differ from the others'."""
    gaps, points = prediction.frames.inverse()(given) - prediction.points, prediction.points.clone()
    for group in groups.unique():
        own = gaps[groups == group]
        offset = own.nanquantile(0.5, 0) - gaps.nanmedian(0).values
        points[groups == group] += offset.where(own.isfinite().sum(0) >= FEWEST_IN_GROUP, 0)
    return replace(prediction, points=points)


def _named(opinion: Opinion, data: LabelSet) -> NDArray[np.object_]:
    """The reasons. Where only other labels speak against a point, the reason says which."""
    if not opinion.prediction.from_labels:
        return opinion.reason
    scans, subjects = (numbered(keys) for keys in zip(*((i.id, i.subject or (i.id,)) for i in data.items), strict=True))
    markups, relatives = scans.bincount()[scans].numpy(), subjects.bincount()[subjects].numpy()
    kinds = np.array([Reason.OFF_SHAPE, Reason.UNLIKE_REPLICATES, Reason.UNLIKE_MARKUPS], object)
    kind = kinds[np.where(markups > 1, 2, relatives > markups)]
    return np.where(opinion.reason == Reason.SLIP, kind[:, None], opinion.reason)


def _denoised(
    opinion: Opinion, mended: Tensor, sound: Tensor, data: LabelSet, mirror: Tensor, groups: Sequence[str] | None
) -> Tensor:
    """Move the `sound` (N, L) labels to their posteriors, but never one side alone, nor a group's mean."""
    frames, chosen = opinion.prediction.frames, sound & opinion.denoised
    columns = chosen.any(0) & torch.from_numpy(~np.isin(data.scheme.names, data.scheme.surface_sliding))
    unseen = ~opinion.prediction.seen.any(0) | ~torch.from_numpy(data.placed.any(0))
    chosen = (chosen & columns & ((columns | unseen)[mirror] | (mirror < 0)))[..., None]
    moves = (opinion.best - frames.inverse()(mended)).where(chosen, 0)
    if groups is not None:
        moves = moves - group_sums(moves, numbered(groups)) / group_sums(chosen.double(), numbered(groups))
    return mended + (frames.scale[:, None, None] * moves @ frames.rotation).where(chosen, 0)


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


def _warnings(
    data: LabelSet, predictions: Sequence[Prediction], usable: Sequence[Prediction], first: Opinion | None
) -> tuple[str, ...]:
    warnings = [warning for prediction in predictions for warning in prediction.warnings]
    if any(not one.from_labels and not any(one is other for other in usable) for one in predictions):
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
    if first is not None and first.prediction.shows_noise:
        share = first.residuals.noise_share
        statistics |= {"noise_share": share, "denoise_worthwhile": share > WORTHWHILE}
    return statistics
