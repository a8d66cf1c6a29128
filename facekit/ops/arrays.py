"""What lets one op take NumPy arrays or torch tensors, so that readers and writers can call it without torch.

torch takes NumPy's `axis` and `keepdims`, so the two differ only in the calls below. array-api-compat has neither of
them, and importing its NumPy wrapper would slow every `convert`.
"""

from importlib import import_module
from typing import Any

import numpy as np

SORTED_BELOW = 100  # rows; of more, torch's lower median is as good as the midpoint, and needs no sort


def namespace(array: Any) -> Any:
    """The module `numpy` or `torch`, whichever made the array."""
    return np if isinstance(array, np.ndarray) else import_module("torch")


def nanmedian(values: Any) -> Any:
    """The median along the first axis, of the values that are not NaN; NaN where there are none."""
    if isinstance(values, np.ndarray):
        return np.ma.median(np.ma.masked_invalid(values), 0).filled(np.nan)
    return values.nanquantile(0.5, dim=0) if len(values) < SORTED_BELOW else values.nanmedian(0).values


def solve_lower(factor: Any, sides: Any) -> Any:
    """Solve `factor @ x = sides` for lower triangular factors (..., K, K) and sides (..., K, M)."""
    if isinstance(factor, np.ndarray):
        from scipy.linalg import solve_triangular

        return solve_triangular(factor, sides, lower=True, check_finite=False)
    return namespace(factor).linalg.solve_triangular(factor, sides, upper=False)
