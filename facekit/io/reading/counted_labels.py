"""Which labels of Slicer's point lists are names, and which only count the points.

Slicer labels a new point with its list's name and a running number: F-1, F-2. The numbers skip where a point was
deleted, so only the order means anything. Real names can look the same: C-7, T-12, L-5.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

_COUNTED = re.compile(r"(.*)-(\d{1,9})")
_DEFAULT = re.compile(r"(F|OC|CC|Markups\w+)(_\d+)?")  # The names that Slicer gives a new list.
_SEPARATOR = re.compile(r"[_\-. ]")
LEAST_RUN = 3


def without_counts(lists: Sequence[tuple[str, tuple[str, ...]]]) -> list[tuple[str, ...]]:
    """The labels of each list of a set, with "" for those that name nothing. A list is its title and its labels."""
    runs = [_runs(labels) for _, labels in lists]
    alike = len({frozenset(labels) for _, labels in lists}) == 1
    varying, reordered = _varying(lists, runs), _reordered(lists, runs)
    results = []
    for (title, labels), own in zip(lists, runs, strict=True):
        blank = set(range(len(labels))) if not all(labels) or len(set(labels)) < len(labels) else set()
        for prefix, places in own.items():
            whole, default = len(places) == len(labels), _DEFAULT.fullmatch(prefix)
            if (
                _is_title(prefix, title)
                or prefix in varying
                or (whole and (default or prefix not in reordered))
                or (default and not alike)
            ):
                blank.update(places)
        results.append(tuple("" if place in blank else label for place, label in enumerate(labels)))
    return results


def _runs(labels: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """For each start of a label that ends in a number, the places of those labels."""
    places = defaultdict(list)
    for place, label in enumerate(labels):
        if match := _COUNTED.fullmatch(label):
            places[match[1]].append(place)
    return {prefix: tuple(own) for prefix, own in places.items()}


def _is_title(prefix: str, title: str) -> bool:
    """Whether labels start with their list's name, or with the same specimen's number as it: s1_LM1 in s1_merged."""
    first = _SEPARATOR.split(title)[0]
    return prefix == title or (_SEPARATOR.split(prefix)[0] == first and not first.isalpha())


def _varying(lists: Sequence[tuple[str, tuple[str, ...]]], runs: Sequence[dict[str, tuple[int, ...]]]) -> set[str]:
    """The prefixes that stand in for one another, at the same places of lists of one length."""
    rivals = defaultdict(set)
    for (_, labels), own in zip(lists, runs, strict=True):
        for prefix, places in own.items():
            if len(places) >= LEAST_RUN:
                rivals[len(labels), places].add(prefix)
    groups = [group for group in rivals.values() if len(group) > 1]
    return {prefix for group in groups if all(len(own.keys() & group) < 2 for own in runs) for prefix in group}


def _reordered(lists: Sequence[tuple[str, tuple[str, ...]]], runs: Sequence[dict[str, tuple[int, ...]]]) -> set[str]:
    """The prefixes whose lists all have the same labels, in several orders. Slicer's count would not do that."""
    orders = defaultdict(set)
    for (_, labels), own in zip(lists, runs, strict=True):
        for prefix in own if len(own) == 1 else ():
            orders[prefix].add(labels)
    return {prefix for prefix, seen in orders.items() if len(seen) > 1 and len(set(map(frozenset, seen))) == 1}
