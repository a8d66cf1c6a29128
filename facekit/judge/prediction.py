"""What a locator tells the judge: where the landmarks are, how sure it is, and where it could not see."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from facekit.judge.findings import Findings
from facekit.ops.procrustes import Similarity


class ErrorPrior(NamedTuple):
    """How a locator errs at the data's landmarks, measured on other sets.

    Attributes:
        covariance: (L D, L D) in the common frame, on a typical item of the data.
        shared: (L,) the landmarks that those sets have labels of.
    """

    covariance: Tensor
    shared: Tensor


class SurfaceEvidence(NamedTuple):
    """What a scan shows around each label, beside the predicted point.

    Attributes:
        heights: (N, L) of the labels above the surface, in the common frame.
        unusual: (N, L) no other scan has this local shape.
        missing: (N, L) the scan has a hole here, or ends.
        slack: (L,) the share of an error that the local shape cannot remove: near 1 on a featureless stretch.
        project: Brings points (N, L, 3) that lie near the predicted ones onto the surface.
    """

    heights: Tensor
    unusual: Tensor
    missing: Tensor
    slack: Tensor
    project: Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Prediction(Findings):
    """A position for each of the data's labels, found without that label. Tensors are float64, on the CPU.

    It is stated in a common frame, in which all items have one pose and a radius near 1.

    Attributes:
        points: (N, L, D) NaN where the locator could not see.
        covariance: (N, L, D, D) of their errors; finite everywhere.
        frames: (N) from the common frame to each item's own.
        calibrated: The covariances hold as they stand, and the landmarks err independently. Otherwise they only say
            which points are harder, and the judge measures the errors' size, bias and correlation on the labels.
        from_labels: The points follow the item's other labels, so they cannot show that all of them have moved.
        shows_noise: The labels' own noise can be told from the locator's error.
        unseen: Error that shows in no disagreement, as a multiple of `covariance`. It only widens the radii.
        media: (N,) equal for items that show one photo or scan, whatever its file is called.
        features: (N, M, F) what an uncalibrated locator's bias may depend on (see `HeldOut`); by default `points`.
    """

    points: Tensor
    covariance: Tensor
    frames: Similarity
    calibrated: bool
    from_labels: bool = False
    shows_noise: bool = True
    unseen: float = 0.0
    media: Tensor | None = None
    features: Tensor | None = None
    prior: ErrorPrior | None = None
    surface: SurfaceEvidence | None = None

    @property
    def seen(self) -> Tensor:
        """(N, L) True where there is a point."""
        return self.points[..., 0].isfinite()

    @property
    def shape(self) -> Tensor:
        """(L, D) the typical item; zero for a landmark that was seen on none."""
        return self.points.nanmedian(0).values.nan_to_num()
