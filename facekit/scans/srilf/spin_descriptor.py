"""The default descriptor of the methods `lscu`, `template` and `svr`."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from facekit.scans.srilf.spin_images import spin_images
from facekit.scans.surface import Surface

AXIS_NEIGHBOURS = 20
OTHER_SIDE = -0.3  # a normal at this cosine or less belongs to the far side of a thin sheet


@dataclass(frozen=True)
class SpinDescriptor:
    """Spin images, over a support that is thinned to about one point in a cell.

    Two changes make their correlation a better guide. The axis is the mean normal within `axis_smoothing`, since a
    normal that is 5 degrees off moves the rim by almost a cell. With `balanced`, a cell holds the square root of
    its area over its circumference; else the few outer cells that the surface crosses outweigh all others.
    """

    reach: float
    bins: int
    support_angle: float
    axis_smoothing: float
    balanced: bool

    def __call__(self, surface: Surface, index: Tensor) -> Tensor:
        support = surface.thinned(0.9 * self.reach / self.bins)
        points, axes = surface.points[index], surface.normals[index]
        if self.axis_smoothing:
            distance, near = support.neighbours.k_nearest(points, AXIS_NEIGHBOURS)
            normals = support.normals[near]
            weights = (1 - (distance / self.axis_smoothing).square()).clamp(min=0).square() * support.areas[near]
            weights *= (normals * axes[:, None]).sum(-1) > OTHER_SIDE
            axes = normalize((weights[..., None] * normals).sum(1) + 1e-9 * axes, dim=1)
        images = spin_images(points, axes, support, self.reach, self.bins, math.cos(math.radians(self.support_angle)))
        if self.balanced:
            circumference = torch.arange(self.bins + 1).to(images).clamp(min=1 / 3)
            images = images.clamp_(min=0).div_(circumference[:, None]).sqrt_()
        return images
