"""The joint covariance of a locator's errors at all landmarks, from partly labelled items."""

from collections.abc import Iterator

import torch
from scipy.optimize import nnls
from torch import Tensor

from facekit.ops.conditioning import condition

REACHES = (0.07, 0.15, 0.35, 0.8, 1e3)  # of the smooth parts of an error field, in RMS radii of the shape
DEGREES_OF_FREEDOM = 6.0  # of the Student's t that lets a whole item be harder or easier than the rest
CARRIED = 0.1  # the correlation of two schemes' errors at one spot
MOST_PATTERNS = 100


def patterns(seen: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """The rows (n,) that share each pattern (L,) of a mask (N, L), commonest first."""
    if not seen.numel():
        yield torch.arange(len(seen), device=seen.device), seen.new_zeros(seen.shape[1])
        return
    kinds, kind_of_row, counts = seen.unique(dim=0, return_inverse=True, return_counts=True)
    groups = kind_of_row.argsort(stable=True).split(counts.tolist())
    for kind in counts.argsort(descending=True, stable=True).tolist():
        yield groups[kind], kinds[kind]


def matern_kernel(one: Tensor, other: Tensor, reach: float) -> Tensor:
    """(A, B) a Matérn 3/2 kernel between points (A, D) and (B, D)."""
    gaps = torch.cdist(one, other) * (3**0.5 / reach)
    return (1 + gaps) * (-gaps).exp()


def smooth_field(errors: Tensor, shape: Tensor) -> tuple[Tensor, Tensor]:
    """Fit the covariance of a smooth random field plus independent noise.

    It has so few parameters that a handful of items fix it, and it relates landmarks that no item has together.

    Args:
        errors: (N, L, D) of about unit variance, NaN where unlabelled.
        shape: (L, D) typical positions.

    Returns:
        Its two parts, each (L D, L D): the smooth field's covariance, and the noise's.
    """
    seen, values = errors[..., 0].isfinite().to(errors), errors.nan_to_num()
    counts = seen.T @ seen
    moments = torch.einsum("nad,nbd->ab", values, values) / errors.shape[-1] / counts.clamp(min=1)
    shape = shape / shape.var(0, correction=0).sum().sqrt().clamp(min=1e-9)
    own = torch.eye(len(shape)).to(shape)
    # A field that varies faster than the landmarks are spaced cannot be told from noise.
    spacing = (torch.cdist(shape, shape) + REACHES[-1] * own).amin(1).median().clamp(max=REACHES[-1])
    bases = torch.stack([own, *(matern_kernel(shape, shape, reach) for reach in REACHES if reach >= spacing)], -1)
    weight = counts.sqrt()
    shares = nnls((bases * weight[..., None]).flatten(0, 1).cpu().numpy(), (moments * weight).flatten().cpu().numpy())[
        0
    ]
    # Much of an error is the labeller's own, and does not carry over to landmarks that others labelled.
    totals = counts.diagonal()
    together = torch.where(totals * totals[:, None] > 0, counts / (totals * totals[:, None]).sqrt(), 0)
    together += (totals == 0) & (totals[:, None] == 0)
    field = bases[..., 1:] @ shape.new_tensor(shares[1:]) * (CARRIED + (1 - CARRIED) * together)
    eye = torch.eye(errors.shape[-1]).to(shape)
    return torch.kron(field, eye), torch.kron((shares[0] + 0.02) * own, eye)


def joint_covariance(errors: Tensor, prior: Tensor, strength: float, rounds: int = 5) -> Tensor:
    """Estimate the scale matrix of a Student's t by EM over the missing points.

    Args:
        errors: (N, L, D) with mean zero, NaN where unlabelled.
        prior: (L D, L D) what to assume where the items say little.
        strength: How many items the prior is worth.
    """
    groups = [
        (errors[rows][:, seen].flatten(1), seen.repeat_interleave(errors.shape[-1]))
        for (rows, seen), _ in zip(patterns(errors[..., 0].isfinite()), range(MOST_PATTERNS), strict=False)
        if seen.any()
    ]
    covariance = prior
    for _ in range(rounds):
        total = strength * prior
        for values, seen in groups:
            update = condition(covariance[seen][:, seen], covariance[seen], values)
            weights = (DEGREES_OF_FREEDOM + values.shape[1]) / (DEGREES_OF_FREEDOM + update.mahalanobis[:, None])
            filled = update.shift * (weights / weights.mean()).sqrt()
            total = total + filled.T @ filled + len(values) * (covariance - update.explained)
        covariance = total / (strength + sum(len(values) for values, _ in groups))
    return covariance


def diagonal_blocks(matrix: Tensor, dimension: int) -> Tensor:
    """(..., L, D, D) each landmark's own block of a joint matrix (..., L D, L D)."""
    blocks = matrix.unflatten(-1, (-1, dimension)).unflatten(-3, (-1, dimension))
    return blocks.diagonal(dim1=-4, dim2=-2).movedim(-1, -3)


def coloured(joint: Tensor, roots: Tensor) -> Tensor:
    """(N, L D, L D) the covariance of a field of covariance `joint`, multiplied by symmetric roots (N, L, D, D)."""
    half = (roots @ joint.unflatten(0, (-1, roots.shape[-1]))).flatten(1, 2)
    return (roots @ half.mT.unflatten(1, (-1, roots.shape[-1]))).flatten(1, 2)
