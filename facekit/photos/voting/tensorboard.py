"""What TensorBoard shows of exemplar voting."""

from collections.abc import Mapping, Sequence

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from facekit.io.media.photos import read_photo
from facekit.labels import Item
from facekit.photos.voting.alignment import FACE
from facekit.photos.voting.integration import Integration
from facekit.photos.voting.matching import CHECK_EVERY
from facekit.photos.voting.search import CELL, LOGGED_EXEMPLARS, SIDE
from facekit.photos.voting.word_grid import CROP_SPAN, View, aligned_crops, read_views

LOGGED_MAPS = 6


def log_convergence(writer: SummaryWriter, history: Tensor) -> None:
    """The mean duality gap of one batch of eq. 2, against the solver's steps."""
    for check, gap in enumerate(history.tolist(), 1):
        writer.add_scalar("voting/matching gap", gap, check * CHECK_EVERY)


def log_face(
    writer: SummaryWriter,
    item: Item,
    block: Integration,
    row: int,
    stages: Mapping[str, Tensor],
    views: Sequence[Sequence[View] | None],
) -> None:
    """One target's points (L, 2) after each stage, some of its voting maps, and its exemplars, at step `row`.

    Args:
        views: Each source's exemplars. A loaded model has none, and shows their shapes alone.
    """
    detections, known = block.detections, block.known[row]
    crop = aligned_crops([torch.from_numpy(read_photo(item))], detections.poses[row, None], round(FACE))[0]

    figure, grid = _subplots(1, len(stages), 3)
    for axes, (name, points) in zip(grid[0], stages.items(), strict=True):
        draw_face(axes, crop, points, known)
        axes.set_title(name)
    writer.add_figure("voting/stages", figure, row)

    figure, grid = _subplots(1, LOGGED_MAPS, 2.2)
    for axes, landmark in zip(
        grid[0], torch.linspace(0, detections.maps.shape[1] - 1, LOGGED_MAPS).long(), strict=True
    ):
        heat = detections.maps[row, landmark] / detections.maps[row, landmark].max()
        left, top = ((block.search.corners[landmark] - 0.5) * CELL).tolist()
        draw_face(axes, crop.mean(0, keepdim=True), known[:0])
        extent = left, left + SIDE * CELL, top + SIDE * CELL, top
        axes.imshow(heat.numpy(), cmap="inferno", alpha=heat.sqrt().numpy(), extent=extent)
    writer.add_figure("voting/maps", figure, row)

    figure, grid = _subplots(len(views), LOGGED_EXEMPLARS, 1.6)
    for line, source, own, best in zip(grid, block.search.sources, views, detections.retrieved[row], strict=True):
        for axes, face in zip(line, best, strict=True):
            photo = aligned_crops(*read_views([own[face]]), round(FACE))[0] if own else torch.zeros(1, 1, 1)
            draw_face(axes, photo, source.shapes[face], size=2)
    writer.add_figure("voting/exemplars", figure, row)


def draw_face(axes: Axes, crop: Tensor, points: Tensor, known: Tensor | None = None, size: float = 7) -> None:
    """A aligned crop (C, S, S) with points (L, 2) in green and known points in red, both in the frame."""
    half = CROP_SPAN / 2
    axes.imshow(crop.expand(3, -1, -1).permute(1, 2, 0).clamp(0, 1).numpy(), extent=(-half, half, half, -half))
    axes.scatter(points[:, 0].numpy(), points[:, 1].numpy(), s=size, c="lime", linewidths=0)
    if known is not None:
        axes.scatter(known[:, 0].numpy(), known[:, 1].numpy(), s=size * 1.5, c="red", linewidths=0)
    axes.set(xlim=(-half, half), ylim=(half, -half), xticks=[], yticks=[])


def _subplots(rows: int, columns: int, inches: float) -> tuple[Figure, list[list[Axes]]]:
    figure = Figure(figsize=(columns * inches, rows * inches + 0.3))
    margins = {
        "left": 0,
        "right": 1,
        "bottom": 0,
        "top": 1 - 0.3 / figure.get_figheight(),
        "wspace": 0.02,
        "hspace": 0.02,
    }
    return figure, figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins).tolist()
