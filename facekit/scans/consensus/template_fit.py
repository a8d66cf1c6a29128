"""Similarity ICP from the template to a scan."""

from typing import NamedTuple

import torch
from torch import Tensor

from facekit.ops.procrustes import Similarity
from facekit.scans.surface import Surface

WIDE, NARROW = 0.35, 0.15  # how far a match may lie, in the first and in the last round
CLOSE = 0.07  # the distance between two specimens' surfaces that still counts as a fit
POINT_SHARE = 0.03  # of the point-to-point distance, beside the point-to-plane one
DAMPING = (1e-3,) * 6 + (1e-2,)  # of shift, turn and growth
MOST_GROWTH = 1.4
REVERSED_SHARE = 0.9  # of the fit of a placement that has the scan's normals pointing inward


class Placements(NamedTuple):
    """H guesses at how the template lies on a scan.

    Attributes:
        rotation, scale, shift: (H, ...) of the similarity from the template's frame to the surface's. It may mirror.
        facing: (H,) -1 where the scan's normals point the other way than the template's, else 1.
        fit: (H,) the share of the template that lies on the surface; 0 before it is measured.
    """

    rotation: Tensor
    scale: Tensor
    shift: Tensor
    facing: Tensor
    fit: Tensor

    @staticmethod
    def of(motion: Similarity, facing: Tensor | float = 1.0) -> Placements:
        return Placements(*motion, facing * torch.ones_like(motion.scale), torch.zeros_like(motion.scale))

    @staticmethod
    def joined(parts: list[Placements]) -> Placements:
        return Placements(*map(torch.cat, zip(*parts, strict=True)))

    @property
    def motion(self) -> Similarity:
        return Similarity(self.rotation, self.scale, self.shift)

    def take(self, index: Tensor | int) -> Placements:
        return Placements(*(part[index] for part in self))

    def best(self, count: int = 1) -> Placements:
        return self.take(self.fit.argsort(descending=True, stable=True)[:count])


def screen(template: Tensor, surface: Surface, guesses: Placements, count: int) -> Placements:
    """The `count` guesses that, as they are, bring a few points (T, 6) of the template nearest to a like surface."""
    distance, index = surface.neighbours.nearest(guesses.motion(template[:, :3]))
    cosines = guesses.facing[:, None] * (template[:, 3:6] @ guesses.rotation * surface.normals[index]).sum(-1)
    nearness = 1 / (1 + (distance / (WIDE * guesses.scale[:, None])).square())
    return guesses._replace(fit=(cosines.clamp(min=0) * nearness).square().mean(1)).best(count)


def refine(template: Tensor, surface: Surface, guesses: Placements, rounds: int) -> Placements:
    """Improve and score each guess by robust ICP from the template (T, 6), positions and normals, to the surface.

    A round takes one damped Gauss-Newton step on sum of w ((gap . n)^2 + POINT_SHARE |gap|^2), where `gap` runs from
    a point to its nearest on the surface, n is the normal there, and w falls with the gap and the angle of the normals.

    Distances are measured in the template's units, so a guess gains nothing by shrinking. What lies beyond the template
    (a neck, a stand) is never looked at, and what the scan lacks of it only lowers the score.
    """
    points, normals = template[:, :3], template[:, 3:6]
    rotation, scale, shift = guesses.motion
    eye, damping = torch.eye(3).to(points), points.new_tensor(DAMPING).diag()
    turning = torch.linalg.cross(eye[None], points[:, None]).mT
    motions = torch.cat([eye.expand(len(points), 3, 3), turning, points[..., None]], -1)
    squares = (motions.mT @ motions).flatten(1)
    for number in range(rounds + 1):
        motion = Similarity(rotation, scale, shift)
        index = surface.neighbours.nearest(motion(points))[1]
        gap = motion.inverse()(surface.points[index]) - points
        across = guesses.facing[:, None, None] * surface.normals[index] @ rotation.mT
        residuals, agreement = (gap * across).sum(-1), (across * normals).sum(-1).clamp(min=0).square()
        reach = WIDE * (NARROW / WIDE) ** (number / max(rounds, 1)) if number < rounds else NARROW
        weights = agreement / (1 + gap.square().sum(-1) / reach**2).square() / len(points)
        if number == rounds:
            break
        jacobian = torch.einsum("htd,tdp->htp", across, motions)
        system = (jacobian * weights[..., None]).mT @ jacobian + POINT_SHARE * (weights @ squares).view(-1, 7, 7)
        gradient = torch.einsum(
            "htd,tdp->hp", weights[..., None] * (residuals[..., None] * across + POINT_SHARE * gap), motions
        )
        step = torch.linalg.solve_ex(system + damping, gradient)[0]
        shift = motion(step[:, None, :3])[:, 0]
        half = torch.linalg.cross(step[:, None, 3:6] / 2, eye[None])
        rotation = torch.linalg.solve_ex(eye - half, (eye + half) @ rotation)[0]  # Cayley's rotation
        scale = (scale * step[:, 6].exp()).clamp(guesses.scale / MOST_GROWTH, guesses.scale * MOST_GROWTH)
    fit = (weights * agreement * (-0.5 * (residuals / CLOSE).square()).exp()).sum(-1)
    return Placements(rotation, scale, shift, guesses.facing, fit * torch.where(guesses.facing < 0, REVERSED_SHARE, 1))
