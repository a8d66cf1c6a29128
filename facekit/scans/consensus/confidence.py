"""How far a registration can be trusted, judged against the statistics of the atlases' own."""

from typing import NamedTuple

import torch
from torch import Tensor

from facekit.judge.surface import CLICKED
from facekit.ops.patch_registration import FULL_MASS
from facekit.scans.consensus.registration import Registration

AVERAGED = 0.8  # of the atlases' scatter is left in their weighted mean
FEW_ATLASES = 6  # the scatter of fewer understates the error
UNSEEN = 1.8  # error that all atlases share, so that it shows in no disagreement; as a multiple of what shows
LEAST_ERROR = 0.005  # along each axis, in units of the object's size
LONE_ERROR = 0.05  # of a single atlas, whose error no disagreement can show
LOST_ERROR = 0.5
UNUSUAL = 4.0  # times the reference misfit
MISSING = 0.25  # of the reference amount of surface
LOST_FIT = 0.3  # of the template's reference fit
LOST_MISFIT = 5.0  # times the reference misfit of large patches, if the template fits as usual; less as it fits worse
PRIOR_MISFIT, PRIOR_SCANS = 0.002, 2


class ReferenceStatistics(NamedTuple):
    """The median `misfit` and `mass` (L, levels) of each landmark, and (L,) whether it lies off the surface."""

    misfit: Tensor
    mass: Tensor
    off_surface: Tensor

    @staticmethod
    def of(found: Registration, heights: Tensor) -> ReferenceStatistics:
        seen = (found.atlases > 0)[..., None]
        misfit, mass = (part.where(seen, torch.nan).nanmedian(0).values for part in (found.misfit, found.mass))
        few = seen.sum(0) < PRIOR_SCANS
        misfit = misfit.where(~few, PRIOR_MISFIT).clamp(min=PRIOR_MISFIT / 20)
        return ReferenceStatistics(
            misfit.float(), mass.fmax(found.mass.amin(0)).float(), heights.nanmedian(0).values > CLICKED
        )


class Confidence(NamedTuple):
    """For S scans and L landmarks.

    Attributes:
        covariance: (S, L, 3, 3) of the registration's points, in the template's frame.
        unusual: (S, L) no atlas fits around the point.
        missing: (S, L) the scan has a hole there, or ends.
        lost: (S,) the object was not found on the scan.
    """

    covariance: Tensor
    unusual: Tensor
    missing: Tensor
    lost: Tensor


def assess(found: Registration, reference: ReferenceStatistics, reference_fit: Tensor) -> Confidence:
    """Widen the atlases' disagreement where there are few of them, where they fit badly or the scan is lost."""
    ratios = (found.misfit / reference.misfit).where((found.atlases > 0)[..., None], torch.nan)
    missing = ((found.mass < MISSING * reference.mass) & (reference.mass > FULL_MASS / 2))[..., -2]
    relative = ratios[..., 1:].log().mean(-1).exp().nan_to_num(1.0)
    overall = ratios[..., :2].mean(-1).where(~missing, torch.nan).nanmedian(1).values
    lost = (
        found.ambiguous
        | (found.fit < LOST_FIT * reference_fit)
        | (overall > LOST_MISFIT * (found.fit / reference_fit).clamp(0.5, 1))
        | missing.all(1)
    )
    floor = LEAST_ERROR**2 + (LONE_ERROR / found.atlases.clamp(min=1)).square() + LOST_ERROR**2 * lost[:, None]
    share = (FEW_ATLASES / found.atlases.clamp(min=1)).clamp(min=AVERAGED)[..., None, None]
    covariance = share * found.covariance + floor[..., None, None] * torch.eye(3)
    return Confidence(covariance * relative.clamp(min=1)[..., None, None], relative > UNUSUAL, missing, lost)
