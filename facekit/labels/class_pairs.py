"""Which class of a source, a model or a detector stands for which class of the data."""

from collections.abc import Sequence
from itertools import product

from facekit.errors import InputError
from facekit.labels.classes import class_title, split_classes
from facekit.labels.label_set import LabelSet
from facekit.labels.object_class import ObjectClass


def pair_classes(data: LabelSet, offered: Sequence[ObjectClass], title: str) -> dict[str, str]:
    """For the name of each class of the data that has a partner, that partner's name.

    Classes of one name are partners. So are the only two with landmarks, whatever they are called. A class with no name
    goes with the one with which it shares most landmarks.

    Args:
        title: How messages name what offers the classes.
    """
    present = [part.labels.object_classes[0] for part in split_classes(data)]
    ours = [kind for kind in present if len(kind.scheme)] or present
    theirs = [kind for kind in offered if len(kind.scheme)]
    pairs = {one.name: one.name for one, other in product(present, theirs) if one.name == other.name}
    named = {kind.name for kind in data.object_classes} & {kind.name for kind in offered}
    overlaps = {
        (one.name, other.name): len(one.scheme.index.keys() & other.scheme.index.keys())
        for one, other in product(ours, theirs)
        if named.isdisjoint((one.name, other.name))
    }
    if len(ours) == 1 == len(theirs):
        pairs |= dict(list(overlaps))
    elif unnamed := {pair: shared for pair, shared in overlaps.items() if shared and "" in pair}:
        best = [pair for pair, shared in unnamed.items() if shared == max(unnamed.values())]
        pairs |= dict(best) if len(best) == 1 else {}
    if not pairs:
        raise InputError(
            f"{title} has landmarks for {_listed(theirs)}, but {data.title} has {_listed(present)}. "
            "Give a class the same name in both, such as that of a COCO category."
        )
    return pairs


def marked_classes(labels: LabelSet) -> list[ObjectClass]:
    """What a set offers: its classes, with no landmarks in those that have no placed point."""
    classes, placed = zip(labels.object_classes, labels.class_rows, strict=True), labels.placed.any(1)
    return [kind if placed[rows].any() else kind.only(()) for kind, rows in classes]


def _listed(classes: Sequence[ObjectClass]) -> str:
    names = ", ".join(map(class_title, classes))
    return (
        "objects of no named class" if [kind.name for kind in classes] == [""] else f"the classes {names or '(none)'}"
    )
