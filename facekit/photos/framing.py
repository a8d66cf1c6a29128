"""The frame in which a face is upright and fills the square from -1 to 1, whatever its scheme."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from facekit.labels import Item, LabelSet
from facekit.ops.procrustes import Similarity, fit_similarity, fit_similarity_robustly, mean_shape

MARGIN = 1.3  # the frame's side over the reference shape's
BOX_PER_RADIUS = 3.2  # a detector's box side over the RMS radius of the landmarks in it
MIRRORED_FIT = 0.25  # sides count as swapped where the mirror image leaves this share of the squared residual
CORNERS = torch.tensor([[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0], [-1.0, 1.0]], dtype=torch.float64)


class ReferenceShape(NamedTuple):
    """A typical face in the frame. Its line of symmetry, if it has one, is x = 0.

    Attributes:
        points: (L, 2).
        box: (4, 2) the corners of its box, clockwise from the top left.
    """

    points: Tensor
    box: Tensor

    def frames_from_boxes(self, labels: LabelSet) -> Similarity:
        """Photo to frame for each item, taking its face to stand in its box as the typical one does."""
        return fit_similarity(box_corners(labels).to(self.box), self.box)

    def frames_from_points(self, points: Tensor, otherwise: Similarity) -> Similarity:
        """Photo to frame from points (N, L, 2) with NaN, where they span enough of the face to tell."""
        fit = fit_similarity_robustly(points, self.points, rounds=3)
        seen = torch.where(points.isfinite(), self.points, torch.nan)
        enough = (_radius(seen) > _radius(self.points) / 4) & (_radius(points) > 0) & (fit.scale > 0)
        return choose(enough, fit, otherwise)

    def unswapped(self, points: Tensor, mirror: Tensor) -> tuple[Tensor, Tensor]:
        """Return the points (N, L, 2), renumbered on the faces (N,) whose left and right are plainly swapped."""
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
    """Place every scheme in one frame: through shared landmarks or faces, and otherwise through the boxes."""
    in_box = fit_similarity(box_corners(faces), CORNERS)(torch.from_numpy(faces.points))
    labelled = in_box.isfinite().all(-1)
    shape = torch.full_like(in_box[0], torch.nan)
    while (todo := labelled & shape[:, 0].isnan()).any():
        anchored = todo.any(1) & ((labelled & ~todo).sum(1) >= 3)
        if anchored.any():
            found = fit_similarity(in_box[anchored], shape)(in_box[anchored]).nanmedian(0).values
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
    # A scheme that covers little of the box, such as eyes and mouth, still gets the face around it.
    half = MARGIN * (shape - centre).abs().amax(0).mean().clamp(min=0.7)
    return ReferenceShape((shape - centre) / half, (box - centre) / half)


def _typical_in_box(shapes: Tensor) -> Tensor:
    """The mean of shapes (N, L, 2) in box coordinates, with the handedness, roll, size and place of most."""
    if shapes.shape[1] < 3:
        return shapes.nanmedian(0).values
    mean = mean_shape(shapes, reflection=True)
    if torch.linalg.det(fit_similarity(mean, shapes, reflection=True).rotation).mean() < 0:
        mean = mean * mean.new_tensor([-1, 1])
    fits = fit_similarity(mean, shapes)
    cosine, sine = fits.rotation[:, 0].median(0).values
    typical = fits.scale.median() * mean @ turned(torch.atan2(sine, cosine)) + fits.shift.median(0).values
    return torch.where(typical.isnan(), shapes.nanmedian(0).values, typical)


def _radius(points: Tensor) -> Tensor:
    return (points - points.nanmean(-2, keepdim=True)).square().sum(-1).nanmean(-1).sqrt()
