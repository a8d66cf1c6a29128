"""Training, validation and test splits."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from facekit.errors import InputError
from facekit.labels.label_set import LabelSet

_SPELLINGS = re.compile(r"(train|val|test)(?:ing|id|idation)?[ _-]?(?:set)?\d*", re.IGNORECASE)


def split_name(text: str) -> str:
    """`train`, `val` or `test` for their usual spellings, such as `Testing` or `val2017`; any other name as it is."""
    match = _SPELLINGS.fullmatch(text.strip())
    return match[1].lower() if match else text


def split_of_path(path: PurePath) -> str:
    """The split that the first word of a folder's or file's name stands for, or ""."""
    matches = (_SPELLINGS.fullmatch(re.split(r"[ _.-]", part)[0]) for part in path.parts)
    return next((match[1].lower() for match in matches if match), "")


def splits_of_paths(paths: Sequence[PurePath], wanted: bool | None) -> list[str]:
    """Each path's split. Unless the user has said, names count only where they tell training items from others."""
    splits = [split_of_path(path) for path in paths]
    evident = "train" in splits and not {"val", "test"}.isdisjoint(splits)
    return splits if (evident if wanted is None else wanted) else [""] * len(splits)


def make_splits(labels: LabelSet, val_share: float, test_share: float, seed: int = 0) -> LabelSet:
    """Split the items that have no split yet. Those that share a photo, scan or subject land on one side.

    If every item has one, a split that the set lacks is drawn from its training items.
    """
    from facekit.labels.folds import related_groups

    if not (val_share >= 0 and test_share >= 0 and val_share + test_share < 1):
        raise InputError("--val-share and --test-share are shares from 0, and must add up to less than 1.")
    if "" not in (present := {item.split for item in labels.items}):
        val_share, test_share = val_share * ("val" not in present), test_share * ("test" not in present)
    unsettled = "" if "" in present else "train"
    groups = related_groups(labels.items)
    side = {group: item.split for group, item in zip(groups, labels.items, strict=True) if item.split != unsettled}
    sizes = np.bincount(groups)
    free = np.random.default_rng(seed).permutation(np.setdiff1d(groups, list(side)))
    middles = (sizes[free].cumsum() - sizes[free] / 2) / max(int(sizes[free].sum()), 1)
    start = 0
    for name, share, end in (("test", test_share, test_share), ("val", val_share, test_share + val_share)):
        stop = max(int(np.searchsorted(middles, end)), start + 1) if share else start
        side |= dict.fromkeys(free[start:stop], name)
        start = stop
    if 0 < len(free) <= start:
        raise InputError(f"{labels.title}: {len(free)} photos or subjects are too few for these splits.")
    drawn = {group: side.get(group, "train") for group in (free if unsettled else groups)}
    items = (
        replace(item, split=drawn[group]) if item.split == unsettled and group in drawn else item
        for item, group in zip(labels.items, groups, strict=True)
    )
    return replace(labels, items=tuple(items))
