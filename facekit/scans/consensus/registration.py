"""What the atlas finds on scans, before any label is weighed against it."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from facekit.ops.procrustes import Similarity
from facekit.scans.consensus.bank import Partners
from facekit.scans.consensus.patches import RADII, REACH, Pyramid
from facekit.scans.consensus.propagation import Panel, carry
from facekit.scans.consensus.template import Template
from facekit.scans.specimens import Specimen, fingerprint, heights
from facekit.scans.surface import Surface

GROUND_POINTS = 32
HINT_WIDTH, HINT_REACH = 0.4, 0.5  # a known point moves the start of its neighbours, unless it is too far off


class Registration(NamedTuple):
    """One scan's findings, or with a leading dimension those of many. Lengths are in the atlas's frame.

    Attributes:
        rotation, scale, shift: float64; the similarity from the atlas's frame to the scan's file.
        fit: See `Placements`.
        scan: The surface's fingerprint.
        points, covariance, misfit, mass, slack, partners: See `Consensus`.
        ground: (L, 7, G) the finest patch around each of `points`, in half precision.
    """

    rotation: Tensor
    scale: Tensor
    shift: Tensor
    fit: Tensor
    scan: Tensor
    points: Tensor
    covariance: Tensor
    misfit: Tensor
    mass: Tensor
    slack: Tensor
    partners: Tensor
    ground: Tensor

    @property
    def motion(self) -> Similarity:
        return Similarity(self.rotation, self.scale, self.shift)

    @property
    def overall_misfit(self) -> float:
        """Of one scan's larger patches. Single scans tell rival placements apart better than the template does."""
        return float(self.misfit[:, :2].log().where(self.partners[:, None] > 0, torch.nan).nanmean().nan_to_num())

    def take(self, index: Tensor) -> Registration:
        """Pick scans, in double precision."""
        return Registration(*(part[index].double() if part.dtype == torch.float32 else part[index] for part in self))


class Placed(NamedTuple):
    """A scan in the atlas's frame.

    Attributes:
        motion: float64; from the atlas's frame to the scan's file.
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
    """Read a scan and bring it into the atlas's frame: in the best way, and then in any that rival it."""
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


def register_scan(placed: Placed, shape: Tensor, partners: Partners, panel: Panel, *, exact: bool) -> Registration:
    """Carry the bank's labels onto a scan.

    Args:
        exact: The scan's labels are known points, which guide the start. Otherwise they are to be judged: they are
            only one more place to look, and this scan's own entry in the bank takes no part.
    """
    start, bank = shape, partners.bank
    if exact:
        offsets = placed.labels - shape
        known = offsets.norm(dim=-1) < HINT_REACH
        near = (-(torch.cdist(shape.nan_to_num(), shape.nan_to_num()) / HINT_WIDTH).square()).exp() * known
        start = shape + near @ offsets.nan_to_num() / (near.sum(1, keepdim=True) + 0.1)
    preference = -torch.arange(len(bank.scans), dtype=shape.dtype, device=shape.device)
    preference.masked_fill_(bank.scans == placed.scan, torch.inf if exact else -torch.inf)
    # A jaw may be open, and a bone may have a rare form: the most unusual partners show where else to look.
    usable = (bank.anchors - shape[:, None]).where((preference > -torch.inf)[:, None], torch.nan).nan_to_num()
    rows = torch.arange(len(shape), device=shape.device)
    far = usable[rows, usable.norm(dim=-1).argmax(1)]
    opposite = usable[rows, (usable * far[:, None]).sum(-1).argmin(1)]
    own = placed.labels.where((placed.labels - shape).norm(dim=-1, keepdim=True) < REACH, torch.nan)
    found = carry(placed.pyramid, torch.stack([start, start + far, start + opposite, own]), partners, preference, panel)
    ground = placed.pyramid.stored_patches(len(RADII) - 1, found.points, GROUND_POINTS)
    return Registration(*placed.motion, placed.fit, placed.scan, *found, ground)


def stacked(surveys: list[Registration]) -> Registration:
    return Registration(*map(torch.stack, zip(*surveys, strict=True)))
