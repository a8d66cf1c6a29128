"""The surfaces that `register` writes. Each has its marks twice: as a number, and as a colour for any viewer."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from facekit.io.media.meshes import Mesh
from facekit.io.media.ply import write_ply

MESHES, MEAN, FITS = "meshes", "mean.ply", "fits"
SURFACE_FILES = MESHES, MEAN, f"{FITS}.csv"
SHOWN, NOT_SHOWN, UNMEASURED = (214, 205, 192), (255, 140, 40), (150, 150, 150)
RAMP = np.array([(60, 70, 190), (50, 150, 200), (90, 200, 150), (245, 225, 90), (225, 60, 50)])
TOP = 0.98  # the quantile of the variation at which the ramp ends


def ramp(shares: NDArray) -> NDArray[np.uint8]:
    """(..., 3) colours from blue at 0 to red at 1, and grey for NaN."""
    colours = np.stack([np.interp(shares, np.linspace(0, 1, len(RAMP)), channel) for channel in RAMP.T], -1)
    return np.where(np.isnan(colours), UNMEASURED, colours).astype(np.uint8)


def write_mapped(path: Path, mesh: Mesh, shown: NDArray[np.bool_], space: str) -> None:
    path.parent.mkdir(exist_ok=True)
    colours = np.array([NOT_SHOWN, SHOWN], np.uint8)[shown.astype(int)]
    write_ply(path, replace(mesh, colours=colours), {"shown": shown.astype(np.uint8)}, space)


def write_mean(folder: Path, mesh: Mesh, variation: NDArray, space: str) -> dict[str, float]:
    """Returns the median of the variation (V,), and the value at the top of its colours."""
    measured = variation[np.isfinite(variation)]
    median, top = np.quantile(measured, [0.5, TOP]).tolist() if len(measured) else [np.nan] * 2
    coloured = replace(mesh, colours=ramp(variation / (top or 1)))
    write_ply(folder / MEAN, coloured, {"variation": variation.astype(np.float32)}, space)
    return {"median_variation": median, "red_variation": top}
