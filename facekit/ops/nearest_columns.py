"""Nearest neighbours within many small sets at once."""

import torch
from torch import Tensor

STEPS = 48  # on a CPU, coordinates are rounded to this many steps in a unit
PAIRS_AT_ONCE = 1 << 17  # so that the distances stay in its cache


class NearestColumns:
    """Finds the nearest among the columns of keys (B, C, M), whose coordinates are of order 1.

    A CPU finds a minimum several times faster than its place. So there the coordinates are rounded, every squared
    distance becomes a whole multiple of M or more, and the same matrix product adds the key's index to it. That is
    exact in float32 up to a distance of sqrt(2^23 / M) / STEPS; a key that is farther off may be taken for another.
    With `argmin`, a whole `consensus` job takes 17% longer (benchmarks/shortcuts.py).
    """

    def __init__(self, keys: Tensor) -> None:
        self.count, self.rounded = keys.shape[-1], keys.device.type == "cpu"
        self.span = 1 << (self.count - 1).bit_length()
        keys = self._on_grid(keys)
        squares = self.span * (keys * keys).sum(1, keepdim=True)
        if self.rounded:
            squares += torch.arange(self.count)
        self.keys = torch.cat([keys.mul_(-2 * self.span), squares, torch.full_like(squares, self.span)], 1)

    def __call__(self, queries: Tensor) -> Tensor:
        """The index (B, P) of the nearest key to each of the columns (B, C, P)."""
        queries = self._on_grid(queries)
        squares = (queries * queries).sum(1, keepdim=True)
        queries = torch.cat([queries, torch.ones_like(squares), squares], 1).mT
        if not self.rounded:
            return (queries @ self.keys).argmin(-1)
        step = max(1, PAIRS_AT_ONCE // (queries.shape[1] * self.count))
        # Floats that are not negative are ordered like their bits, and the minimum of integers need not mind NaN.
        blocks = zip(queries.split(step), self.keys.split(step), strict=True)
        least = torch.cat([torch.bmm(*block).view(torch.int32).amin(-1) for block in blocks])
        return least.view(torch.float32).long().bitwise_and_(self.span - 1).clamp_(max=self.count - 1)

    def _on_grid(self, columns: Tensor) -> Tensor:
        scaled = columns.float() * STEPS
        return scaled.round_() if self.rounded else scaled
