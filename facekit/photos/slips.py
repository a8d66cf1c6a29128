"""Find the points and parts of a face whose labels slipped, given the joint covariance of a locator's errors.

A slip moves a run of landmarks by one vector: a single point, a part such as an eye, or the whole shape. The runs are
those of the scheme's order and of an order that keeps neighbours together. Sound errors vary smoothly over a face, so
the step at a run's ends gives it away, and undoing the shift keeps the detail that the person clicked.
"""

import math
from typing import NamedTuple

import torch
from scipy.cluster.hierarchy import leaves_list, linkage
from torch import Tensor

from facekit.shape.joint_errors import DEGREES_OF_FREEDOM, coloured, diagonal_blocks, patterns

SLIP_LENGTH = 0.12  # the scale of a slip, in the frame
POINT_ODDS, RUN_ODDS = 2e-3, 2e-5  # that one given point, or one given longer run, slipped
TAILS = 8.0  # degrees of freedom of a sound run's apparent shift
HARDEST = 4.0  # a face's variances over the usual ones; more disagreement than that is put down to its labels
MOST_SLIPS = 16
CHUNK_ENTRIES = 1_000_000


class Slips(NamedTuple):
    """Everything is in the frame, and zero at unlabelled points unless said otherwise.

    Attributes:
        shift: (N, L, 2) by how much each label slipped.
        size: (N, L) the number of points in the shortest slip that holds this one.
        suspicion: (N, L) the expected length of slips that were too unlikely to accept.
        covariance: (N, L, 2, 2) of the true slip about `shift`.
        pull: (N, L, 2) the errors times their joint precision, in which slips are free. Times the covariance of any
            part of the errors, it gives that part's expected value.
        surprise: (N, L, 2) the label, its slip undone, less what the locator and all other labels say.
        resolved: (N,) False where slips remain after MOST_SLIPS.
    """

    shift: Tensor
    size: Tensor
    suspicion: Tensor
    covariance: Tensor
    pull: Tensor
    surprise: Tensor
    resolved: Tensor


def find_slips(errors: Tensor, roots: Tensor, covariance: Tensor, shape: Tensor) -> Slips:
    """Accept the likeliest slip of each face, again and again, until none is more likely than not.

    Args:
        errors: (N, L, 2) label less prediction, NaN where unlabelled.
        roots: (N, L, 2, 2) symmetric; `errors` times their inverses have the joint `covariance` (2 L, 2 L).
        shape: (L, 2) typical positions.
    """
    orders = [torch.arange(len(shape))]
    if len(shape) > 2:
        orders.append(
            torch.from_numpy(leaves_list(linkage(shape.cpu().numpy(), "single", optimal_ordering=True))).long()
        )
    found, places = [], []
    for group, known in patterns(errors[..., 0].isfinite()):
        seen = known.repeat_interleave(2)
        precision = torch.zeros_like(covariance)
        precision[seen[:, None] & seen] = covariance[seen][:, seen].inverse().flatten()
        for rows in group.split(max(1, CHUNK_ENTRIES // covariance.numel())):
            joint = coloured(precision, roots[rows].inverse())
            found.append(_pursue(errors[rows].nan_to_num(), joint, known, torch.stack(orders).to(rows)))
            places.append(rows)
    return Slips(*(torch.cat(parts)[torch.cat(places).argsort()] for parts in zip(*found, strict=True)))


def _pursue(errors: Tensor, precision: Tensor, known: Tensor, orders: Tensor) -> Slips:
    count, landmarks, _ = errors.shape
    eye, flat = torch.eye(2).to(errors), errors.flatten(1)[..., None]
    first, last = torch.triu_indices(landmarks, landmarks, device=errors.device)
    ranks = orders.argsort(1)
    counts = torch.nn.functional.pad(known[orders].cumsum(1), (1, 0))
    lengths = (counts[:, last + 1] - counts[:, first]).flatten()
    whole = lengths == known.sum()
    prior = torch.where((lengths == 1) | whole, math.log(POINT_ODDS), math.log(RUN_ODDS))
    prior = prior.masked_fill(~(known[orders[:, first]] & known[orders[:, last]]).flatten(), -torch.inf)
    freed = torch.zeros_like(precision)  # the covariance that the accepted slips add
    size, suspicion = torch.zeros_like(errors[..., 0]), torch.zeros_like(errors[..., 0])
    rows = torch.arange(count, device=errors.device)
    for _ in range(MOST_SLIPS):
        pull = (precision[rows] @ flat[rows]).view(-1, landmarks, 2)
        shifts, squares, density = _run_shifts(precision[rows], pull, orders, first, last)
        best = (squares / 2 + prior).argmax(1)
        each = torch.arange(len(rows)).to(rows)
        left = ((pull * errors[rows]).sum((1, 2)) - squares[each, best]).clamp(min=0)
        hardness = ((DEGREES_OF_FREEDOM + left) / (DEGREES_OF_FREEDOM + 2 * known.sum() - 2)).clamp(max=HARDEST)[
            :, None
        ]
        reach = shifts.norm(dim=-1)
        sound = density - hardness.log() - (TAILS / 2 + 1) * torch.log1p(squares / hardness / TAILS)
        slipped = -2 * math.log(SLIP_LENGTH) - 2 * torch.log1p((reach / SLIP_LENGTH).square() / 2)
        chance = (prior + slipped - sound).sigmoid()
        # The run that explains most may be a long, harmless one; then a shorter one can still be a slip.
        likely = (squares / 2 + prior).masked_fill(chance < 0.5, -torch.inf)
        accepted = likely.isfinite().any(1)
        best = torch.where(accepted, likely.argmax(1), best)
        order, run = best // len(first), best % len(first)
        members = (ranks[order] >= first[run, None]) & (ranks[order] <= last[run, None]) & known
        expected = chance * reach
        alone = expected[:, : len(first)][:, first == last]
        suspicion[rows] = torch.maximum(alone, members * expected[each, best, None])
        rows, members, reach = rows[accepted], members[accepted], reach[each, best][accepted]
        if not len(rows):
            break
        basis = (members[..., None, None] * eye).flatten(1, 2) * (10 * reach.clamp(min=SLIP_LENGTH))[:, None, None]
        pulled = precision[rows] @ basis
        precision[rows] -= pulled @ torch.linalg.solve(eye + basis.mT @ pulled, pulled.mT)
        freed[rows] += basis @ basis.mT
        length = members.sum(1, keepdim=True).to(size)
        size[rows] = torch.where(members & ((size[rows] == 0) | (size[rows] > length)), length, size[rows])
    pull = precision @ flat
    own = torch.where(known[:, None, None], diagonal_blocks(precision, 2), eye).inverse()
    surprise = (own @ pull.view(count, landmarks, 2, 1))[..., 0]
    after, slipped = errors.new_zeros(count, landmarks, 2, 2), size.any(1)
    after[slipped] = diagonal_blocks(freed[slipped] - freed[slipped] @ precision[slipped] @ freed[slipped], 2)
    resolved = torch.ones_like(size[:, 0], dtype=torch.bool).index_fill(0, rows, False)
    surprise = surprise.masked_fill((size == 1)[..., None], 0)
    return Slips((freed @ pull).view_as(errors), size, suspicion, after, pull.view_as(errors), surprise, resolved)


def _run_shifts(precision: Tensor, pull: Tensor, orders: Tensor, first: Tensor, last: Tensor) -> tuple[Tensor, ...]:
    """For every run of every order, from running sums: its best shift (N, R, 2), that shift's squared Mahalanobis
    length (N, R), and the log of the peak of its density (N, R) on a sound face, times 2 pi."""
    pad, parts = torch.nn.functional.pad, []
    entries = torch.stack([precision[:, ::2, ::2], precision[:, ::2, 1::2], precision[:, 1::2, 1::2]], 1)
    side, end = pull.shape[1] + 1, last + 1
    for order in orders:
        sums = pad(pull[:, order].cumsum(1), (0, 0, 1, 0)).mT
        table = pad(_picked(entries.index_select(2, order), order).cumsum_(3).cumsum_(2), (1, 0, 1, 0))
        corner = table.diagonal(dim1=2, dim2=3).contiguous()
        blocks = (corner[..., None] + corner[..., None, :]).sub_(table).sub_(table.mT).flatten(2)
        parts.append(torch.cat([_picked(blocks, first * side + end), _picked(sums, end) - _picked(sums, first)], 1))
    xx, xy, yy, x, y = torch.cat(parts, 2).unbind(1)
    xx, yy = xx + 1 / SLIP_LENGTH**2 / 100, yy + 1 / SLIP_LENGTH**2 / 100
    determinant = xx * yy - xy * xy
    shifts = torch.stack([yy * x - xy * y, xx * y - xy * x], -1) / determinant[..., None]
    return shifts, shifts[..., 0] * x + shifts[..., 1] * y, determinant.log() / 2


def _picked(values: Tensor, columns: Tensor) -> Tensor:
    """`values[..., columns]`, several times as fast."""
    return values.gather(-1, columns.expand(*values.shape[:-1], -1))
