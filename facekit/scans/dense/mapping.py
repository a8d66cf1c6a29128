"""Map one template onto many scans, as stages of a run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning import LightningModule
from lightning.pytorch.utilities import move_data_to_device
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from facekit.labels import Scheme
from facekit.locator.runtime import Runtime
from facekit.locator.share import Share
from facekit.ops.procrustes import mean_shape
from facekit.ops.triangles import triangle_normals
from facekit.scans.dense.curves import Curves
from facekit.scans.dense.field import covariance
from facekit.scans.dense.fitting import SurfaceMap, fit_map
from facekit.scans.dense.projection import Projector, untangled
from facekit.scans.dense.semilandmarks import carry_semilandmarks
from facekit.scans.dense.sliding import slide
from facekit.scans.dense.spreading import paired_scheme, spread_points
from facekit.scans.dense.template import DenseTemplate, Guides, Rig, Stencil, with_normals
from facekit.scans.surface import Surface, all_small

RADIUS90 = 2.146  # of a round Gaussian in a plane, in deviations along one axis
VERTICES_PER_STAGE, MOST_SCANS_PER_STAGE = 10_000_000, 200
NEW_NAME = "semi_{}"


class Stages(LightningModule):
    """A module with no state, for `Runtime.map` to put on a device."""

    def predict_step(self, share: Share) -> list[Any]:
        return share.next()


class Target(NamedTuple):
    """A scan, and its landmarks in the file's frame.

    Attributes:
        guides, radius90: (L, 3) and (L,) the best that is known of them; NaN for nothing.
        points: (L, 3) those that stay as they are; NaN for those that the map is to place.
    """

    media: Path
    guides: NDArray[np.float64]
    radius90: NDArray[np.float64]
    points: NDArray[np.float64]

    def guides_on(self, surface: Surface) -> Guides:
        return Guides(surface.local(self.guides), torch.from_numpy(self.radius90 / RADIUS90).to(surface.points))


class MappedScan(NamedTuple):
    """The template on one scan. Positions are float32, and relative to the scan's `origin` (3,).

    Attributes:
        size: () what the template's size becomes.
        landmarks, radius90, hidden: (L, 6) positions and normals, (L,) and (L,).
        vertices, shown: (V, 3) and (V,).
        fit: The figures of `Fit`.
    """

    origin: Tensor
    size: Tensor
    landmarks: Tensor
    radius90: Tensor
    hidden: Tensor
    vertices: Tensor
    shown: Tensor
    fit: Tensor


class Fit(NamedTuple):
    """How well the template fits a scan. Lengths are in the scan's units.

    Attributes:
        misfit: The mean distance that the smooth map leaves to the scan, before the points are put on it.
        shown: The share of the template's area that the scan shows.
        landmark_gap: The median distance from the mapped landmarks to the scan's own.
        folded: The share of the triangles that face against the surface around them.
        mirrored: 1 for a mirror image.
    """

    misfit: float
    shown: float
    landmark_gap: float
    folded: float
    mirrored: float


@dataclass(frozen=True)
class Mapping:
    """A template that is ready to be mapped.

    Attributes:
        scheme: Of its landmarks.
        vertices, faces: (V, 6) in the template's frame, and (F, 3). Empty if only semilandmarks are wanted.
    """

    scheme: Scheme
    template: DenseTemplate
    vertices: Tensor = field(default_factory=partial(torch.zeros, 0, 6))
    faces: Tensor = field(default_factory=partial(torch.zeros, 0, 3, dtype=torch.long))

    @staticmethod
    def of(
        surface: Surface, target: Target, scheme: Scheme, sliding: NDArray[np.bool_], mirror: NDArray, spread: int
    ) -> Mapping:
        """From the surface of a scan, with `spread` new semilandmarks after those of the scheme.

        Args:
            sliding, mirror: (L,) the semilandmarks, and each landmark's partner or -1.
        """
        device = surface.points.device
        template = DenseTemplate.of(surface, target.guides_on(surface), torch.from_numpy(sliding).to(device))
        if not spread:
            return Mapping(scheme, template)
        oriented, partners = spread_points(surface, template, torch.from_numpy(mirror).to(device), spread)
        unused = (name for n in range(1, len(scheme) + spread + 1) if (name := NEW_NAME.format(n)) not in scheme.index)
        names = tuple(unused)[:spread]
        more = replace(paired_scheme(names, partners), surface_sliding=names)
        return Mapping(Scheme.union([scheme, more]), template.with_semilandmarks(oriented))

    def with_mesh(self, surface: Surface, vertices: NDArray[np.float64], faces: NDArray[np.int64]) -> Mapping:
        return replace(self, vertices=with_normals(surface.local(vertices), surface), faces=torch.from_numpy(faces))

    def to(self, device: torch.device) -> Mapping:
        return Mapping(self.scheme, *move_data_to_device((self.template, self.vertices, self.faces), device))

    def apply(self, targets: Sequence[Target], runtime: Runtime) -> Iterator[MappedScan]:
        """A few scans are in memory at a time. Going through them again reads the runtime's stages."""
        module = Stages()

        @cache
        def ready() -> tuple[Mapping, Rig, Stencil]:
            mapping = self.to(module.device)
            rig = Rig(mapping.template)
            return mapping, rig, rig.stencil(mapping.vertices)

        def stage(start: int) -> list[list[Tensor]]:
            some = targets[start : start + step]
            title = "Mapping the template" + (f" from scan {start + 1}" if start else "")
            threads = all_small(one.media for one in some)
            return runtime.map(module, lambda one: list(_mapped(*ready(), one)), some, title, threads=threads)

        step = min(MOST_SCANS_PER_STAGE, VERTICES_PER_STAGE // (len(self.vertices) + 1) + 1)
        for start in range(0, len(targets), step):
            yield from map(MappedScan._make, runtime.cached(f"scans-{start}", partial(stage, start)))

    def slid(self, targets: Sequence[Target], found: Sequence[MappedScan], runtime: Runtime) -> list[Tensor]:
        """Each scan's landmarks (L, 3), after those that the map placed have slid toward the mean shape.

        The template counts in that mean, so that even one scan has something to slide toward.
        """
        module, shapes = Stages(), torch.stack([*(one.landmarks for one in found), self.template.landmarks])
        reference = mean_shape(shapes[..., :3], reflection=True)

        def one_scan(row: int) -> Tensor:
            surface = Surface.read(targets[row].media).to(module.device)
            mean, oriented, hidden, sliding = move_data_to_device(
                (reference, found[row].landmarks, found[row].hidden, self.template.sliding), module.device
            )
            placed = (mean + oriented[:, :3])[:, 0].isfinite()
            free = surface.local(targets[row].points)[:, 0].isnan() & sliding & placed & ~hidden
            curves = Curves.of(self.scheme, placed, free)
            on_surface = free.index_fill(0, curves.landmarks, False)
            return slide(mean, oriented, on_surface, curves, Projector(surface, float(found[row].size)))

        return runtime.map(module, one_scan, range(len(targets)), "Sliding the semilandmarks")


def _mapped(mapping: Mapping, rig: Rig, stencil: Stencil, target: Target) -> MappedScan:
    template = mapping.template
    surface = Surface.read(target.media).to(template.nodes.device)
    guides = target.guides_on(surface)
    found = fit_map(rig, surface, guides)
    size, given = found.motion.scale, surface.local(target.points)
    project = Projector(surface, float(size))
    landmarks, on_scan = carry_semilandmarks(rig, found, project, mapping.scheme, given)
    free, radius90 = given[:, 0].isnan(), torch.full_like(given[:, 0], torch.nan)
    variance = found.field.variance(covariance(template.landmarks[free, :3], rig.sites[: len(found.field.weights)]))
    radius90[free] = size * found.amplitude * RADIUS90 * (variance / 2).sqrt()
    smooth = found.carry(mapping.vertices, stencil(found.changes))
    landed, shown = project(smooth)
    vertices = untangled(smooth[:, :3], landed[:, :3], mapping.faces)
    fit = [
        size * found.misfit.nanmean(),
        project(found.carry(template.nodes[::3], found.changes[::3]))[1].float().mean(),
        _landmark_gap(rig, found, guides),
        _folded(mapping, found, smooth, vertices),
        (found.motion.rotation.det() < 0).float(),
    ]
    return MappedScan(
        torch.from_numpy(surface.origin), size, landmarks, radius90, ~on_scan, vertices, shown, torch.stack(fit)
    )


def _landmark_gap(rig: Rig, found: SurfaceMap, guides: Guides) -> Tensor:
    own = rig.template.landmarks[rig.guides]
    mapped = found.carry(own, rig.stencil(own)(found.changes))
    return (mapped[:, :3] - guides.points[rig.guides]).norm(dim=1).nanmedian()


def _folded(mapping: Mapping, found: SurfaceMap, smooth: Tensor, vertices: Tensor) -> Tensor:
    """A triangle is folded if it stood along its corners' normals on the template, and now stands against them."""

    def upright(points: Tensor, normals: Tensor) -> Tensor:
        planes = normalize(triangle_normals(points[mapping.faces]), dim=1, eps=1e-30)
        return (planes * normals[mapping.faces].mean(1)).sum(1)

    before, after = upright(*mapping.vertices.split(3, 1)), upright(vertices, smooth[:, 3:])
    return ((before.abs() > 0.5) & (before * after * found.facing * found.motion.rotation.det() < 0)).float().mean()
