"""A kind of object, with its own landmarks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from facekit.labels.scheme import Scheme


@dataclass(frozen=True)
class ObjectClass:
    """A COCO category, a YOLO class or a CVAT skeleton.

    Attributes:
        name: Empty where the files name no class.
        scheme: Its landmarks, in its own order; none for a class that has only boxes.
        skeleton: The pairs of landmarks that tools join by a line.
        extra: Other fields of a COCO category, such as its id.
    """

    name: str = ""
    scheme: Scheme = field(default_factory=lambda: Scheme(()))
    skeleton: tuple[tuple[str, str], ...] = ()
    extra: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @property
    def edges(self) -> list[tuple[int, int]]:
        """The skeleton as positions in the scheme."""
        index = self.scheme.index
        return [(index[one], index[other]) for one, other in self.skeleton if one in index and other in index]

    def only(self, names: Sequence[str]) -> ObjectClass:
        """The class with just these landmarks, and the mirror pairs and curves among them."""
        if (names := tuple(names)) == self.scheme.names:
            return self
        kept = set(names).issuperset
        mirror = tuple(filter(kept, self.scheme.mirror))
        curves = tuple(curve for curve in self.scheme.curves if kept(curve.points))
        on_surface = tuple(name for name in self.scheme.surface_sliding if kept([name]))
        return replace(self, scheme=Scheme(names, mirror, curves, surface_sliding=on_surface))

    def union(self, other: ObjectClass) -> ObjectClass:
        """This class, with the landmarks and lines that another description of it adds."""
        skeleton = tuple(dict.fromkeys(self.skeleton + other.skeleton))
        scheme = Scheme.union([self.scheme, other.scheme])
        return ObjectClass(self.name or other.name, scheme, skeleton, {**other.extra, **self.extra})

    @staticmethod
    def from_dict(record: Mapping[str, Any]) -> ObjectClass:
        """The inverse of `dataclasses.asdict`, also after a trip through JSON."""
        skeleton = tuple(map(tuple, record["skeleton"]))
        return ObjectClass(record["name"], Scheme.from_dict(record["scheme"]), skeleton, record["extra"])
