"""Find the runs of landmarks whose labels slipped together, given the joint covariance of a locator's errors.

A slip moves a run by one vector: a single point, a part such as an eye, or the whole shape. The runs are those of the
scheme's order and of an order that keeps neighbours together. Sound errors vary smoothly over an object, so the step at
a run's ends gives it away, and undoing the shift keeps the detail that the person clicked.

With errors e, their precision P and the run's indicator U (L D x D), generalised least squares gives

    shift = (U'PU)^-1 U'Pe,    squares = shift' U'PU shift,

which on a sound item is a standard Student's t. A run is accepted where a slip is the likelier cause. Its shift is then
set free, P <- P - PU (I / v + U'PU)^-1 U'P for a large variance v, and the search goes on.
"""

from typing import NamedTuple

import torch
from scipy.cluster.hierarchy import leaves_list, linkage
from torch import Tensor

from facekit.judge.slip_odds import HARDEST, SLIP_LENGTH, slip_log_density, student
from facekit.shape.joint_errors import DEGREES_OF_FREEDOM, coloured, diagonal_blocks, patterns

POINT_ODDS, RUN_ODDS = 2e-3, 2e-5  # that one given point or the whole shape, or one given other run, slipped
TAILS = 8.0  # degrees of freedom of a sound run's apparent shift
MOST_SLIPS = 12
CANDIDATES = 64  # the runs that explain most of an item's errors are tested
LEAST_SQUARES = 4.0  # however often a run slips, a shift within its own error is none
PRIOR_ITEMS = 20
CHUNK_ENTRIES = 1_000_000


class Runs(NamedTuple):
    """R runs, each from place `first` to place `last` of one of the `orders`.

    Attributes:
        orders: (O, L) of the landmarks.
        first, last: (R / O,) the same for each order.
    """

    orders: Tensor
    first: Tensor
    last: Tensor

    @staticmethod
    def of(shape: Tensor) -> Runs:
        """For landmarks at typical positions (L, D)."""
        orders = [torch.arange(len(shape))]
        if len(shape) > 2:
            orders.append(torch.from_numpy(leaves_list(linkage(shape.numpy(), "single", optimal_ordering=True))).long())
        return Runs(torch.stack(orders), *torch.triu_indices(len(shape), len(shape)))

    @property
    def total(self) -> int:
        return len(self.orders) * len(self.first)

    def members(self, runs: Tensor) -> Tensor:
        """(..., L) the landmarks of runs (...), by their numbers."""
        ranks, place = self.orders.argsort(1)[runs // len(self.first)], runs[..., None] % len(self.first)
        return (ranks >= self.first[place]) & (ranks <= self.last[place])

    def log_odds(self, known: Tensor, rates: Tensor) -> Tensor:
        """(..., R) that each slipped on an item with the labels `known` (L,), if at least `rates` (..., R) do."""
        counts = torch.nn.functional.pad(known[self.orders].cumsum(1), (1, 0))
        lengths = (counts[:, self.last + 1] - counts[:, self.first]).flatten()
        least = torch.where((lengths == 1) | (lengths == known.sum()), POINT_ODDS, RUN_ODDS)
        ends = known[self.orders[:, self.first]] & known[self.orders[:, self.last]]
        return rates.maximum(least).where(ends.flatten(), 0).logit()

    def rates(self, tried: Tensor, chances: Tensor) -> Tensor:
        """(2, R) how often each run has slipped in a set: on any item, and beside another slip. See `Slips`."""
        slips, rates = (chances > 0.5).sum(1), []
        others = slips[:, None] > (chances > 0.5).long()
        for weights, items in ((chances, len(chances)), (chances * others, int((slips > 0).sum()))):
            counts, own = chances.new_zeros(2, self.total)
            counts.index_add_(0, tried.flatten(), weights.flatten())
            own.scatter_reduce_(0, tried.flatten(), weights.flatten(), "amax")  # no item vouches for itself
            rates.append((counts - own) / (items + PRIOR_ITEMS))
        return torch.stack([rates[0], rates[0].maximum(rates[1])])


class Slips(NamedTuple):
    """Everything is in the common frame, and zero at unlabelled points.

    Attributes:
        tried, chances: (N, MOST_SLIPS) the number of the likeliest run of each turn, and the chance that it slipped.
            It was accepted above one half.
        misfit: (N,) what is left of e'Pe, for each coordinate.
        alone: (N, L) the points that slipped by themselves.
        size: (N, L) the number of points in the shortest of them that holds this one and others; 0 for none.
        shift: (N, L, D) by how much those runs of several points slipped.
        shift_covariance: (N, L, D, D) of the true shift about that.
        suspicion: (N, L) the expected squared length of the likeliest slip that was not accepted.
        information: (N, L, D) the information vector Pe, with all slips set free. Times the covariance of any part of
            the errors, it gives that part's expected value.
        residual: (N, L, D) the label, less `shift`, less what the locator and all other labels say.
        residual_covariance: (N, L, D, D) of that, for a sound label.
    """

    tried: Tensor
    chances: Tensor
    misfit: Tensor
    alone: Tensor
    size: Tensor
    shift: Tensor
    shift_covariance: Tensor
    suspicion: Tensor
    information: Tensor
    residual: Tensor
    residual_covariance: Tensor


def find_slips(errors: Tensor, roots: Tensor, covariance: Tensor, runs: Runs, rates: Tensor) -> Slips:
    """Accept the likeliest slip of each item, again and again, until none is more likely than not.

    Args:
        errors: (N, L, D) label less prediction, NaN where unlabelled.
        roots: (N, L, D, D) symmetric; `errors` times their inverses have the joint `covariance` (L D, L D).
        rates: From `Runs.rates`. Where the same parts slip on many items, it takes less to see that they have.
    """
    found, places = [], []
    for group, known in patterns(errors[..., 0].isfinite()):
        seen = known.repeat_interleave(errors.shape[-1])
        precision = torch.zeros_like(covariance)
        precision[seen[:, None] & seen] = covariance[seen][:, seen].inverse().flatten()
        priors = runs.log_odds(known, rates)
        for rows in group.split(max(1, CHUNK_ENTRIES // covariance.numel())):
            joint = coloured(precision, roots[rows].inverse())
            found.append(_pursue(errors[rows].nan_to_num(), joint, known, runs, priors))
            places.append(rows)
    return Slips(*(torch.cat(parts)[torch.cat(places).argsort()] for parts in zip(*found, strict=True)))


def _pursue(errors: Tensor, precision: Tensor, known: Tensor, runs: Runs, priors: Tensor) -> Slips:
    count, landmarks, dimension = errors.shape
    eye, flat = torch.eye(dimension).to(errors), errors.flatten(1)[..., None]
    freed = torch.zeros_like(precision)  # the covariance that the runs of several points add
    size, suspicion, freed_alone = errors.new_zeros(3, count, landmarks)
    rows, chances = torch.arange(count), errors.new_zeros(count, MOST_SLIPS)
    chosen = chances.long()
    for turn in range(MOST_SLIPS):
        prior, each = priors[min(turn, 1)], torch.arange(len(rows))
        information = (precision[rows] @ flat[rows]).view(-1, landmarks, dimension)
        systems = run_systems(precision[rows], information, runs)
        merit = sum(axis.square() for axis in _whitened(systems)[1]) / 2 + priors[1]
        tried = merit.topk(min(CANDIDATES, merit.shape[1])).indices
        lengths, squares, volume = run_shifts(systems.gather(2, tried[:, None].expand(-1, systems.shape[1], -1)))
        left = ((information * errors[rows]).sum((1, 2)) - squares[:, 0]).clamp(min=0)
        hardness = (DEGREES_OF_FREEDOM + left) / (DEGREES_OF_FREEDOM + dimension * (known.sum() - 1))
        hardness = hardness.clamp(max=HARDEST)[:, None]
        sound = student(squares / hardness, volume + dimension * hardness.log(), dimension, TAILS)
        odds = prior[tried] + slip_log_density(lengths.square(), dimension) - sound
        chance = odds.sigmoid() * (squares > LEAST_SQUARES)
        # The run that explains most may be a long, harmless one; then a shorter one can still be a slip.
        going, best = (chance > 0.5).max(1)
        best = best.where(going, chance.argmax(1))
        chosen[rows, turn], chances[rows, turn] = tried[each, best], chance[each, best]
        members = runs.members(tried[each, best]) & known
        suspicion[rows] = members * (chance * lengths.square())[each, best, None]
        rows, members, length = rows[going], members[going], lengths[each, best][going]
        if not len(rows):
            break
        deviation = 10 * length.clamp(min=SLIP_LENGTH)
        basis = (members[..., None, None] * eye).flatten(1, 2) * deviation[:, None, None]
        weighted = precision[rows] @ basis
        precision[rows] -= weighted @ torch.linalg.solve(eye + basis.mT @ weighted, weighted.mT)
        points = members.sum(1, keepdim=True).to(size)
        freed[rows] += (points > 1)[..., None] * basis @ basis.mT
        freed_alone[rows] += (points == 1) * members * deviation[:, None].square()
        shorter = members & (points > 1) & ((size[rows] == 0) | (size[rows] > points))
        size[rows] = points.where(shorter, size[rows])
    information = precision @ flat
    own = torch.where(known[:, None, None], diagonal_blocks(precision, dimension), eye).inverse()
    after, parts = errors.new_zeros(count, landmarks, dimension, dimension), size.any(1)
    after[parts] = diagonal_blocks(freed[parts] - freed[parts] @ precision[parts] @ freed[parts], dimension)
    return Slips(
        chosen,
        chances,
        (information * flat).sum((1, 2)) / (dimension * known.sum()),
        freed_alone > 0,
        size,
        (freed @ information).view_as(errors),
        after,
        suspicion,
        information.view_as(errors),
        (own @ information.view(count, landmarks, dimension, 1))[..., 0],
        own - freed_alone[..., None, None] * eye,
    )


def run_systems(precision: Tensor, information: Tensor, runs: Runs) -> Tensor:
    """(N, C, R) for every run, the lower triangle of U'PU and then U'Pe, from running sums."""
    pad, (_, landmarks, dimension), end = torch.nn.functional.pad, information.shape, runs.last + 1
    entries = torch.stack([precision[:, a::dimension, b::dimension] for a, b in _triangle(dimension)], 1)
    parts = []
    for order in runs.orders:
        sums = pad(information[:, order].cumsum(1), (0, 0, 1, 0)).mT
        table = pad(_picked(entries.index_select(2, order), order).cumsum_(3).cumsum_(2), (1, 0, 1, 0))
        corner = table.diagonal(dim1=2, dim2=3).contiguous()
        blocks = (corner[..., None] + corner[..., None, :]).sub_(table).sub_(table.mT).flatten(2)
        within = _picked(blocks, runs.first * (landmarks + 1) + end)
        parts.append(torch.cat([within, _picked(sums, end) - _picked(sums, runs.first)], 1))
    return torch.cat(parts, 2)


def run_shifts(systems: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """(N, R) the length of each run's best shift, that shift's `squares`, and the log determinant of (U'PU)^-1."""
    root, white = _whitened(systems)
    shift: dict[int, Tensor] = {}
    for a in reversed(range(len(white))):
        shift[a] = (white[a] - sum(root[k, a] * shift[k] for k in shift)) / root[a, a]
    volume = -2 * torch.stack([root[a, a] for a in shift]).log().sum(0)
    return torch.stack([*shift.values()]).norm(dim=0), torch.stack(white).square().sum(0), volume


def _whitened(systems: Tensor) -> tuple[dict[tuple[int, int], Tensor], list[Tensor]]:
    """The Cholesky root of U'PU, and U'Pe divided by it. A batched solver takes far longer on so many tiny systems."""
    values = systems.unbind(1)
    pairs = _triangle({5: 2, 9: 3}[len(values)])
    root: dict[tuple[int, int], Tensor] = {}
    for (a, b), rest in zip(pairs, values, strict=False):
        for k in range(b):
            rest = rest.addcmul(root[a, k], root[b, k], value=-1)
        root[a, b] = (rest + (10 * SLIP_LENGTH) ** -2).sqrt_() if a == b else rest / root[b, b]
    white: list[Tensor] = []
    for a, rest in enumerate(values[len(pairs) :]):
        for k in range(a):
            rest = rest.addcmul(root[a, k], white[k], value=-1)
        white.append(rest / root[a, a])
    return root, white


def _triangle(dimension: int) -> list[tuple[int, int]]:
    return [(a, b) for a in range(dimension) for b in range(a + 1)]


def _picked(values: Tensor, columns: Tensor) -> Tensor:
    """`values[..., columns]`, several times as fast."""
    return values.gather(-1, columns.expand(*values.shape[:-1], -1))
