"""The sections of `register`: the variation over the mean form, and each scan's fit."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from facekit.errors import InputError
from facekit.io.media.meshes import Mesh, read_mesh
from facekit.io.runs.result import Result
from facekit.io.runs.surfaces import FITS, MEAN, ramp
from facekit.labels import Item
from facekit.report.camera import Camera
from facekit.report.outlook import overall_view, up_axis
from facekit.report.shading import shade
from facekit.report.tables import Section, table_of
from facekit.report.wording import counted, data_url, length_unit, number

SIDE, WORST_SHOWN = 560, 4
BAR = 20, SIDE - 20, SIDE - 40, 10  # left, top, width and height of the colours' key


def surface_sections(result: Result, draft: Path | None) -> list[Section]:
    """With pictures of the meshes in `draft` or in the run folder; with no pictures if it is None."""
    if (fits := result.tables.get(FITS)) is None:
        return []
    statistics, unit = result.summary.get("statistics", {}), length_unit(result.labels)
    items = {item.id: item for item in result.labels.items}

    def mesh_of(name: str) -> Mesh | None:
        try:
            return read_mesh((draft if (draft / name).exists() else result.folder) / name) if draft else None
        except InputError:
            return None  # The person has removed it.

    median, top, views = statistics.get("median_variation"), statistics.get("red_variation"), {}
    if mean := mesh_of(MEAN):
        for caption, turn in (("The mean form", 0.0), ("The same, turned", 1.0)):
            picture = _picture(mean, items.get(statistics.get("template"), Item("")), turn)
            views[caption] = _url(_with_key(picture, f"{number(top)}{unit} or more"))
    scans = counted(statistics.get("scans_in_mean", 0), "scan")
    typical = f"A point of the surface typically varies by {number(median)}{unit} between scans. " if median else ""
    variation = Section(
        "Variation over the surface",
        "",
        f"{typical}The colour is each vertex's standard deviation in {scans}, with pose and size removed. "
        "Grey means that fewer than two scans show it. mean.ply holds the values.",
        views,
    )
    worst = {
        row.item: _url(_picture(mesh, items.get(row.item, Item("")), 0))
        for row in fits.head(WORST_SHOWN).itertuples()
        if (mesh := mesh_of(row.mesh))
    }
    frame = fits.assign(
        shown=100.0 * fits["shown"], folded=100.0 * fits["folded"], mirrored=fits["mirrored"].map({1: "yes", 0: "no"})
    )
    header = {"item": "Scan", "mirrored": "Mirror image", "misfit": f"Misfit ({unit.strip()})", "shown": "Shown (%)"}
    header |= {"landmark_gap": f"Landmark gap ({unit.strip()})", "folded": "Folded (%)"}
    text = (
        "Scans that are left out of the mean come first, then the others by their misfit for their size. The misfit "
        "is the mean distance that the smooth map leaves to the scan, before the vertices are put on it."
    )
    text += " In the pictures of the first, orange marks what the scan does not show." * bool(worst)
    return [variation, Section("Fit of each scan, worst first", "", text, worst, [table_of("", frame, header)])]


def _picture(mesh: Mesh, item: Item, turn: float) -> Image.Image:
    """From the front, turned by an angle about the vertical."""
    right, down, out = overall_view(mesh, up_axis(item, mesh.vertices))
    axes = np.stack([np.cos(turn) * right - np.sin(turn) * out, down, np.cos(turn) * out + np.sin(turn) * right])
    seen = mesh.vertices @ axes.T
    centre = (seen.min(0) + seen.max(0)) / 2 @ axes
    return Image.fromarray(shade(mesh, Camera(centre, axes, 1.2 * np.ptp(seen, axis=0).max(), SIDE)).pixels)


def _with_key(picture: Image.Image, top_value: str) -> Image.Image:
    left, top, width, height = BAR
    picture.paste(Image.fromarray(ramp(np.tile(np.linspace(0, 1, width), (height, 1)))), (left, top))
    draw = ImageDraw.Draw(picture)
    draw.text((left, top - 4), "0", "white", anchor="ls", font_size=14)
    draw.text((left + width, top - 4), top_value, "white", anchor="rs", font_size=14)
    return picture


def _url(picture: Image.Image) -> str:
    picture.save(buffer := io.BytesIO(), "JPEG", quality=88)
    return data_url("image/jpeg", buffer.getvalue())
