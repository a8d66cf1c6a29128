"""The Muon optimiser for convolutions, and training with it."""

from collections.abc import Iterable
from functools import reduce
from typing import Any, ClassVar

import torch
from lightning import LightningModule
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


class MuonTraining(LightningModule):
    """Muon for the convolutions and AdamW for the rest, at rates that fall to zero at step `steps`.

    A batch is drawn from the seed and the step's number, so a run that resumes sees the same ones.
    """

    adam_rate: ClassVar[float]
    muon_rate: ClassVar[float]
    warm_up: ClassVar[int]

    def __init__(self, steps: int, seed: int) -> None:
        super().__init__()
        self.steps, self.seed, self.automatic_optimization = steps, seed, False

    @property
    def left(self) -> float:
        """The share of the rates that is left."""
        return 1 - self.global_step / self.steps

    def step_generator(self) -> torch.Generator:
        return torch.Generator().manual_seed(hash((self.seed, self.global_step, self.global_rank)))

    def configure_optimizers(self) -> Any:
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        dtype = torch.bfloat16 if "bf16" in self.trainer.precision else torch.float32
        others = [weight for weight in weights if weight.ndim < 4]
        adam = torch.optim.AdamW(others, self.adam_rate, (0.9, 0.99), 1e-8, 0.02, fused=True)
        return [adam, ConvolutionMuon([weight for weight in weights if weight.ndim == 4], self.muon_rate, dtype)]

    def descend(self, loss: Tensor, most_gradient: float | None = None) -> None:
        adam, muon = self.optimizers()  # type: ignore[misc, attr-defined]
        for optimizer, rate in ((adam, self.adam_rate), (muon, self.muon_rate)):
            optimizer.param_groups[0]["lr"] = rate * min((self.global_step + 1) / self.warm_up, self.left)
            optimizer.zero_grad()
        with torch.autocast(self.device.type, enabled=False):
            self.manual_backward(loss)
            if most_gradient:
                torch.nn.utils.clip_grad_norm_(self.parameters(), most_gradient)
            # Lightning counts the steps of its wrappers, and would count this step twice.
            muon.optimizer.step()
            adam.step()
