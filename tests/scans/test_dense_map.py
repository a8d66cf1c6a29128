"""A template on bent, cut and mirrored copies of itself, where every vertex's true place is known."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from trimesh.creation import icosphere

from facekit.io.media.meshes import Mesh
from facekit.ops.triangles import triangle_normals
from facekit.scans.dense.field import ROUGH, SMOOTH, Field, covariance
from facekit.scans.dense.fitting import fit_map
from facekit.scans.dense.mean_form import mean_form
from facekit.scans.dense.projection import Projector, untangled
from facekit.scans.dense.template import DenseTemplate, Guides, Rig, with_normals
from facekit.scans.surface import Surface
from facekit.synthetic.scans import Face, oval_grid

FACE = Face.draw(np.random.default_rng(0))


def face_mesh(seed, pitch=2.5):
    plane, faces = oval_grid(pitch, np.random.default_rng(seed))
    return Mesh(FACE.surface(plane), faces)


def bent(points):
    return points + 3 * np.sin(points[:, [1, 2, 0]] / 45 + 1) + 0.04 * points * (1, -1, 0)


def guides_on(surface, points, deviation=0.5):
    return Guides(surface.local(points), torch.full((len(points),), deviation))


class Template:
    def __init__(self, mesh, landmarks):
        self.mesh, surface = mesh, Surface.from_mesh(mesh)
        self.rig = Rig(
            DenseTemplate.of(surface, guides_on(surface, landmarks), torch.zeros(len(landmarks), dtype=bool))
        )
        self.vertices = with_normals(surface.local(mesh.vertices), surface)

    def onto(self, mesh, landmarks, deviation=0.5):
        surface = Surface.from_mesh(mesh)
        found = fit_map(self.rig, surface, guides_on(surface, landmarks, deviation))
        smooth = found.carry(self.vertices, self.rig.stencil(self.vertices)(found.changes))
        landed, shown = Projector(surface, float(found.motion.scale))(smooth)
        return surface.world(untangled(smooth[:, :3], landed[:, :3], torch.from_numpy(self.mesh.faces))), shown.numpy()


@pytest.fixture(scope="module")
def template():
    return Template(face_mesh(1), FACE.landmarks())


@pytest.fixture(scope="module")
def target():
    mesh = face_mesh(2)
    return Mesh(bent(mesh.vertices), mesh.faces)


@pytest.fixture(scope="module")
def plain(template, target):
    return template.onto(target, bent(FACE.landmarks()))


def distances(points, others):
    return np.linalg.norm(points - others, axis=-1)


def test_the_field_is_kriging_in_coordinates():
    rng = np.random.default_rng(0)
    sites, queries, moves = (torch.from_numpy(rng.normal(size=(count, 3))) for count in (30, 7, 30))
    directions, noise = torch.nn.functional.normalize(moves.flip(0), dim=1), torch.linspace(1e-4, 1e-2, 30).double()
    field = Field.fit(covariance(sites, sites), directions, moves, noise)

    def blocks(first, second):
        r = (first[:, None] - second).norm(dim=-1)
        return torch.kron(ROUGH**2 * (-r).exp() + SMOOTH**2 * (1 + r / 3) * (-r / 3).exp(), torch.eye(3))

    seen = torch.block_diag(*directions)
    gain = blocks(queries, sites) @ seen.T @ (seen @ blocks(sites, sites) @ seen.T + noise.diag()).inverse()
    posterior = blocks(queries, queries) - gain @ seen @ blocks(sites, queries)
    kernel = covariance(queries, sites)
    torch.testing.assert_close(kernel @ field.weights, (gain @ seen @ moves.flatten()).view(7, 3))
    torch.testing.assert_close(field.variance(kernel), posterior.diagonal().view(7, 3).sum(1))


def test_a_bent_face_is_mapped_with_no_fold(template, plain):
    (found, shown), truth, faces = plain, bent(template.mesh.vertices), template.mesh.faces
    assert distances(found, truth).mean() < 0.7 < distances(template.mesh.vertices, truth).mean() / 4
    assert shown.mean() > 0.93
    now, true = (triangle_normals(torch.from_numpy(points[faces])) for points in (found, truth))
    assert ((now * true).sum(1) > 0).all()


@settings(max_examples=4)
@given(st.integers(0, 99), st.sampled_from([1e-3, 1, 40]), st.booleans())
def test_pose_units_hand_and_winding_change_little(template, target, plain, seed, scale, mirrored):
    turn = Rotation.random(rng=seed).as_matrix() * (-1 if mirrored else 1, 1, 1)

    def moved(points):
        return scale * (points @ turn + 5000)

    faces = np.random.default_rng(seed).permuted(target.faces, axis=1)
    found, _ = template.onto(Mesh(moved(target.vertices), faces), moved(bent(FACE.landmarks())), 0.5 * scale)
    assert distances(found, moved(plain[0])).mean() < 0.1 * scale


def test_a_hole_and_a_crop_are_marked_and_bridged(template, target):
    def depth(points):
        """How far into the missing parts."""
        return np.maximum(14 - np.hypot(points[:, 0] - 38, points[:, 1] - 2), -50 - points[:, 1])

    landmarks, truth = bent(FACE.landmarks()), bent(template.mesh.vertices)
    landmarks[depth(landmarks) > 0] = np.nan
    found, shown = template.onto(
        Mesh(target.vertices, target.faces[(depth(target.vertices)[target.faces] < 0).all(1)]), landmarks
    )
    assert not shown[depth(truth) > 3].any() and shown[depth(truth) < -4].mean() > 0.93
    assert distances(found, truth)[shown].mean() < 0.8 and distances(found, truth)[~shown].mean() < 2


def test_a_cloud_is_mapped_like_its_mesh(template, target, plain):
    found, shown = template.onto(Mesh(target.vertices, target.faces[:0]), bent(FACE.landmarks()))
    assert distances(found, plain[0]).mean() < 0.4 and shown.mean() > 0.9


def test_an_uncertain_landmark_pulls_less(template, target, plain):
    landmarks = bent(FACE.landmarks())
    landmarks[0, 1] += 8
    pulls = [distances(template.onto(target, landmarks, deviation)[0], plain[0]).max() for deviation in (0.1, 10.0)]
    assert pulls[1] < pulls[0] / 2


def test_labels_on_one_spot_give_a_finite_map(template, target):
    assert np.isfinite(template.onto(target, np.zeros((11, 3)))[0]).all()


def test_the_walls_of_a_thin_bone_keep_their_sides():
    ball = icosphere(4)

    def plate(thickness, bend):
        points = ball.vertices * (60, 40, thickness)
        return points + (0, 0, bend) * np.sin(points[:, :1] / 25)

    rim = np.r_[ball.vertices[:, :2].argmax(0), ball.vertices[:, :2].argmin(0), ball.vertices[:, 2].argmax()]
    own, other = plate(1, 4), plate(1.5, 7)
    found, shown = Template(Mesh(own, ball.faces), own[rim]).onto(Mesh(other, ball.faces), other[rim])
    heights, flat = found[:, 2] - 7 * np.sin(found[:, 0] / 25), np.abs(ball.vertices[:, 2]) > 0.3
    assert shown.mean() > 0.99 and (np.sign(heights) == np.sign(ball.vertices[:, 2]))[flat].all()


def test_the_mean_form_ignores_pose_and_hand_and_counts_only_what_is_shown():
    rng = np.random.default_rng(0)
    shape = rng.normal(size=(2000, 3))
    shapes = shape + rng.normal(0, 0.01, (12, 2000, 3))
    shown = np.ones((12, 2000), bool)
    shown[1:, 0], shown[0, 1], shapes[0, 1] = False, False, 1
    turns = Rotation.random(12, rng=0).as_matrix() * np.resize([1, -1], 12)[:, None, None]
    meshes = torch.from_numpy(shapes @ turns * np.resize([1, 3], 12)[:, None, None] + 9)
    mean, variation = mean_form(torch.from_numpy(shape), lambda: zip(meshes, torch.from_numpy(shown), strict=True))
    np.testing.assert_allclose(
        (mean - mean[2:].mean(0))[2:], 2 * (shapes.mean(0)[2:] - shapes[:, 2:].mean((0, 1))), atol=0.01
    )
    np.testing.assert_allclose(variation[2:], 2 * np.sqrt(shapes.var(0, ddof=1).sum(1))[2:], rtol=0.05)
    assert variation[0].isnan() and variation[1] < 0.06
