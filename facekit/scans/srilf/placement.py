"""From one scan's candidates to its landmarks: the search, for either hand, checked against the surface."""

import torch
from torch import Tensor

from facekit.scans.srilf.candidates import Candidates
from facekit.scans.srilf.search import SearchModel, Solution, search
from facekit.scans.surface import Surface

MISSING_GAP = 1.5  # standard deviations from the surface's edge to a predicted landmark


def mirrored(points: Tensor) -> Tensor:
    """Points or normals (..., 3), reflected."""
    return points * points.new_tensor([-1, 1, 1])


def place(surface: Surface, candidates: Candidates, known: Tensor, model: SearchModel, mirror: bool) -> Solution | None:
    """Search for the model's shape, or for its mirror image, and lay the result onto the surface.

    The search prefers any plausible candidate to none, and the edge of a cut often yields one. So where the
    other landmarks put a point beyond the surface's edge, that part counts as missing and the point is inferred.
    """
    turn = mirrored if mirror else torch.clone
    candidates = Candidates(turn(candidates.points.double()), turn(candidates.normals.double()), candidates.mask)
    solution = search(candidates, known, model)
    if solution is None:
        return None
    spread = solution.variance.sqrt()
    beside = _offsets(surface, turn(solution.predicted))[1]
    missing = solution.found & ~known & (beside > (MISSING_GAP * spread).clamp(min=2 * surface.spacing))
    if missing.any():
        rest = (candidates.points == solution.candidates[:, None]).all(-1) & candidates.mask & ~missing[:, None]
        if again := search(candidates._replace(mask=rest), known, model):
            solution = again._replace(combinations=solution.combinations + again.combinations)
    points = turn(solution.points)
    above, beside = _offsets(surface, points)
    points -= above * ((above.norm(dim=1) < spread) & (beside < surface.spacing))[:, None]
    return solution._replace(points=points, candidates=turn(solution.candidates), predicted=turn(solution.predicted))


def _offsets(surface: Surface, points: Tensor) -> tuple[Tensor, Tensor]:
    """Split the way from the nearest vertex to each point: the part along its normal (L, 3), the rest's length (L,).

    The rest is longer than the spacing only beyond an edge of the surface.
    """
    index = surface.neighbours.nearest(points)[1]
    offsets, normals = points - surface.points[index], surface.normals[index]
    above = (offsets * normals).sum(1, keepdim=True) * normals
    return above, (offsets - above).norm(dim=1)
