from dataclasses import dataclass, replace

import numpy as np
import pytest
import trimesh
from lightning.pytorch.loggers import TensorBoardLogger
from scipy.spatial.transform import Rotation
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from facekit.errors import InputError
from facekit.experiments.cut_faces import LOST, cut_faces
from facekit.io.formats import read_labels
from facekit.io.media.meshes import read_mesh
from facekit.jobs.methods import locator_class
from facekit.labels import Scheme
from facekit.locator.checkpoint import load_locator, save_locator
from facekit.locator.runtime import Runtime
from facekit.options.srilf import SrilfSettings
from facekit.scans.srilf.described import DESCRIPTORS, ScanStore
from facekit.scans.srilf_locator import SvrLocator, TemplateLocator
from facekit.synthetic import make_scans

STORE = ScanStore()
SETTINGS = SrilfSettings(size=43.0)


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    """Labels to learn from, and the truth of other people."""
    truth, labels = make_scans(
        tmp_path_factory.mktemp("faces"), subjects=16, replicates=1, noise=1.0, slips=0, pitch=2.5
    )
    return labels.select(np.arange(12)), truth.select(np.arange(12, 16))


@pytest.fixture(scope="module", params=[TemplateLocator, SvrLocator])
def locator(request, faces, tmp_path_factory):
    logger = TensorBoardLogger(tmp_path_factory.mktemp("board"))
    learnt = request.param(SETTINGS, store=STORE)
    learnt.learn([faces[0]], Runtime(logger=logger))
    logger.finalize("success")
    learnt.board_folder = logger.log_dir
    return learnt


def locate(locator, truth, known=None):
    estimate = locator.locate(truth.keep(np.zeros_like(truth.placed) if known is None else known), Runtime())
    return estimate, np.linalg.norm(estimate.points - truth.points, axis=-1)


def rewritten(labels, folder, move, faces=lambda faces: faces, rows=None):
    items, points = list(labels.items), labels.points.copy()
    for row in range(len(labels)) if rows is None else rows:
        mesh, path = read_mesh(items[row].media), folder / f"{items[row].id}.ply"
        kept = faces(mesh.faces)
        vertices = move(mesh.vertices)
        (trimesh.PointCloud(vertices) if kept is None else trimesh.Trimesh(vertices, kept, process=False)).export(path)
        items[row], points[row] = replace(items[row], media=path), move(points[row])
    return replace(labels, items=tuple(items), points=points)


def test_new_faces_get_their_landmarks(locator, faces):
    estimate, errors = locate(locator, faces[1])
    assert errors.mean() < 3.1
    assert (errors <= estimate.radius90).mean() > 0.75
    assert np.median(estimate.radius90) < 7
    assert estimate.statistics["combinations"] > 11
    assert not estimate.flags


@pytest.mark.parametrize("count", [1, 2, 5, 11])
def test_known_points_stay(locator, faces, count):
    known = np.tile(np.arange(11) < count, (4, 1))
    _, errors = locate(locator, faces[1], known)
    assert not errors[known].any()
    assert errors.mean() < 3.1


@pytest.mark.parametrize("part", LOST)
def test_a_part_that_is_cut_away_is_inferred_with_a_wide_radius(locator, faces, part, tmp_path):
    estimate, errors = locate(locator, cut_faces(faces[1].select([0, 1]), part, tmp_path))
    lost = np.isin(estimate.scheme.names, LOST[part])
    assert errors.max() < 15
    assert (estimate.radius90[:, lost].min(1) > 1.3 * np.median(estimate.radius90[:, ~lost], axis=1)).all()


@pytest.mark.parametrize(
    ("unit", "faces_of", "within"),
    [(1e-3, lambda f: f[:, ::-1], 0.3), (1e3, lambda f: f, 0.3), (1 / 25.4, lambda f: f, 2), (1, lambda f: None, 2)],
)
def test_units_pose_and_winding_change_little(locator, faces, unit, faces_of, within, tmp_path):
    def move(points):
        return (Rotation.random(random_state=0).apply(points) + 1500) * unit

    one = faces[1].select([0])
    before, after = (locate(locator, scans)[0] for scans in (one, rewritten(one, tmp_path, move, faces_of)))
    assert np.linalg.norm(move(before.points[0]) - after.points[0], axis=-1).mean() < within * unit


def test_a_checkpoint_gives_the_same_points(locator, faces, tmp_path):
    save_locator(locator, tmp_path / "model.ckpt")
    loaded, one = load_locator(tmp_path / "model.ckpt", locator_class), faces[1].select([0])
    for field in ("points", "radius90"):
        np.testing.assert_array_equal(*(getattr(locate(model, one)[0], field) for model in (locator, loaded)))


@pytest.mark.parametrize("mesh", [trimesh.creation.icosphere(4, radius=55), trimesh.creation.box()])
def test_another_object_is_flagged(locator, faces, mesh, tmp_path):
    mesh.export(tmp_path / "ball.ply")
    one = faces[1].select([0])
    estimate, _ = locate(locator, replace(one, items=(replace(one.items[0], media=tmp_path / "ball.ply"),)))
    assert 0 in estimate.flags
    assert not (estimate.radius90 < 20).any()


def test_tensorboard_shows_templates_scores_and_losses(locator):
    tags = EventAccumulator(locator.board_folder).Reload().Tags()
    assert "templates/given_labels" in tags["images"]
    assert ("templates/after_lscu" in tags["images"]) == (locator.method == "template")
    assert ("svr/dual_loss" in tags["scalars"]) == (locator.method == "svr")
    assert "scores/prn_COLOR" in tags["tensors"]


@pytest.mark.parametrize("kind", [TemplateLocator, SvrLocator])
def test_one_source_scan_works_with_wide_radii(kind, faces):
    locator = kind(SETTINGS, store=STORE)
    locator.learn([faces[0].select([0])], Runtime())
    estimate, errors = locate(locator, faces[1].select([0, 1]))
    assert np.median(errors) < 6 < estimate.radius90.min()


def test_sources_with_other_schemes_and_gaps_give_their_union(faces):
    names = faces[0].scheme.names
    first = faces[0].select(np.arange(6)).in_scheme(Scheme(names[:8]))
    second = faces[0].select(np.arange(6, 12)).in_scheme(Scheme(names[:2:-1]))
    locator = TemplateLocator(SETTINGS, store=STORE)
    locator.learn([first, second], Runtime())
    assert locate(locator, faces[1].in_scheme(locator.scheme))[1].mean() < 4
    with pytest.raises(InputError, match="no shape model can place"):
        locator.learn([first, second.in_scheme(Scheme(names[8:]))], Runtime())
    with pytest.raises(InputError, match="needs 3 to"):
        locator.learn([first.in_scheme(Scheme(names[:2]))], Runtime())


@pytest.mark.parametrize("mirrored_sources", [(), (1, 4, 6)])
def test_left_and_right_teeth(data, mirrored_sources, tmp_path):
    teeth = read_labels(data / "scans3d" / "teeth" / "labels.csv").select(np.arange(12))
    teeth = rewritten(teeth, tmp_path, np.negative, rows=[*mirrored_sources, 10, 11])
    locator = TemplateLocator(SrilfSettings(size=0.3), store=STORE)
    locator.learn([teeth.select(np.arange(8))], Runtime())
    assert locator.metadata["hands"] == ("both" if mirrored_sources else "either")
    assert locate(locator, teeth.select(np.arange(8, 12)))[1].mean(1).max() < 0.06


@dataclass(frozen=True)
class Heights:
    bins: int

    def __call__(self, surface, index):
        near = surface.neighbours.k_nearest(surface.points[index], 20 * self.bins)[1][:, :: self.bins]
        return ((surface.points[near] - surface.points[index, None]) * surface.normals[index, None]).sum(-1)


def test_a_descriptor_takes_one_line_and_travels_with_the_model(faces, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="Choose from spin"):
        TemplateLocator(SrilfSettings(descriptor="heights"))
    monkeypatch.setitem(DESCRIPTORS, "heights", Heights)
    learnt = TemplateLocator(replace(SETTINGS, descriptor="heights", bins=2))
    learnt.learn([faces[0].select(range(3))], Runtime(), calibrate=False)
    save_locator(learnt, tmp_path / "model.ckpt")
    again, target = load_locator(tmp_path / "model.ckpt", locator_class), faces[1].select([0])
    assert again.templates.shape == (11, 20)
    np.testing.assert_array_equal(locate(again, target)[0].points, locate(learnt, target)[0].points)
