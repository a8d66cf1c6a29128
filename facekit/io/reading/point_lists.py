"""From Slicer's point lists and curves, in one file or in several, to one markup for each specimen."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from facekit.io.label_formats.format import Markup, Reading, few
from facekit.io.reading.counted_labels import without_counts
from facekit.io.reading.frames import in_space
from facekit.io.reading.specimen_files import KINDS, as_trials, by_specimen, kind_of
from facekit.labels import Curve


def join_lists(markups: Sequence[Markup], reading: Reading) -> list[Markup]:
    """Join the files of each specimen. A point of its main list that has no name gets "", for `settle_names`."""
    listed = [markup for markup in markups if markup.lists]
    if reading.options.match != "name":
        _blank_counts(listed)
    wholes = [(name, files) for name, group in by_specimen(listed, reading) for files in as_trials(group)]
    several = [f"{name} ({few(markup.file.name for markup in files)})" for name, files in wholes if len(files) > 1]
    if several:
        reading.warn(f"{len(several)} specimens were each joined from several files: {few(several, 2)}.")
    roles = {id(markup): _role(markup, name) if several else "" for name, files in wholes for markup in files}
    # The main list is the one that most specimens have, and it may be called anything where it is the only one.
    uses = Counter(roles[id(markup)] for markup in listed if kind_of(markup) == "points")
    joined = [markup for markup in markups if not markup.lists]
    for name, files in wholes:
        files = sorted(files, key=lambda m: (KINDS.index(kind_of(m)), -uses[roles[id(m)]], roles[id(m)]))
        own = [roles[id(markup)] for markup in files]
        own[0] = "" if kind_of(files[0]) == "points" else own[0]
        joined.append(replace(_joined(files, own), id=name if len(files) > 1 else files[0].id))
    places = {markup.file: place for place, markup in enumerate(markups)}
    return sorted(joined, key=lambda markup: places[markup.file])


def _spans(markup: Markup) -> list[tuple[str, slice]]:
    """The kind of each list of a file, and its rows."""
    assert markup.lists is not None
    ends = pairwise(np.cumsum([0, *(size for _, size in markup.lists.sizes)]).tolist())
    return [(kind, slice(*rows)) for (kind, _), rows in zip(markup.lists.sizes, ends, strict=True)]


def _blank_counts(markups: Sequence[Markup]) -> None:
    lists = [(m.lists.title, (m.names or ())[rows]) for m in markups if m.lists for _, rows in _spans(m)]
    labels = iter(without_counts(lists))
    for markup in markups:
        markup.names = tuple(label for _ in _spans(markup) for label in next(labels))


def _role(markup: Markup, specimen: str) -> str:
    """What a file's name says beyond its specimen's: midline, for s1_midline. Or else its folder's name."""
    assert markup.lists is not None
    title = markup.lists.title
    rest = title[len(specimen) :] if title.casefold().startswith(specimen.casefold()) else title
    return rest.strip("_-. ") or ("" if kind_of(markup) == "points" else markup.file.parent.resolve().name)


def _joined(files: Sequence[Markup], roles: Sequence[str]) -> Markup:
    names: list[str] = []
    curves, first = [], files[0]
    notes = [note for m in files for note in m.point_extra.get("description", [""] * len(m.points))]
    for markup, role in zip(files, roles, strict=True):
        spans = _spans(markup)
        main = sum(kind == "Fiducial" for kind, _ in spans) if markup is first and not role else 0
        for number, (kind, rows) in enumerate(spans, 1 - main):
            own = list((markup.names or ())[rows])
            if number > 0:
                title = role if role and len(spans) == 1 else f"{role or 'curve'}{number}"
                taken = not set(own).isdisjoint(filter(None, names))
                # A list's length is in its points' names, so that lists which were sampled differently never mix.
                own = [name if name and not taken else f"{title}_{at}of{len(own)}" for at, name in enumerate(own, 1)]
            if kind != "Fiducial":
                curves.append(_curve(own, notes[len(names) : len(names) + len(own)], kind == "ClosedCurve"))
            names += own
    flags = [markup.visibility for markup in files if markup.visibility is not None]
    return replace(
        first,
        points=np.concatenate([in_space(markup.points, markup.space, first.space) for markup in files]),
        names=tuple(names) or None,
        visibility=np.concatenate(flags) if len(flags) == len(files) else None,
        curves=tuple(curves),
        point_extra=(first.point_extra if len(files) == 1 else {}) | {"description": notes},
    )


def _curve(names: Sequence[str], notes: Sequence[str], closed: bool) -> Curve:
    """All points slide but the ends of an open curve, unless SlicerMorph's descriptions say otherwise."""
    stated = [{"semi": True, "fixed": False}.get(str(note).strip().lower()) for note in notes]
    slides = [closed or 0 < at < len(names) - 1 if said is None else said for at, said in enumerate(stated)]
    return Curve(tuple(names), tuple(name for name, free in zip(names, slides, strict=True) if free), closed)
