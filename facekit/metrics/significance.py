"""Whether one method's errors differ from another's."""

import numpy as np
from numpy.typing import NDArray


def paired_wilcoxon(first: NDArray[np.float64], second: NDArray[np.float64]) -> float:
    """The two-sided p-value of Wilcoxon's signed-rank test on paired errors (N,).

    Pairs with a NaN are left out. It is 1 where the two never differ, and NaN where no pair is left.
    """
    differences = (first - second)[np.isfinite(first - second)]
    if not differences.any():
        return 1.0 if len(differences) else float("nan")
    from scipy.stats import wilcoxon  # which takes half a second, and few jobs need it

    return float(wilcoxon(differences).pvalue)
