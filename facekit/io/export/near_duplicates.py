"""Items that are in two splits, or nearly so."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.io.digests import file_digest
from facekit.io.label_formats.format import few
from facekit.io.media.photos import read_reduced
from facekit.labels import Item, LabelSet

SIDE = 24
ALIKE = 0.93  # The correlation of two thumbnails' gradients from which photos count as one.
CHUNK = 1024


def across_splits(labels: LabelSet) -> list[dict[str, str]]:
    """Pairs of items in different splits that share a subject or a file's content, or whose photos look the same."""
    items = list({(item.media or item.id, item.split): item for item in labels.items[::-1] if item.split}.values())
    if len({item.split for item in items}) < 2:
        return []
    items.reverse()
    groups: dict[tuple[str, object], dict[str, Item]] = defaultdict(dict)
    for item in (item for item in labels.items if item.split and item.subject):
        groups["the same subject", item.subject].setdefault(item.split, item)
    for item in items if labels.dimension == 3 else ():
        if item.media and item.media.is_file():
            groups["the same scan", file_digest(item.media)].setdefault(item.split, item)
    pairs = [(*pair, why) for (why, _), group in groups.items() for pair in combinations(group.values(), 2)]
    pairs += [(*pair, "the same photo, or nearly") for pair in _alike(items)] if labels.dimension == 2 else []
    return [
        {"item": one.id, "split": one.split, "other": other.id, "other_split": other.split, "reason": why}
        for one, other, why in pairs
    ]


def warning_about(twins: list[dict[str, str]]) -> list[str]:
    """One sentence about such pairs, if there are any."""
    pairs = few((f"{twin['item']} and {twin['other']}" for twin in twins), 3)
    return [f"{len(twins)} pairs of items in different splits are near-duplicates: {pairs}."] * bool(twins)


def _alike(items: list[Item]) -> Iterator[tuple[Item, Item]]:
    """For each photo, its best match in each earlier split, mirrored or not."""
    prints = np.stack([_fingerprint(item) for item in items])
    splits = np.array([item.split for item in items])
    for first, second in combinations(dict.fromkeys(splits), 2):
        known, others = np.flatnonzero(splits == first), np.flatnonzero(splits == second)
        gallery = prints[known, 0].T
        for rows in np.array_split(others, -(-len(others) // CHUNK)):
            scores = np.maximum(prints[rows, 0] @ gallery, prints[rows, 1] @ gallery)
            for row in np.flatnonzero(scores.max(1) >= ALIKE):
                yield items[known[scores[row].argmax()]], items[rows[row]]


def _fingerprint(item: Item) -> NDArray[np.float32]:
    """(2, F) the unit vectors of a thumbnail's gradients, and of its mirror image's; zeros if there is no photo."""
    try:
        grey = np.asarray(read_reduced(item, 4 * SIDE).resize((SIDE, SIDE)), dtype=np.float32)
    except InputError:
        grey = np.zeros((SIDE, SIDE), dtype=np.float32)
    views = np.stack([grey, grey[:, ::-1]])
    steps = np.concatenate([np.diff(views, axis=axis).reshape(2, -1) for axis in (1, 2)], 1)
    return steps / np.linalg.norm(steps, axis=1, keepdims=True).clip(1e-6)
