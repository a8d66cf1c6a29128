"""The worst items as pictures."""

import io
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from facekit.errors import InputError
from facekit.io.media.meshes import read_mesh
from facekit.io.media.photos import read_photo
from facekit.io.runs.result import Result
from facekit.labels import Item, Status
from facekit.report.camera import Camera, framing, viewing_axes
from facekit.report.charts import data_url
from facekit.report.doubt import doubt, item_sizes, proposals
from facekit.report.shading import BACKDROP, shade
from facekit.report.wording import counted, item_name, landmark_name, number, own_unit

SIDE = 440
MOST_PICTURES = {2: 12, 3: 8}
MOST_MEDIA_BYTES = 60_000_000
MOST_MARKED = 12


@dataclass(frozen=True)
class Mark:
    """A doubtful point, in the picture's pixels. Either position may be None."""

    landmark: str
    old: list[float] | None
    new: list[float] | None
    radius: float


@dataclass(frozen=True)
class Card:
    """One item.

    Attributes:
        picture: A data URL, or empty where only the points can be drawn.
        dots: The points that are not marked.
    """

    name: str
    media: str
    finding: str
    detail: str
    picture: str
    dots: list[list[float]]
    marks: list[Mark]


def worst_items(result: Result) -> list[tuple[int, int]]:
    """The row and the most doubtful column of the worst items, among them flagged ones and each kind of fault."""
    labels, most = result.labels, MOST_PICTURES[result.labels.dimension]
    scores = np.nan_to_num(doubt(labels, result.ranking, item_sizes(labels.points)), nan=-np.inf, neginf=-np.inf)
    order = np.argsort(-scores.max(1, initial=-np.inf), kind="stable")
    order = order[np.isfinite(scores[order]).any(1)].tolist()
    flagged = {flag["item"] for flag in result.summary.get("flagged", [])}
    columns = scores.argmax(1) if order else []
    kinds = {}
    if result.ranking is not None:
        kinds = {result.ranking.reason[row, columns[row]]: row for row in reversed(order)}
        kinds.pop("ok", None)
    extra = [row for row in order if labels.items[row].id in flagged][: most // 4] + list(kinds.values())[: most // 4]
    chosen = set(list(dict.fromkeys(extra + order[:most]))[:most])
    return [(row, int(columns[row])) for row in order if row in chosen]


def cards(result: Result, draw: bool) -> list[Card]:
    """With `draw` False, the cards hold neither media nor points."""
    flags = {flag["item"]: flag["reason"] for flag in result.summary.get("flagged", [])}
    labels, suspects, made, bytes_read = result.labels, result.ranking, [], 0
    wrong = None if suspects is None else suspects.wrong
    for row, column in worst_items(result):
        item, old = labels.items[row], result.old_points[row]
        proposed = proposals(labels, suspects, row)
        new = np.where(np.isfinite(proposed), proposed, labels.points[row])
        moved, unit = float(np.linalg.norm(new[column] - old[column])), own_unit(labels.dimension)
        radii = np.where(np.isfinite(proposed[:, 0]), np.nan, labels.radius90[row])
        if suspects is None or wrong is None:
            reason, faults = "least certain point", []
            marked = np.argsort(-np.nan_to_num(radii))[:3].tolist()
        else:
            reason = suspects.reason[row, column] if wrong[row, column] else "highest score, no fault found"
            faults = np.flatnonzero(wrong[row] & (labels.status[row] < Status.REVIEWED)).tolist()
            marked = sorted(faults, key=lambda other: -suspects.score[row, other])
        details = [
            f"{'Suggested move' if np.isfinite(proposed[column, 0]) else 'Moved'} {number(moved)}{unit}." * (moved > 0),
            f"Within {number(radii[column])}{unit}, nine times in ten." * bool(radii[column] > 0),
            f"{counted(len(faults) - 1, 'other point')} in doubt." * (len(faults) > 1),
            f"Flagged: {flags[item.id]}" if item.id in flags else "",
        ]
        picture, dots, marks = "", [], []
        if draw:
            picture, camera, covered = _picture(item, new, old, column, bytes_read < MOST_MEDIA_BYTES)
            bytes_read += item.media.stat().st_size if picture and item.media else 0
            before, after = ([_pixel(camera, point) for point in points] for points in (old, new))
            marked = list(dict.fromkeys([column, *marked]))[:MOST_MARKED]
            reach = np.nan_to_num(radii * camera.side / camera.span, posinf=0).round(1)
            marks = [
                Mark(labels.scheme.names[i], before[i] if before[i] != after[i] else None, after[i], reach[i])
                for i in marked
            ]
            dots = [point for i, point in enumerate(after) if point and i not in marked and not covered[i]]
        media = item.media.name if item.media and item.media.stem != item.id else ""
        finding = f"{landmark_name(labels.scheme.names[column])}: {reason}"
        made.append(Card(item_name(item), media, finding, " ".join(filter(None, details)), picture, dots, marks))
    return made


def _picture(
    item: Item, new: NDArray[np.float64], old: NDArray[np.float64], column: int, read: bool
) -> tuple[str, Camera, NDArray[np.bool_]]:
    """The item's media around its points, the camera that shows them, and which new points the surface covers."""
    points, spot = np.concatenate([new, old]), new[column]
    centre, span = framing(points)
    picture, covered = None, np.zeros(len(new), dtype=bool)
    axes = np.eye(2) if len(spot) == 2 else viewing_axes(points[np.isfinite(points[:, 0])], spot, span)
    try:
        if read and item.media and len(spot) == 2:
            photo = Image.fromarray(read_photo(item))
            shrink = int(np.clip(span // SIDE, 1, min(photo.size)))
            corners = (np.concatenate([centre - span / 2, centre + span / 2]) + 0.5) / shrink
            picture = photo.reduce(shrink).transform(
                (SIDE, SIDE), Image.Transform.EXTENT, corners.tolist(), Image.Resampling.BICUBIC, fillcolor=BACKDROP
            )
        elif read and item.media:
            mesh = read_mesh(item.media)
            axes = viewing_axes(mesh.vertices, spot, span / 4)
            shaded = shade(mesh, camera := Camera(centre, axes, span, SIDE))
            picture, covered = Image.fromarray(shaded.pixels), shaded.hides(camera.project(new))
    except InputError:
        pass  # The summary lists media that cannot be read; the card shows the points alone.
    url = ""
    if picture:
        picture.save(jpeg := io.BytesIO(), "JPEG", quality=85)
        url = data_url("image/jpeg", jpeg.getvalue())
    return url, Camera(centre, axes, span, SIDE), covered


def _pixel(camera: Camera, point: NDArray[np.float64]) -> list[float] | None:
    return camera.project(point)[:2].round(1).tolist() if np.isfinite(point).all() else None
