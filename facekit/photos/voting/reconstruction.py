"""Eq. 1 of Smith and Zhang: each landmark as an affine combination of the others, learnt from similar shapes."""

import torch
from torch import Tensor

SHORTLIST = 3


def similar_shapes(shapes: Tensor, pool: Tensor, count: int, excluded: Tensor | None = None) -> Tensor:
    """Find the shapes of a pool with the least mean distance to each shape, after a similarity fit.

    The mean square distance has a closed form, so it picks `SHORTLIST` times as many, and only those are measured.

    Args:
        shapes: (B, L, 2); NaN points take no part.
        pool: (N, L, 2).
        excluded: (B, N) True where a shape of the pool may not be chosen.

    Returns:
        (B, min(count, N), L, 2) fitted onto the shapes, closest first; zero in place of a excluded one.
    """
    present = shapes.isfinite().all(-1)
    others = torch.view_as_complex(pool.contiguous())
    others = others - others.mean(-1, keepdim=True)
    share = (present / present.sum(-1, keepdim=True)).to(pool.dtype)
    own = torch.view_as_complex(shapes.nan_to_num().contiguous())
    centre = (share * own).sum(-1, keepdim=True)
    centres = share.to(own) @ others.T
    spread = share @ others.abs().square().T - centres.abs().square()
    turn = (share * (own - centre)) @ others.mH / spread.clamp(min=1e-12)
    rows = torch.arange(len(shapes), device=shapes.device)[:, None]
    allowed = torch.ones_like(spread, dtype=torch.bool) if excluded is None else ~excluded
    explained = (turn.abs().square() * spread).where(allowed, -1)
    short = explained.topk(min(SHORTLIST * count, len(pool)), sorted=False).indices
    fitted = others[short].mul_(turn[rows, short, None]).add_((centre - centres * turn)[rows, short, None])
    gaps = fitted - own[:, None]
    distance = (gaps.real.square().addcmul_(gaps.imag, gaps.imag).sqrt_() @ share[..., None])[..., 0]
    distance, order = distance.where(allowed[rows, short], torch.inf).topk(min(count, len(pool)), largest=False)
    return torch.view_as_real(fitted[rows, order] * distance.isfinite()[..., None])


def reconstruction_residuals(examples: Tensor, defined: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
    """Solve eq. 1 for every landmark with one matrix inverse.

    With u = e_c - w_c, the objective is u'Gu - eta for G = sum P'P + eta I, under u_c = 1 and sum(u) = 0. Its
    minimiser is column c of H, the inverse of G on the vectors that sum to zero, divided by H_cc.

    Args:
        examples: (B, m, L, D) similar shapes.
        defined: (B, L) the landmarks of L_ts: two or more.
        ridge: eta.

    Returns:
        residuals: (B, L, L) I_s - W_s, so that column c applied to a shape gives landmark c's error. The rows and
            columns of other landmarks are zero.
        error: (B, L) root of u'Gu for each example: the error to expect in each column; 1 in those of other landmarks.
    """
    ones = defined.double()
    rows = examples.double().mT.flatten(1, 2)
    rows = (rows - (rows * ones[:, None]).sum(-1, keepdim=True) / ones.sum(-1)[:, None, None]) * ones[:, None]
    gram = rows.mT @ rows + ridge * torch.eye(defined.shape[1], dtype=rows.dtype, device=rows.device)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram)) * ones[:, None] * ones[:, :, None]
    sums = inverse.sum(-1, keepdim=True)
    inverse -= sums * sums.mT / sums.sum(1, keepdim=True)
    diagonal = torch.where(defined, inverse.diagonal(dim1=1, dim2=2), 1 / examples.shape[1])
    return (inverse / diagonal[:, None]).to(examples), (diagonal * examples.shape[1]).rsqrt().to(examples)
