"""`register`, and the semilandmarks of `transfer`, as whole jobs."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

import facekit
from facekit.cli.main import main
from facekit.io.label_formats.table import write_table
from facekit.io.media.meshes import mesh_space, read_mesh
from facekit.io.run_folder import read_result
from facekit.labels import LabelSet, Scheme, Status
from facekit.review.products import write_products
from facekit.synthetic import make_scans, write_photos
from tests.tiny_jobs import CONSENSUS

QUIET = CONSENSUS | {"progress": False}
CURVE, PATCH = [f"c{n}" for n in range(7)], [f"p{n}" for n in range(36)]


def on_surface(media, points):
    mesh = trimesh.load(media, process=False)
    near = KDTree(mesh.triangles_center).query(points, 12)[1]
    feet = trimesh.triangles.closest_point(mesh.triangles[near.ravel()], points.repeat(12, 0)).reshape(-1, 12, 3)
    return feet[np.arange(len(points)), np.linalg.norm(feet - points[:, None], axis=-1).argmin(1)]


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    """Four faces. The first also has a curve from ex_l to ch_l, and a patch on the other cheek."""
    folder = tmp_path_factory.mktemp("faces")
    labels = make_scans(folder / "scans", 4, 1, pitch=3.0)[0]
    at = dict(zip(labels.scheme.names, labels.points[0], strict=True))
    grid = np.stack(np.meshgrid(*[np.linspace(0.15, 0.7, 6)] * 2), -1).reshape(-1, 2)
    patch = at["ac_r"] + grid @ np.stack([at["ex_r"] - at["ac_r"], at["ch_r"] - at["ac_r"]])
    more = np.full((4, 43, 3), np.nan)
    more[0] = on_surface(labels.items[0].media, np.r_[np.linspace(at["ex_l"], at["ch_l"], 9)[1:-1], patch]).round(3)
    scheme = Scheme((*labels.scheme.names, *CURVE, *PATCH))
    (folder / "scheme.yaml").write_text(
        f"names: {[*scheme.names]}\ncurves: [{{points: {['ex_l', *CURVE, 'ch_l']}}}]\nsurface: {PATCH}\n"
    )
    return replace(LabelSet.build(scheme, labels.items, np.concatenate([labels.points, more], 1)), origin=folder)


def written(labels, name):
    write_table(labels, labels.origin / name)
    return labels.origin / name


def columns(labels, names):
    return labels.points[:, [labels.scheme.index[name] for name in names]]


def assert_spaced_as_on_the_template(found, truth):
    steps, own = (
        np.linalg.norm(np.diff(columns(one, ["ex_l", *CURVE, "ch_l"]), axis=1), axis=-1) for one in (found, truth)
    )
    np.testing.assert_allclose(steps / steps.sum(1, keepdims=True) / (own[0] / own[0].sum()), 1, atol=0.03)
    gaps, near = KDTree(columns(truth, PATCH)[0]).query(columns(truth, PATCH)[0], [2, 3, 4])
    ratios = np.linalg.norm(columns(found, PATCH)[:, :, None] - columns(found, PATCH)[:, near], axis=-1) / gaps
    assert ratios.min() > 0.6 and ratios.max() < 1.6
    for item, points in zip(found.items, columns(found, CURVE + PATCH), strict=True):
        np.testing.assert_allclose(on_surface(item.media, points), points, atol=0.02)


@pytest.fixture(scope="module")
def registered(truth, tmp_path_factory):
    """With one label missing and one slipped."""
    points = truth.points.copy()
    points[1, 0], points[2, truth.scheme.index["prn"]] = np.nan, points[2, truth.scheme.index["ac_l"]]
    given = replace(LabelSet.build(truth.scheme, truth.items, points), origin=truth.origin)
    out, scheme = tmp_path_factory.mktemp("registered"), truth.origin / "scheme.yaml"
    return given, facekit.register(written(given, "given.csv"), out, scheme=scheme, semilandmarks=20, **QUIET)


def test_meshes_have_the_templates_topology_and_put_its_landmarks_on_the_true_ones(registered, truth):
    _, result = registered
    assert result.summary["statistics"]["template"] == "s00_00" and not result.summary["flagged"]
    template = trimesh.load(truth.items[0].media, process=False)
    vertices = KDTree(template.vertices).query(truth.points[0, :11])[1]
    slack = np.linalg.norm(template.vertices[vertices] - truth.points[0, :11], axis=1)
    for item, points in zip(truth.items, truth.points, strict=True):
        mesh = trimesh.load(result.folder / f"meshes/{item.id}.ply", process=False)
        np.testing.assert_array_equal(mesh.faces, template.faces)
        assert (np.linalg.norm(mesh.vertices[vertices] - points[:11], axis=1) < slack + 2.5).all()
        shown = mesh.metadata["_ply_raw"]["vertex"]["data"]["shown"] == 1
        assert shown.mean() > 0.8 and (shown.all() == (item.id == "s00_00"))
        assert np.linalg.norm(on_surface(item.media, mesh.vertices[shown]) - mesh.vertices[shown], axis=1).mean() < 0.05
    mean = trimesh.load(result.folder / "mean.ply", process=False)
    assert 0.5 < np.linalg.norm(mean.vertices - template.vertices, axis=1).mean() < 5


def test_given_labels_stay_and_the_others_are_estimates(registered, truth):
    given, result = registered
    labels = read_result(result.folder).labels
    assert labels.scheme.names == (*given.scheme.names, *(f"semi_{n}" for n in range(1, 21)))
    own = labels.in_scheme(given.scheme)
    np.testing.assert_array_equal(own.points[given.placed], given.points[given.placed])
    assert (own.status == np.where(given.placed, Status.GIVEN, Status.ESTIMATED)).all()
    assert labels.placed.all() and (labels.radius90[~labels.known] > 0).all()
    assert ("semi_1", "semi_2") in labels.scheme.mirror and "semi_20" in labels.scheme.surface_sliding
    assert "1 of the labels" in result.summary["warnings"][0]
    assert_spaced_as_on_the_template(labels, truth)


def test_the_report_has_the_fits_worst_first_also_after_a_review(registered, tmp_path):
    result = read_result(registered[1].folder)
    fits, page = result.tables["fits"], (result.folder / "report.html").read_text()
    assert fits["item"].iloc[-1] == "s00_00" and fits["misfit"].iloc[0] > 100 * fits["misfit"].iloc[-1]
    assert page.count('<img src="data:image/jpeg') == 6 and "Variation over the surface" in page
    write_products(result, tmp_path)
    assert (tmp_path / "report.html").read_text().count('<img src="data:image/jpeg') == 6
    write_products(replace(result, summary={**result.summary, "settings": {"anonymous": True}}), tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "Fit of each scan" in page and "s00" not in page and "image/jpeg" not in page


def test_scans_with_no_labels_are_mapped_and_another_object_is_flagged(truth, tmp_path):
    (scans := tmp_path / "scans").mkdir()
    for item in truth.items[:2]:
        (scans / item.media.name).write_bytes(item.media.read_bytes().replace(b"\ncomment", b"\ncomment SPACE=RAS", 1))
    trimesh.creation.torus(50, 15).export(scans / "ring.ply")
    result = facekit.register(scans, tmp_path / "out", template="s00_00.ply", **QUIET)
    assert [flag["item"] for flag in result.summary["flagged"]] == ["ring"] == [result.tables["fits"]["item"][0]]
    assert not result.labels.scheme.names and result.summary["statistics"]["scans_in_mean"] == 2
    vertices = KDTree(read_mesh(truth.items[0].media).vertices).query(truth.points[0, :11])[1]
    mapped = tmp_path / "out/meshes/s01_00.ply"
    assert np.linalg.norm(read_mesh(mapped).vertices[vertices] - truth.points[1, :11], axis=1).mean() < 3
    assert mesh_space(mapped) == "RAS"


def test_transfer_keeps_the_spacing_and_its_model_slides_the_same_points(truth, tmp_path):
    (scans := tmp_path / "scans").mkdir()
    for item in truth.items[2:]:
        shutil.copy(item.media, scans)
    source, scheme = written(truth.select([0, 1]), "source.csv"), truth.origin / "scheme.yaml"
    found = facekit.transfer(scans, tmp_path / "out", source=source, scheme=scheme, **QUIET).labels
    assert found.scheme.names == truth.scheme.names
    assert_spaced_as_on_the_template(found, truth)
    slid = facekit.transfer(scans, tmp_path / "slid", model=tmp_path / "out/model.ckpt", slide=True, progress=False)
    moves = np.linalg.norm(slid.labels.points - found.points, axis=-1)
    assert moves[:, :11].max() < 0.01 and 0.05 < moves[:, 11:].mean() < 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("register {fixed} --template nobody", "is no item of"),
        ("register {one}", "Give two or more"),
        ("register {fixed} --semilandmarks 1000000", "from 4 to 5,000"),
        ("register {fixed} --slide", "there are none"),
        ("register {photos}", "register maps scans"),
        ("transfer {photos} --source {photos} --slide", "holds photos"),
        ("transfer {fixed} --model {fixed} --semilandmarks 10", "A model fixes its points"),
    ],
)
def test_bad_input_is_refused_with_nothing_written(truth, tmp_path, capsys, words, message):
    fixed = truth.in_scheme(Scheme(truth.scheme.names[:11]))
    files = {"fixed": written(fixed, "fixed.csv"), "one": written(fixed.select([0]), "one.csv")}
    files |= {"photos": write_photos(tmp_path, 2, 1).source} if "photos" in words else {}
    assert main([*words.format(**files).split(), "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()
