"""Register a scan: globally to the template, then patch by patch to the atlases."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from facekit.ops.procrustes import Similarity
from facekit.scans.consensus.bank import Atlases, Bank
from facekit.scans.consensus.patches import RADII, REACH, Pyramid, centre_heights
from facekit.scans.consensus.propagation import AtlasSelection, propagate_labels
from facekit.scans.consensus.template import SAME_PLACE, Template
from facekit.scans.specimens import Specimen, fingerprint, heights
from facekit.scans.surface import Surface

HINT_WIDTH, HINT_REACH = 0.4, 0.5  # a known point moves the start of its neighbours, unless it is too far off
AMBIGUOUS = 0.2  # in the logarithm of the misfit: two placements this close fit equally well


class Registration(NamedTuple):
    """The result for one scan, or with a leading dimension for many. Lengths are in the template's frame.

    Attributes:
        rotation, scale, shift: float64; the similarity from the template's frame to the scan's file.
        fit: See `Placements`.
        scan: The surface's fingerprint.
        ambiguous: Another placement `rivals` this one.
        points, covariance, misfit, mass, slack, height, displacement, atlases, patches: See `FusedLabels`.
    """

    rotation: Tensor
    scale: Tensor
    shift: Tensor
    fit: Tensor
    scan: Tensor
    ambiguous: Tensor
    points: Tensor
    covariance: Tensor
    misfit: Tensor
    mass: Tensor
    slack: Tensor
    height: Tensor
    displacement: Tensor
    atlases: Tensor
    patches: Tensor

    @property
    def motion(self) -> Similarity:
        return Similarity(self.rotation, self.scale, self.shift)

    @property
    def overall_misfit(self) -> float:
        """Of one scan's larger patches. The atlases tell rival placements apart better than the template does."""
        return float(self.misfit[:, :2].log().where(self.atlases[:, None] > 0, torch.nan).nanmean().nan_to_num())

    def rivals(self, best: Registration) -> bool:
        """Whether another placement of one scan fits about as well as the `best`, and puts the landmarks elsewhere."""
        gaps = (self.motion(self.points.double()) - best.motion(best.points.double())).norm(dim=-1)
        same = gaps.nanmedian() < SAME_PLACE * best.scale
        return self.overall_misfit - best.overall_misfit < AMBIGUOUS and not same

    def with_offsets(self, bank: Bank, *, own: bool) -> Registration:
        """Move many scans' points by the labels' mean offset from their anchors. A scan's `own` labels may count."""
        others = own | (self.scan[:, None] != bank.scans)
        kinds, kind = others.unique(dim=0, return_inverse=True)
        means = (bank._replace(offsets=bank.offsets.where(one[:, None], torch.nan)).mean_offsets() for one in kinds)
        offset, covariance = (torch.stack(parts)[kind] for parts in zip(*means, strict=True))
        patches = self.patches - (pad(offset, (0, 4)) / RADII[-1])[..., None].half()
        before, after = (centre_heights(one.mT[..., None]).amin(-1) for one in (self.patches, patches))
        return self._replace(
            points=self.points + offset,
            covariance=self.covariance + covariance,
            height=self.height + RADII[-1] * (after - before),
            patches=patches,
        )

    def take(self, index: Tensor | slice) -> Registration:
        """Pick scans, in double precision."""
        return Registration(*(part[index].double() if part.dtype == torch.float32 else part[index] for part in self))


class Placed(NamedTuple):
    """A scan in the template's frame.

    Attributes:
        motion: float64; from the template's frame to the scan's file.
        labels: (L, 3) the median of its markups.
        heights: (M, L) how far each markup's labels lie from the surface.
    """

    motion: Similarity
    fit: Tensor
    scan: Tensor
    pyramid: Pyramid
    labels: Tensor
    heights: Tensor


def place_specimen(specimen: Specimen, template: Template) -> Iterator[Placed]:
    """Read a scan and bring it into the template's frame: in the best way, and then in any that rival it."""
    surface = Surface.read(specimen.media).to(template.shape.device)
    given, scan = surface.local(specimen.labels), torch.tensor(fingerprint(surface), device=template.shape.device)
    placements, above = template.place(surface, given), heights(surface, surface.local(specimen.markups))
    for found in map(placements.take, range(len(placements.fit))):
        inward = found.motion.inverse()
        labels = inward(given)
        landmarks = template.shape.where(template.shape.isfinite(), labels)
        rotation, scale, shift = (part.double() for part in found.motion)
        yield Placed(
            Similarity(rotation, scale, shift + torch.from_numpy(surface.origin).to(shift)),
            found.fit,
            scan,
            Pyramid.of(surface, inward, float(found.facing), landmarks[landmarks[:, 0].isfinite()]),
            labels,
            above / found.scale,
        )


def register_scan(
    placed: Placed, shape: Tensor, atlases: Atlases, selection: AtlasSelection, *, exact: bool
) -> Registration:
    """Propagate the atlases' anchors onto a scan.

    Args:
        exact: The scan's labels are known points, which guide the start. Otherwise they are to be judged: they are
            only one more place to look, and this scan's own entry in the bank takes no part.
    """
    start, bank = shape, atlases.bank
    if exact:
        offsets = placed.labels - shape
        known = offsets.norm(dim=-1) < HINT_REACH
        near = (-(torch.cdist(shape.nan_to_num(), shape.nan_to_num()) / HINT_WIDTH).square()).exp() * known
        start = shape + near @ offsets.nan_to_num() / (near.sum(1, keepdim=True) + 0.1)
    preference = -torch.arange(len(bank.scans), dtype=shape.dtype, device=shape.device)
    preference.masked_fill_(bank.scans == placed.scan, torch.inf if exact else -torch.inf)
    # A jaw may be open, and a bone may have a rare form: the most unusual atlases show where else to look.
    usable = (bank.anchors - shape[:, None]).where((preference > -torch.inf)[:, None], torch.nan).nan_to_num()
    rows = torch.arange(len(shape), device=shape.device)
    far = usable[rows, usable.norm(dim=-1).argmax(1)]
    opposite = usable[rows, (usable * far[:, None]).sum(-1).argmin(1)]
    own = placed.labels.where((placed.labels - shape).norm(dim=-1, keepdim=True) < REACH, torch.nan)
    starts = torch.stack([start, start + far, start + opposite, own])
    found = propagate_labels(placed.pyramid, starts, atlases, preference, selection)
    return Registration(
        *placed.motion, placed.fit, placed.scan, torch.zeros_like(placed.scan, dtype=torch.bool), *found
    )


def stacked(registrations: list[Registration]) -> Registration:
    return Registration(*map(torch.stack, zip(*registrations, strict=True)))
