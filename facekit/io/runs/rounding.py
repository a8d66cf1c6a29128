"""Tell a labels' file that was saved with fewer digits from one in which a person moved a point."""

import numpy as np
from numpy.typing import NDArray

MOST_DECIMALS = 12
FLOAT32 = 1e-6  # the relative change of a number that was kept in single precision
SHARE_OF_SIZE = 0.005  # a lone round number that differs by more of its item's size was typed


def only_rounded(written: NDArray[np.float64], now: NDArray[np.float64]) -> NDArray[np.bool_]:
    """(N, L) True where a point of `now` (N, L, D) is the one that was `written`, but for lost digits.

    A program may round or cut all numbers to so many decimals, or round some of them to so many digits.
    """
    gap, both = np.abs(now - written), np.isfinite(now - written)
    if not gap[both].any():
        return both.all(-1)
    step = np.full(now.shape, 10.0**-MOST_DECIMALS)
    for decimals in range(MOST_DECIMALS - 1, -1, -1):
        step[now.round(decimals) == now] = 10.0**-decimals
    size = np.fmax.reduce(np.fmax.reduce(written, 1) - np.fmin.reduce(written, 1), -1)[:, None, None]
    of_the_file = np.quantile(step[both], 0.02, method="lower")
    of_the_number = np.minimum(0.501 * step, SHARE_OF_SIZE * size)
    lost = np.fmax(0.999 * of_the_file, of_the_number)
    return (gap <= np.fmax(lost, FLOAT32 * np.abs(written))).all(-1)
