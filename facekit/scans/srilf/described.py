"""Preprocessed scans with a descriptor at each vertex, in units of the object's size."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from facekit.errors import InputError
from facekit.options.srilf import SrilfSettings
from facekit.scans.preprocess import preprocess
from facekit.scans.srilf.spin_descriptor import SpinDescriptor
from facekit.scans.surface import Surface

Descriptor = Callable[[Surface, Tensor], Tensor]
"""Any function from a surface and vertex indices (Q,) to descriptors (Q, ...) that the pose does not change."""

# Each is a frozen dataclass that is called as a `Descriptor`. The settings of the same names fill its fields.
DESCRIPTORS: dict[str, type] = {"spin": SpinDescriptor}
RING = 8
BYTES_PER_VERTEX = 480


def named_descriptor(settings: SrilfSettings) -> Descriptor:
    if settings.descriptor not in DESCRIPTORS:
        raise InputError(f"There is no descriptor {settings.descriptor}. Choose from {', '.join(DESCRIPTORS)}.")
    kind = DESCRIPTORS[settings.descriptor]
    return kind(*(getattr(settings, field.name) for field in fields(kind)))


def standardised(descriptors: Tensor) -> Tensor:
    """Descriptors (..., C) with zero mean and unit length: the dot product of two is their correlation (eq. 4)."""
    return normalize(descriptors - descriptors.mean(-1, keepdim=True), dim=-1, eps=1e-30)


@dataclass(frozen=True, eq=False)
class DescribedScan:
    """A scan whose descriptors are computed when asked for.

    Attributes:
        surface: Preprocessed, and divided by `length`.
        length: The object's size in this scan's own units.
    """

    surface: Surface
    length: float
    descriptor: Descriptor

    def local(self, positions: NDArray[np.float64]) -> Tensor:
        """Positions (..., 3) in the input's frame, in the frame of `surface`."""
        return self.surface.local(positions / self.length)

    def world(self, positions: Tensor) -> NDArray[np.float64]:
        return self.surface.world(positions) * self.length

    @cached_property
    def everywhere(self) -> Tensor:
        """(V, C) standardised descriptors, in float16 to halve the memory."""
        return self._describe(torch.arange(len(self.surface), device=self.surface.points.device))

    def at(self, index: Tensor) -> Tensor:
        """(..., C) standardised descriptors of the vertices `index` (...)."""
        if "everywhere" in vars(self):
            return self.everywhere[index].float()
        vertices, place = index.unique(return_inverse=True)
        return self._describe(vertices)[place].float()

    @cached_property
    def ring(self) -> Tensor:
        """(RING, V) each vertex's nearest others."""
        return self.surface.neighbours.k_nearest(self.surface.points, RING + 1)[1].T[1:].int().contiguous()

    def _describe(self, index: Tensor) -> Tensor:
        return standardised(self.descriptor(self.surface, index).flatten(1).float()).half()


class ScanStore:
    """Reads and preprocesses scans, and keeps the first ones for as long as `budget` bytes allow.

    Training visits its scans in turn, again and again, so dropping the oldest would drop each just before its use.
    Locators that share a store share the descriptors too.
    """

    def __init__(self, budget: float = 1.3e9) -> None:
        self.budget = budget
        self._kept: dict[tuple, DescribedScan] = {}
        self._extents: dict[Path, float] = {}
        self._last: dict[Path, Surface] = {}

    def raw(self, path: Path) -> Surface:
        surface = self._last.get(path) or Surface.read(path)
        self._last, self._extents[path] = {path: surface}, surface.size
        return surface

    def extent(self, path: Path) -> float:
        """The size of the whole scan."""
        return self._extents.get(path) or self.raw(path).size

    def get(
        self,
        path: Path,
        length: float,
        settings: SrilfSettings,
        descriptor: Descriptor,
        device: torch.device,
        keep: bool = True,
    ) -> DescribedScan:
        steps = settings.smoothing, settings.spacing, settings.decimation
        key = path, length, steps, descriptor, device
        if key in self._kept:
            return self._kept[key]
        raw = self.raw(path)
        scaled = replace(
            raw,
            points=raw.points / length,
            areas=raw.areas / length**2,
            origin=raw.origin / length,
            size=raw.size / length,
        )
        scan = DescribedScan(preprocess(scaled.to(device), *steps), length, descriptor)
        if keep and (cost := BYTES_PER_VERTEX * len(scan.surface)) <= self.budget:
            self._kept[key] = scan
            self.budget -= cost
        return scan
