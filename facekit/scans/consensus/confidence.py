"""How far a survey can be trusted, judged against what is usual for the atlas's own scans."""

from typing import NamedTuple

import torch
from torch import Tensor

from facekit.judge.surface import CLICKED
from facekit.ops.patch_registration import FULL_MASS
from facekit.scans.consensus.registration import Registration

AVERAGED = 0.8  # of the partners' scatter is left in their weighted mean
FEW_PARTNERS = 6  # the scatter of fewer understates the error
UNSEEN = 1.8  # error that all partners share, so that it shows in no disagreement; as a multiple of what shows
LEAST_ERROR = 0.005  # along each axis, in units of the object's size
LONE_ERROR = 0.05  # of a single partner, whose error no disagreement can show
LOST_ERROR = 0.5
UNUSUAL = 4.0  # times the usual misfit
BARE = 0.25  # of the usual amount of surface
LOST_FIT = 0.3  # of the template's usual fit
LOST_MISFIT = 5.0  # times the usual misfit of large patches, if the template fits as usual; less as it fits worse
PRIOR_MISFIT, PRIOR_SCANS = 0.002, 2


class ReferenceStatistics(NamedTuple):
    """The median `misfit` and `mass` (L, levels) of each landmark, and whether it is `afloat` (L,), off the surface."""

    misfit: Tensor
    mass: Tensor
    afloat: Tensor

    @staticmethod
    def of(survey: Registration, heights: Tensor) -> ReferenceStatistics:
        seen = (survey.partners > 0)[..., None]
        misfit, mass = (part.where(seen, torch.nan).nanmedian(0).values for part in (survey.misfit, survey.mass))
        few = seen.sum(0) < PRIOR_SCANS
        misfit = misfit.where(~few, PRIOR_MISFIT).clamp(min=PRIOR_MISFIT / 20)
        return ReferenceStatistics(
            misfit.float(), mass.fmax(survey.mass.amin(0)).float(), heights.nanmedian(0).values > CLICKED
        )


class Confidence(NamedTuple):
    """For S scans and L landmarks.

    Attributes:
        covariance: (S, L, 3, 3) of the survey's points, in the atlas's frame.
        unusual: (S, L) no other scan fits around the point.
        bare: (S, L) the scan has a hole there, or ends.
        lost: (S,) the atlas was not found on the scan.
    """

    covariance: Tensor
    unusual: Tensor
    bare: Tensor
    lost: Tensor


def assess(survey: Registration, usual: ReferenceStatistics, usual_fit: Tensor) -> Confidence:
    """Widen the partners' disagreement where there are few of them, where they fit badly or the scan is lost."""
    ratios = (survey.misfit / usual.misfit).where((survey.partners > 0)[..., None], torch.nan)
    bare = ((survey.mass < BARE * usual.mass) & (usual.mass > FULL_MASS / 2))[..., -2]
    strange = ratios[..., 1:].log().mean(-1).exp().nan_to_num(1.0)
    overall = ratios[..., :2].mean(-1).where(~bare, torch.nan).nanmedian(1).values
    lost = (
        (survey.fit < LOST_FIT * usual_fit)
        | (overall > LOST_MISFIT * (survey.fit / usual_fit).clamp(0.5, 1))
        | bare.all(1)
    )
    floor = LEAST_ERROR**2 + (LONE_ERROR / survey.partners.clamp(min=1)).square() + LOST_ERROR**2 * lost[:, None]
    share = (FEW_PARTNERS / survey.partners.clamp(min=1)).clamp(min=AVERAGED)[..., None, None]
    covariance = share * survey.covariance + floor[..., None, None] * torch.eye(3)
    return Confidence(covariance * strange.clamp(min=1)[..., None, None], strange > UNUSUAL, bare, lost)
