"""The frame in which an object is upright and fills the square from -1 to 1, whatever its scheme."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from facekit.labels import Item, LabelSet
from facekit.ops.procrustes import Similarity, fit_similarity, fit_similarity_robustly, mean_shape

MARGIN, LEAST_MARGIN = 1.3, 1.15  # the frame's side over the reference shape's mean side, and over its longer one
BOX_PER_RADIUS = 3.2  # a detector's box side over the RMS radius of the landmarks in it
MIRRORED_FIT = 0.25  # sides count as swapped where the mirror image leaves this share of the squared residual
OTHER_HAND = 0.5  # an object is a mirror image where that leaves this share of the squared residual
FLIP = torch.tensor([-1.0, 1.0], dtype=torch.float64)
CORNERS = torch.tensor([[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0], [-1.0, 1.0]], dtype=torch.float64)


class ReferenceShape(NamedTuple):
    """A typical object in the frame. Its line of symmetry, if it has one, is x = 0.

    Attributes:
        points: (L, 2).
        box: (4, 2) the corners of its box, clockwise from the top left.
        handed: It differs from its mirror image, so the frame of one that faces the other way mirrors.
    """

    points: Tensor
    box: Tensor
    handed: bool = False

    def frames_from_boxes(self, labels: LabelSet) -> Similarity:
        """Photo to frame for each item, taking its object to stand in its box as the typical one does."""
        return fit_similarity(box_corners(labels).to(self.box), self.box)

    def frames_from_points(self, points: Tensor) -> tuple[Similarity, Tensor]:
        """Photo to frame from points (N, L, 2) with NaN, and (N,) whether they span enough of the object to tell."""
        fit = _fit_either_hand(points, self.points, self.handed)
        seen = torch.where(points.isfinite(), self.points, torch.nan)
        return fit, (_radius(seen) > _radius(self.points) / 4) & (_radius(points) > 0) & (fit.scale > 0)

    def unswapped(self, points: Tensor, mirror: Tensor) -> tuple[Tensor, Tensor]:
        """Return the points (N, L, 2), renumbered on the objects (N,) whose left and right are plainly swapped."""
        swapped = points[:, torch.where(mirror < 0, torch.arange(len(mirror)).to(mirror), mirror)]
        swapped = torch.where(points.isfinite().any(0), swapped, points)
        straight, crossed = (
            (fit_similarity(self.points, shapes)(self.points) - shapes).square().nansum((1, 2))
            for shapes in (points, swapped)
        )
        wrong = (crossed < MIRRORED_FIT * straight) & (points.isfinite().all(-1).sum(1) >= 4)
        return torch.where(wrong[:, None, None], swapped, points), wrong


def choose(first: Tensor, one: Similarity, other: Similarity) -> Similarity:
    """Take `one` where `first` (N,) holds, else `other`."""
    return Similarity(
        *(torch.where(first.view(-1, *[1] * (a.ndim - 1)), a, b) for a, b in zip(one, other, strict=True))
    )


def take(frames: Similarity, rows: Any) -> Similarity:
    return Similarity(*(part[rows] for part in frames))


def put(frames: Similarity, rows: Any, others: Similarity) -> None:
    for part, values in zip(frames, others, strict=True):
        part[rows] = values


def joined(frames: Sequence[Similarity]) -> Similarity:
    return Similarity(*map(torch.cat, zip(*frames, strict=True)))


def chained(*motions: Similarity) -> Similarity:
    """One similarity that does these in turn, in float64."""

    def then(first: Similarity, second: Similarity) -> Similarity:
        shift = second(first.shift[..., None, :])[..., 0, :]
        return Similarity(first.rotation @ second.rotation, first.scale * second.scale, shift)

    return reduce(then, (Similarity(*(part.double() for part in motion)) for motion in motions))


def is_handed(mirror: Tensor) -> bool:
    """Whether too few landmarks have a partner (L,) for the object to be its own mirror image."""
    return bool(2 * (mirror >= 0).sum() <= len(mirror))


def turned(angle: Tensor) -> Tensor:
    """(..., 2, 2) rotations of row vectors."""
    return torch.stack([angle.cos(), angle.sin(), -angle.sin(), angle.cos()], -1).unflatten(-1, (2, 2))


def boxes_of(items: Sequence[Item]) -> Tensor:
    """(N, 4) each item's box; NaN where it has none, or one without an area."""
    boxes = [item.box if item.box and min(item.box[2:]) > 0 else (np.nan,) * 4 for item in items]
    return torch.tensor(boxes, dtype=torch.float64).view(-1, 4)


def box_corners(labels: LabelSet) -> Tensor:
    """(N, 4, 2) a square for each item: its box, or else one around its points, or else the whole photo."""
    points = torch.from_numpy(labels.points)
    wholes = [(0, 0, *(item.size or (np.nan, np.nan))) for item in labels.items]
    squares = []
    for rectangles in boxes_of(labels.items), torch.tensor(wholes, dtype=torch.float64).view(-1, 4):
        halves = rectangles[:, None, 2:] / 2
        squares.append(rectangles[:, None, :2] + halves + CORNERS * halves.prod(-1, keepdim=True).sqrt())
    half = BOX_PER_RADIUS / 2 * _radius(points)[:, None, None]
    around = torch.where(half > 0, points.nanmean(1, keepdim=True) + CORNERS * half, squares[1])
    return torch.where(squares[0].isfinite(), squares[0], around)


def learn_reference_shape(faces: LabelSet, mirror: Tensor) -> ReferenceShape:
    """Place every scheme in one frame: through shared landmarks or objects, and otherwise through the boxes."""
    in_box = fit_similarity(box_corners(faces), CORNERS)(torch.from_numpy(faces.points))
    labelled, handed = in_box.isfinite().all(-1), is_handed(mirror)
    shape = torch.full_like(in_box[0], torch.nan)
    while (todo := labelled & shape[:, 0].isnan()).any():
        anchored = todo.any(1) & ((labelled & ~todo).sum(1) >= 3)
        if anchored.any():
            found = fit_similarity(in_box[anchored], shape, reflection=handed)(in_box[anchored]).nanmedian(0).values
        else:
            columns = todo[todo.sum(1).argmax()]
            found = torch.full_like(shape, torch.nan)
            found[columns] = _typical_in_box(in_box[:, columns][2 * labelled[:, columns].sum(1) >= columns.sum()])
        shape = torch.where(shape.isnan(), found, shape)
    shape, box = shape.nan_to_num(), CORNERS
    if (paired := mirror >= 0).any() and (chords := shape[paired] - shape[mirror[paired]]).any():
        across = torch.linalg.svd(chords).Vh[0]
        upright = turned(-(across[1] / across[0]).atan())
        shape, box = shape @ upright, box @ upright
    low, high = shape.aminmax(dim=0)
    centre = (low + high) / 2
    if paired.any():
        centre[0] = shape[paired, 0].mean()
    shape, box = shape - centre, box - centre
    shape = torch.where(paired[:, None], (shape + shape[mirror] * FLIP) / 2, shape)
    # A scheme that covers little of the box, such as eyes and mouth, still gets the face around it.
    half = (MARGIN * shape.abs().amax(0).mean().clamp(min=0.7)).clamp(min=LEAST_MARGIN * shape.abs().max())
    return ReferenceShape(shape / half, box / half, handed)


def _fit_either_hand(points: Tensor, shape: Tensor, handed: bool) -> Similarity:
    fit = fit_similarity_robustly(points, shape, rounds=3)
    if not handed:
        return fit
    other = fit_similarity_robustly(points * FLIP, shape, rounds=3)
    other = other._replace(rotation=FLIP[:, None] * other.rotation)
    straight, mirrored = ((one.inverse()(shape) - points).square().nansum((1, 2)) for one in (fit, other))
    return choose((mirrored < OTHER_HAND * straight) & (points[..., 0].isfinite().sum(1) > 2), other, fit)


def _typical_in_box(shapes: Tensor) -> Tensor:
    """The mean of shapes (N, L, 2) in box coordinates, with the handedness, roll, size and place of most."""
    if shapes.shape[1] < 3:
        return shapes.nanmedian(0).values
    mean = mean_shape(shapes, reflection=True)
    mirrored = torch.linalg.det(fit_similarity(mean, shapes, reflection=True).rotation) < 0
    if mirrored.double().mean() > 0.5:
        mean, mirrored = mean * FLIP, ~mirrored
    fits = fit_similarity(mean, shapes[~mirrored])
    cosine, sine = fits.rotation[:, 0].median(0).values
    typical = fits.scale.median() * mean @ turned(torch.atan2(sine, cosine)) + fits.shift.median(0).values
    return torch.where(typical.isnan(), shapes.nanmedian(0).values, typical)


def _radius(points: Tensor) -> Tensor:
    return (points - points.nanmean(-2, keepdim=True)).square().sum(-1).nanmean(-1).sqrt()
