"""Directions in space."""

import numpy as np
from numpy.typing import NDArray


def on_sphere(count: int) -> NDArray[np.float64]:
    """(count, 3) evenly spread directions, on a Fibonacci spiral. None lies along an axis."""
    steps = np.arange(count) + 0.5
    z, angle = 1 - 2 * steps / count, np.pi * (1 + 5**0.5) * steps
    return np.stack([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z], 1)
