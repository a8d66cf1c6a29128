"""The smooth part of a map: a Gaussian process of displacements. Lengths are shares of the template's size."""

from typing import NamedTuple

import torch
from torch import Tensor

ROUGH, SMOOTH, SMOOTH_LENGTH = 0.03, 0.1, 3.0


def covariance(first: Tensor, second: Tensor) -> Tensor:
    """(A, B) between the displacements of points (A, 3) and (B, 3), along any one axis.

    It is the sum of two Matérn kernels. The one of order 1/2 acts nearby like the thin-plate spline's, and the one of
    order 3/2 lets the whole object stretch and shear.
    """
    distance = torch.cdist(first, second)
    scaled = distance / SMOOTH_LENGTH
    smooth = scaled.neg().exp_().mul_(scaled.add_(1))
    return distance.neg_().exp_().mul_(ROUGH**2).add_(smooth, alpha=SMOOTH**2)


class Field(NamedTuple):
    """The process, given the displacement of K sites, each along one direction only.

    Attributes:
        weights: (K, 3); the mean displacement at x is `covariance(x, sites) @ weights`.
        directions: (K, 3) of unit length.
        factor: (K, K) Cholesky's, of the observations' covariance.
    """

    weights: Tensor
    directions: Tensor
    factor: Tensor

    @staticmethod
    def fit(kernel: Tensor, directions: Tensor, displacements: Tensor, variances: Tensor) -> Field:
        """Solve (kernel * D D' + diag(variances)) a = (D * displacements).sum(1). The weights are a * D.

        A point-to-plane match is one observation, so its system is a third as wide as one in coordinates.

        Args:
            kernel: (K, K) the `covariance` of the sites.
            displacements: (K, 3), of which only the part along each direction counts.
        """
        system = (directions @ directions.T).mul_(kernel)
        system.diagonal().add_(variances)
        factor = torch.linalg.cholesky_ex(system)[0]
        half = torch.linalg.solve_triangular(factor, (directions * displacements).sum(1, keepdim=True), upper=False)
        return Field(torch.linalg.solve_triangular(factor.T, half, upper=True) * directions, directions, factor)

    def variance(self, kernel: Tensor) -> Tensor:
        """(P,) the posterior variance, summed over the axes, at points whose `covariance` with the sites is (P, K)."""
        parts = (
            torch.linalg.solve_triangular(self.factor, (kernel * axis).T, upper=False) for axis in self.directions.T
        )
        return (3 * (ROUGH**2 + SMOOTH**2) - torch.stack([part.square().sum(0) for part in parts]).sum(0)).clamp(min=0)
