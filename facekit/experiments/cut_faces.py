"""Face scans with a part cut away, to see what a locator does about landmarks that are not there."""

from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
from trimesh import Trimesh

from facekit.io.media.meshes import read_mesh
from facekit.labels import LabelSet

LOST = {"chin": ("pg",), "eye": ("ex_r", "en_r")}
CHIN_MARGIN, EYE_RADIUS = 15.0, 24.0


def cut_faces(truth: LabelSet, part: str, folder: Path) -> LabelSet:
    """Write upright scans in millimetres without all that lies below 15 mm over the chin, or within 24 mm of an eye."""
    folder.mkdir(parents=True, exist_ok=True)
    items = []
    for item, points in zip(truth.items, truth.points, strict=True):
        mesh = read_mesh(cast(Path, item.media))
        centre = points[[truth.scheme.index[name] for name in LOST[part]]].mean(0)
        offsets = mesh.vertices - centre
        gone = offsets[:, 1] < CHIN_MARGIN if part == "chin" else np.linalg.norm(offsets, axis=1) < EYE_RADIUS
        items.append(replace(item, media=folder / f"{item.id}_{part}.ply"))
        Trimesh(mesh.vertices, mesh.faces[~gone[mesh.faces].any(1)], process=False).export(items[-1].media)
    return replace(truth, items=tuple(items))
