"""Which item of a run a decision means, and whether that is still what the person saw."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache
from pathlib import Path

from facekit.io.runs.decisions import Decision, Point
from facekit.labels import Item
from facekit.labels.found import SAME_OBJECT, is_found, overlap

DIGESTED_BYTES = 1 << 16
ROUNDING = 1.5  # pixels: formats round boxes to whole ones


class Finder:
    """An index of a run's items. Ids shift when a file gains items, so the photo and the box count for more."""

    def __init__(self, items: Iterable[Item]) -> None:
        self.items: list[Item] = []
        self._by_key: dict[tuple[str, str, str], int] = {}
        self._by_media: dict[tuple[str, str, str], list[int]] = defaultdict(list)
        for item in items:
            self.append(item)

    def append(self, item: Item) -> int:
        self._by_key[item.key] = row = len(self.items)
        self._by_media[media_name(item), item.rater, item.trial].append(row)
        self.items.append(item)
        return row

    def named(self, decision: Decision) -> int | None:
        """The row that has the decision's id."""
        return self._by_key.get((decision.item, decision.rater, decision.trial))

    def row_of(self, decision: Decision) -> int | None:
        """The row for a decision on a point."""
        row = self.named(decision)
        fitting = [other for other in self._on_media(decision) if same_box(decision, self.items[other])]
        if len(fitting) > 1 and (row not in fitting or is_found(self.items[row])):
            fitting = self.in_box(decision, (other for other in fitting if same_media(decision, self.items[other])))
        return fitting[0] if len(fitting) == 1 else row

    def in_box(self, decision: Decision, rows: Iterable[int]) -> list[int]:
        """Those of the rows that have the decision's box. Of found objects, only the one that overlaps it most."""
        rows, box = [row for row in rows if same_box(decision, self.items[row])], decision.box
        if (exact := [row for row in rows if near(self.items[row].box, box)]) or not (rows and box):
            return exact
        return [max(rows, key=lambda row: overlap(self.items[row].box or box, box))]

    def on_photo(self, decision: Decision) -> list[int]:
        """The rater's objects on the decision's photo, if that is unchanged. With no photo, only the id tells."""
        if not decision.media:
            return [] if (row := self.named(decision)) is None else [row]
        return [row for row in self._on_media(decision) if same_media(decision, self.items[row])]

    def beside(self, row: int) -> list[int]:
        """The rows that share this one's photo and rater, itself among them."""
        item = self.items[row]
        rows = self._by_media[media_name(item), item.rater, item.trial] if item.media else [row]
        return [other for other in rows if self.items[other].media == item.media]

    def unused_id(self, wanted: str = "", retired: Iterable[str] = ()) -> str:
        """`wanted` if no item has it. Otherwise the next number, as COCO needs, if the items are numbered."""
        ids = {*retired, *(item.id for item in self.items)}
        if wanted and wanted not in ids:
            return wanted
        if all(name.isdecimal() for name in ids):
            return str(max(map(int, ids)) + 1)
        return next(name for number in range(1, len(ids) + 2) if (name := f"added_{number}") not in ids)

    def _on_media(self, decision: Decision) -> Collection[int]:
        return self._by_media.get((decision.media, decision.rater, decision.trial), ()) if decision.media else ()


def misfit(decision: Decision, item: Item, old: Point | None, dimension: int) -> str:
    """Why a decision does not fit a point that came in at `old`; empty if it does."""
    if decision.position and len(decision.position) != dimension:
        return "it was made on another kind of data"
    if decision.position and _same_point(old, decision.position):
        return ""
    if not same_media(decision, item):
        return "the photo has changed" if dimension == 2 else "the scan has changed"
    if not same_box(decision, item):
        return "the box has changed"
    agrees = _same_point(old, decision.original) or _same_point(old, decision.position)
    return "" if agrees else "the input label has changed"


def same_media(decision: Decision, item: Item) -> bool:
    if decision.digest and (now := digest(item.media)):
        return now == decision.digest
    return media_name(item) in ("", decision.media)


def same_box(decision: Decision, item: Item) -> bool:
    """A found object's box moves with the model. A point from before it had one must lie on it or close by."""
    if not (item.box and is_found(item)):
        return near(item.box, decision.box)
    if decision.box:
        return near(item.box, decision.box) or overlap(item.box, decision.box) >= SAME_OBJECT
    places = zip(decision.position or (), item.box[:2], item.box[2:], strict=False)
    return all(-side / 4 <= at - start <= side * 5 / 4 for at, start, side in places)


def near(one: Point | None, other: Point | None) -> bool:
    """Whether two boxes or places of a photo agree but for rounding. Some formats hold no box."""
    return one is None or other is None or all(abs(a - b) <= ROUNDING for a, b in zip(one, other, strict=True))


def media_name(item: Item) -> str:
    return item.media.name if item.media else ""


def digest(path: Path | None) -> str:
    """Of a file's length and its two ends, which is quick on any scan; empty where there is no file to read."""
    if path is None or not path.is_file() or not os.access(path, os.R_OK):
        return ""
    stat = path.stat()
    return _digest(path, stat.st_size, stat.st_mtime_ns)


@lru_cache(maxsize=64)
def _digest(path: Path, length: int, _written: int) -> str:
    with path.open("rb") as file:
        head = file.read(DIGESTED_BYTES)
        file.seek(max(length - DIGESTED_BYTES, 0))
        return hashlib.sha256(head + file.read() + str(length).encode()).hexdigest()[:16]


def _same_point(one: Point | None, other: Point | None) -> bool:
    if one is None or other is None or len(one) != len(other):
        return one == other
    return max(abs(a - b) for a, b in zip(one, other, strict=True)) <= 1e-9 * max(map(abs, one))
