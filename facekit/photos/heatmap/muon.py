"""The Muon optimiser, for convolutions."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import torch
from torch import Tensor

# Each row is a step x -> ax + bx^3 + cx^5 on the singular values; together they take 0.03..1 to about 1.
NEWTON_SCHULZ = ((4.08, -6.89, 2.93), (3.74, -5.59, 2.30), (2.88, -3.14, 1.20))
RIDGE = 5e-4  # keeps the Gram matrix positive in bfloat16
MOMENTUM = 0.9


def orthogonalised(matrix: Tensor) -> Tensor:
    """Nearly U @ Vh of a matrix's singular value decomposition, by matrix products alone.

    The steps run on the small Gram matrix, so only two products have the size of the matrix itself.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    gram = matrix @ matrix.T
    bound = gram.float().norm() + 1e-18  # on its largest eigenvalue
    gram /= bound
    gram.diagonal().add_(RIDGE)
    factors: list[Tensor] = []
    for a, b, c in NEWTON_SCHULZ:
        if factors:
            gram = factors[-1] @ gram @ factors[-1]
        factors.append(torch.addmm(gram, gram, gram, beta=b, alpha=c))
        factors[-1].diagonal().add_(a)
    return (reduce(torch.matmul, reversed(factors)) * bound.rsqrt()) @ matrix


class ConvolutionMuon(torch.optim.Optimizer):
    """Steps each convolution along its orthogonalised momentum, which reaches AdamW's error in far fewer steps.

    torch's own Muon takes matrices only. A step's RMS is `lr` times the RMS that its weights started with.

    Args:
        dtype: Of the matrix products.
    """

    def __init__(self, weights: Iterable[Tensor], lr: float, dtype: torch.dtype) -> None:
        super().__init__(weights, {"lr": lr})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                state = self.state[weight]
                if not state:
                    state.update(momentum=torch.zeros_like(weight), rms=weight.square().mean().sqrt())
                state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
                direction = weight.grad.lerp_(state["momentum"], MOMENTUM).to(self.dtype).permute(0, 2, 3, 1)
                step = orthogonalised(direction.flatten(1))
                length = group["lr"] * max(step.shape) ** 0.5
                weight.permute(0, 2, 3, 1).addcmul_(step.reshape(direction.shape), state["rms"], value=-length)
