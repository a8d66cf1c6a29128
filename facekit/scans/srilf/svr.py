"""nu-support vector regression with an RBF kernel (Schölkopf et al., 2000), for many problems at once."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from lightning import LightningModule
from torch import Tensor

from facekit.ops.chunks import chunk_size

MOVES_IN_STEP = 25
LEAST_EXPONENT = -40.0  # below this, exp and the sums after it fall into slow subnormal numbers
ENTRIES = 1 << 20
IMAGES = 16  # torch hands a 1 x 1 convolution on one thread to oneDNN only from this batch size on


def _products(rows: Tensor, filters: Tensor) -> Tensor:
    """`rows @ filters.T` as a convolution, since oneDNN is twice as fast as MKL on AMD processors."""
    images = torch.nn.functional.pad(rows, (0, 0, 0, -len(rows) % IMAGES)).view(IMAGES, -1, 1, rows.shape[1])
    with torch.backends.cudnn.flags(enabled=False):  # cuDNN would round to TensorFloat-32
        products = torch.nn.functional.conv2d(images.permute(0, 3, 1, 2), filters[..., None, None])
    return products.permute(0, 2, 3, 1).reshape(-1, len(filters))[: len(rows)]


class Regressors(NamedTuple):
    """L functions x -> bias + sum of weights * exp(-gamma |x - vectors|^2).

    Attributes:
        vectors: (L, S, C).
        weights: (L, S) zero for padding.
        bias: (L,).
        gamma: (L,).
    """

    vectors: Tensor
    weights: Tensor
    bias: Tensor
    gamma: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        """(V, L) each function at features (V, C)."""
        landmark, slot = self.weights.nonzero().unbind(1)
        vectors, gamma = self.vectors[landmark, slot], self.gamma[landmark, None]
        if not len(landmark):
            return self.bias.expand(len(features), -1)
        # The exponent, to base 2, is one product of [x, |x|^2, 1] with these rows.
        filters = torch.cat([2 * vectors, -torch.ones_like(gamma), -vectors.square().sum(1, True)], 1)
        filters = filters * gamma / math.log(2)
        mix = (torch.nn.functional.one_hot(landmark, len(self.bias)).T * self.weights[landmark, slot]).contiguous()
        values = []
        for block in features.split(chunk_size(features.device, 4 * len(landmark), max(256, ENTRIES // len(landmark)))):
            block = block.to(filters.dtype)
            rows = torch.cat([block, block.square().sum(1, True), torch.ones_like(block[:, :1])], 1)
            exponents = _products(rows, filters)
            values.append(torch.addmm(self.bias, exponents.clamp_(min=LEAST_EXPONENT).exp2_(), mix.T))
        return torch.cat(values)


class PairMoves(torch.optim.Optimizer):
    """Sequential minimal optimisation has no gradient step: its closure moves the weights."""

    def __init__(self, weights: Tensor) -> None:
        super().__init__([weights], {})

    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        with torch.no_grad():
            return closure()


class NuSvr(LightningModule):
    """Solves the dual of L x F regressions. The F problems of a landmark share its samples, and differ by a mask.

    With b = a+ - a-, it minimises b'Kb / 2 - y'b, where a+ and a- lie in [0, C] and each sums to C nu n / 2.
    Each move shifts weight between the two samples of one side that gain most, as libsvm does.

    Args:
        features: (L, N, C).
        targets: (L, N).
        mask: (L, F, N) True where a problem uses a sample.
        gamma: (L,).
        tolerance: Training stops when no move has a steeper slope than this.
    """

    features: Tensor
    squares: Tensor
    targets: Tensor
    caps: Tensor
    gamma: Tensor
    residuals: Tensor

    def __init__(
        self,
        features: Tensor,
        targets: Tensor,
        mask: Tensor,
        gamma: Tensor,
        nu: float,
        penalty: float,
        tolerance: float = 1e-2,
    ) -> None:
        super().__init__()
        self.automatic_optimization, self.tolerance = False, tolerance
        fixed = {"features": features, "squares": features.square().sum(-1), "targets": targets, "gamma": gamma}
        for name, tensor in (fixed | {"caps": penalty * mask[:, :, None].to(features)}).items():
            self.register_buffer(name, tensor, persistent=False)
        start = (nu * mask.sum(-1, keepdim=True) / 2 - mask.cumsum(-1) + 1).clamp(0, 1) * mask * penalty
        self.weights = torch.nn.Parameter(torch.stack([start, start], 2).to(features))
        self.register_buffer("residuals", -targets[:, None].expand_as(mask).clone())

    def configure_optimizers(self) -> PairMoves:
        return PairMoves(self.weights)

    def training_step(self, _: Tensor) -> None:
        optimizer: Any = self.optimizers()
        optimizer.step(closure=self._moves)
        low, high = self._slopes()
        gap, weights = (high - low).amax(), (self.weights[:, :, 0] - self.weights[:, :, 1]).detach()
        loss = (weights * (self.residuals - self.targets[:, None])).sum(-1).mean() / 2
        vectors = (weights != 0).sum(-1).float().mean()
        if self.logger:
            self.log_dict({"svr/dual_loss": loss, "svr/gap": gap, "svr/support_vectors": vectors})
        self.trainer.should_stop = bool(gap < self.tolerance)

    def _moves(self) -> None:
        for _ in range(MOVES_IN_STEP):
            self.move()

    def move(self) -> None:
        """Make one move in every problem."""
        low, high = self._slopes()
        side = (high - low).argmax(-1, keepdim=True)
        pick = side[..., None].expand(-1, -1, 1, self.targets.shape[1])
        weights, caps, sign = self.weights.gather(2, pick)[:, :, 0], self.caps[:, :, 0], 1 - 2 * side
        slopes = sign * self.residuals
        least, taker = slopes.masked_fill(weights >= caps, torch.inf).min(-1, keepdim=True)
        taker_row = self._kernel_rows(taker)
        descent, curvature = (slopes - least).clamp_(min=0) * (weights > 0), (2 - 2 * taker_row).clamp_(min=1e-6)
        giver = (descent.square() / curvature).argmax(-1, keepdim=True)
        taken, given, cap = weights.gather(-1, taker), weights.gather(-1, giver), caps.gather(-1, taker)
        amount = (descent.gather(-1, giver) / curvature.gather(-1, giver)).minimum(given).minimum(cap - taken)
        flat, offset = self.weights.flatten(2), side * weights.shape[-1]
        flat.scatter_(-1, offset + giver, given - amount)
        flat.scatter_(-1, offset + taker, torch.where(amount == cap - taken, cap, taken + amount))
        self.residuals.addcmul_(sign * amount, taker_row.sub_(self._kernel_rows(giver)))

    def solutions(self) -> list[Regressors]:
        """The F sets of regressors, with only their support vectors."""
        levels = torch.stack(self._slopes()).nan_to_num(posinf=torch.nan, neginf=torch.nan).nanmean(0)
        bias = ((levels[..., 1] - levels[..., 0]) / 2).nan_to_num()
        found = []
        for problem, weights in enumerate((self.weights[:, :, 0] - self.weights[:, :, 1]).detach().unbind(1)):
            kept = weights.abs().topk(int((weights != 0).sum(1).max())).indices
            vectors = self.features.take_along_dim(kept[..., None], 1)
            found.append(Regressors(vectors, weights.gather(1, kept), bias[:, problem], self.gamma))
        return found

    def _slopes(self) -> tuple[Tensor, Tensor]:
        """(L, F, 2) each side's least slope among weights that can grow, and greatest among those that can shrink."""
        slopes, weights = torch.stack([self.residuals, -self.residuals], 2), self.weights.detach()
        low = slopes.masked_fill(weights >= self.caps, torch.inf).amin(-1)
        return low, slopes.masked_fill_(weights <= 0, -torch.inf).amax(-1)

    def _kernel_rows(self, index: Tensor) -> Tensor:
        """(L, F, N) the kernel between the samples `index` (L, F, 1) and all samples."""
        chosen = self.features[torch.arange(len(index), device=index.device)[:, None], index[..., 0]]
        squares = torch.baddbmm(
            self.squares[:, None] + chosen.square().sum(-1, True), chosen, self.features.mT, alpha=-2
        )
        return squares.mul_(-self.gamma[:, None, None]).clamp_(LEAST_EXPONENT, 0).exp_()
