import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial.transform import Rotation

from facekit.errors import InputError
from facekit.io.media.meshes import read_mesh
from facekit.scans.orientation import agree
from facekit.scans.surface import Surface


def wound(faces, share):
    return np.where(np.random.default_rng(0).random((len(faces), 1)) < share, faces[:, ::-1], faces)


def triangles(faces):
    """With their winding, but without their order or first corner."""
    return sorted(min((a, b, c), (b, c, a), (c, a, b)) for a, b, c in faces.tolist())


@pytest.mark.parametrize("reversed_share", [0, 0.5, 1, None])
def test_a_torus_faces_outward_whatever_its_winding(reversed_share):
    torus = trimesh.creation.torus(3, 1, major_sections=90, minor_sections=30)
    faces = None if reversed_share is None else wound(torus.faces, reversed_share)
    surface = Surface.from_arrays(torus.vertices + 1500, faces)
    assert (surface.normals.numpy() * torus.vertex_normals).sum(1).min() > 0.98
    assert float(surface.areas.sum()) == pytest.approx(torus.area, rel=0.15 if faces is None else 1e-5)
    assert faces is None or triangles(surface.faces) == triangles(torus.faces)
    np.testing.assert_allclose(surface.world(surface.points), torus.vertices + 1500, atol=1e-6, rtol=0)


def test_a_loose_piece_far_behind_faces_the_same_way():
    ball = trimesh.creation.icosphere(3)
    cap = ball.faces[ball.triangles_center[:, 2] > 0.4]
    vertices = np.r_[ball.vertices, ball.vertices * (1.5, 1.5, 0.05) - (0, 3, 2)]
    surface = Surface.from_arrays(vertices, np.r_[cap[:, ::-1], cap + len(ball.vertices)])
    assert len(surface) == 2 * len(np.unique(cap))
    assert surface.normals[:, 2].min() > 0


@pytest.mark.parametrize("name", ["pelvis/scans/z001.ply", "teeth/scans/B03.ply", "real_faces/scans/template_male.ply"])
def test_real_scans_are_oriented_as_published(data, name):
    mesh = read_mesh(data / "scans3d" / name)
    surface = Surface.from_arrays(mesh.vertices, wound(mesh.faces, 0.5))
    assert triangles(surface.faces) == triangles(mesh.faces)
    assert ((Surface.from_arrays(mesh.vertices).normals * surface.normals).sum(1) > 0).float().mean() > 0.97


def test_one_wrong_edge_does_not_turn_a_region_over():
    first, second = np.triu_indices(30, 1)
    truth = np.where(np.arange(30) % 3, 1, -1)
    votes = truth[first] * truth[second] * np.random.default_rng(0).uniform(0.5, 0.9, len(first))
    votes[5] = -np.sign(votes[5]) * 0.6
    signs, part = agree(31, first, second, votes)
    assert abs(signs[:30] @ truth) == 30
    assert len(set(part)) == 2


def test_size_and_thinning_ignore_the_pose_and_keep_both_sides_of_a_sheet():
    ball = trimesh.creation.icosphere(4)
    vertices = ball.vertices * (3, 2, 0.05) + (0, 0, 0.3) * ball.vertices[:, :1] ** 2
    one, other = (
        Surface.from_arrays(v, ball.faces) for v in (vertices, Rotation.random(random_state=0).apply(vertices))
    )
    thin = one.thinned(0.5)
    assert one.size == pytest.approx(other.size)
    assert len(thin) == pytest.approx(len(other.thinned(0.5)), rel=0.03)
    torch.testing.assert_close(thin.areas.sum(), one.areas.sum())
    assert (thin.normals[:, 2].abs() > 0.9).float().mean() > 0.9
    assert min(thin.areas[side * thin.normals[:, 2] > 0.5].sum() for side in (1, -1)) > 0.45 * thin.areas.sum()


@pytest.mark.parametrize("vertices", [np.eye(3), np.zeros((50, 3)), np.arange(50.0)[:, None] * (1, 2, 3)])
def test_too_little_surface_is_refused(vertices):
    with pytest.raises(InputError, match=r"a\.ply: fewer than"):
        Surface.from_arrays(vertices, name="a.ply")
