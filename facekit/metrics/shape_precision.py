"""Predict each landmark of a shape from its others, under a Gaussian model of how aligned shapes vary.

With P the model's precision and x a shape's deviation from the mean, what the other landmarks do not predict of
landmark l is its conditional residual

    r_l = P_ll^-1 (P x)_l.

P is the inverse of the shapes' scatter matrix plus a ridge, with infinite variance for translation, rotation and
scale. So moving l alone by d adds exactly d to r_l, also after a new alignment.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from facekit.metrics.errors import Array

RIDGES = (0.003, 0.03, 0.3)  # As shares of a coordinate's mean scatter.


@dataclass(frozen=True)
class ShapePrecision:
    """P = (I - U U') / ridge. Only U is kept, so the cost is linear in the landmarks.

    Attributes:
        loadings: (L, D, K) U.
        deviations: (N, L, D) the shapes that it was learnt from, each less the mean of its sample.
        own_share: (N,) each shape's weight in that mean.
    """

    loadings: Array
    ridge: float
    deviations: Array
    own_share: Array

    @staticmethod
    def fit(deviations: Array, own_share: Array, mean: Array) -> ShapePrecision:
        """Learn it about a mean shape (L, D), with the ridge that predicts held-out shapes best."""
        rigid, flat = _similarity_modes(mean), deviations.reshape(len(deviations), -1)
        _, singular, modes = np.linalg.svd(flat - flat @ rigid @ rigid.T, full_matrices=False)
        scatter = max(float(singular @ singular) / mean.size, 1e-9 * float(mean.var()))

        def with_ridge(ridge: float) -> ShapePrecision:
            loadings = np.hstack([rigid, modes.T * (singular / np.sqrt(singular**2 + ridge))])
            return ShapePrecision(loadings.reshape(*mean.shape, -1), ridge, deviations, own_share)

        models = [with_ridge(share * scatter) for share in RIDGES]
        return min(models, key=lambda model: np.abs(model.held_out()).mean())

    def times(self, deviations: Array) -> Array:
        """(I - U U') x for each x of (N, L, D)."""
        flat = self.loadings.reshape(-1, self.loadings.shape[2])
        return deviations - (deviations.reshape(-1, len(flat)) @ flat @ flat.T).reshape(deviations.shape)

    def residuals(self, deviations: Array) -> Array:
        """The conditional residual of every landmark of (N, L, D)."""
        inverse = np.linalg.pinv(np.eye(deviations.shape[2]) - self.loadings @ self.loadings.mT, hermitian=True)
        return (self.times(deviations).swapaxes(0, 1) @ inverse).swapaxes(0, 1)

    def held_out(self) -> Array:
        """(N, L, D) the residuals that each of the model's shapes would have, had it not been learnt from.

        They are r_l / (1 - h_l), where h_l = own_share + x' P x - r_l' (P x)_l is the leverage of its other landmarks.
        """
        residuals, weighted = self.residuals(self.deviations), self.times(self.deviations) / self.ridge
        whole = self.own_share + (self.deviations * weighted).sum((1, 2))
        return residuals / (1 - whole[:, None] + (residuals * weighted).sum(-1)).clip(1e-9)[..., None]

    def joint_residuals(self, deviation: Array, landmarks: list[int]) -> Array:
        """(F, D) P_FF^-1 (P x)_F: what the other landmarks of x (L, D) do not predict of these F."""
        rows = self.loadings[landmarks].reshape(-1, self.loadings.shape[2])
        weighted = self.times(deviation[None])[0, landmarks]
        return np.linalg.lstsq(np.eye(len(rows)) - rows @ rows.T, weighted.ravel())[0].reshape(weighted.shape)

    def without(self, landmark: int) -> ShapePrecision:
        """P - P_.l P_ll^-1 P_l., in which this landmark predicts no other."""
        columns = -self.loadings @ self.loadings[landmark].T
        columns[landmark] += np.eye(columns.shape[1])
        values, axes = np.linalg.eigh(columns[landmark])
        return replace(self, loadings=np.dstack([self.loadings, columns @ axes / np.sqrt(values.clip(1e-12))]))


def _similarity_modes(mean: Array) -> Array:
    """An orthonormal basis (L D, K) of a shape's small translations, rotations and changes of scale."""
    axes = np.eye(mean.shape[1])
    turns = [mean @ (np.outer(a, b) - np.outer(b, a)) for a, b in combinations(axes, 2)]
    modes = np.stack([*(np.broadcast_to(axis, mean.shape) for axis in axes), mean, *turns])
    return np.linalg.qr(modes.reshape(len(modes), -1).T)[0]
