"""Scans as pytorch3d's `Meshes` and `Pointclouds`, in both directions. Only the way out imports pytorch3d."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from facekit.downstream.sets import Labels, as_labels
from facekit.errors import InputError
from facekit.io.export.file_names import file_names
from facekit.io.label_formats.table import write_table
from facekit.io.media.meshes import Mesh, read_mesh
from facekit.io.runs.output import generating
from facekit.labels import Item, LabelSet, Scheme


@dataclass(frozen=True)
class Scans:
    """A batch of scans that a job takes in place of a path. Bare `Meshes` or `Pointclouds` will do for a target.

    Attributes:
        surfaces: `Meshes` or `Pointclouds` of N scans.
        landmarks: (N, L, 3) with NaN for a missing point.
        names: Of the L landmarks; by default 1 to L.
        ids: Of the N scans; by default 0 to N - 1.
        subjects: For each scan, who or what it shows.
    """

    surfaces: Any
    landmarks: Tensor | None = None
    names: Sequence[str] | None = None
    ids: Sequence[str] | None = None
    subjects: Sequence[str] | None = None

    def save(self, parent: Path) -> Path:
        """Write the scans and their table into a folder of `parent` that is named after their content.

        Returns:
            The path to give to a job.
        """
        import trimesh

        meshed, total = hasattr(self.surfaces, "faces_list"), len(self.surfaces)
        points = self.surfaces.verts_list() if meshed else self.surfaces.points_list()
        faces = [_array(part) for part in self.surfaces.faces_list()] if meshed else [None] * total
        landmarks = np.empty((total, 0, 3)) if self.landmarks is None else _array(self.landmarks).astype(np.float64)
        ids = file_names(self.ids or [f"{row:0{len(str(total - 1))}}" for row in range(total)])
        subjects = self.subjects or [""] * total
        if landmarks.ndim != 3 or landmarks.shape[::2] != (total, 3) or not total == len(ids) == len(subjects):
            raise InputError(f"{total} scans need as many ids and subjects, and landmarks of shape ({total}, L, 3).")
        scheme = Scheme(tuple(self.names or (str(column + 1) for column in range(landmarks.shape[1]))))
        labels = LabelSet.build(scheme, [Item(n, subject=s) for n, s in zip(ids, subjects, strict=True)], landmarks)
        digest = hashlib.sha256(repr((scheme, labels.items)).encode() + landmarks.tobytes())
        for part in (*map(_array, points), *(part for part in faces if part is not None)):
            digest.update(part.tobytes())
        folder = parent / digest.hexdigest()[:12]
        with generating(folder) as draft:
            (draft / "scans").mkdir()
            for name, vertices, triangles in zip(ids, map(_array, points), faces, strict=True):
                trimesh.Trimesh(vertices, triangles, process=False).export(draft / "scans" / f"{name}.ply")
            if len(scheme):
                write_table(labels, draft / "labels.csv")
        return folder / ("labels.csv" if len(scheme) else "scans")


def to_meshes(labels: Labels) -> Any:
    """The scans of a set or a result as `Meshes`, in the order of its items."""
    meshes = _meshes(labels)
    points = [torch.from_numpy(mesh.vertices).float() for mesh in meshes]
    return _structures().Meshes(points, [torch.from_numpy(mesh.faces) for mesh in meshes])


def to_pointclouds(labels: Labels) -> Any:
    """The vertices of a set's scans as `Pointclouds`."""
    return _structures().Pointclouds([torch.from_numpy(mesh.vertices).float() for mesh in _meshes(labels)])


def to_landmark_clouds(labels: Labels) -> Any:
    """A set's landmarks as `Pointclouds` of L points each, NaN where missing, with the features (radius90, status)."""
    labels = _on_scans(labels)
    features = torch.from_numpy(np.stack([labels.radius90, labels.status], -1)).float()
    return _structures().Pointclouds(torch.from_numpy(labels.points).float(), features=features)


def _on_scans(labels: Labels) -> LabelSet:
    if (labels := as_labels(labels)).dimension != 3:
        raise InputError(f"{labels.title} holds labels on photos, and pytorch3d's structures are for scans.")
    return labels


def _meshes(labels: Labels) -> list[Mesh]:
    return [read_mesh(item.media or item.id) for item in _on_scans(labels).items]


def _array(values: Any) -> np.ndarray:
    return torch.as_tensor(values).detach().cpu().numpy()


def _structures() -> Any:
    try:
        from pytorch3d import structures
    except ImportError:
        raise InputError(
            "This needs pytorch3d. Run `conda install -c conda-forge pytorch3d`, or build it from its source."
        ) from None
    return structures
