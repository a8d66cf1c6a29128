"""How much of the error shows in no disagreement among the atlases, measured by leaving each of them out."""

import math

import torch
from torch import Tensor

from facekit.shape.covariances import radius90, trace

PRIOR_FACTOR, PRIOR_SPREAD = 2.5, 2.0  # before any data: the variance over the stated one, within a factor of 2
FEWEST_SCANS = 5


def variance_factor(distances: Tensor, covariance: Tensor) -> Tensor:
    """The factor () on the stated covariances with which `radius90` holds nine in ten true positions.

    A label's distance from its leave-one-out estimate is the estimate's error plus the label's noise. The factor F
    that holds nine in ten labels is therefore an upper bound. Only the error grows with the stated deviation s, so
    with E|distance|^2 = noise + f s^2, the slope of log distance on log s within a landmark is the error's share of
    the variance, and f = share * F. Noisy labels leave that slope uncertain, so f has a log-normal prior,
    and the result is the posterior mean of its logarithm.

    Args:
        distances: (R, L) NaN where there is no label or no estimate.
        covariance: (R, L, 3, 3).
    """
    measured = distances > 0
    if measured.any(1).sum() < FEWEST_SCANS:
        return distances.new_tensor(PRIOR_FACTOR)
    pairs = torch.stack([trace(covariance).sqrt(), distances]).log().where(measured, torch.nan)
    x, y = (pairs - pairs.nanmean(1, keepdim=True)).nan_to_num()
    spread = x.square().sum() + 1e-12
    slope = (x * y).sum() / spread
    # One scan's landmarks err together, so the slope's variance is summed over scans. It never falls below that of
    # independent points, which a few scans can understate.
    residuals = y - slope * x
    variance = ((x * residuals).sum(1).square().sum() / spread).maximum(residuals[measured].square().mean()) / spread
    # As far as distances do not follow s, dividing by it would only add scatter: the landmark's usual s stands in.
    radii = radius90(covariance) * ((slope.clamp(0, 1) - 1) * x).exp()
    bound = (distances / radii)[measured].quantile(0.9).square()
    logs = torch.linspace(0, 1, 200).to(distances) * bound.clamp(min=1).log()  # of the factors from 1 to the bound
    prior = ((logs - math.log(PRIOR_FACTOR)) / math.log(PRIOR_SPREAD)).square()
    misfit = (logs.exp() / bound - slope).square() / (variance + 1e-12)
    return ((-(prior + misfit) / 2).softmax(0) @ logs).exp()
