"""Is a label's distance from its estimate a slip, or the tail of what sound labels do?

    log odds = log(share / (1 - share)) + log t_2(gap; slip length) - log t_v(gap; hardness * covariance)

t_v is Student's density with v degrees of freedom. An item's hardness is measured on its other points. How heavy the
tails are, how much the items' hardness varies and the share of slips are fitted to the set by maximum likelihood.
"""

import math
from itertools import product, starmap
from typing import NamedTuple

import torch
from scipy.special import fdtri
from torch import Tensor

from facekit.shape.covariances import trace

SLIP_LENGTH = 0.2  # the scale of a slip in the common frame
LENGTHS = (SLIP_LENGTH, 0.1)  # a set of precise labels can show that its slips are shorter
LEAST_DEVIATIONS = 3.0  # and its least scale in standard deviations of sound labels
SLIP_TAILS = 2.0
TAILS = (4.0, 6.0, 10.0, 20.0, 40.0)
FARTHEST = 10.0  # deviations from which sound labels grow rarer by a factor of e with each one, whatever the tails
STEADINESS = (2.0, 8.0, 40.0)  # an item's hardness is drawn toward 1 as if by this many points
HARDEST = 4.0  # more disagreement than this many times the usual variance is put down to the labels
CAP = 6.0  # a point counts toward its item's hardness up to this many median squares
SHARE, PRIOR_POINTS = 0.002, 500  # of slips before the data is seen, and how many labels that is worth
LEAST_SCALE = 0.5
MOST_POINTS, ROUNDS = 30_000, 8


class SoundLabels(NamedTuple):
    """The Student's t in which sound labels lie around their estimates.

    Attributes:
        scale: (N, L, D, D) its scale matrices.
        tails: Its degrees of freedom.
    """

    scale: Tensor
    tails: float

    def log_density(self, gaps: Tensor) -> Tensor:
        """(N, L) at gaps (N, L, D); NaN stays NaN."""
        squares, volume = mahalanobis(gaps, self.scale)
        return student(squares, volume, gaps.shape[-1], self.tails)


def mahalanobis(gaps: Tensor, covariance: Tensor) -> tuple[Tensor, Tensor]:
    """The squared lengths (...) of gaps (..., D) under covariances (..., D, D), and the log determinants of those."""
    root = torch.linalg.cholesky_ex(covariance).L
    white = torch.linalg.solve_triangular(root, gaps[..., None], upper=False)
    return white.square().sum((-2, -1)), 2 * root.diagonal(dim1=-2, dim2=-1).log().sum(-1)


def student(squares: Tensor, volume: Tensor | float, dimension: int, tails: float) -> Tensor:
    """The log density of Student's t, from `mahalanobis`."""
    constant = math.lgamma((tails + dimension) / 2) - math.lgamma(tails / 2) - dimension / 2 * math.log(tails * math.pi)
    return constant - volume / 2 - (tails + dimension) / 2 * torch.log1p(squares / tails)


def slip_log_density(squared_lengths: Tensor, dimension: int, length: float = SLIP_LENGTH) -> Tensor:
    """Of slips in the common frame. It is flat up to `length`, and no distance is too far for it."""
    return student(squared_lengths / length**2, 2 * dimension * math.log(length), dimension, SLIP_TAILS)


def slip_odds(gaps: Tensor, covariance: Tensor, evidence: Tensor) -> tuple[Tensor, SoundLabels]:
    """The log odds (N, L) that each label slipped, and the distribution of the others.

    Args:
        gaps: (N, L, D) label less estimate in the common frame; NaN where either is missing.
        covariance: (N, L, D, D) of a sound label's gap. Its overall size is measured again.
        evidence: (N, L) the log likelihood ratio for a slip, from whatever else is known.
    """
    dimension = gaps.shape[-1]
    squares, volume = mahalanobis(gaps, covariance)
    seen = squares.isfinite()
    if not seen.any():
        return squares, SoundLabels(covariance, TAILS[0])
    deviation = float((trace(covariance)[seen].median() / dimension).sqrt())
    lengths = sorted({max(length, LEAST_DEVIATIONS * deviation) for length in LENGTHS})
    slipped = [slip_log_density(gaps.square().sum(-1), dimension, length) + evidence for length in lengths]
    hardnesses = [_hardness(squares, steadiness) for steadiness in STEADINESS]
    # Covariances from few items are uncertain themselves, which rules out light tails.
    tails = [own for own in TAILS if own < max(int(seen.any(1).sum()), TAILS[1])]
    some = seen.flatten().nonzero()[:: int(seen.sum()) // MOST_POINTS + 1, 0]

    def fit(hardness: Tensor, tails: float, slipped: Tensor) -> _Fit:
        own, size, hard, far = (values.flatten()[some] for values in (squares, volume, hardness, slipped))
        # Exact labels may agree with their estimates far better than was stated; that makes no small gap a slip.
        scale = max(float((own / hard).median() / (dimension * fdtri(dimension, tails, 0.5))), LEAST_SCALE)
        sound = _sound_log_density(own, size, scale * hard, dimension, tails)
        share = own.new_tensor(SHARE)
        for _ in range(ROUNDS):
            share = ((share.logit() + far - sound).sigmoid().sum() + SHARE * PRIOR_POINTS) / (len(own) + PRIOR_POINTS)
        likelihood = torch.logaddexp(sound + (1 - share).log(), far + share.log()).sum()
        return _Fit(float(likelihood), share, scale, hardness, tails, slipped)

    best = max(starmap(fit, product(hardnesses, tails, slipped)), key=lambda fitted: fitted.likelihood)
    widening = best.scale * best.hardness
    odds = best.share.logit() + best.slipped - _sound_log_density(squares, volume, widening, dimension, best.tails)
    return odds, SoundLabels(covariance * widening[..., None, None], best.tails)


class _Fit(NamedTuple):
    likelihood: float
    share: Tensor
    scale: float
    hardness: Tensor
    tails: float
    slipped: Tensor


def _sound_log_density(squares: Tensor, volume: Tensor, widening: Tensor, dimension: int, tails: float) -> Tensor:
    """From `mahalanobis`, for its covariances times `widening`, with the tails cut from `FARTHEST` on."""
    squares = squares / widening
    beyond = (squares.sqrt() - FARTHEST).clamp(min=0)
    return student(squares, volume + dimension * widening.log(), dimension, tails) - beyond


def _hardness(squares: Tensor, steadiness: float) -> Tensor:
    """(N, L) how much more than usual the other points of a label's item disagree."""
    capped = (squares / squares.nanmedian().clamp(min=1e-12)).clamp(max=CAP)
    capped, seen = (capped / capped.nanmean().clamp(min=1e-12)).nan_to_num(), squares.isfinite().double()
    others, count = capped.sum(1, keepdim=True) - capped, seen.sum(1, keepdim=True) - seen
    return ((steadiness + others) / (steadiness + count)).clamp(1 / HARDEST, HARDEST)
