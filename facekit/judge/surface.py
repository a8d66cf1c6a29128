"""What a scan's surface adds: labels that lie off it, and landmarks that it cannot place."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from facekit.judge.prediction import Prediction
from facekit.labels import Item
from facekit.shape.covariances import trace

CLICKED = 0.007  # a landmark whose labels usually lie farther from the surface is never projected onto it
FLOATING = 0.025  # and from this height on, its labels are not moved
OFF = 0.04, 6.0  # a label is off the surface beyond this height, and this many times its landmark's usual one
LOOSE = 0.68  # a landmark whose usual slack is greater cannot be located by the surface
VAGUE = 5.0  # nor can one whose labels disagree this many times more than those of a typical landmark
PERSONAL = 2.0  # nor one whose subjects differ this many times more than their scans, and than was predicted
FEWEST_PAIRS = 5


class SurfaceFindings(NamedTuple):
    """All are False without a surface.

    Attributes:
        off: (N, L) labels that lie off the surface, where their landmark lies on it.
        unusual, missing: (N, L) see `SurfaceEvidence`; never together with `off`.
        clicked, floating: (L,) landmarks whose labels lie on the surface, and far off it.
        unlocatable: (L,) those that the surface does not fix.
    """

    off: Tensor
    unusual: Tensor
    missing: Tensor
    clicked: Tensor
    floating: Tensor
    unlocatable: Tensor


def examine_surface(prediction: Prediction, items: Sequence[Item], gaps: Tensor, renamed: Tensor) -> SurfaceFindings:
    """Compare each label's height, and each landmark's gaps (N, L, D) to the prediction, with the usual ones.

    Args:
        renamed: (N, L) the labels that a repair has replaced, so that their heights no longer hold.
    """
    if (surface := prediction.surface) is None:
        return SurfaceFindings(*torch.zeros(3, *renamed.shape).bool(), *torch.zeros(3, renamed.shape[1]).bool())
    heights = surface.heights.where(~renamed, torch.nan)
    usual = heights.nanmedian(0).values.nan_to_num()
    off = (heights > (OFF[1] * usual).clamp(min=OFF[0])) & (usual <= FLOATING) & ~surface.missing
    gaps = gaps.where(~(off | surface.missing)[..., None], torch.nan)
    unlocatable = (surface.slack > LOOSE) | _vague(gaps) | _personal(prediction, items, gaps)
    return SurfaceFindings(
        off, surface.unusual & ~off, surface.missing, usual <= CLICKED, usual > FLOATING, unlocatable
    )


def _vague(gaps: Tensor) -> Tensor:
    lengths = gaps.norm(dim=-1)
    usual = lengths.nanmedian(0).values
    return (usual > VAGUE * usual.nanmedian()) & (lengths.isfinite().sum(0) >= FEWEST_PAIRS)


def _personal(prediction: Prediction, items: Sequence[Item], gaps: Tensor) -> Tensor:
    """Labels that agree between a subject's scans, but not with the surface, follow something else: colour, say."""
    scans = list(range(len(items))) if prediction.media is None else prediction.media.tolist()
    pairs = [
        (one, other)
        for one, other in pairwise(sorted(range(len(items)), key=lambda row: (items[row].subject, scans[row])))
        if "" != items[one].subject == items[other].subject and scans[one] != scans[other]
    ]
    if len(pairs) < FEWEST_PAIRS:
        return torch.zeros(gaps.shape[1], dtype=torch.bool)
    first, second = gaps[torch.tensor(pairs).T]
    within, shared = ((first + sign * second).norm(dim=-1).nanmedian(0).values for sign in (-1, 1))
    expected = trace(prediction.covariance).sqrt().nanmedian(0).values
    return (shared > PERSONAL * within) & (shared > 2 * PERSONAL * expected)
