import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from trimesh.creation import icosphere

from facekit.io.media.meshes import Mesh
from facekit.labels import Curve, Item, LabelSet, Scheme
from facekit.scans.dense.curves import Curves
from facekit.scans.dense.projection import Projector
from facekit.scans.dense.semilandmarks import sliding_points
from facekit.scans.dense.sliding import least_bending, slide
from facekit.scans.dense.spreading import spread_points
from facekit.scans.dense.template import DenseTemplate
from facekit.scans.surface import Surface
from tests.scans.test_dense_map import guides_on

BALL = icosphere(4)


def bending_matrix(reference):
    basis = np.c_[np.ones(len(reference)), reference]
    system = np.block([[-cdist(reference, reference), basis], [basis.T, np.zeros((4, 4))]])
    return np.linalg.inv(system)[:-4, :-4]


def energy(reference, points):
    return np.trace(points.T @ bending_matrix(reference) @ points)


@given(st.integers(0, 1000))
def test_least_bending_is_booksteins_solution(seed):
    rng = np.random.default_rng(seed)
    reference = rng.normal(size=(20, 3))
    points, directions = reference + rng.normal(0, 0.2, (20, 3)), np.linalg.qr(rng.normal(size=(20, 3, 3)))[0]
    held = np.arange(3) < np.r_[[3] * 5, rng.integers(1, 3, 15)][:, None]
    free = np.stack([np.outer(np.eye(20)[row], directions[row, axis]).ravel() for row, axis in np.argwhere(~held)], 1)
    bending = np.kron(bending_matrix(reference), np.eye(3))
    expected = points.ravel() - free @ np.linalg.solve(free.T @ bending @ free, free.T @ bending @ points.ravel())
    found = least_bending(*map(torch.from_numpy, (reference, points, directions, held)))
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-5)


def test_sliding_lowers_the_energy_and_keeps_to_the_surface_and_the_curve():
    rng, names = np.random.default_rng(0), tuple(map(str, range(60)))
    angles = np.linspace(0.2, 1.4, 8)
    reference = np.r_[np.c_[np.cos(angles), np.sin(angles), 0 * angles], rng.normal(size=(52, 3))]
    points = reference + rng.normal(0, 0.03, (60, 3)) * np.where(np.arange(60)[:, None] < 8, (1, 1, 0), 1)
    reference, points = (one / np.linalg.norm(one, axis=1, keepdims=True) for one in (reference, points))
    scheme, index = Scheme(names, curves=(Curve(names[:8], names[1:7]),)), torch.arange(60)
    curves = Curves.of(scheme, index >= 0, index >= 0)
    oriented, project = torch.from_numpy(np.c_[points, points]).float(), Projector(Surface.from_mesh(BALL), 1)
    slid = slide(torch.from_numpy(reference), oriented, index >= 14, curves, project).numpy()
    assert energy(reference, slid) < energy(reference, points) / 2
    np.testing.assert_allclose(np.linalg.norm(slid, axis=1), 1, atol=0.002)
    np.testing.assert_allclose(slid[:8, 2], 0, atol=0.001)
    np.testing.assert_array_equal(slid[[0, *range(7, 14)]], oriented[[0, *range(7, 14)], :3])


@given(st.integers(0, 1000), st.booleans())
def test_a_curve_is_resampled_between_its_anchors(seed, closed):
    rng, names = np.random.default_rng(seed), tuple("abcdefghi")
    points, anchors = rng.normal(size=(9, 6)), [2, 6] if closed else [0, 2, 6, 8]
    scheme = Scheme(names, curves=(Curve(names, tuple(set(names) - {"c"}), closed),))
    curves = Curves.of(scheme, torch.ones(9, dtype=bool), torch.arange(9) != 6)
    shares = curves.shares(torch.from_numpy(rng.normal(size=(9, 3))))
    found, expected = curves.at(torch.from_numpy(points), shares), points.copy()
    for start, stop in zip(anchors, [*anchors[1:], *[anchors[0] + 9] * closed], strict=False):
        rows = np.arange(start, stop + 1) % 9
        lengths = np.r_[0, np.linalg.norm(np.diff(points[rows, :3], axis=0), axis=1).cumsum()]
        for row in rows[1:-1]:
            along = float(shares[curves.landmarks == row]) * lengths[-1]
            expected[row] = [np.interp(along, lengths, column) for column in points[rows].T]
    np.testing.assert_allclose(found, expected, atol=1e-9)


def spread_over(mesh, count, mirror=(-1, -1, -1, -1), landmarks=None):
    surface = Surface.from_mesh(mesh)
    guides = guides_on(surface, mesh.vertices[[0, 3, 5, 8]] if landmarks is None else landmarks)
    template = DenseTemplate.of(surface, guides, torch.zeros(4, dtype=bool))
    oriented, partners = spread_points(surface, template, torch.tensor(mirror), count)
    return surface.world(oriented[:, :3] * surface.size), partners.numpy()


def lumpy(points):
    _, y, z = points.T
    return points * (1 + 0.3 * y * z + 0.25 * np.sin(3 * y + 2 * z) + 0.2 * z**3)[:, None] * (30, 50, 40)


@pytest.mark.parametrize("count", [60, 61])
def test_points_are_spread_in_pairs_over_a_symmetric_surface(count):
    points, partners = spread_over(Mesh(lumpy(BALL.vertices), BALL.faces), count)
    assert len(points) == count and (partners == np.arange(count)).sum() == count % 2
    np.testing.assert_allclose(points[partners] * (-1, 1, 1), points, atol=1.5)
    gaps = KDTree(points).query(points, 2)[0][:, 1]
    assert gaps.min() > 0.4 * np.median(gaps) and gaps.max() < 1.5 * np.median(gaps)


def test_points_are_spread_unpaired_over_the_outside_of_a_hollow_twisted_surface():
    outer = Rotation.from_euler("y", 1.2 * BALL.vertices[:, 1:2]).apply(BALL.vertices * (20, 50, 45))
    points, partners = spread_over(Mesh(np.r_[outer, 0.4 * outer], np.r_[BALL.faces, BALL.faces + len(outer)]), 50)
    assert (partners == -1).all() and KDTree(outer).query(points)[0].max() < 5


def test_an_undeclared_patch_slides_but_not_a_landmark_amid_it():
    rng = np.random.default_rng(0)
    points = np.tile(np.r_[50 * np.eye(3), [[0, 0, 0]], rng.uniform(-5, 5, (120, 3))], (3, 1, 1))
    points[1:, 4:] = np.nan
    labels = LabelSet.build(Scheme(tuple(map(str, range(124)))), [Item(name) for name in "abc"], points)
    assert sliding_points(labels).tolist() == [False] * 4 + [True] * 120
    assert not sliding_points(labels.in_scheme(Scheme(labels.scheme.names[:60]))).any()
