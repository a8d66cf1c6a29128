"""Surfaces and point clouds as arrays."""

import gzip
import io
import re
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facekit.errors import InputError
from facekit.io.media.glb import check_glb
from facekit.io.media.obj import with_absolute_indices

VTK_SUFFIXES = (".vtk", ".vtp", ".wrl", ".vrml")
MESH_SUFFIXES = (".ply", ".obj", ".stl", ".off", ".glb", ".abs", ".abs.gz", *VTK_SUFFIXES)
MOST_VERTICES = 20_000_000
MOST_BYTES = 2**31
LARGEST = 1e12  # No measured coordinate is larger, in any unit. Programs write such values for "none".
_HEAD = 4096
_NO_DEPTH = -999_999
Parts = list[tuple[NDArray, ArrayLike, NDArray[np.uint8] | None]]


@dataclass(frozen=True, eq=False)
class Mesh:
    """A welded surface with finite vertices.

    Attributes:
        vertices: (V, 3).
        faces: (F, 3) indices into `vertices`; empty for a point cloud.
        colours: (V, 3) RGB, or None.
    """

    vertices: NDArray[np.float64]
    faces: NDArray[np.int64]
    colours: NDArray[np.uint8] | None = None


def weld(vertices: ArrayLike, faces: ArrayLike = (), colours: NDArray[np.uint8] | None = None) -> Mesh:
    """Merge equal vertices, and drop those that are not finite with the faces that use them. Order is kept."""
    points = np.asarray(vertices, dtype=np.float64).reshape(-1, 3)
    triangles = np.asarray(faces, dtype=np.int64).reshape(-1, 3)
    first = _first_copies(points)
    kept = first == np.arange(len(points))
    if not kept.all():
        triangles = np.where(first < 0, -1, kept.cumsum()[first] - 1)[triangles]
        points, colours = points[kept], None if colours is None else colours[kept]
    a, b, c = triangles.T
    whole = (a != b) & (b != c) & (c != a) & ((a | b | c) >= 0)
    return Mesh(points, triangles if whole.all() else triangles[whole], colours)


def _first_copies(points: NDArray[np.float64]) -> NDArray[np.intp]:
    """(V,) the first vertex that equals each one, or -1 where it is not finite or absurdly large.

    Equal vertices have equal sums, and one number sorts much faster than three.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        sums = points[:, 0] / np.pi + points[:, 1] / np.e**2 + points[:, 2] / np.sqrt(7)
    first = np.where(np.abs(sums) < LARGEST, np.arange(len(points)), -1)
    order = np.argsort(sums)
    tied = np.flatnonzero(sums[order[1:]] == sums[order[:-1]])
    alike = np.zeros(len(points), dtype=bool)
    alike[order[tied]] = alike[order[tied + 1]] = True
    rows = np.flatnonzero(alike & (first >= 0))
    rows = rows[np.lexsort(points[rows].T)]
    starts = np.ones(len(rows), dtype=bool)
    starts[1:] = (points[rows[1:]] != points[rows[:-1]]).any(1)
    first[rows] = rows[starts][starts.cumsum() - 1]
    return first


def read_mesh(path: Path | str) -> Mesh:
    """Read a surface or a point cloud. Raises `InputError` for a file that cannot be read."""
    path = Path(path)
    name = path.name.lower()
    if not path.is_file():
        raise InputError(f"{path}: not found. If the scans lie elsewhere, give --media.")
    try:
        if not name.endswith(MESH_SUFFIXES):
            raise InputError(f"is not a scan of a known kind ({', '.join(MESH_SUFFIXES)}).")
        if not 0 < (size := path.stat().st_size) <= MOST_BYTES:
            raise InputError(f"is over the limit of {MOST_BYTES:,} bytes. Decimate it." if size else "is empty.")
        read = _read_vtk if name.endswith(VTK_SUFFIXES) else _read_abs if ".abs" in name[-7:] else _read_trimesh
        mesh = _joined(read(path))
        if not len(mesh.vertices):
            raise InputError("holds no vertices. It may be cut short, or not of the kind that its name says.")
        return mesh
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except MemoryError:
        raise
    except Exception as error:  # The parsers raise whatever their first wrong step raises.
        raise InputError(f"{path}: is damaged, cut short or not of the kind that its name says ({error}).") from error


def mesh_space(path: Path) -> str:
    """`RAS` or `LPS` where Slicer has tagged the file, else "". A VTP has the tag in a field array."""
    head = _head(path) if path.is_file() else b""
    if path.suffix.lower() == ".vtp" and b'Name="SPACE"' in head:
        try:
            head = f"SPACE={next(iter(_pyvista().read(path).field_data.get('SPACE', [])), '')}".encode()
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    tag = re.search(rb"SPACE=(RAS|LPS)", head)
    return tag[1].decode() if tag else ""


def for_trimesh(path: Path) -> io.BytesIO:
    """A file as trimesh reads it rightly. It misreads a byte order mark, and stops at a foreign byte."""
    data, suffix = path.read_bytes(), path.suffix.lower()
    if suffix == ".glb":
        check_glb(data)
        return io.BytesIO(data)
    binary = b""
    if suffix == ".stl" and len(data) == 84 + 50 * int.from_bytes(data[80:84], "little"):
        data, binary = b"", data
    elif suffix == ".ply" and (header := re.match(rb"(?s).{0,4096}?format binary.*?end_header[ \r]*\n", data)):
        data, binary = header[0], data[header.end() :]
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "ignore").read()
    return io.BytesIO((with_absolute_indices(text) if suffix == ".obj" else text).encode() + binary)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD)


def _check_size(vertices: int) -> None:
    if vertices > MOST_VERTICES:
        raise InputError(f"has {vertices:,} vertices, over the limit of {MOST_VERTICES:,}. Decimate it.")


def _joined(parts: Parts) -> Mesh:
    vertices, faces, colours, total = [], [], [], 0
    for points, corners, shades in parts:
        triangles = np.asarray(corners, dtype=np.int64).reshape(-1, 3)
        if len(triangles) and not 0 <= triangles.min() <= triangles.max() < len(points):
            raise InputError("has faces that use vertices which it does not hold.")
        vertices.append(points)
        faces.append(triangles + total if total else triangles)
        colours += [] if shades is None or len(shades) != len(points) else [shades]
        total += len(points)
    coloured = parts and len(colours) == len(parts)
    mesh = weld(_stacked(vertices), _stacked(faces), _stacked(colours) if coloured else None)
    _check_size(len(mesh.vertices))
    return mesh


def _stacked(arrays: list[NDArray]) -> NDArray:
    """Nearly every file has one part, which need not be copied."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays or [np.empty((0, 3))])


def _read_trimesh(path: Path) -> Parts:
    import trimesh

    head, kind = _head(path), path.suffix.lower()[1:]
    patterns = {"ply": rb"element vertex (\d+)(?:.*?element face (\d+))?", "off": rb"OFF\s+(\d+)\s+(\d+)"}
    stated = re.search(patterns[kind], head, re.DOTALL) if kind in patterns else None
    counts = [int(value or 0) for value in stated.groups()] if stated else [0, 0]
    _check_size(counts[0])
    if sum(counts) > path.stat().st_size:
        raise InputError(f"is too short for its {counts[0]:,} vertices and {counts[1]:,} faces.")
    try:
        scene = trimesh.load_scene(
            for_trimesh(path), kind, process=False, maintain_order=True, skip_materials=True, fix_texture=False
        )
    except ValueError as error:
        if "unexpected length" not in str(error):
            raise
        raise InputError(
            "is not as long as its header says. Either it is cut short, or it is a binary PLY that mixes triangles "
            "with other polygons or has bytes after its data: then triangulate it and save it again."
        ) from error
    parts: Parts = []
    for node in scene.graph.nodes_geometry:
        pose, name = scene.graph[node]
        part = scene.geometry[name]
        if isinstance(part, trimesh.Trimesh | trimesh.PointCloud):
            paint = getattr(part.visual, "vertex_colors", ()) if getattr(part.visual, "kind", "") == "vertex" else ()
            colours = np.asarray(paint)[:, :3] if np.ndim(paint) == 2 else None
            points = np.asarray(part.vertices)
            points = points if np.array_equal(pose, np.eye(4)) else points @ pose[:3, :3].T + pose[:3, 3]
            parts.append((points, getattr(part, "faces", ()), colours))
    # trimesh's objects refer to themselves, so their arrays would wait for the garbage collector, which counts objects.
    for holder in (*scene.geometry.values(), scene):
        vars(holder).clear()
    if sum(len(part[0]) for part in parts) < counts[0] or sum(np.size(part[1]) for part in parts) < 3 * counts[1]:
        raise InputError(f"is cut short: its header announces {counts[0]:,} vertices and {counts[1]:,} faces.")
    return parts


def _read_abs(path: Path) -> Parts:
    """A range image of FRGC. Neighbouring valid pixels make the faces."""
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        rows, columns = (int(file.readline(_HEAD).split()[0]) for _ in range(2))
        _check_size(rows * columns)
        file.readline(_HEAD)
        values = np.array(file.read(4 * 32 * rows * columns).split(), dtype=np.float64)
    if len(values) != 4 * rows * columns:
        raise InputError(f"holds {len(values):,} values, where {rows} x {columns} pixels need {4 * rows * columns:,}.")
    flags, points = values[: rows * columns], values[rows * columns :].reshape(3, -1).T.copy()
    points[(flags == 0) | (points == _NO_DEPTH).any(1)] = np.nan
    corner = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    return [(points, corner + np.array([0, columns, 1, 1, columns, columns + 1]), None)]


def _pyvista() -> ModuleType:
    try:
        import pyvista
    except ImportError:
        raise InputError('needs the `vtk` extra. Run `pip install "pyvista>=0.44"`, or save the scan as PLY.') from None
    return pyvista


def _read_vtk(path: Path) -> Parts:
    pyvista = _pyvista()
    if path.suffix.lower() in (".wrl", ".vrml"):
        from vtkmodules.vtkIOImport import vtkVRMLImporter

        importer = vtkVRMLImporter()
        importer.SetFileName(str(path))
        importer.Update()
        found = []
        for actor in importer.GetRenderer().GetActors():
            actor.GetMapper().Update()
            pose = pyvista.array_from_vtkmatrix(actor.GetMatrix())
            found.append(pyvista.wrap(actor.GetMapper().GetInput()).transform(pose, inplace=False))
    else:
        found = [pyvista.read(path)]
    surfaces = [part if isinstance(part, pyvista.PolyData) else part.extract_surface() for part in found]
    triangles = [part.triangulate() if part.GetNumberOfPolys() + part.n_strips else part for part in surfaces]
    return [(np.asarray(part.points), part.regular_faces if part.faces.size else (), None) for part in triangles]
