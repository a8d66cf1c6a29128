"""The changes of axes and units that a careless export makes."""

from itertools import permutations, product

import numpy as np
from numpy.typing import NDArray

UNITS = (10, 100, 1e3, 1e6, 25.4, 2.54)  # The last two are an inch in millimetres and in centimetres.


def frame_changes(dimension: int) -> NDArray[np.float64]:
    """(C, D, D) the matrices that reorder or negate axes and change the unit. The identity comes first."""
    eye = np.eye(dimension)
    turns = [
        eye[list(order)] * signs
        for order in permutations(range(dimension))
        for signs in product((1, -1), repeat=dimension)
    ]
    factors = [1.0, *(factor**power for factor in UNITS for power in (1, -1))]
    return np.stack([factor * turn for factor in factors for turn in turns])
