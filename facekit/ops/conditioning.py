"""Condition a Gaussian on some of its variables, in NumPy or torch."""

from typing import TYPE_CHECKING, Any, NamedTuple

from facekit.ops.arrays import namespace, solve_lower

if TYPE_CHECKING:
    from torch import Tensor


class Update[Array: Any = Tensor](NamedTuple):
    """What N observations of y, of K variables, tell of x, of M variables. With cov(y) = R R':

        E[x | y] = E[x] + cov(x, y) cov(y)^-1 (y - E[y])          = E[x] + whitened @ loadings
        cov(x | y) = cov(x) - cov(x, y) cov(y)^-1 cov(y, x)       = cov(x) - loadings' @ loadings

    Attributes:
        whitened: (..., N, K) the rows R^-1 (y - E[y]).
        loadings: (..., K, M) R^-1 cov(y, x). Those who need only part of cov(x | y) multiply only those columns.
    """

    whitened: Array
    loadings: Array

    @property
    def shift(self) -> Array:
        """(..., N, M) E[x | y] - E[x]."""
        return self.whitened @ self.loadings

    @property
    def explained(self) -> Array:
        """(..., M, M) cov(x) - cov(x | y)."""
        return self.loadings.mT @ self.loadings

    @property
    def mahalanobis(self) -> Array:
        """(..., N) the squared Mahalanobis distance of each y."""
        return (self.whitened**2).sum(-1)


def condition[Array: Any](covariance: Array, cross: Array, residuals: Array) -> Update[Array]:
    """Observe y, which is jointly Gaussian with x.

    Args:
        covariance: (..., K, K) cov(y), positive definite.
        cross: (..., K, M) cov(y, x).
        residuals: (..., N, K) y - E[y], for each of N independent draws.
    """
    factor = namespace(covariance).linalg.cholesky(covariance)
    return Update(solve_lower(factor, residuals.mT).mT, solve_lower(factor, cross))
