"""Named landmarks, their mirror pairs and their curves."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from facekit.errors import InputError


@dataclass(frozen=True)
class Curve:
    """Landmarks in their order along a contour. Those in `sliding` have no fixed place along it."""

    points: tuple[str, ...]
    sliding: tuple[str, ...] = ()
    closed: bool = False


@dataclass(frozen=True)
class Scheme:
    """The landmarks of a set, in order. One name means one point everywhere.

    Attributes:
        mirror: Pairs of names that swap in a mirror; a name on the midline is paired with itself.
            A name in no pair has an unknown partner.
        surface_sliding: Semilandmarks on no curve, which have no fixed place in the surface.
    """

    names: tuple[str, ...]
    mirror: tuple[tuple[str, str], ...] = ()
    curves: tuple[Curve, ...] = ()
    name: str = ""
    surface_sliding: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(f"Landmark names are repeated: {', '.join(repeated)}. Give each point its own name.")

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def index(self) -> dict[str, int]:
        """The position of each name."""
        return {name: position for position, name in enumerate(self.names)}

    @property
    def semilandmarks(self) -> set[str]:
        """The names of all points that slide, along a curve or in the surface."""
        return {*self.surface_sliding, *(name for curve in self.curves for name in curve.sliding)} & set(self.names)

    def renamed(self, names: Mapping[str, str]) -> Scheme:
        """The same scheme under other landmark names. It is then no longer a built-in one."""

        def each(old: Iterable[str]) -> tuple:
            return tuple(names.get(name, name) for name in old)

        return replace(
            self,
            names=each(self.names),
            mirror=tuple(map(each, self.mirror)),
            curves=tuple(Curve(each(curve.points), each(curve.sliding), curve.closed) for curve in self.curves),
            name="",
            surface_sliding=each(self.surface_sliding),
        )

    def tangent_neighbours(self) -> dict[str, tuple[str, str]]:
        """For each sliding point, the two landmarks whose chord gives its curve's direction."""
        neighbours: dict[str, tuple[str, str]] = {}
        for curve in self.curves:
            points = [name for name in curve.points if name in self.index]
            if len(points) > 1:
                padded = [points[-1], *points, points[0]] if curve.closed else [points[0], *points, points[-1]]
                neighbours |= {n: (padded[i], padded[i + 2]) for i, n in enumerate(points) if n in curve.sliding}
        return neighbours

    @staticmethod
    def union(schemes: Iterable[Scheme]) -> Scheme:
        """Every landmark of every scheme, in order of first appearance."""
        schemes = list(schemes)
        names = tuple(dict.fromkeys(name for scheme in schemes for name in scheme.names))
        return Scheme(
            names,
            tuple(dict.fromkeys(pair for scheme in schemes for pair in scheme.mirror)),
            tuple(dict.fromkeys(curve for scheme in schemes for curve in scheme.curves)),
            next((scheme.name for scheme in schemes if scheme.names == names and scheme.name), ""),
            tuple(dict.fromkeys(name for scheme in schemes for name in scheme.surface_sliding)),
        )

    @staticmethod
    def from_dict(record: dict) -> Scheme:
        """The inverse of `dataclasses.asdict`, also after a trip through JSON."""
        curves = (Curve(tuple(c["points"]), tuple(c["sliding"]), c["closed"]) for c in record["curves"])
        mirror, on_surface = tuple(map(tuple, record["mirror"])), tuple(record.get("surface_sliding", ()))
        return Scheme(tuple(record["names"]), mirror, tuple(curves), record["name"], on_surface)
