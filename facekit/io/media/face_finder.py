"""Boxes around the faces in a photo, from the LBP cascade that scikit-image ships."""

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from facekit.io.label_formats.format import Box
from facekit.io.media.photos import read_reduced
from facekit.labels import Item

if TYPE_CHECKING:
    from PIL.Image import Image

SIDE = 480
SMALLEST = 1 / 16  # Of the photo's longer side.
# The cascade knows only level faces, and errs often. So it sees several views, which have to agree.
VIEWS = [(degrees, mirrored) for degrees in (0, -20, 20) for mirrored in (False, True)]
LEAST_VOTES = 3
# A face's landmarks lie lower in the cascade's window than its middle, and span less of it.
CENTRE = np.array([0.5, 0.66])
SPAN = 0.93


def find_faces(item: Item) -> tuple[list[Box], bool]:
    """Square boxes around the landmarks of the faces in an item's photo, from left to right.

    Returns:
        The boxes, and whether they are sure. If no face has `LEAST_VOTES`, the one with most is taken, unsure.
    """
    image = read_reduced(item, SIDE)
    faces = _agreed(np.concatenate([_in_view(image, *view) for view in VIEWS]))
    chosen = [face for votes, face in faces if votes >= LEAST_VOTES] or [face for _, face in faces[:1]]
    scale = item.size[0] / image.width if item.size else 1
    boxes = (np.array([x - side / 2, y - side / 2, side, side]) * scale for x, y, side in chosen)
    return sorted(tuple(box.round(1).tolist()) for box in boxes), not faces or faces[0][0] >= LEAST_VOTES


@cache
def _cascade() -> Any:
    from skimage.data import lbp_frontal_face_cascade_filename
    from skimage.feature import Cascade

    return Cascade(lbp_frontal_face_cascade_filename())


def _in_view(image: Image, degrees: float, mirrored: bool) -> NDArray[np.float64]:
    """(F, 3) the centre and side of each face that one view shows, in the image's own pixels."""
    from PIL.Image import Resampling

    view = np.asarray(image.rotate(degrees, Resampling.BILINEAR))
    least = max(round(max(image.size) * SMALLEST), 24)
    found = _cascade().detect_multi_scale(view[:, ::-1] if mirrored else view, 1.15, 1, (least, least), view.shape)
    windows = np.array([(face["c"], face["r"], face["width"]) for face in found], dtype=np.float64).reshape(-1, 3)
    middle, cos, sin = np.array(image.size) / 2, np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    offsets = (windows[:, :2] + CENTRE * windows[:, 2:] - middle) * (-1 if mirrored else 1, 1)
    return np.column_stack([offsets @ np.array([[cos, sin], [-sin, cos]]) + middle, SPAN * windows[:, 2]])


def _agreed(found: NDArray[np.float64]) -> list[tuple[int, NDArray[np.float64]]]:
    """Groups of like detections with their votes, best first. A weaker one inside a face is a part of that face."""
    faces = []
    while len(found):
        sides = found[:, 2]
        gaps = np.linalg.norm(found[:, None, :2] - found[:, :2], axis=-1)
        alike = (gaps < 0.3 * sides[:, None]) & (np.abs(np.log(sides / sides[:, None])) < 0.45)
        best = np.lexsort([sides, alike.sum(1)])[-1]
        group: NDArray[np.float64] = found[alike[best]]
        faces.append((len(group), np.median(group, 0)))
        found = found[gaps[best] >= 0.6 * np.maximum(sides, sides[best])]
    return faces
