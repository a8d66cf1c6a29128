"""Photos and scans in a form that a browser draws. Only decoded content leaves, never a file as it is."""

import io
import re
import threading
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from facekit.errors import InputError
from facekit.io.media.meshes import Mesh, for_trimesh, read_mesh
from facekit.io.media.photos import read_photo
from facekit.labels import Item

TEXTURE_MARKS = {".obj": rb"mtllib", ".glb": rb'"images"', ".ply": rb"(?i)TextureFile"}
MOST_SAMPLES = 20_000
MOST_FACES_CHECKED = 300_000
_LOADING = threading.Lock()


@dataclass(frozen=True)
class Media:
    """What the page needs of one photo or scan.

    Attributes:
        content: A JPEG or a GLB file; empty if `problem` says why there is none.
        outline: (P, D) a photo's corners, or a sample of a scan's vertices.
        facts: For a scan, the origin that was subtracted for float32's sake, its extent, and whether its
            winding allows smooth shading; for a cloud, also what `_cloud` gives.
    """

    content: bytes = b""
    type: str = ""
    outline: NDArray[np.float64] | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    problem: str = ""


def load_media(item: Item, dimension: int) -> Media:
    """The page and the browser ask for one scan at the same time. Taking turns reads it once, and bounds the memory."""
    with _LOADING:
        return _load(item, dimension)


@lru_cache(maxsize=6)
def _load(item: Item, dimension: int) -> Media:
    if item.media is None:
        return Media(problem=f"This item has no {'photo' if dimension == 2 else 'scan'}.")
    try:
        return _photo(item) if dimension == 2 else _scan(item.media)
    except InputError as error:
        return Media(problem=str(error))


def _photo(item: Item) -> Media:
    photo = Image.fromarray(read_photo(item))
    photo.save(content := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    return Media(content.getvalue(), "image/jpeg", np.array([(0, 0), photo.size], dtype=float))


def _scan(path: Path) -> Media:
    import trimesh

    mesh = read_mesh(path)
    origin, sample = mesh.vertices.mean(0), mesh.vertices[:: len(mesh.vertices) // MOST_SAMPLES + 1].copy()
    parts = _textured_parts(path)
    facts: dict[str, Any] = {"spacing": 0}
    for part in parts:
        part.apply_translation(-origin)
    if not parts and len(mesh.faces):
        parts = [trimesh.Trimesh(mesh.vertices - origin, mesh.faces, vertex_colors=mesh.colours, process=False)]
    elif not parts:
        cloud, facts = _cloud(mesh, origin)
        parts = [cloud]
    # Where the winding is consistent, no edge is run through twice in one direction.
    faces = mesh.faces[:MOST_FACES_CHECKED]
    edges = np.sort((faces * len(mesh.vertices) + np.roll(faces, 1, axis=1)).ravel())
    extent = float(np.linalg.norm([np.ptp(axis) for axis in mesh.vertices.T]))
    facts |= {
        "origin": origin.tolist(),
        "extent": extent,
        "smooth": bool((np.diff(edges) == 0).sum() <= len(edges) / 200),
    }
    content = trimesh.exchange.gltf.export_glb(trimesh.Scene(parts), include_normals=False)
    return Media(content, "model/gltf-binary", sample, facts)


def _textured_parts(path: Path) -> list[Any]:
    """The file's meshes with their seams and images; none if it has no texture. `read_mesh` keeps neither."""
    import trimesh

    with path.open("rb") as file:
        if not re.search(TEXTURE_MARKS.get(path.suffix.lower(), b"(?!)"), file.read(2**20)):
            return []
    beside = trimesh.resolvers.FilePathResolver(str(path))
    try:
        parts: list[Any] = trimesh.load_scene(for_trimesh(path), path.suffix[1:].lower(), beside, process=False).dump()
    except OSError, ValueError, KeyError, IndexError:
        return []  # The surface itself was read, and is shown bare.
    materials = [
        getattr(part.visual, "material", None) for part in parts if getattr(part.visual, "uv", None) is not None
    ]
    images = [getattr(material, "baseColorTexture", None) or getattr(material, "image", None) for material in materials]
    # trimesh stands in a 2 x 2 image for one that it cannot find.
    textured = any(image is not None and image.size != (2, 2) for image in images)
    return parts if textured and all(np.isfinite(part.vertices).all() for part in parts) else []


def _cloud(mesh: Mesh, origin: NDArray[np.float64]) -> tuple[Any, dict[str, Any]]:
    """A cloud without colours carries its normals in their place, so that the page can light it."""
    import trimesh
    from scipy.spatial import KDTree

    points, colours = mesh.vertices, mesh.colours
    gaps = KDTree(points).query(points[:: len(points) // 1000 + 1], [min(len(points), 4)])[0]
    if colours is None:
        from facekit.scans.surface import Surface  # This imports torch, which nothing else here waits for.

        surface = Surface.from_mesh(mesh)
        points, colours = surface.world(surface.points), (127.5 * (surface.normals.numpy() + 1)).astype(np.uint8)
    return trimesh.PointCloud(points - origin, colours), {
        "spacing": float(np.median(gaps)),
        "lit": mesh.colours is None,
    }
