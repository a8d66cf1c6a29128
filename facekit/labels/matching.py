"""Match the landmarks of several sets by their order, where their names would make one point two landmarks."""

import re
from collections.abc import Sequence
from dataclasses import replace

from facekit.errors import InputError
from facekit.labels.label_set import LabelSet
from facekit.labels.name_conflicts import check_names
from facekit.labels.naming import is_numbered, renamed


def is_series(names: Sequence[str]) -> bool:
    """Whether the names are one word, or none, and a count from 0 or 1: F_1, F_2."""
    parts = [match for name in names if (match := re.fullmatch(r"(.*?)(\d+)", name))]
    return len(parts) == len(names) and len({part[1] for part in parts}) == 1 and is_numbered([p[2] for p in parts])


def match_landmarks(sets: Sequence[LabelSet], match: str | None, merging: bool = False) -> list[LabelSet]:
    """Give sets that have the same points under other names the names of one of them.

    Args:
        match: The user's choice, `name` or `order`. By default, a set that only counts its points takes the names
            of a set with as many, if the mean shapes agree.
        merging: Stop where sets have as many points under other names, and the shapes do not settle it.
            A job goes on, since a source may well have other landmarks than its target.
    """
    results = list(sets)
    usable = [at for at, labels in enumerate(sets) if len(labels.scheme) and len(labels.object_classes) == 1]
    usable.sort(key=lambda at: (sum(map(str.isdecimal, sets[at].scheme.names)), is_series(sets[at].scheme.names)))
    for place, at in enumerate(() if match == "name" else usable):
        labels = sets[at]
        model = next((results[other] for other in usable[:place] if _could_be_alike(results[other], labels)), None)
        if model is None and match and place:
            raise InputError(
                f"--match order needs as many points in each set, of one class. {labels.title} has "
                f"{len(labels.scheme)}, and {sets[usable[0]].title} has {len(sets[usable[0]].scheme)}."
            )
        if model is not None:
            results[at] = _matched(labels, model, bool(match), merging)
    return results


def _could_be_alike(one: LabelSet, other: LabelSet) -> bool:
    classes = {labels.object_classes[0].name for labels in (one, other)} - {""}
    return one.points.shape[1:] == other.points.shape[1:] and len(classes) < 2


def _matched(labels: LabelSet, model: LabelSet, asked: bool, merging: bool) -> LabelSet:
    names = dict(zip(labels.scheme.names, model.scheme.names, strict=True))
    if asked:
        return renamed(labels, names)
    differing = [old for old, new in names.items() if old != new]
    counted = is_numbered(differing) or (merging and is_series(differing) and not labels.scheme.name)
    # Sets that share names in other places are matched by those. Counts from 0 and from 1 only seem to share them.
    shared = not model.scheme.index.keys().isdisjoint(differing) and not is_numbered(model.scheme.names)
    if shared or set(names) == set(names.values()) or (labels.scheme.name and model.scheme.name):
        return labels
    if counted and _shapes_agree(matched := renamed(labels, names), model):
        note = (
            f"the points of {labels.title} were matched by order with those of {model.title}, since the shapes agree "
            "(--match name undoes it)."
        )
        return replace(matched, warnings=(*labels.warnings, note))
    if merging and (counted or len(differing) == len(names)):
        raise InputError(
            f"{labels.title} and {model.title} both have {len(names)} points, under other names ({differing[0]} and "
            f"{names[differing[0]]}){', and their shapes do not show them to be the same' * counted}. Give --match "
            "order if they are the same points in the same order, or --match name to keep them as other landmarks."
        )
    return labels


def _shapes_agree(one: LabelSet, other: LabelSet) -> bool:
    """False also where too few points are placed to tell."""
    shared = one.placed.any(0) & other.placed.any(0)
    if min(labels.placed[:, shared].sum(1).max() for labels in (one, other)) <= one.dimension + 1:
        return False
    try:
        check_names([one, other])
    except InputError:
        return False
    return True
