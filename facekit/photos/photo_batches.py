"""Batches of faces whose photos fit in memory together, each photo decoded once."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from facekit.labels import Item

MOST_PIXELS = 100_000_000


def photo_batches(items: Sequence[Item], most: int, order: Tensor | None = None) -> list[Tensor]:
    """The rows of each batch, in `order`: `most` faces, or fewer where their photos exceed `MOST_PIXELS`."""
    batches: list[list[int]] = []
    pixels = 0
    for row in range(len(items)) if order is None else order.tolist():
        width, height = items[row].size or (0, 0)
        pixels += width * height
        if not batches or len(batches[-1]) == most or pixels > MOST_PIXELS:
            batches.append([])
            pixels = width * height
        batches[-1].append(row)
    return [torch.tensor(rows) for rows in batches]


def read_photos[Photo](items: Sequence[Item], rows: Tensor, read: Callable[[Item], Photo]) -> list[Photo]:
    """The photo of each row. Faces of one photo share it."""
    chosen = [items[row] for row in rows.tolist()]
    photos = {key: read(item) for key, item in {(one.media, one.stored_frame): one for one in chosen}.items()}
    return [photos[item.media, item.stored_frame] for item in chosen]
