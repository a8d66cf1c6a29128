"""Eq. 2 as a linear programme for HiGHS: the tests' oracle and the peer in benchmarks/speed/photo_kernels.py."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog


def highs_optimum(candidates, costs, residuals):
    """The least objective of one face, less each landmark's least cost. The variables are X, the points and two
    halves of each shape error."""
    candidates, costs, residuals = (part.double().cpu().numpy() for part in (candidates, costs, residuals))
    (landmarks, count), errors = costs.shape, 2 * residuals.shape[1]
    sums = sparse.kron(sparse.eye(landmarks), np.ones((1, count)))
    mixes = sparse.vstack([sums.multiply(candidates[..., axis].ravel()) for axis in (0, 1)])
    equations = sparse.bmat(
        [
            [sums, None, None, None],
            [mixes, -sparse.eye(2 * landmarks), None, None],
            [None, sparse.block_diag([residuals.T] * 2), -sparse.eye(errors), sparse.eye(errors)],
        ]
    )
    result = linprog(
        np.r_[(costs - costs.min(1, keepdims=True)).ravel(), np.zeros(2 * landmarks), np.ones(2 * errors)],
        A_eq=equations,
        b_eq=np.r_[np.ones(landmarks), np.zeros(2 * landmarks + errors)],
        bounds=[(0, None)] * costs.size + [(None, None)] * (2 * landmarks) + [(0, None)] * (2 * errors),
    )
    assert result.success, result.message
    return result.fun
