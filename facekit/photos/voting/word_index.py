"""The inverted index: from a visual word to the source features that have it."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

FEATURES_AT_ONCE = 1 << 22
HALF = 1 << 15  # a place is row << 16 | column; this keeps a difference of columns from borrowing from the rows


@dataclass(frozen=True)
class Matches:
    """Pairs of a target feature and a source feature with the same word, in order of the target feature. All int32.

    Attributes:
        feature: (P,) flat index into the target's words (B, K, G, G).
        pair: (P,) target face * N + source face, for a source of N faces.
        across, down: (P,) the target feature's column and row, less the source feature's.
    """

    feature: Tensor
    pair: Tensor
    across: Tensor
    down: Tensor


class WordIndex:
    """The features of one source, sorted by word, scale and row.

    Aligned faces match only near the same place, and in this order the features of one word in neighbouring rows
    are one run. Adding faces means sorting again, and nothing more.
    """

    def __init__(self, words: Tensor, vocabulary_size: int) -> None:
        """Index words (N, K, G, G), as int32."""
        self.faces, self.scales, self.grid = words.shape[:3]
        bins, features = vocabulary_size * self.scales * self.grid, words[0].numel()
        chunks = words.split(max(FEATURES_AT_ONCE // features, 1))
        counts = words.new_zeros(bins, dtype=torch.long)
        for chunk in chunks:
            counts += self._keys(chunk).flatten().bincount(minlength=bins)
        self.starts = pad(counts.cumsum(0), (1, 0)).int()
        self.face, self.place = words.new_empty(2, words.numel())
        # A counting sort, chunk by chunk: one sort of everything would need four times the index's memory.
        free = self.starts[:-1].long()
        for number, chunk in enumerate(chunks):
            keys, order = self._keys(chunk).flatten().sort(stable=True)
            own = keys.bincount(minlength=bins)
            free += own
            places = (free - own.cumsum(0))[keys] + torch.arange(len(keys), device=keys.device)
            self.face[places] = (order // features + number * len(chunks[0])).int()
            self.place[places] = ((order // self.grid % self.grid << 16) + order % self.grid).int()

    def _keys(self, words: Tensor) -> Tensor:
        rows = _range(self.scales * self.grid, words)
        return words * len(rows) + rows.view(self.scales, self.grid, 1)

    def match(self, words: Tensor, reach: int) -> Matches:
        """Find the source features that share a word with a feature of words (B, K, G, G), within `reach` rows of it.

        A feature with more matches than there are faces lies in a blank or repeating area, and gets none.
        """
        keys = self._keys(words)
        cells = _range(self.grid, words)
        first = self.starts[keys - cells.clamp(max=reach)[:, None]].flatten()
        count = self.starts[keys + cells.flip(0).clamp(max=reach)[:, None] + 1].flatten() - first
        count *= count <= max(self.faces, self.grid**2 // 4)
        feature = torch.repeat_interleave(count)

        def spread(values: Tensor) -> Tensor:
            return values.expand(words.shape).flatten().index_select(0, feature)

        entry = (first + count - count.cumsum(0).int()).index_select(0, feature)
        entry += _range(len(entry), entry)
        targets = _range(len(words), words).view(-1, 1, 1, 1)
        shift = spread((cells[:, None] << 16) + cells + HALF).sub_(self.place.index_select(0, entry))
        pair = spread(targets * self.faces).add_(self.face.index_select(0, entry))
        return Matches(feature, pair, (shift & 0xFFFF).sub_(HALF), shift.bitwise_right_shift_(16))


def _range(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, dtype=like.dtype, device=like.device)
