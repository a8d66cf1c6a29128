"""A picture around one point of an item, with the whole item as an inset."""

import io
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from facekit.errors import InputError
from facekit.io.media.meshes import Mesh, read_mesh
from facekit.io.media.photos import read_photo
from facekit.labels import Item
from facekit.report.camera import Camera, Floats, framing
from facekit.report.outlook import facing, up_axis
from facekit.report.shading import BACKDROP, shade
from facekit.report.wording import data_url, landmark_name, shortened

SIDE, INSET = 440, 132
NEAREST = 0.33  # A close-up spans at least this share of the whole item.
WIDEST = 0.7  # One that would span more shows the whole item, and needs no inset.
STEEPEST = 0.6  # The cosine between a move and the line of sight, at which 80% of its length shows.
MOST_OTHERS, MOST_DOTS = 24, 200

Pixel = list[float]


@dataclass(frozen=True)
class Inset:
    """The whole item, in its own pixels. `window` is the close-up's left, top and side."""

    picture: str
    dots: list[Pixel]
    window: list[float]


@dataclass(frozen=True)
class CloseUp:
    """Positions are in the picture's pixels.

    Attributes:
        picture: A data URL, or empty where only the points can be drawn.
        old: Where the point was, or None if it did not move.
        others: The old and the new position of the item's other wrong labels.
        dots: Its remaining points.
    """

    picture: str
    label: str
    old: Pixel | None
    new: Pixel
    radius: float
    others: list[tuple[Pixel, Pixel]]
    dots: list[Pixel]
    inset: Inset | None


def close_up(
    item: Item, name: str, old: Floats, new: Floats, column: int, others: NDArray[np.intp], radius: float, read: bool
) -> CloseUp:
    """Show one column of an item's old and new points (L, D). With `read` False, its photo or scan is not opened."""
    points, ends = np.concatenate([new, old]), np.stack([new[column], old[column]])
    centre, span = framing(points)
    move, radius = np.nan_to_num([np.linalg.norm(ends[1] - ends[0]), radius], posinf=0)
    near = max(NEAREST * span, 2.2 * move, 3 * radius)
    media, axes = _read(item, len(centre)) if read else None, np.eye(2)
    if len(centre) == 3:
        surface = media.vertices if isinstance(media, Mesh) else points[np.isfinite(points[:, 0])]
        axes = _across(facing(surface, new[column], up_axis(item, surface)), ends[1] - ends[0])
    whole = Camera(centre, axes, span, SIDE)
    camera = Camera(np.nanmean(ends, 0), axes, near, SIDE) if near < WIDEST * span else whole
    picture, hidden = _render(media, camera, new)
    before, after = _pixels(camera, old), _pixels(camera, new)
    plain = np.isfinite(new[:, 0]) & ~hidden & ~np.isin(np.arange(len(new)), [column, *others])
    plain &= (np.abs(camera.project(new)[:, :2] - SIDE / 2) < SIDE / 2).all(1)
    inset = None
    if camera is not whole:
        small, side = replace(whole, side=INSET), INSET * near / span
        background = _render(media, small, new)[0]
        dots = [] if background else _pixels(small, _thinned(new[np.isfinite(new[:, 0])]))
        inset = Inset(background, dots, np.round([*(small.project(camera.centre)[:2] - side / 2), side], 1).tolist())
    return CloseUp(
        picture,
        shortened(landmark_name(name), 28),
        before[column] if move else None,
        after[column],
        round(radius * SIDE / camera.span, 1),
        [(before[other], after[other]) for other in _thinned(others[np.isfinite((old + new)[others, 0])], MOST_OTHERS)],
        _pixels(camera, _thinned(new[plain])),
        inset,
    )


def _across(axes: Floats, move: Floats) -> Floats:
    """Turn a camera's axes (3, 3) just so far that a move is not seen end on."""
    right, _, out = axes
    if not abs(out @ move) > STEEPEST * np.linalg.norm(move):
        return axes
    along = _unit(move) * np.sign(out @ move)
    aside = _unit(out - (out @ along) * along + 1e-9 * right)
    out = STEEPEST * along + np.sqrt(1 - STEEPEST**2) * aside
    right = _unit(right - (right @ out) * out)
    return np.stack([right, np.cross(right, out), out])


def _unit(vector: Floats) -> Floats:
    return vector / np.linalg.norm(vector)


def _read(item: Item, dimension: int) -> Image.Image | Mesh | None:
    if item.media is None:
        return None
    try:
        return Image.fromarray(read_photo(item)) if dimension == 2 else read_mesh(item.media)
    except InputError:
        return None  # The summary lists media that cannot be read; the card shows the points alone.


def _render(media: Image.Image | Mesh | None, camera: Camera, points: Floats) -> tuple[str, NDArray[np.bool_]]:
    """The picture's data URL, and which of the points (L, D) a surface hides."""
    hidden = np.zeros(len(points), bool)
    if media is None:
        return "", hidden
    if isinstance(media, Mesh):
        shaded = shade(media, camera)
        picture, hidden = Image.fromarray(shaded.pixels), shaded.hides(camera.project(points))
    else:
        picture = _cropped(media, camera)
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return data_url("image/jpeg", jpeg.getvalue()), hidden


def _cropped(photo: Image.Image, camera: Camera) -> Image.Image:
    shrink = int(np.clip(camera.span // camera.side, 1, min(photo.size)))
    corners = (np.concatenate([camera.centre - camera.span / 2, camera.centre + camera.span / 2]) + 0.5) / shrink
    return photo.reduce(shrink).transform(
        (camera.side,) * 2, Image.Transform.EXTENT, corners.tolist(), Image.Resampling.BICUBIC, fillcolor=BACKDROP
    )


def _thinned(values: NDArray, most: int = MOST_DOTS) -> NDArray:
    return values[:: len(values) // most + 1]


def _pixels(camera: Camera, points: Floats) -> list[Pixel]:
    return camera.project(points)[:, :2].round(1).tolist()
