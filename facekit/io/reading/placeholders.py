"""Positions that stand for "missing" in formats that have no flag for it."""

import numpy as np
from numpy.typing import NDArray

from facekit.errors import InputError

CODES = (999, -999, 9999, -9999, 99999, -99999, -999999)


def find_placeholders(points: NDArray[np.float64], missing: str, on_photos: bool) -> NDArray[np.bool_]:
    """Mark placeholders among points (N, L, D), given as their file states them.

    Args:
        missing: The user's choice: `auto`, `none`, `negative` or a number.
        on_photos: The origin is a photo's corner. Elsewhere it may be a landmark that the set is registered on.
    """
    same = (points == points[..., :1]).all(-1)
    if missing == "none":
        return np.zeros_like(same)
    if missing == "negative":
        return points.min(-1) < 0
    if missing != "auto":
        try:
            return same & (points[..., 0] == float(missing))
        except ValueError:
            raise InputError(f"--missing takes auto, none, negative or a number, not {missing!r}.") from None
    small = same & np.isin(points[..., 0], (0, -1))
    marked = small | (same & np.isin(points[..., 0], CODES))
    if not marked.any():
        return marked
    others = np.where(marked[..., None], np.nan, points)
    low, high = np.fmin.reduce(others, 1, keepdims=True), np.fmax.reduce(others, 1, keepdims=True)
    margin = (high - low).max(-1, keepdims=True) / 2
    inside = ((points >= low - margin) & (points <= high + margin)).all(-1)
    # Among whole numbers, such as pixels around (999, 999), a round position is no surprise.
    measured = (np.nan_to_num(others) % 0.5 != 0).any((1, 2))[:, None]
    everywhere = marked.all(0) & (inside | (len(points) > 1))
    return (small & on_photos) | (marked & (measured | ~inside) & ~(small & everywhere))
