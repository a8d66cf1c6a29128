"""How much each atlas's vote counts."""

from collections.abc import Sequence

import torch
from torch import Tensor

MISFIT_SHARE = 0.1  # of a nugget grows with the square of the atlas's misfit
PASSES = 3


def gram(differences: Tensor, valid: Tensor) -> Tensor:
    """The products (B, K, K) of differences (B, K, C) between scan and atlases, with a mean diagonal of 1."""
    differences = differences * valid[..., None]
    products = differences @ differences.mT
    return products / _mean(products.diagonal(dim1=1, dim2=2), valid)[..., None]


def weigh_atlases(votes: Tensor, kernel: Tensor, misfit: Tensor, valid: Tensor, nuggets: Sequence[float]) -> Tensor:
    """Robust kriging weights (B, K) for votes (B, K, 3). They add up to 1.

    Atlases that differ from the scan in the same way err in the same way. So the best mixture is the one whose
    differences cancel, and it is not simply the atlases that fit best. With M = kernel + diag(nugget d),

        w = M^-1 1 / (1' M^-1 1)

    has the least variance w' M w. An atlas's d grows with its misfit and, from pass to pass, with the squared distance
    of its vote from the weighted mean.

    Args:
        kernel: (B, K, K) a `gram` of those differences.
        nuggets: The part of a vote's variance that is its own, such as a label's noise, beside the part that the
            differences explain. Of several, each counts by its restricted likelihood.
    """
    own = 1 - MISFIT_SHARE + MISFIT_SHARE * (misfit / _mean(misfit, valid)).square()
    own, ones = torch.stack([nugget * own for nugget in nuggets]), valid.to(own)
    inflation, gaps = torch.ones_like(ones), votes - votes[:, :1]
    for _ in range(PASSES):
        factor = torch.linalg.cholesky_ex(kernel + (own * inflation).where(valid, 1).diag_embed())[0]
        sides = torch.cat([ones[..., None], gaps * ones[..., None]], -1)
        solved = torch.cholesky_solve(sides.expand(len(own), -1, -1, -1), factor)
        weights = solved[..., 0] / solved[..., 0].sum(-1, keepdim=True)
        if len(nuggets) > 1:
            weights = weights * _log_likelihood(factor, sides.mT @ solved, ones.sum(1)).softmax(0)[..., None]
        weights = weights.sum(0)
        gaps = votes - (weights[..., None] * votes).sum(1, keepdim=True)
        squares = gaps.square().sum(-1)
        inflation = 1 + squares / (2 * squares.where(valid, torch.nan).nanmedian(1, keepdim=True).values + 1e-10)
    return weights


def _log_likelihood(factor: Tensor, products: Tensor, count: Tensor) -> Tensor:
    """Of K votes V with an unknown mean and 3 x 3 scale: -(3 log|M| + 3 log(1' M^-1 1) + (K - 1) log|scatter|) / 2.

    Args:
        factor: (..., K, K) Cholesky's, of M.
        products: (..., 4, 4) [1, V]' M^-1 [1, V], whose Schur complement is the scatter.
    """
    scatter = products[..., 1:, 1:] - products[..., 1:, :1] * products[..., :1, 1:] / products[..., :1, :1]
    # Under four votes span no volume.
    ridge = 1e-3 * scatter.diagonal(dim1=-2, dim2=-1).sum(-1, keepdim=True).abs() + 1e-10
    volume = torch.linalg.slogdet(scatter + ridge.expand(*ridge.shape[:-1], 3).diag_embed())[1]
    spread = 2 * factor.diagonal(dim1=-2, dim2=-1).log().sum(-1) + products[..., 0, 0].log()
    return -(3 * spread + (count - 1) * volume) / 2


def _mean(values: Tensor, valid: Tensor) -> Tensor:
    """(B, 1) of the valid ones of values (B, K); never zero."""
    return ((values * valid).sum(1, keepdim=True) / valid.sum(1, keepdim=True)).clamp(min=1e-12)
