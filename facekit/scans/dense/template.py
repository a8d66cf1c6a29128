"""The scan that is mapped onto the others, and all that their maps share."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from facekit.ops.cells import merge_cells
from facekit.ops.farthest_points import farthest_points
from facekit.ops.neighbours import Neighbours
from facekit.scans.dense.field import covariance
from facekit.scans.preprocess import tangent_frames
from facekit.scans.sampling import as_cloud, sample_evenly, without_slivers
from facekit.scans.surface import Surface, principal_axes

NODES, SITES, MOST_GUIDES = 8000, 1600, 128
CURVED, FOCUS = 0.15, 2.0  # sites gather where the normal turns, and near the landmarks
NEIGHBOURS, BLEND_WIDTH, SIDES_APART = 10, 0.9, 0.4  # in spacings; walls farther apart would cross at a thin rim
UNCHECKED = 0.01  # the deviation of a label that nothing was compared with


class Guides(NamedTuple):
    """Landmarks (L, 3), NaN for none, and the deviation (L,) of their errors along one axis, NaN if unknown."""

    points: Tensor
    deviations: Tensor


def nodes_of(surface: Surface, spacing: float) -> Tensor:
    """A cloud (N, 7) with a point for each cube of side `spacing`, however fine or coarse the surface's triangles."""
    samples = sample_evenly(as_cloud(surface), surface.faces, spacing / 1.5)
    return without_slivers(merge_cells(samples, spacing, principal_axes(surface).T)[0])


def with_normals(points: Tensor, surface: Surface) -> Tensor:
    """(P, 6) points (P, 3) of a surface in the template's frame, each with the normal of the nearest vertex."""
    normals = surface.normals[surface.neighbours.nearest(points.nan_to_num())[1]]
    return torch.cat([points / surface.size, normals], 1)


def search_keys(oriented: Tensor, normal_weight: float) -> Tensor:
    """(..., 6) from positions and normals (..., 6 or more), so that near keys lie on the same side of a thin sheet."""
    return torch.cat([oriented[..., :3], normal_weight * oriented[..., 3:6]], -1)


class DenseTemplate(NamedTuple):
    """In its own frame, in which the surface is centred and has size 1.

    Attributes:
        nodes: (N, 6) positions and normals. Any first few of them, up to `SITES`, cover the surface.
        spacing: () of the nodes.
        landmarks: (L, 6) NaN where the template lacks one.
        deviations: (L,) as in `Guides`; inf for a point that guides nothing.
        sliding: (L,) the semilandmarks.
    """

    nodes: Tensor
    spacing: Tensor
    landmarks: Tensor
    deviations: Tensor
    sliding: Tensor

    @staticmethod
    def of(surface: Surface, guides: Guides, sliding: Tensor) -> DenseTemplate:
        """With guides in the frame of the surface's points."""
        spacing = (1.5 * surface.areas.sum() / NODES).sqrt()
        nodes, landmarks = nodes_of(surface, float(spacing))[:, :6], with_normals(guides.points, surface)
        nodes[:, :3] /= surface.size
        distance = Neighbours(landmarks[landmarks[:, 0].isfinite(), :3]).nearest(nodes[:, :3])[0]
        sites = farthest_points(search_keys(nodes, CURVED), min(SITES, len(nodes)), (1 + FOCUS * distance) ** -2)
        rank = torch.full_like(distance, len(sites)).index_copy(0, sites, torch.arange(len(sites)).to(distance))
        deviations = (guides.deviations / surface.size).nan_to_num(UNCHECKED)
        return DenseTemplate(nodes[rank.argsort(stable=True)], spacing / surface.size, landmarks, deviations, sliding)

    def with_semilandmarks(self, oriented: Tensor, deviation: float = torch.inf) -> DenseTemplate:
        """With more points (P, 6). By default they guide nothing, since no scan has them."""
        return self._replace(
            landmarks=torch.cat([self.landmarks, oriented]),
            deviations=torch.cat([self.deviations, torch.full_like(oriented[:, 0], deviation)]),
            sliding=torch.cat([self.sliding, torch.ones_like(oriented[:, 0], dtype=torch.bool)]),
        )


class Stencil(NamedTuple):
    """The K nearest nodes (P, K) of some points, and weights (P, K) that add up to 1."""

    nodes: Tensor
    weights: Tensor

    def __call__(self, values: Tensor) -> Tensor:
        """(P, C) from the nodes' values (N, C)."""
        return torch.nn.functional.embedding_bag(self.nodes, values, mode="sum", per_sample_weights=self.weights)


class Rig:
    """What is computed once for a template.

    Attributes:
        guides: (G,) the landmarks that guide a map. Where there are too many, the fixed ones come first.
        sites: (K, 3) where the field is observed: each guide three times, once for each axis, then the first nodes.
        site_kernel, node_kernel: (K, K) and (N, K) the covariances with the sites.
    """

    def __init__(self, template: DenseTemplate) -> None:
        self.template, nodes = template, template.nodes
        self.guides = (template.landmarks[:, 0] + template.deviations).isfinite().nonzero()[:, 0]
        if len(self.guides) > MOST_GUIDES:
            priority = torch.where(template.sliding[self.guides], 1e-6, 1.0)
            self.guides = self.guides[farthest_points(template.landmarks[self.guides, :3], MOST_GUIDES, priority)]
        places = template.landmarks[self.guides, :3]
        self.sites = torch.cat([places.repeat_interleave(3, 0), nodes[:SITES, :3]])
        self.site_kernel, self.node_kernel = covariance(self.sites, self.sites), covariance(nodes[:, :3], self.sites)
        self._search = Neighbours(search_keys(nodes, SIDES_APART * float(template.spacing)))
        self.smoothing = self.stencil(nodes)
        self._tangents = tangent_frames(nodes[:, 3:])[..., :2].mT
        flat = (nodes[self.smoothing.nodes, :3] - nodes[:, None, :3]) @ self._tangents.mT
        weighted = flat.mT * self.smoothing.weights[:, None]
        ridge = 1e-3 * template.spacing**2 * torch.eye(2).to(flat)
        self._derivatives = torch.linalg.solve_ex(weighted @ flat + ridge, weighted)[0]

    def stencil(self, oriented: Tensor) -> Stencil:
        """For finite positions and normals (P, 6). A weight falls to zero as its node leaves the nearest."""
        spacing = float(self.template.spacing)
        distance, index = self._search.k_nearest(search_keys(oriented, SIDES_APART * spacing), NEIGHBOURS + 1)
        weights = (distance.square() / (-2 * (BLEND_WIDTH * spacing) ** 2)).softmax(1)
        weights = normalize(weights[:, :-1] - weights[:, -1:] + 1e-6, p=1, dim=1)
        return Stencil(index[:, :-1].contiguous(), weights)

    def displaced(self, displacements: Tensor, count: int | None = None) -> Tensor:
        """(count, 6) the first nodes' positions and normals after all have moved by displacements (N, 3)."""
        own = displacements[:count]
        slopes = self._derivatives[:count] @ (displacements[self.smoothing.nodes[:count]] - own[:, None])
        normals = normalize(torch.linalg.cross(*(self._tangents[:count] + slopes).unbind(1)), dim=1)
        return torch.cat([self.template.nodes[:count, :3] + own, normals], 1)
