"""Labels beside their photos and scans: pairing, frames, units and placeholders."""

import json

import numpy as np
import pytest

from facekit.errors import InputError
from facekit.io.export.write import export
from facekit.labels import Status
from tests.label_files import bone, fcsv, markups, mrk_json, photo, read, scan, table

MESH, POINTS = bone()
NAMES = list("abcdef")
TURNED = POINTS * (-1, -1, 1)


@pytest.mark.parametrize(("labels", "mesh"), [("RAS", None), ("0", "LPS"), ("LPS", "RAS")])
def test_headers_bring_the_labels_onto_the_scan_and_back(tmp_path, labels, mesh):
    scan(tmp_path / "a.ply", MESH, mesh)
    found = read(fcsv(tmp_path / "a.fcsv", TURNED, NAMES, labels))
    np.testing.assert_array_equal(found.points[0], POINTS)
    export(found, tmp_path / "out", "slicer")
    written = json.loads((tmp_path / "out/a.mrk.json").read_text())["markups"][0]
    assert written["coordinateSystem"] == labels.replace("0", "RAS")
    assert [point["position"] for point in written["controlPoints"]] == TURNED.tolist()


def test_ras_labels_without_scans_keep_their_frame_through_a_table(tmp_path):
    export(read(fcsv(tmp_path / "a.fcsv", POINTS, NAMES, "RAS")), tmp_path / "csv", "csv")
    (tmp_path / "csv/summary.json").unlink()
    export(read(tmp_path / "csv"), tmp_path / "out", "fcsv")
    assert "= RAS" in (tmp_path / "out/a.fcsv").read_text()
    np.testing.assert_array_equal(read(tmp_path / "out").points[0], POINTS)


@pytest.mark.parametrize("scale", [1, 1000])
def test_micrometres_follow_the_scan(tmp_path, scale):
    scan(tmp_path / "a.ply", MESH.copy().apply_scale(scale))
    path = mrk_json(tmp_path / "a.mrk.json", markups(POINTS * 1000, NAMES, coordinateUnits="um"))
    np.testing.assert_allclose(read(path).points[0], POINTS * scale)


@pytest.mark.parametrize(
    ("points", "cause", "cure"),
    [
        (TURNED, "RAS and the other in LPS.*--label-space RAS", {"label_space": "RAS"}),
        (POINTS / 1000, "units differ.*--label-scale 1000", {"label_scale": 1000}),
        (TURNED * 10, "RAS.*units differ", {"label_space": "RAS", "label_scale": 0.1}),
        (POINTS + 300, "far from their scans", None),
    ],
)
def test_a_mix_up_that_no_header_tells_stops_with_its_cause(tmp_path, points, cause, cure):
    scan(tmp_path / "scans/a.ply", MESH)
    path = table(tmp_path / "labels.csv", points)
    with pytest.raises(InputError, match=cause):
        read(path)
    if cure:
        np.testing.assert_allclose(read(path, **cure).points[0], POINTS)


@pytest.mark.parametrize(("scale", "shift"), [(0.001, 0), (1000, 0), (1, 1500)])
def test_noisy_labels_pass_in_any_units_and_place(tmp_path, scale, shift):
    scan(tmp_path / "a.ply", MESH.copy().apply_scale(scale).apply_translation([shift, 0, 0]))
    points = (POINTS + np.random.default_rng(0).normal(0, 2, POINTS.shape)) * scale + (shift, 0, 0)
    np.testing.assert_array_equal(read(table(tmp_path / "labels.csv", points)).points[0], points)


def test_label_files_are_paired_by_a_rule_that_is_told(tmp_path):
    for name in ("4074", "4074_S", "007"):
        scan(tmp_path / f"{name}.ply", MESH)
    for name in ("4074_S_lm1", "007"):
        fcsv(tmp_path / f"{name}.fcsv", POINTS, NAMES)
    labels = read(tmp_path)
    assert [(item.id, item.media.name) for item in labels.items] == [("007", "007.ply"), ("4074_S", "4074_S.ply")]
    assert "4074_S_lm1.fcsv with 4074_S.ply" in labels.warnings[0]

    fcsv(tmp_path / "4074_S_lm2.fcsv", POINTS, NAMES)
    with pytest.raises(InputError, match=r"lm1\.fcsv, .*lm2\.fcsv each hold labels of 4074_S"):
        read(tmp_path)
    assert [item.trial for item in read(tmp_path, replicates=True).items] == ["", "1", "2"]

    MESH.export(tmp_path / "007.obj")
    with pytest.raises(InputError, match="007 could be any of"):
        read(tmp_path, replicates=True)


def test_points_are_matched_by_name_and_an_undefined_one_is_missing(tmp_path):
    mrk_json(tmp_path / "a.mrk.json", markups(POINTS, NAMES))
    mrk_json(tmp_path / "b.mrk.json", markups(POINTS[::-1], NAMES[::-1]))
    mrk_json(tmp_path / "c.mrk.json", markups(POINTS, NAMES, undefined="c"))
    labels = read(tmp_path)
    np.testing.assert_array_equal(labels.points[1], POINTS)
    assert np.argwhere(labels.status == Status.MISSING).tolist() == [[2, 2]]


def test_slicers_own_labels_go_by_order_which_the_mean_shape_checks(tmp_path):
    for name in "abcd":
        points = POINTS[[1, 0, 2, 3, 4, 5]] if name == "c" else POINTS
        fcsv(tmp_path / f"{name}.fcsv", points, [f"{name}-{at + 3}" for at in range(6)])
    labels = read(tmp_path)
    assert labels.scheme.names == tuple("123456") and "the points of c have no names" in labels.warnings[0]


def test_curves_become_sliding_points(tmp_path):
    curve = markups(POINTS[2:], [f"OC-{at}" for at in range(4)], "Curve")
    slicer = read(mrk_json(tmp_path / "a.mrk.json", markups(POINTS[:2], NAMES[:2]), curve))
    (tmp_path / "a.tps").write_text("LM=2\n1 2\n3 4\nCURVES=1\nPOINTS=4\n5 6\n7 8\n9 1\n2 3\nID=a\n")
    for labels in (slicer, read(tmp_path / "a.tps")):
        assert [labels.scheme.index[name] for name in labels.scheme.tangent_neighbours()] == [3, 4]
    export(slicer, tmp_path / "out", "slicer")
    assert [one["type"] for one in json.loads((tmp_path / "out/a.mrk.json").read_text())["markups"]] == [
        "Fiducial",
        "Curve",
    ]


def test_tps_points_land_on_the_photo(tmp_path):
    photo(tmp_path / "a.jpg")
    (tmp_path / "a.tps").write_text("lm=2\n10,5 0,0\n20 59\nIMAGE=C:\\photos\\A.JPG\nID=0\nSCALE=0,1\n")
    labels = read(tmp_path / "a.tps")
    assert labels.points[0].tolist() == [[10.5, 59], [20, 0]] and labels.items[0].extra["tps_scale"] == 0.1


@pytest.mark.parametrize("mark", ["0 0", "-1 -1", "9999 9999"])
def test_a_placeholder_is_never_a_position(tmp_path, mark):
    (tmp_path / "a.pts").write_text(f"50 60\n{mark}\n70 90\n0 5\n")
    labels = read(tmp_path / "a.pts")
    assert labels.placed[0].tolist() == [True, False, True, True] and "placeholder" in labels.warnings[0]
    assert read(tmp_path / "a.pts", missing="none").placed.all()


def test_negative_values_and_a_registered_origin_are_positions(tmp_path):
    (tmp_path / "a.tps").write_text("LM=3\n0 0\n1 0\n-0.3 -0.41\nLM=3\n0 0\n1 0\n0.2 0.73\n")
    assert read(tmp_path / "a.tps").placed.all()
    assert read(tmp_path / "a.tps", missing="negative").placed.sum() == 5


@pytest.mark.parametrize("stated", ["RAS", "LPS"])
def test_the_surface_tells_the_frame_of_a_scan_with_no_tag(tmp_path, stated):
    for name, points in (("a", POINTS), ("b", TURNED)):
        scan(tmp_path / f"{name}.ply", MESH)
        fcsv(tmp_path / f"{name}.fcsv", points, NAMES, stated)
    labels = read(tmp_path, check=False)
    assert labels.points.tolist() == [POINTS.tolist()] * 2
    export(labels, tmp_path / "out", "fcsv")
    assert f"= {stated}" in (tmp_path / "out/a.fcsv").read_text()
    assert f"1,{TURNED[0, 0]}," in (tmp_path / "out/b.fcsv").read_text()


def test_labels_whose_scan_cannot_be_opened_keep_their_frame(tmp_path):
    (tmp_path / "a.ply").write_text("ply")
    labels = read(fcsv(tmp_path / "a.fcsv", POINTS, NAMES, "RAS"))
    assert labels.points.tolist() == [POINTS.tolist()] and labels.items[0].extra["space"] == "RAS"


def test_exchanged_axes_are_named(tmp_path):
    scan(tmp_path / "a.ply", MESH)
    with pytest.raises(InputError, match=r"axes are taken as \(x, z, y\)"):
        read(table(tmp_path / "labels.csv", POINTS[:, [0, 2, 1]]))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "scan,landmark,x,y,z\na,n,1e200,2,3\n"),
        ("a.tps", "LM=1\n-1e30 2\nID=a\n"),
        ("a.pts", "3e15 2\n4 5\n"),
        ("a.mrk.json", json.dumps({"markups": [markups([[3.4e38, 2, 3]], ["n"])]})),
    ],
)
def test_a_coordinate_that_no_measurement_could_have_is_refused_by_name(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=rf"{name}: (n|point 1) of a has x = .*no measurement"):
        read(tmp_path / name)


def test_a_huge_mark_for_a_missing_point_can_be_named(tmp_path):
    path = table(tmp_path / "a.csv", [POINTS[0], [1e30] * 3])
    with pytest.raises(InputError, match=r"--missing=1e\+30"):
        read(path)
    assert read(path, missing="1e+30").placed.tolist() == [[True, False]]
