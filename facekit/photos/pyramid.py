"""Search bare photos for objects of any size: a dense score on an image pyramid proposes, and the locator checks."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate, max_pool2d

from facekit.io.digests import key_of
from facekit.labels import Item, LabelSet
from facekit.locator.base import Locator
from facekit.locator.results import Estimate
from facekit.locator.runtime import Runtime
from facekit.photos.framing import turned

SMALLEST, LEAST_PIXELS = 1 / 14, 40  # an object's least size: of its photo's longer side, and in pixels
STEP = math.sqrt(2)  # between the levels
SPARE_CHECKS = 3  # a search ends when its failed checks outnumber its objects by this many
SAME_PLACE = 0.35  # of the smaller size: proposals this close, on the same level or the next, are one
COVERED = 0.6  # an object is a part or a repeat of another if their boxes share this much of the smaller
SURE, DOUBTFUL = 0.5, 0.25  # confidences
MAY_BE_CLUTTER = "the search is not sure that this is an object"


class Detection(NamedTuple):
    """What a check saw.

    Attributes:
        shape: (L, 2) in the photo, on the CPU.
        confidence: 1 for a typical held-out object of the sources, and at most 0 for what is none.
    """

    shape: Tensor
    confidence: float

    @property
    def box(self) -> Tensor:
        """(2, 2) the corners of the box around the points, with a margin that gives even a row of them an area."""
        low, high = self.shape.aminmax(dim=0)
        margin = (high - low).max() / 20 + 0.5
        return torch.stack([low - margin, high + margin])


class Detector(Protocol):
    """What a method lends to the search. An object's size is the longer side of the box around it when it is upright.

    Attributes:
        size: Of the objects that `score` responds to, in pixels.
        stride: The side of a cell of its map, in pixels.
    """

    size: float
    stride: float

    def read(self, item: Item) -> Tensor:
        """The photo (H, W, C) as uint8."""

    def score(self, image: Tensor) -> Tensor:
        """For an image (1, C, h, w) in 0..1, a map that is high where an upright object is centred on the cell."""

    def check(self, photo: Tensor, centre: Tensor, size: float) -> Detection | None:
        """Align from a proposal. None where it plainly is no object."""


def search_photos(
    locator: Locator,
    detector: Callable[[torch.device], Detector],
    locate: Callable[[LabelSet, Tensor], Estimate],
    photos: LabelSet,
    runtime: Runtime,
    precision: str = "32-true",
) -> tuple[NDArray[np.intp], Estimate]:
    """`Locator.find`, for a method that can `locate` objects from their rough points (M, L, 2)."""

    def step(row: int) -> list[tuple[Tensor, float]]:
        here = detector(locator.device)
        return [(one.shape, one.confidence) for one in search_photo(here, here.read(photos.items[row]))]

    found = runtime.cached(
        f"objects-{key_of(photos.items)}",
        lambda: runtime.map(locator, step, range(len(photos)), "Finding objects", precision, threads=True),
    )
    rows = np.repeat(np.arange(len(photos)), [len(objects) for objects in found])
    if not len(rows):
        return rows, Estimate.of_nothing(locator.scheme)
    shapes, confidences = zip(*chain.from_iterable(found), strict=True)
    items = [replace(photos.items[row], id=str(number)) for number, row in enumerate(rows)]
    estimate = locate(photos.select(rows, items), torch.stack(shapes))
    doubtful = {row: MAY_BE_CLUTTER for row, confidence in enumerate(confidences) if confidence < DOUBTFUL}
    return rows, replace(estimate, flags={**doubtful, **estimate.flags})


def search_photo(detector: Detector, photo: Tensor) -> list[Detection]:
    """The objects, the most prominent first. Until one is sure, the photo is turned by quarters."""
    middle, best, objects = (_sides(photo) - 1) / 2, 0.0, []
    for turns in (0, 1, 3, 2):
        view = photo.rot90(turns).contiguous()
        found = _upright_objects(detector, view)
        surest = max((one.confidence for one in found), default=0)
        if (merit := surest - DOUBTFUL * bool(turns)) > best:  # Each turn is another chance for clutter.
            back = turned(middle.new_tensor(turns * math.pi / 2))
            objects = [one._replace(shape=(one.shape - (_sides(view) - 1) / 2) @ back + middle) for one in found]
            best = merit
        if surest >= SURE:
            break
    return objects


def _upright_objects(detector: Detector, photo: Tensor) -> list[Detection]:
    """Check the proposals from the best down. An object's prominence is its area on the photo times its confidence."""
    centres, sizes = _proposals(detector, photo)
    found: list[Detection] = []
    checks = 0
    while len(sizes) and checks < 2 * len(found) + SPARE_CHECKS:
        close = (centres - centres[0]).norm(dim=-1) < SAME_PLACE * sizes.clamp(max=sizes[0])
        done = close & ((sizes / sizes[0]).log().abs() < 1.5 * math.log(STEP))
        new = detector.check(photo, centres[0], float(sizes[0]))
        if new and new.confidence > 0 and not any(_covered(new.box, old.box) for old in found):
            found.append(new)
            done |= ((centres > new.box[0]) & (centres < new.box[1])).all(-1)
        centres, sizes, checks = centres[~done], sizes[~done], checks + 1
    whole = torch.stack([torch.zeros(2), _sides(photo)])
    return sorted(found, key=lambda one: -_shared(one.box, whole) * one.confidence)


def _proposals(detector: Detector, photo: Tensor) -> tuple[Tensor, Tensor]:
    """The centres (P, 2) and sizes (P,) of the score's peaks, best first, from the photo's own size to the smallest."""
    sides, longer = _sides(photo), max(photo.shape[:2])
    finest = max(round(math.log(min(1 / SMALLEST, longer / LEAST_PIXELS), STEP)), 0)
    image, peaks = photo.permute(2, 0, 1)[None], []
    for size in (longer / STEP**level for level in range(finest, -1, -1)):
        resized = (sides * detector.size / size).round().clamp(min=1)
        image = interpolate(image, resized.flip(0).long().tolist(), mode="bilinear", antialias=True)
        scores = detector.score(image / 255).float().cpu()
        cells = (scores == max_pool2d(scores[None], 3, 1, 1)[0]).nonzero()
        centres = (cells.flip(1) + 0.5) * detector.stride * sides / resized - 0.5
        peaks.append((centres, centres.new_full((len(cells),), size), scores[cells[:, 0], cells[:, 1]]))
    centres, sizes, scores = map(torch.cat, zip(*peaks, strict=True))
    order = scores.argsort(descending=True, stable=True)
    return centres[order], sizes[order]


def _sides(photo: Tensor) -> Tensor:
    return torch.tensor(photo.shape[1::-1], dtype=torch.float64)


def _covered(one: Tensor, other: Tensor) -> bool:
    return _shared(one, other) > COVERED * min(_shared(one, one), _shared(other, other))


def _shared(one: Tensor, other: Tensor) -> float:
    """The area that two boxes have in common."""
    return float((torch.minimum(one[1], other[1]) - torch.maximum(one[0], other[0])).clamp(min=0).prod())
