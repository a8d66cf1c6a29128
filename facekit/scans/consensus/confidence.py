"""How far a registration can be trusted, judged against the statistics of the atlases' own."""

from typing import NamedTuple

import torch
from torch import Tensor

from facekit.judge.surface import CLICKED, OFF
from facekit.ops.patch_registration import FULL_MASS
from facekit.scans.consensus.calibration import PRIOR_FACTOR
from facekit.scans.consensus.propagation import ELSEWHERE
from facekit.scans.consensus.registration import Registration

AVERAGED = 0.8  # of the atlases' scatter is left in their weighted mean
FEW_ATLASES = 6  # the scatter of fewer understates the error
LEAST_ERROR = 0.005  # along each axis, in units of the object's size
LONE_ERROR = 0.05  # of a single atlas, whose error no disagreement can show
LOST_ERROR = 0.5
UNUSUAL = 4.0  # times the reference misfit
ASTRAY = 0.5  # a point this much farther from the atlases' places than its scan's others has slid, however it fits
MISSING = 0.25  # of the reference amount of surface
LOST_FIT = 0.15  # of the template's reference fit
LOST_MISFIT = 4.5  # times the reference misfit if the template fits as usual, and down to half of that as it fits worse
INDIVIDUAL_MISFIT = 0.001  # two individuals differ by this much, even if the atlases are all scans of one
PRIOR_MISFIT, PRIOR_SCANS = 0.002, 2


class ReferenceStatistics(NamedTuple):
    """What the atlases show when each is registered to the others.

    Attributes:
        misfit, mass: (L, levels) the medians.
        off_surface: (L,) the landmarks whose labels do not lie on the surface.
        unseen: () error that shows in no disagreement among the atlases, as a multiple of the covariance that does.
    """

    misfit: Tensor
    mass: Tensor
    off_surface: Tensor
    unseen: Tensor

    @staticmethod
    def of(found: Registration, heights: Tensor) -> ReferenceStatistics:
        """With `unseen` not yet calibrated."""
        seen = (found.atlases > 0)[..., None]
        misfit, mass = (part.where(seen, torch.nan).nanmedian(0).values for part in (found.misfit, found.mass))
        few = seen.sum(0) < PRIOR_SCANS
        return ReferenceStatistics(
            misfit.where(~few, PRIOR_MISFIT).clamp(min=PRIOR_MISFIT / 20).float(),
            mass.fmax(found.mass.amin(0)).float(),
            heights.nanmedian(0).values > CLICKED,
            torch.tensor(PRIOR_FACTOR - 1),
        )


class Confidence(NamedTuple):
    """For S scans and L landmarks.

    Attributes:
        covariance: (S, L, 3, 3) of the registration's points, in the template's frame.
        unseen: See `ReferenceStatistics`.
        unusual: (S, L) no atlas fits around the point.
        missing: (S, L) the scan has a hole there, or ends.
        unmatched: (S, L) the landmark's surface was not found: the point hangs in a hole, or has slid to a place
            where no atlas has it.
        lost: (S,) the object was not found on the scan.
    """

    covariance: Tensor
    unseen: float
    unusual: Tensor
    missing: Tensor
    unmatched: Tensor
    lost: Tensor


def assess(found: Registration, reference: ReferenceStatistics, reference_fit: Tensor) -> Confidence:
    """Widen the atlases' disagreement where there are few of them, where they fit badly or the scan is lost.

    An unusual specimen may fit the template and the largest patches as badly as a wrong placement does. Its smaller
    patches still fit, so they count too. The smallest fit almost anywhere, and do not.
    """
    misfit = found.misfit.where((found.atlases > 0)[..., None], torch.nan)
    missing = ((found.mass < MISSING * reference.mass) & (reference.mass > FULL_MASS / 2))[..., -2]
    local = _geometric_mean((misfit / reference.misfit)[..., 1:]).nan_to_num(1.0)
    ratios = (misfit / reference.misfit.clamp(min=INDIVIDUAL_MISFIT)).where(~missing[..., None], torch.nan)
    overall, fit = _geometric_mean(ratios[..., :-1].flatten(1)), found.fit / reference_fit
    lost = found.ambiguous | missing.all(1) | (fit < LOST_FIT) | (overall > LOST_MISFIT * fit.clamp(0.5, 1))
    unusual = local > UNUSUAL
    typical = found.displacement.where(found.atlases > 0, torch.nan).nanmedian(1, keepdim=True).values
    slid = (found.atlases > 0) & (found.displacement > torch.where(unusual, ELSEWHERE, typical + ASTRAY))
    count = found.atlases.clamp(min=1)
    floor = LEAST_ERROR**2 + (LONE_ERROR / count).square() + LOST_ERROR**2 * lost[:, None]
    floor = floor + found.displacement.where(slid, 0).square() / 3
    share = (FEW_ATLASES / count).clamp(min=AVERAGED)[..., None, None]
    covariance = share * found.covariance + floor[..., None, None] * torch.eye(3)
    return Confidence(
        covariance * local.clamp(min=1)[..., None, None],
        float(reference.unseen),
        unusual,
        missing,
        slid | (missing & (found.height > OFF[0])),
        lost,
    )


def _geometric_mean(values: Tensor) -> Tensor:
    return values.log().nanmean(-1).exp()
