"""Normals of meshes that are no clean manifolds, against the solids that they bound."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import generate_binary_structure, label
from trimesh import Trimesh
from trimesh.creation import icosphere, revolve
from trimesh.util import concatenate

from facekit.io.media.meshes import weld
from facekit.scans.orientation import mesh_normals
from facekit.scans.surface import Surface


def resaved(faces, rng):
    """The same triangles in another order, each from any corner and wound either way, and some of them twice."""
    return rng.permuted(rng.permutation(np.r_[faces, faces[rng.random(len(faces)) < 0.1]]), axis=1)


def voxel_surface(solid):
    """The walls of a binary volume, wound outward. Voxels that touch along an edge give it four faces."""
    solid, quads = np.pad(solid, 1).astype(int), []
    for axis in range(3):
        normal, u, v = np.roll(np.eye(3), -axis, 0)
        for step in (-1, 1):
            corners = np.argwhere(np.diff(solid, axis=axis) == step)[:, None] + normal + [0 * u, u, u + v, v]
            quads.append(corners[:, ::-step])
    corners = np.concatenate(quads)[:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3)
    return weld(corners, np.arange(len(corners)))


def signed_volume(points, faces):
    return np.linalg.det(points[faces]).sum() / 6


def ball(radius, centre=0, subdivisions=2):
    return icosphere(subdivisions, radius).apply_translation(np.broadcast_to(centre, 3))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10_000))
def test_a_porous_solid_faces_out_of_its_material(seed):
    """It has pinched edges everywhere, and cavities. Any wall that faced inward would change the volume."""
    rng = np.random.default_rng(seed)
    pieces = label(rng.random((7, 7, 7)) < rng.uniform(0.4, 0.95), generate_binary_structure(3, 2))[0]
    solid = pieces == np.bincount(pieces[pieces > 0]).argmax()
    mesh = voxel_surface(solid)
    faces = mesh_normals(mesh.vertices, resaved(mesh.faces, rng))[2]
    assert signed_volume(mesh.vertices, faces) == pytest.approx(solid.sum())


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10_000))
def test_any_heap_of_triangles_gives_one_surface_to_the_last_bit(seed):
    """Random triangles among the vertices of a shell and a loose piece add fins, walls and one-sided strips."""
    rng = np.random.default_rng(seed)
    mesh = concatenate([ball(3), ball(2.5), ball(1, 5, 1)])
    points = mesh.vertices + rng.normal(0, 0.05, mesh.vertices.shape)
    extra = np.c_[mesh.edges[rng.integers(len(mesh.edges), size=60)], rng.integers(len(points), size=60)]
    faces = weld(points, np.r_[mesh.faces[rng.random(len(mesh.faces)) < 0.97], extra]).faces
    one, other = (Surface.from_arrays(points, resaved(faces, rng)) for _ in range(2))
    for name in ("points", "normals", "areas", "faces"):
        assert torch.equal(getattr(one, name), getattr(other, name))


def test_walls_within_walls_take_turns_and_a_piece_in_a_hollow_is_no_cavity():
    cup = ball(4, (20, 0, 0), 3)
    cup.vertices[:, 2] = 0.9 * np.abs(cup.vertices[:, 2]) + 0.1 * cup.vertices[:, 2]
    pieces = [ball(3), ball(2.9), ball(1), cup, ball(0.5, (20, 0, 0.9))]
    mesh = concatenate(pieces)
    faces = mesh_normals(mesh.vertices, resaved(mesh.faces, np.random.default_rng(0)))[2]
    expected = sum(sign * abs(piece.volume) for sign, piece in zip((1, -1, 1, 1, 1), pieces, strict=True))
    assert signed_volume(mesh.vertices, faces) == pytest.approx(expected)


def test_a_wall_across_a_ball_turns_neither_half_over():
    angles = np.linspace(0, np.pi, 13)
    sphere = revolve(np.c_[np.sin(angles), -np.cos(angles)], sections=16)
    rim = sphere.edges_unique[(np.abs(sphere.vertices[sphere.edges_unique, 2]) < 1e-9).all(1)]
    wall = np.c_[rim, np.full(len(rim), len(sphere.vertices))]
    mesh = Trimesh(np.r_[sphere.vertices, [[0, 0, 0]]], np.r_[sphere.faces, wall], process=False)
    normals = mesh_normals(mesh.vertices, resaved(mesh.faces, np.random.default_rng(0)))[0]
    assert len(rim) > 12 and np.vecdot(normals, mesh.vertices)[:-1].min() > 0
