"""SRILF's combinatorial search (lscu-3d, section IV-A), for many subsets of candidates at once.

Lengths are shares of the object's size, and everything is float64.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from facekit.ops.chunks import chunk_size
from facekit.ops.procrustes import Similarity, fit_similarity
from facekit.scans.srilf.candidates import Candidates
from facekit.scans.srilf.shape_model import Completion, GaussianShape

SEED_LANDMARKS = 12
MOST_SEEDS = 1024
GROWN_SEEDS = 32
INCLUSIONS_TRIED = 8
ENTRIES = 1 << 21
LENGTH_GATE = 3.3**2  # for one distance; like the next, a right candidate fails it once in a thousand times
POINT_GATE = 16.3  # chi-squared with three degrees of freedom
LEAST_HEIGHT = 0.2  # a thinner triangle does not fix the pose
KNOWN_VARIANCE = 1e-4


class SearchModel(NamedTuple):
    """What makes a subset of candidates plausible.

    Attributes:
        normals: (L, 3) each landmark's usual normal, in the shape's frame.
        cones: (L,) the angle by which a candidate's normal may differ from it.
        noise: (L,) variance along an axis of a right candidate's error.
    """

    shape: GaussianShape
    normals: Tensor
    cones: Tensor
    noise: Tensor


class Solution(NamedTuple):
    """The best subset, completed.

    Attributes:
        points: (L, 3) the most likely shape, given the subset.
        candidates: (L, 3) the subset itself; NaN where a point is inferred.
        predicted: (L, 3) where the other landmarks' candidates put each one.
        variance: (L,) of `predicted` along an axis.
        cost: The median of the squared distances from the completed shape to the closest candidates.
        combinations: How many seeds and inclusions were tested.
    """

    points: Tensor
    candidates: Tensor
    predicted: Tensor
    variance: Tensor
    cost: float
    combinations: int

    @property
    def found(self) -> Tensor:
        """(L,) its sum is the support."""
        return self.candidates[:, 0].isfinite()

    @property
    def rank(self) -> tuple[int, float]:
        """The larger support wins, and then the lower cost."""
        return int(self.found.sum()), -self.cost


def search(candidates: Candidates, known: Tensor, model: SearchModel) -> Solution | None:
    """Grow plausible seeds by forward selection, and return the cheapest of those with the largest support.

    Args:
        known: (L,) True for a landmark whose only candidate is certain. Every subset includes it.

    Returns:
        None if no three candidates form a plausible triangle, and the known points do not fix the pose.
    """
    model = model._replace(noise=model.noise.masked_fill(known, KNOWN_VARIANCE))
    chosen, tested = _seeds(candidates, known, model)
    best: Solution | None = None
    while len(chosen):
        chosen = chosen.unique(dim=0)
        points = _chosen_points(candidates, chosen)
        state = model.shape.complete(points, model.noise.expand(len(chosen), -1))
        places, facing = _in_model_frame(candidates, state.pose.rotation, state.pose.shift, model)
        costs = _inclusion_cost(state.mean[:, None], places, facing)[:, 0]
        support = (chosen >= 0).sum(1)
        row = int(costs.masked_fill(support < support.max(), torch.inf).argmin())
        back = Similarity(*(part[row] for part in state.pose)).inverse()
        predicted, variance = _leave_one_out(
            state.mean[row], state.marginals[row], state.pose(points)[row], model.noise
        )
        solution = Solution(back(state.mean[row]), points[row], back(predicted), variance, float(costs[row]), 0)
        best = solution if best is None or solution.rank > best.rank else best
        chosen, tried = _include_one(chosen, state, places, facing, model)
        tested += tried
    return best and best._replace(combinations=tested)


def _leave_one_out(mean: Tensor, marginals: Tensor, points: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Take each landmark's own point (L, 3), if it has one, back out of its posterior: mean (L, 3), variance (L,).

    With posterior N(m, C) and a point y of variance s: C' = (C^-1 - I / s)^-1 and m' = m + C' (m - y) / s.
    """
    own = points[:, 0].isfinite() / noise
    precision = torch.linalg.inv_ex(marginals)[0] - own[:, None].expand(-1, 3).diag_embed()
    covariance = torch.linalg.inv_ex(precision)[0]
    information = own[:, None] * (mean - points).nan_to_num()
    return mean + (covariance @ information[..., None])[..., 0], covariance.diagonal(dim1=1, dim2=2).mean(1).abs()


def _chosen_points(candidates: Candidates, chosen: Tensor) -> Tensor:
    """(B, L, 3) the candidates `chosen` (B, L), and NaN where that is -1."""
    landmarks = torch.arange(chosen.shape[1], device=chosen.device)
    return candidates.points[landmarks, chosen].masked_fill(chosen[..., None] < 0, torch.nan)


def _in_model_frame(
    candidates: Candidates, rotation: Tensor, shift: Tensor, model: SearchModel
) -> tuple[Tensor, Tensor]:
    """The candidates (B, L, K, 3) after each motion, and (B, L, K) whether they face as their landmark does."""
    places = (candidates.points.flatten(0, 1) @ rotation + shift[:, None]).view(-1, *candidates.points.shape)
    cosines = torch.einsum("lkd,bld->blk", candidates.normals, model.normals @ rotation.mT)
    return places, candidates.mask & (cosines >= model.cones.cos()[:, None])


def _inclusion_cost(shapes: Tensor, places: Tensor, facing: Tensor) -> Tensor:
    """(B, T) the median over landmarks of the squared distance from shapes (B, T, L, 3) to the closest candidate."""
    squares = torch.cdist(shapes.transpose(1, 2), places).square_().masked_fill_(~facing[:, :, None], 1e6)
    return squares.amin(-1).median(1).values


def _include_one(
    chosen: Tensor, state: Completion, places: Tensor, facing: Tensor, model: SearchModel
) -> tuple[Tensor, int]:
    """Add its cheapest plausible candidate to each subset that has one. Also count the inclusions tried."""
    precision = torch.linalg.inv_ex(state.marginals + model.noise[:, None].expand(-1, 3).diag_embed())[0]
    offsets = places - state.mean[:, :, None]
    information = offsets @ precision
    mahalanobis = (information * offsets).sum(-1).masked_fill_(~facing | (chosen >= 0)[..., None], torch.inf)
    mahalanobis, slot = mahalanobis.min(-1)
    mahalanobis, landmark = mahalanobis.topk(min(INCLUSIONS_TRIED, chosen.shape[1]), largest=False)
    rows = torch.arange(len(chosen), device=chosen.device)[:, None]
    slot, plausible = slot[rows, landmark], mahalanobis < POINT_GATE
    moves = torch.einsum("btdle,btd->btle", state.covariance[rows, landmark], information[rows, landmark, slot])
    costs = _inclusion_cost(state.mean[:, None] + moves, places, facing)
    pick = costs.masked_fill_(~plausible, torch.inf).argmin(1, keepdim=True)
    grown = chosen.scatter(1, landmark.gather(1, pick), slot.gather(1, pick))
    return grown[plausible.any(1)], int(plausible.sum())


def _seeds(candidates: Candidates, known: Tensor, model: SearchModel) -> tuple[Tensor, int]:
    """The subsets (B, L) worth growing, as candidate numbers or -1, and how many plausible triangles there were."""
    count, mean = len(known), model.shape.mean
    landmarks, slots, total = _triangles(candidates, model)
    given = torch.where(known, 0, -1)
    chosen = given.expand(len(slots), -1).scatter(1, landmarks, slots)
    costs, entries = [], 4 * candidates.mask.numel()
    for subsets in chosen.split(chunk_size(chosen.device, 8 * entries, ENTRIES // entries)):
        pose = fit_similarity(_chosen_points(candidates, subsets), mean, scaling=False)
        places, facing = _in_model_frame(candidates, pose.rotation, pose.shift, model)
        upright = (facing.gather(2, subsets.clamp(min=0)[..., None])[..., 0] | (subsets < 0) | known).all(1)
        cost = _inclusion_cost(mean.expand(len(subsets), 1, -1, -1), places, facing)[:, 0]
        costs.append(cost.masked_fill(~upright, torch.inf))
    cost, order = torch.cat(costs).sort(stable=True)
    width = max(2, min(GROWN_SEEDS, ENTRIES // (3 * count) ** 2))
    chosen = chosen[order[cost.isfinite()][:width]]
    if len(chosen) and known.any():
        # A triangle has to agree with the known points. Their own Mahalanobis distance is subtracted.
        subsets = torch.cat([given[None], chosen])
        distance = model.shape.complete(_chosen_points(candidates, subsets), model.noise.expand_as(subsets)).distance
        chosen = chosen[distance[1:] - (distance[0] if known.sum() >= 3 else 0) < 2 * POINT_GATE]
    if known.sum() >= 3 and (
        not len(chosen) or torch.linalg.svdvals(mean[known] - mean[known].mean(0))[1] > LEAST_HEIGHT
    ):
        chosen = torch.cat([given[None], chosen])
    return chosen, total


def _triangles(candidates: Candidates, model: SearchModel) -> tuple[Tensor, Tensor, int]:
    """Triples of candidates whose distances, and whose normals' angles to the sides, fit the model.

    Returns:
        landmarks, slots: (T, 3) of the likeliest triples.
        total: How many there were.
    """
    counts, mean = candidates.mask.sum(1), model.shape.mean
    seeding = _spread_landmarks(mean, counts).unique()
    corner, slot = candidates.mask[seeding].nonzero().unbind(1)
    landmark = seeding[corner]
    lengths, angles = _pair_features(candidates.points[landmark, slot], candidates.normals[landmark, slot])
    mean_lengths, mean_angles = _pair_features(mean, model.normals)
    variances = model.shape.length_variances() + model.noise + model.noise[:, None]
    pair = landmark[:, None], landmark
    misfit = (lengths - mean_lengths[pair]).square() / variances[pair]
    tilted = (angles - mean_angles[pair]).abs() > model.cones[landmark, None]
    fits = (misfit < LENGTH_GATE) & ~tilted & ~tilted.T & (landmark[:, None] < landmark)
    first, second = fits.nonzero().unbind(1)
    wide = _wide_triangles(mean[seeding])[..., corner]
    edge, third = (fits[first] & fits[second] & wide[corner[first], corner[second]]).nonzero().unbind(1)
    first, second = first[edge], second[edge]
    ranks = slot.log1p()
    side = misfit / 2 + ranks + ranks[:, None]
    cost = side[first, second] + side[first, third] + side[second, third]
    kept = cost.topk(min(MOST_SEEDS, len(cost)), largest=False).indices
    likeliest = torch.stack([first[kept], second[kept], third[kept]], 1)
    return landmark[likeliest], slot[likeliest], len(cost)


def _wide_triangles(points: Tensor) -> Tensor:
    """(M, M, M) True for the triples of points that are far enough from a line to fix a pose."""
    sides = points - points[:, None]
    lengths = sides.norm(dim=-1)
    longest = lengths[:, :, None].maximum(lengths[:, None]).maximum(lengths).clamp(min=1e-12)
    heights = torch.linalg.cross(sides[:, :, None], sides[:, None]).norm(dim=-1) / longest
    return heights >= min(LEAST_HEIGHT, float(heights.max()) / 2)


def _spread_landmarks(mean: Tensor, counts: Tensor) -> Tensor:
    """Up to SEED_LANDMARKS landmarks that lie far apart and have few candidates."""
    worth, gaps = (counts > 0) / counts.clamp(min=1).sqrt(), torch.cdist(mean, mean)
    picked = [worth.argmax()]
    while len(picked) < min(SEED_LANDMARKS, len(mean)):
        picked.append((gaps[torch.stack(picked)].amin(0) * worth).argmax())
    return torch.stack(picked)


def _pair_features(points: Tensor, normals: Tensor) -> tuple[Tensor, Tensor]:
    """(M, M) the distance between each two points, and the angle of the first one's normal to their chord."""
    chords = points - points[:, None]
    return chords.norm(dim=-1), (normalize(chords, dim=-1) * normals[:, None]).sum(-1).clamp(-1, 1).acos()
