"""How a locator errs, measured on predictions that it made without the labels beside them.

An item's errors are `bias(features) + roots @ field`: a linear correction, and a field whose joint covariance is the
same on every item, stretched at each point by the root of the covariance that the locator states there.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import torch
from scipy.special import chdtri
from torch import Tensor

from facekit.shape.covariances import square_root, trace
from facekit.shape.joint_errors import joint_covariance, smooth_field
from facekit.shape.refinement import Refinement, fit_refinement

CLIP = 5.0  # standard deviations up to which an error counts toward the covariance
PRIOR_ITEMS = 20  # the smooth field is worth this many items, and one more for each landmark
PRIOR_WEIGHTS = (1.0, 4.0, 16.0)
POOLED_POINTS = 10  # each landmark's scale is drawn toward that of all, as if by this many labels


class HeldOut(NamedTuple):
    """Predictions and labels of N items, in frames that are fitted to the predictions.

    Attributes:
        points: (N, L, D).
        covariance: (N, L, D, D) as the locator states it.
        labels: (N, L, D) NaN where unlabelled.
        folds: (N,) a number for the items that were held out together, or -1 for an item that no fold has seen.
        features: (N, M, F) what the bias may depend on. If M is 2, the second is the item's mirror image in x = 0.
    """

    points: Tensor
    covariance: Tensor
    labels: Tensor
    folds: Tensor
    features: Tensor

    def select(self, rows: Tensor) -> HeldOut:
        return HeldOut(*(values[rows] for values in self))

    def columns(self, chosen: Tensor) -> HeldOut:
        return self._replace(
            points=self.points[:, chosen], covariance=self.covariance[:, chosen], labels=self.labels[:, chosen]
        )

    def joined(self, other: HeldOut) -> HeldOut:
        return HeldOut(*map(torch.cat, zip(self, other, strict=True)))

    def with_mirror_images(self, mirror: Tensor) -> HeldOut:
        """Twice the items, if their mirror images have features and every landmark has a partner (L,)."""
        if self.features.shape[1] < 2 or (mirror < 0).any():
            return self
        flip = self.points.new_tensor([-1, 1, 1][: self.points.shape[-1]])
        points, covariance, labels, folds, features = self.columns(mirror)
        return self.joined(
            HeldOut(points * flip, covariance * flip * flip[:, None], labels * flip, folds, features.flip(1))
        )


def typical_covariance(roots: Tensor) -> Tensor:
    """(L, D, D) each landmark's mean form at its median size, over the items' roots (N, L, D, D)."""
    covariance = roots @ roots
    size = trace(covariance)[..., None, None]
    return (covariance / size).mean(0) * size.median(0).values


@dataclass(frozen=True, eq=False)
class Calibration:
    """The fitted model.

    Attributes:
        held_out: The items that it is fitted to.
        scale: (L,) the measured size of each landmark's errors over the size that the locator states.
    """

    held_out: HeldOut
    refinement: Refinement
    scale: Tensor

    @classmethod
    def fit(cls, held_out: HeldOut) -> Self:
        variance = trace(held_out.covariance).mean(1)
        features, errors = held_out.features[:, 0], held_out.labels - held_out.points
        refinement = fit_refinement(features, errors, (variance.median() / variance).sqrt(), held_out.folds)
        errors = errors - refinement(features, held_out.folds)
        lengths = torch.linalg.solve(square_root(held_out.covariance), errors).norm(dim=-1)
        counts, pooled = lengths.isfinite().sum(0), lengths.nanmedian().clamp(min=1e-3)
        own = lengths.nanmedian(0).values.nan_to_num()
        median = (counts * own + POOLED_POINTS * pooled) / (counts + POOLED_POINTS)
        return cls(held_out, refinement, median / chdtri(errors.shape[-1], 0.5) ** 0.5)

    def predict(self, items: HeldOut) -> tuple[Tensor, Tensor]:
        """The points without their bias (N, L, D), and the roots (N, L, D, D) of their calibrated covariances."""
        points = items.points + self.refinement(items.features[:, 0], items.folds)
        return points, square_root(items.covariance) * self.scale[:, None, None]

    @cached_property
    def shape(self) -> Tensor:
        """(L, D) the typical item."""
        return self.held_out.points.mean(0)

    @cached_property
    def whitened(self) -> Tensor:
        """(N, L, D) the field on the held-out items."""
        points, roots = self.predict(self.held_out)
        errors = torch.linalg.solve(roots, self.held_out.labels - points)
        return errors * (CLIP / errors.norm(dim=-1, keepdim=True)).clamp(max=1)

    @cached_property
    def field(self) -> tuple[Tensor, Tensor]:
        """The covariances (L D, L D) of the field's smooth part, and of the part that no two points share."""
        return smooth_field(self.whitened, self.shape)

    def joint(self, without: int = -1, prior: Tensor | None = None, weight: float = 1.0) -> Tensor:
        """(L D, L D) the field's covariance, from the items outside one fold and a prior of this weight."""
        prior = torch.add(*self.field) if prior is None else prior
        return joint_covariance(self.whitened[self.held_out.folds != without], prior, self._prior_items(weight))

    def prior_weight(self, prior: Tensor) -> float:
        """The weight under which `joint` best predicts each point of a fold from that item's other points."""
        folds = self.held_out.folds
        errors = self.whitened[folds == folds[0]].nan_to_num().flatten(1)

        def miss(weight: float) -> float:
            precision = self.joint(int(folds[0]), prior, weight).inverse()
            return float((errors @ precision / precision.diagonal()).abs().mean())

        return min(PRIOR_WEIGHTS, key=miss)

    def overfit(self, weight: float) -> float:
        """The factor by which `joint` understates each point's variance given all others, on its own items."""
        count, landmarks, dimension = self.held_out.points.shape
        return 1 / (1 - landmarks * dimension * count / (count + self._prior_items(weight)) ** 2)

    def _prior_items(self, weight: float) -> float:
        return weight * (PRIOR_ITEMS + len(self.shape))
