"""Eq. 2 of Smith and Zhang: graph matching, relaxed to a linear programme and solved for many faces at once."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softshrink

from facekit.ops.simplex import project_simplex

CHECK_EVERY = 40
SHARE_STEP, ERROR_STEP = 12.0, 0.15
NEGLIGIBLE = 0.1  # an objective that is too small to measure a share of
State = tuple[Tensor, Tensor, Tensor]


@dataclass(frozen=True)
class Matching:
    """A solution of eq. 2. Objectives leave out each landmark's least cost, which no choice can avoid.

    Attributes:
        points: (B, L, D) the candidates, mixed by `shares`.
        shares: (B, L, C) the relaxed correspondence X.
        objective: (B,).
        gap: (B,) the objective exceeds the optimum by at most this share, by weak duality.
        history: (checks,) the mean gap after every `CHECK_EVERY` steps.
    """

    points: Tensor
    shares: Tensor
    objective: Tensor
    gap: Tensor
    history: Tensor


def match_graph(
    candidates: Tensor, costs: Tensor, residuals: Tensor, tolerance: float = 0.01, most_steps: int = 3000
) -> Matching:
    """Minimise sum(costs * X) + |Q X' residuals|_1, with each landmark's row of X on the simplex.

    The shape errors become variables Z, tied to X by multipliers Y. Primal-dual projected gradient (Chambolle and
    Pock) then takes a step for each candidate, and a full matrix step for Y, which undoes the bad conditioning of
    the residuals. Halpern's anchoring, restarted at every check, accelerates it. A face leaves the batch when its
    duality gap falls under the tolerance, so its result does not depend on the others.

    Args:
        candidates: (B, L, C, D). A known point has one position, repeated.
        costs: (B, L, C) lambda times the negative log response.
        residuals: (B, L, R) the matrices I_s - W_s of all sources, side by side.
    """
    origin = candidates[:, :, 0]
    programme = _Programme.build(candidates, costs, residuals)
    x = torch.zeros_like(programme.cost)
    x[:, 0] = 1
    z = torch.zeros_like(programme.base)
    state, level = (x, z, z), torch.zeros_like(x[:, :1])
    shares, objective = x.clone(), torch.full_like(z[:, 0, 0], torch.inf)
    bound, active, history = torch.zeros_like(objective), torch.arange(len(x), device=x.device), []
    for check in range(-(-most_steps // CHECK_EVERY)):
        state, level = programme.advance(state, level, rounds=2 + check // 8)
        value, least = programme.bounds(state[0], state[2])
        before = objective[active]
        shares[active] = torch.where((value < before)[:, None, None], state[0], shares[active])
        objective[active], bound[active] = before.fmin(value), bound[active].maximum(least)
        gap = (objective - bound).clamp(min=0) / bound.clamp(min=NEGLIGIBLE)
        history.append(gap.mean())
        going = (gap[active] > tolerance).nonzero()[:, 0]  # a GPU waits here alone, once in `CHECK_EVERY` steps
        if not len(going):
            break
        if len(going) < len(active):
            programme = _Programme(*(part[going] for part in programme))
            state, level, active = (state[0][going], state[1][going], state[2][going]), level[going], active[going]
    points = origin + (shares.mT[..., None] * (candidates - origin[:, :, None])).sum(2)
    return Matching(points, shares.mT, objective, gap, torch.stack(history))


class _Programme(NamedTuple):
    """The data of the iteration. Landmarks come last, so that sums over the candidates run along whole rows.

    Attributes:
        offsets: (B, D, C, L) the candidates, less each landmark's first.
        cost, steps: (B, C, L).
        residuals: (B, L, R).
        base: (B, D, R) the shape errors of the first candidates.
        dual_steps: (B, R, R).
    """

    offsets: Tensor
    cost: Tensor
    steps: Tensor
    residuals: Tensor
    base: Tensor
    dual_steps: Tensor

    @staticmethod
    def build(candidates: Tensor, costs: Tensor, residuals: Tensor) -> _Programme:
        origin = candidates[:, :, 0]
        offsets = (candidates - origin[:, :, None]).permute(0, 3, 2, 1).contiguous()
        lengths = offsets.square().sum(1)
        steps = SHARE_STEP / (lengths + lengths.median(1, keepdim=True).values + 1)
        # Moves on a simplex sum to zero, so only a landmark's scatter about its weighted mean limits the dual step.
        centred = offsets - (steps[:, None] * offsets).sum(2, keepdim=True) / steps.sum(1)[:, None, None]
        scatter = torch.linalg.eigvalsh(torch.einsum("bcl,bdcl,becl->blde", steps, centred, centred))[..., -1:]
        load = residuals.mT @ (scatter * residuals) + ERROR_STEP * torch.eye(residuals.shape[-1]).to(residuals)
        dual_steps = torch.cholesky_inverse(torch.linalg.cholesky(load.double())).to(load).contiguous()
        base = (origin.mT.double() @ residuals.double()).to(costs)
        cost = (costs - costs.amin(-1, keepdim=True)).mT.contiguous()
        return _Programme(offsets, cost, steps, residuals, base, dual_steps)

    def errors(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.base, (self.offsets * x[:, None]).sum(2), self.residuals)

    def slopes(self, y: Tensor) -> Tensor:
        total = self.cost.clone()
        for along, gradient in zip(self.offsets.unbind(1), (y @ self.residuals.mT).unbind(1), strict=True):
            total.addcmul_(along, gradient[:, None])
        return total

    def advance(self, anchor: State, level: Tensor, rounds: int) -> tuple[State, Tensor]:
        """Take `CHECK_EVERY` steps from (X, Z, Y). Each projection starts at the last `level`, so few rounds do."""
        x, z, y = anchor
        for step in range(CHECK_EVERY):
            new_x, level = project_simplex(self.slopes(y).mul_(self.steps).neg_().add_(x), self.steps, 1, level, rounds)
            new_z = softshrink(z + ERROR_STEP * y, ERROR_STEP)
            x, z = x.lerp(new_x, 2), z.lerp(new_z, 2)
            new_y = torch.baddbmm(y, self.errors(x) - z, self.dual_steps)
            x, z, y = (v.lerp_(a, 1 / (step + 2)) for v, a in zip((x, z, y.lerp(new_y, 2)), anchor, strict=True))
        return (new_x, new_z, new_y), level

    def bounds(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The objective (B,) at X, and the bound under the optimum that Y proves."""
        y = y.clamp(-1, 1)
        value = (self.cost * x).sum((1, 2)) + self.errors(x).abs().sum((1, 2))
        return value, self.slopes(y).amin(1).sum(1) + (self.base * y).sum((1, 2))
