"""Weigh the labels on scans against a survey, and say what is wrong with each."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from facekit.labels import LabelSet
from facekit.ops.procrustes import Similarity
from facekit.scans.consensus.confidence import CLICKED, UNSEEN, Confidence
from facekit.scans.consensus.projection import project_to_surface
from facekit.scans.consensus.registration import Registration
from facekit.shape.faults import DUPLICATE, Faults, find_faults
from facekit.shape.label_noise import NoiseModel, fit_noise, mean_length, radius90, trace, weigh

SLIP, OFF_SURFACE, UNCHECKED = "slip", "off the surface", "not checked"
UNUSUAL, NO_SURFACE = "unusual anatomy: label kept", "no surface here: label kept"
TOLERANCE, MOST_TOLERANCE = 1.5, 0.35  # in radius90 of a sound label's disagreement, and in the object's size
AFLOAT = 0.025  # the labels of a landmark that usually lies this far from the surface are not moved
OFF = 0.04, 6.0  # a label is off the surface beyond this height, and this many times its landmark's usual one
LOOSE = 0.68  # a landmark whose usual slack is greater cannot be located by the surface
VAGUE = 5.0  # nor can one whose labels disagree this many times more than those of a typical landmark
PERSONAL = 2.0  # nor one whose subjects differ this many times more than their scans, and than partners do
FEWEST_PAIRS = 5
CAUTION = 3.0  # of two labels equally far from their posterior, the one whose posterior is wider is likelier wrong
OWN_TRIALS = 0.5  # all other trials by a markup's own rater count as this many raters


@dataclass(frozen=True)
class Judgement:
    """An opinion on N markups. Positions and lengths are in the atlas's frame.

    Attributes:
        labels: (N, L, 3) with the faults of whole items undone.
        position: (N, L, 3) the posterior; the label where that is kept.
        estimate: (N, L, 3) made without the label.
        moved: (N, L) whether `position` differs from the label as it was given.
        noise: (L,) mean error of sound labels.
        scatter: (L, 3, 3) their covariance.
        clicked, afloat: (L,) landmarks whose labels lie on the surface, and far off it.
        unlocatable: (L,) those that the surface does not fix.
    """

    labels: Tensor
    position: Tensor
    estimate: Tensor
    moved: Tensor
    radius90: Tensor
    score: Tensor
    reason: NDArray[np.object_]
    noise: Tensor
    scatter: Tensor
    faults: Faults
    clicked: Tensor
    afloat: Tensor
    unlocatable: Tensor


class Evidence(NamedTuple):
    """What the surface says about each of N markups.

    Attributes:
        survey, confidence: Of its scan.
        heights: (N, L) of its labels above the surface.
    """

    survey: Registration
    confidence: Confidence
    heights: Tensor


def judge_markups(data: LabelSet, evidence: Evidence, mirror: Tensor, precision: float | None = None) -> Judgement:
    """Name faults, find the noise of the labels, and take the posterior of each.

    Args:
        data: In the atlas's scheme, with a row for each row of `evidence`.
        precision: The labels' mean error in their own units, if the user states it.
    """
    survey, confidence, heights = evidence
    inward, covariance = survey.motion.inverse(), confidence.covariance
    given, estimate = (
        inward(torch.from_numpy(data.points)),
        survey.points.where(~confidence.lost[:, None, None], torch.nan),
    )
    tangents = _tangents(data, estimate)
    faults = _item_faults(data, survey.motion, estimate, covariance, tangents, mirror)
    copy = torch.tensor([kind == DUPLICATE for kind in faults.kinds])
    labels, spoilt = inward(faults.repaired), faults.wrong & ~copy[:, None]

    heights = heights.where(~spoilt, torch.nan)
    usual_height = heights.nanmedian(0).values.nan_to_num()
    afloat, clicked = usual_height > AFLOAT, usual_height <= CLICKED
    off = (heights > (OFF[1] * usual_height).clamp(min=OFF[0])) & ~afloat & ~confidence.bare
    sound = labels.where(~(off | confidence.bare | copy[:, None])[..., None], torch.nan)
    noise = fit_noise(sound, estimate, covariance, tangents)
    unlocatable = _unlocatable(data, survey, (sound - estimate).where(~tangents.any(-1, keepdim=True), torch.nan))
    if len(survey.scan.unique()) < (~copy).sum():
        estimate, covariance = _with_other_markups(data, survey.scan, sound, estimate, covariance, noise, tangents)
        noise = fit_noise(sound, estimate, covariance, tangents)
    scatter = noise.covariance
    if precision is not None:
        # What the stated noise leaves unexplained is the estimate's error, and no reason to call labels slips.
        share = (precision / survey.scale[:, None] / mean_length(scatter)).square()[..., None, None]
        noise, covariance = noise._replace(covariance=share * scatter), covariance + (1 - share).clamp(min=0) * scatter
    found = weigh(labels, estimate, covariance, noise, tangents)

    checked = (given - estimate).isfinite().all(-1)
    emptied = spoilt & found.score.isnan()
    excused = (confidence.unusual | confidence.bare) & ~off
    trusted = excused | afloat | (unlocatable & ~off)
    position = project_to_surface(found.position, survey.points, survey.ground).where(clicked[:, None], found.position)
    position = position.where(~trusted[..., None], labels)
    position, kept = position.where(~emptied[..., None], estimate), ~checked | (trusted & ~spoilt)
    unseen = UNSEEN * confidence.covariance
    own_radius = radius90(noise.covariance + unseen)
    radius = radius90(torch.where(emptied[..., None, None], covariance, found.covariance) + unseen)
    radius = radius.where(~kept, own_radius.fmax(found.slip * (given - estimate).norm(dim=-1)))

    usual = trace(covariance + noise.covariance).nanmedian().sqrt()
    score = (found.score.square() + CAUTION * trace(found.covariance) / usual**2).sqrt()
    score = score.where(~off, score.fmax(heights / usual) + 1)
    score = score.where(~spoilt, ((given - position).norm(dim=-1) / usual).clamp(3, 30))
    score = score.where(~copy[:, None], score.clamp(min=3))
    kinds = {
        UNCHECKED: ~checked,
        "": faults.wrong,
        OFF_SURFACE: off,
        NO_SURFACE: excused & confidence.bare,
        UNUSUAL: excused,
        SLIP: found.slip > 0.5,
    }
    reason = np.select([mask.numpy() for mask in kinds.values()], list(kinds), "ok").astype(object)
    reason = np.where(reason == "", np.array(faults.kinds, dtype=object)[:, None], reason)
    return Judgement(
        labels=labels,
        position=torch.where(kept[..., None], given, position),
        estimate=estimate,
        moved=~kept,
        radius90=radius.where(checked, torch.nan),
        score=score.nan_to_num(),
        reason=reason,
        noise=mean_length(noise.covariance).expand_as(score).where(checked, torch.nan).nanmedian(0).values,
        scatter=scatter,
        faults=faults,
        clicked=clicked,
        afloat=afloat,
        unlocatable=unlocatable,
    )


def _item_faults(
    data: LabelSet, motion: Similarity, estimate: Tensor, covariance: Tensor, tangents: Tensor, mirror: Tensor
) -> Faults:
    """Look for faults of whole items in the files' own frames, with a tolerance from a first guess at the noise."""
    written = torch.from_numpy(data.points)
    given = motion.inverse()(written)
    near = (given - estimate).norm(dim=-1, keepdim=True) < 1
    noise = fit_noise(given.where(near, torch.nan), estimate, covariance, tangents)
    tolerance = (TOLERANCE * radius90(covariance + noise.covariance)).clamp(max=MOST_TOLERANCE)
    tolerance = tolerance.where(~tangents.any(-1), MOST_TOLERANCE)
    return find_faults(written, motion(estimate), tolerance * motion.scale[:, None], mirror)


def _tangents(data: LabelSet, points: Tensor) -> Tensor:
    """(N, L, 3) the direction of the curve at sliding points, and zero at the others."""
    ends = data.scheme.tangent_neighbours()
    before, after = (
        [data.scheme.index[ends.get(name, (name, name))[end]] for name in data.scheme.names] for end in (0, 1)
    )
    return torch.nn.functional.normalize((points[:, after] - points[:, before]).nan_to_num(), dim=-1)


def _unlocatable(data: LabelSet, survey: Registration, gaps: Tensor) -> Tensor:
    """(L,) the landmarks that no feature of the surface holds, or whose labels (gaps: N, L, 3) keep to none."""
    loose = survey.slack[..., 1:].mean(-1).where(survey.partners > 0, torch.nan).nanmedian(0).values > LOOSE
    lengths = gaps.norm(dim=-1)
    usual = lengths.nanmedian(0).values
    vague = (usual > VAGUE * usual.nanmedian()) & (lengths.isfinite().sum(0) >= FEWEST_PAIRS)
    # Labels that agree between a subject's scans, but not with the surface, follow something else: colour, say.
    order = np.lexsort((survey.scan.numpy(), np.array([item.subject for item in data.items]))).tolist()
    pairs = [
        (one, other)
        for one, other in pairwise(order)
        if "" != data.items[one].subject == data.items[other].subject and survey.scan[one] != survey.scan[other]
    ]
    if len(pairs) < FEWEST_PAIRS:
        return loose | vague
    first, second = gaps[torch.tensor(pairs).T]
    within, shared = ((first + sign * second).norm(dim=-1).nanmedian(0).values for sign in (-1, 1))
    expected = trace(survey.covariance).sqrt().nanmedian(0).values
    return loose | vague | ((shared > PERSONAL * within) & (shared > 2 * PERSONAL * expected))


def _with_other_markups(
    data: LabelSet, scans: Tensor, labels: Tensor, estimate: Tensor, error: Tensor, noise: NoiseModel, tangents: Tensor
) -> tuple[Tensor, Tensor]:
    """Sharpen each markup's estimate by the other markups of its scan. A rater counts once, however many trials."""
    raters = np.unique([item.rater for item in data.items], return_inverse=True)[1]
    by_scan = scans.unique(return_inverse=True)[1]
    by_rater = (by_scan * len(scans) + torch.from_numpy(raters)).unique(return_inverse=True)[1]

    def summed(values: Tensor, groups: Tensor) -> Tensor:
        return torch.zeros_like(values).index_add_(0, groups, values)[groups]

    trust = (1 - weigh(labels, estimate, error, noise, tangents).slip).nan_to_num()[..., None]
    terms = trust * torch.cat([(labels - estimate).nan_to_num(), torch.ones_like(trust)], -1)
    trials = summed(terms, by_rater)
    shares, own = terms / trials[..., 3:].clamp(min=1), trials - terms
    sums = summed(shares, by_scan) - summed(shares, by_rater) + OWN_TRIALS * own / own[..., 3:].clamp(min=1)
    gain = error @ (sums[..., 3:, None] * error + noise.covariance).inverse()
    return estimate + (gain @ sums[..., :3, None])[..., 0], error - sums[..., 3:, None] * gain @ error
