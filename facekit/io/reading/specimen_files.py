"""Which of Slicer's markup files are parts of one specimen, and which are rival markups of the same points."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from facekit.io.label_formats.format import Markup, Reading
from facekit.io.reading.frames import in_space
from facekit.io.reading.pairing import media_stem

_SEPARATOR = re.compile(r"[_\-. ]+")
KINDS = ("points", "patch", "curves")  # In the order in which they are joined.
MOST_COMPARED = 50
# Gaps between two lists are in spacings of the longer one's points.
COPIED = 0.02
REPEATED = 0.5


def kind_of(markup: Markup) -> str:
    """Whether a file holds `curves` only, a `patch` of semilandmarks only, or `points`."""
    assert markup.lists is not None
    if all(kind != "Fiducial" for kind, _ in markup.lists.sizes):
        return "curves"
    notes = {str(note).strip().lower() for note in markup.point_extra.get("description", [""])}
    return "patch" if notes == {"semi"} else "points"


def by_specimen(markups: Sequence[Markup], reading: Reading) -> list[tuple[str, list[Markup]]]:
    """Each specimen's name and files: those of one scene or scan, or else those whose names start alike."""
    groups: dict[tuple[str, Path], list[Markup]] = defaultdict(list)
    loose = []
    for markup in markups:
        if markup.lists and markup.lists.in_scene:
            groups[markup.id, markup.file.parent].append(markup)
        elif markup.found and markup.found.is_file():
            groups[media_stem(markup.found.name, 3), markup.found].append(markup)
        else:
            loose.append(markup)
    return [(name, group) for (name, _), group in groups.items()] + _by_name(loose, reading)


def as_trials(files: Sequence[Markup]) -> list[list[Markup]]:
    """The files of one specimen, in as few whole markups as leave no two rivals in one."""
    trials: list[list[Markup]] = []
    for markup in files:
        if (free := next((t for t in trials if not any(_are_rivals(markup, one) for one in t)), None)) is None:
            trials.append(free := [])
        free.append(markup)
    return trials


def _by_name(markups: Sequence[Markup], reading: Reading) -> list[tuple[str, list[Markup]]]:
    """With no scans, a file of curves or a patch goes with the file of points whose name starts most like its own."""
    groups = {id(markup): [markup] for markup in markups if kind_of(markup) == "points"}
    if not groups:
        return [(markup.id, [markup]) for markup in markups]
    starts, beside = defaultdict(list), defaultdict(list)
    for (markup,) in groups.values():
        beside[markup.file.parent].append(markup)
        for length in range(1, len(_words(markup)) + 1):
            starts[_words(markup)[:length]].append(markup)
    for markup in (markup for markup in markups if id(markup) not in groups):
        words, near = _words(markup), beside[markup.file.parent]
        length = max((n for n in range(1, len(words) + 1) if words[:n] in starts), default=0)
        owners = starts[words[:length]] if length else near
        owners = owners if len(owners) == 1 else [one for one in owners if one.file.parent == markup.file.parent]
        if len(owners) == 1 and not _count_apart(words[length:], _words(owners[0])[length:]):
            groups[id(owners[0])].append(markup)
        else:
            reading.problems.append(
                f"{markup.file}: holds only semilandmarks, and its name does not tell whose. Start it with the name "
                "of its specimen, or give the scans with --media."
            )
    return [(_shared_start(group), group) for group in groups.values()]


def _words(markup: Markup) -> tuple[str, ...]:
    return tuple(_SEPARATOR.split(markup.id.casefold()))


def _count_apart(words: Sequence[str], others: Sequence[str]) -> bool:
    """Whether two names go on with the same word and another number, as those of two specimens do."""
    return bool(words and others) and re.sub(r"\d", "", words[0]) == re.sub(r"\d", "", others[0])


def _shared_start(group: Sequence[Markup]) -> str:
    length = len(os.path.commonprefix([_words(markup) for markup in group]))  # noqa: RUF071
    ends = [cut.start() for cut in _SEPARATOR.finditer(group[0].id)] + [len(group[0].id)]
    return group[0].id[: ends[length - 1]] if length else group[0].file.parent.resolve().name


def _are_rivals(one: Markup, other: Markup) -> bool:
    """Whether two files of one specimen mark the same points: by their names, or else by where the points lie."""
    few, many = sorted((one, other), key=lambda markup: len(markup.points))
    names = [{name for name in markup.names or () if name and not name.isdecimal()} for markup in (few, many)]
    alike = kind_of(few) == kind_of(many)
    if alike and all(names):
        return 2 * len(names[0] & names[1]) > len(names[0])
    points, others = (p[np.isfinite(p[:, 0])] for p in (few.points, in_space(many.points, many.space, few.space)))
    as_many = alike and len(few.points) == len(many.points)
    if not len(points) or len(others) < 2:
        return as_many
    gap, spacing = np.median(_nearest(points, others, 0)), np.median(_nearest(others, others, 1))
    apart = np.linalg.norm(points.mean(0) - others.mean(0)) > np.sqrt(others.var(0).sum())
    repeated = alike and 3 * len(few.points) >= 2 * len(many.points) and gap < REPEATED * spacing
    return bool(gap <= COPIED * spacing or repeated or (as_many and kind_of(few) == "points" and not apart))


def _nearest(points: NDArray[np.float64], others: NDArray[np.float64], rank: int) -> NDArray[np.float64]:
    """For a sample of `points`, the distance to the closest of `others`, or to the next one."""
    sample = points[:: -(-len(points) // MOST_COMPARED)]
    return np.array([np.partition(np.linalg.norm(others - point, axis=1), rank)[rank] for point in sample])
