"""Make a template from a few labelled scans."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from facekit.labels import Item, LabelSet, Scheme
from facekit.labels.symmetry import mirror_order
from facekit.ops.cells import merge_cells
from facekit.ops.neighbours import Neighbours
from facekit.ops.procrustes import Similarity
from facekit.scans.consensus.pose_search import describe_keypoints
from facekit.scans.consensus.template import COARSE_POINTS, FINE_POINTS, FINE_ROUNDS, Template, thinned_to
from facekit.scans.consensus.template_fit import Placements, refine
from facekit.scans.sampling import as_cloud, moved_cloud
from facekit.scans.specimens import Specimen, heights, most_typical, spans_plane
from facekit.scans.surface import Surface, principal_axes

SEEDS, DESCRIBED_SEEDS = 8, 3
POINTS, SPACING, REACH = 320, 0.06, 0.6
PRIORITIES, HASHES = 1_000_003, (73_856_093, 19_349_663, 83_492_791, 49_979_687)
LEAST_EXTENT = 3.2  # a long bone's landmarks lie far apart; the root of its area then sets its size
FEW_LANDMARKS_EXTENT = 5.0
SYMMETRIC_WITH_PAIRS, SYMMETRIC_WITHOUT = 0.65, 0.92  # share of its own fit that a mirror image must reach
FIRST_REFERENCE_FIT = 0.45  # until the scans are placed, and it can be measured


def as_label_set(scheme: Scheme, points: np.ndarray) -> LabelSet:
    return LabelSet.build(scheme, [Item(str(row)) for row in range(len(points))], points)


def learn_template(
    specimens: Sequence[Specimen], scheme: Scheme, device: torch.device, generator: torch.Generator
) -> Template:
    """Choose the most typical scans as seeds, lay them over one another and sample their surfaces."""
    labels = as_label_set(scheme, np.stack([one.labels for one in specimens]))
    clouds: list[Tensor] = []
    shapes: list[Tensor] = []
    order = most_typical(labels)[: 2 * SEEDS]
    seeds = (_read(specimens[row], device) for row in order)
    first, points = next((seed for seed in seeds if _on_surface(*seed)), None) or _read(specimens[order[0]], device)
    motion = _first_frame(first, points)
    back, priorities = motion.inverse(), torch.empty(PRIORITIES).exponential_(generator=generator).to(device)

    def add(surface: Surface, motion: Similarity, facing: Tensor | float, points: Tensor) -> Template:
        cloud = merge_cells(moved_cloud(as_cloud(surface), motion), SPACING)[0]
        cloud[:, 3:6] *= facing
        clouds.append(cloud)
        shapes.append(motion(points))
        shape = torch.stack(shapes).nanquantile(0.5, 0)
        return Template(
            shape,
            sample_near(clouds, shape, priorities),
            *(keypoints if len(clouds) > 1 else describe_keypoints(cloud, shape[shape[:, 0].isfinite()])),
            extent=first.areas.sum().sqrt() * back.scale.reciprocal(),
            reference_fit=shape.new_tensor(FIRST_REFERENCE_FIT),
            handed=torch.tensor(True, device=device),
            mirror=torch.full((len(shape),), -1, device=device),
        )

    template = add(first, motion, 1.0, points)
    keypoints = template.descriptors, template.frames
    template = _find_symmetry(template, first, Placements.of(Similarity(*(part[None] for part in back))), labels)
    symmetry = {"handed": template.handed, "mirror": template.mirror}
    for surface, points in seeds:
        found = template.place(surface, points).take(0)
        gaps = (found.motion.inverse()(points) - template.shape).norm(dim=-1)
        if gaps.nanmedian() < REACH / 2:
            template = add(surface, found.motion.inverse(), found.facing, points)._replace(**symmetry)
        if len(clouds) == SEEDS:
            break
    landmarks = template.shape[template.shape[:, 0].isfinite()]
    descriptors, frames = zip(
        keypoints, *(describe_keypoints(cloud, landmarks) for cloud in clouds[1:DESCRIBED_SEEDS]), strict=True
    )
    return template._replace(descriptors=torch.cat(descriptors), frames=torch.cat(frames))


def sample_near(clouds: Sequence[Tensor], shape: Tensor, priorities: Tensor) -> Tensor:
    """Draw up to POINTS rows (T, 6) from the clouds by area, near the landmarks (L, 3).

    Each cell of each cloud has its own entry in `priorities`, exponential random numbers. So a small change in a cloud,
    such as another pose's rounding, replaces only a few of the samples.
    """
    cloud = torch.cat(list(clouds))
    hashes = cloud.new_tensor(HASHES, dtype=torch.long)
    cells = torch.cat([pad((one[:, :3] / SPACING).floor().long(), (0, 1), value=n) for n, one in enumerate(clouds)])
    keys = priorities[(cells * hashes).sum(1) % len(priorities)] / cloud[:, 6]
    distance = Neighbours(shape[shape[:, 0].isfinite()]).nearest(cloud[:, :3])[0]
    near = distance < distance.min() + REACH
    return cloud[near][keys[near].argsort(stable=True)[:POINTS], :6]


def _read(specimen: Specimen, device: torch.device) -> tuple[Surface, Tensor]:
    surface = Surface.read(specimen.media).to(device)
    return surface, surface.local(specimen.labels)


def _on_surface(surface: Surface, points: Tensor) -> bool:
    points = points[points[:, 0].isfinite()]
    spread = points.var(0).sum().sqrt() if len(points) > 1 else surface.size
    return bool(heights(surface, points).median() < 0.05 * spread)


def _first_frame(surface: Surface, points: Tensor) -> Similarity:
    """From the first seed's frame to the template's: its landmarks centred, along their principal axes, of size 1."""
    points, root = points[points[:, 0].isfinite()], surface.areas.sum().sqrt()
    centre = points.mean(0)
    axes, size = principal_axes(surface).T, root / FEW_LANDMARKS_EXTENT
    if spans_plane(points):
        spread, axes = torch.linalg.eigh(points.T.cov(correction=0))
        size = spread.sum().sqrt().minimum(root / LEAST_EXTENT)
    axes = axes * ((surface.points - centre) @ axes).pow(3).sum(0).sign().add(0.5).sign()
    axes[:, 0] *= axes.det().sign()
    return Similarity(axes, 1 / size, -centre @ axes / size)


def _find_symmetry(template: Template, surface: Surface, own: Placements, labels: LabelSet) -> Template:
    """Decide whether the object is its own mirror image, from the one seed that the template is made of."""
    mirror = torch.from_numpy(mirror_order(labels)).to(template.mirror)
    surface = thinned_to(surface, FINE_POINTS)
    own_fit = refine(template.cloud, surface, own, 0).fit
    pairs = (mirror >= 0) & (mirror != torch.arange(len(mirror), device=mirror.device))
    if pairs.any():
        rotation, _, shift = template._replace(mirror=mirror).reflection()
        mirrored = Similarity(rotation @ own.rotation, own.scale, own.motion(shift[None])[:, 0])
        if refine(template.cloud, surface, Placements.of(mirrored), FINE_ROUNDS).fit > SYMMETRIC_WITH_PAIRS * own_fit:
            return template._replace(handed=~template.handed, mirror=mirror)
    guesses = next(template.guesses(surface, mirrored=True))
    found = template.search(
        surface, thinned_to(surface, COARSE_POINTS), guesses, torch.full_like(template.shape, torch.nan)
    )
    return template._replace(handed=found.fit.max() < SYMMETRIC_WITHOUT * own_fit[0])
