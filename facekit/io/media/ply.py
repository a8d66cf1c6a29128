"""Write a surface as a binary PLY."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from facekit.io.media.meshes import Mesh

TYPES = {"uint8": "uchar", "float32": "float", "float64": "double"}
FAR_OUT = 100  # times its own extent from the origin, a surface needs double precision


def write_ply(path: Path, mesh: Mesh, properties: Mapping[str, NDArray], space: str = "") -> None:
    """Keep the order of vertices and faces. trimesh's writer knows neither doubles nor Slicer's tag.

    Args:
        properties: (V,) more columns of the vertices.
        space: As `mesh_space` gives it.
    """
    far = np.abs(mesh.vertices).max() > FAR_OUT * np.ptp(mesh.vertices, axis=0).max()
    columns = dict(zip("xyz", mesh.vertices.T.astype(np.float64 if far else np.float32), strict=True))
    if mesh.colours is not None:
        columns |= dict(zip(("red", "green", "blue"), mesh.colours.T, strict=True))
    columns |= properties
    vertices = np.rec.fromarrays([*columns.values()], [(n, c.dtype.newbyteorder("<")) for n, c in columns.items()])
    faces = np.rec.fromarrays([np.full(len(mesh.faces), 3), *mesh.faces.T], formats="u1,<i4,<i4,<i4")
    header = ["ply", "format binary_little_endian 1.0", *[f"comment SPACE={space}"] * bool(space)]
    header += [f"element vertex {len(vertices)}", *(f"property {TYPES[c.dtype.name]} {n}" for n, c in columns.items())]
    header += [f"element face {len(faces)}", "property list uchar int vertex_indices", "end_header\n"]
    path.write_bytes("\n".join(header).encode() + vertices.tobytes() + faces.tobytes())
