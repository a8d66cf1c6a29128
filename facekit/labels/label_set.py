"""A set of markups: N items, L landmarks, D dimensions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facekit.errors import InputError
from facekit.labels.item import Item
from facekit.labels.object_class import ObjectClass
from facekit.labels.scheme import Scheme


class Visibility(IntEnum):
    """COCO's three flags, and one for a point that does not exist on this item."""

    UNLABELLED = 0
    HIDDEN = 1
    VISIBLE = 2
    ABSENT = 3


class Status(IntEnum):
    """Where a point's position came from."""

    GIVEN = 0
    CORRECTED = 1
    ESTIMATED = 2
    REVIEWED = 3
    MISSING = 4
    ABSENT = 5


STATUS_NAMES = [status.name.lower() for status in Status]


@dataclass(frozen=True, eq=False)
class LabelSet:
    """Landmarks on photos (D = 2) or scans (D = 3). Treat the arrays as read-only.

    Attributes:
        points: (N, L, D) positions in each item's own frame and units; NaN where there is none.
        visibility: (N, L) `Visibility`.
        status: (N, L) `Status`.
        radius90: (N, L) the true position lies this close nine times in ten; NaN where unknown.
        point_extra: Columns that facekit does not know, each (N, L) of objects, None where empty.
        extra: Fields of the whole file that facekit does not know.
        origin: The file or folder that the set was read from.
        format: The name of that file's format.
        warnings: What the reader noticed, for the summary.
        classes: The classes as they were stated. Read them from `object_classes`.
    """

    scheme: Scheme
    items: tuple[Item, ...]
    points: NDArray[np.float64]
    visibility: NDArray[np.int8]
    status: NDArray[np.int8]
    radius90: NDArray[np.float64]
    point_extra: Mapping[str, NDArray[np.object_]] = field(default_factory=dict)
    extra: Mapping[str, Any] = field(default_factory=dict)
    origin: Path | None = None
    format: str = ""
    warnings: tuple[str, ...] = ()
    classes: tuple[ObjectClass, ...] = ()

    def __post_init__(self) -> None:
        if self.points.shape[:2] != (len(self.items), len(self.scheme)):
            raise InputError(
                f"{self.title}: {len(self.items)} items with {len(self.scheme)} landmarks "
                f"do not fit points of shape {self.points.shape}."
            )
        if repeated := [key[0] for key, count in Counter(item.key for item in self.items).items() if count > 1]:
            raise InputError(
                f"{self.title}: more than one markup is named {', '.join(repeated[:5])}. "
                "Give each its own id, or tell them apart by rater or trial."
            )

    @staticmethod
    def build(
        scheme: Scheme, items: Sequence[Item], points: ArrayLike, visibility: ArrayLike | None = None, **fields: Any
    ) -> LabelSet:
        """Make a set in which every finite point is given and, unless `visibility` says otherwise, visible."""
        positions = np.array(points, dtype=np.float64)
        flags = np.full(positions.shape[:2], Visibility.VISIBLE) if visibility is None else np.asarray(visibility)
        absent = flags == Visibility.ABSENT
        placed = np.isfinite(positions).all(-1) & (flags != Visibility.UNLABELLED) & ~absent
        positions[~placed] = np.nan
        status = np.where(placed, fields.pop("status", Status.GIVEN), np.where(absent, Status.ABSENT, Status.MISSING))
        radius90 = np.where(placed, fields.pop("radius90", np.nan), np.nan)
        flags = np.where(placed | absent, flags, Visibility.UNLABELLED)
        return LabelSet(
            scheme, tuple(items), positions, flags.astype(np.int8), status.astype(np.int8), radius90, **fields
        )

    def __len__(self) -> int:
        return len(self.items)

    @property
    def dimension(self) -> int:
        return int(self.points.shape[2])

    @property
    def title(self) -> str:
        """How messages name this set."""
        return str(self.origin or "the labels")

    @property
    def placed(self) -> NDArray[np.bool_]:
        """(N, L) True where a point has a position."""
        return self.status < Status.MISSING

    @property
    def known(self) -> NDArray[np.bool_]:
        """(N, L) True where a position rests on a person's label, and is not a machine's estimate."""
        return self.placed & (self.status != Status.ESTIMATED)

    @cached_property
    def object_classes(self) -> tuple[ObjectClass, ...]:
        """Every class, and at least one. A lone class has the set's scheme; others keep all their items' points."""
        stated = {kind.name: kind for kind in self.classes}
        names = list(dict.fromkeys([*stated, *(item.object_class for item in self.items)])) or [""]
        if len(names) == 1:
            return (replace(stated.get(names[0], ObjectClass(names[0])), scheme=self.scheme),)
        classes, placed = [], self.placed
        for name, rows in zip(names, self._rows_of(names), strict=True):
            kind = stated.get(name, ObjectClass(name))
            own = [landmark for landmark in kind.scheme.names if landmark in self.scheme.index]
            used = [self.scheme.names[column] for column in np.flatnonzero(placed[rows].any(0))]
            classes.append(kind.only(list(dict.fromkeys(own + used))))
        return tuple(classes)

    @cached_property
    def class_rows(self) -> list[NDArray[np.intp]]:
        """The rows of each of `object_classes`."""
        return self._rows_of([kind.name for kind in self.object_classes])

    def _rows_of(self, names: Sequence[str]) -> list[NDArray[np.intp]]:
        rows: dict[str, list[int]] = {name: [] for name in names}
        for row, item in enumerate(self.items):
            rows[item.object_class].append(row)
        return [np.array(own, dtype=np.intp) for own in rows.values()]

    def count_statuses(self) -> dict[str, int]:
        """The number of points under each of `STATUS_NAMES`."""
        return dict(zip(STATUS_NAMES, np.bincount(self.status.ravel(), minlength=len(Status)).tolist(), strict=True))

    def select(self, rows: ArrayLike, items: Sequence[Item] | None = None) -> LabelSet:
        """Keep the items that an index array or a mask picks. A row may repeat if other `items` take their place."""
        chosen = np.asarray(rows)
        chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(np.intp)
        return replace(
            self,
            items=tuple(self.items[row] for row in chosen) if items is None else tuple(items),
            points=self.points[chosen],
            visibility=self.visibility[chosen],
            status=self.status[chosen],
            radius90=self.radius90[chosen],
            point_extra={name: values[chosen] for name, values in self.point_extra.items()},
        )

    def in_scheme(self, scheme: Scheme) -> LabelSet:
        """Reorder the landmarks by name: new names are missing, and names that `scheme` lacks are dropped."""
        columns = np.array([self.scheme.index.get(name, -1) for name in scheme.names], dtype=np.intp)

        def take(values: NDArray, fill: object) -> NDArray:
            taken = np.full((len(self), len(scheme), *values.shape[2:]), fill, dtype=values.dtype)
            taken[:, columns >= 0] = values[:, columns[columns >= 0]]
            return taken

        return replace(
            self,
            scheme=scheme,
            points=take(self.points, np.nan),
            visibility=take(self.visibility, Visibility.UNLABELLED),
            status=take(self.status, Status.MISSING),
            radius90=take(self.radius90, np.nan),
            point_extra={name: take(values, None) for name, values in self.point_extra.items()},
        )

    def keep(self, mask: NDArray[np.bool_]) -> LabelSet:
        """Turn every placed point outside `mask` (N, L) into a missing one."""
        drop = self.placed & ~mask
        return replace(
            self,
            points=np.where(drop[..., None], np.nan, self.points),
            visibility=np.where(drop, Visibility.UNLABELLED, self.visibility).astype(np.int8),
            status=np.where(drop, Status.MISSING, self.status).astype(np.int8),
            radius90=np.where(drop, np.nan, self.radius90),
        )
