"""SlicerMorph's projects: names, several files for a specimen, semilandmarks, scenes and archives."""

import json
import shutil
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facekit.errors import InputError
from facekit.io.export.write import export
from facekit.io.media import archives
from facekit.io.reading.counted_labels import without_counts
from facekit.io.run_folder import read_result, write_result
from facekit.io.runs.result import Result
from facekit.labels import Item, LabelSet
from tests.label_files import bone, fcsv, markups, mrk_json, read, scan

MESH, POINTS = bone()
TURN = np.array([-1, -1, 1])
CURVE = MESH.vertices[np.argsort(np.abs(MESH.vertices[:, 2] - 25))[:5]]
PATCH = MESH.vertices[np.argsort(MESH.vertices[:, 0])[:12]]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    return tmp_path / ".cache"


def counted(title, points, kind="Fiducial", note="", **fields):
    """A list with Slicer's own labels."""
    one = markups(points, [f"{title}-{at + 1}" for at in range(len(points))], kind, **fields)
    return one | {"controlPoints": [point | {"description": note} for point in one["controlPoints"]]}


def written(path):
    return json.loads(path.read_text())["markups"]


@pytest.mark.parametrize("names", [["C-7", "T-12", "L-5"], ["T-1", "T-2", "T-3"], ["F-1", "T-1", "H-1"]])
def test_names_that_look_like_a_count_are_matched_as_names(tmp_path, names):
    mrk_json(tmp_path / "a.mrk.json", markups(POINTS[:3], names))
    fcsv(tmp_path / "b.fcsv", POINTS[2::-1], names[::-1])
    labels = read(tmp_path)
    assert labels.scheme.names == tuple(names)
    np.testing.assert_array_equal(labels.points[1], POINTS[:3])


@pytest.mark.parametrize("title", ["s{}_LM1", "USNM{}", "F_{}"])
def test_slicers_own_labels_among_names_are_one_landmark_for_each_place(tmp_path, title):
    for number in range(3):
        labels = [f"{title.format(number)}-{at + number}" for at in range(4)] + ["semiLM_1_2-4", "semiLM_1_2-5"]
        mrk_json(tmp_path / f"s{number}.mrk.json", markups(POINTS, labels))
    labels = read(tmp_path)
    assert labels.scheme.names == ("1", "2", "3", "4", "semiLM_1_2-4", "semiLM_1_2-5") and labels.placed.all()


def test_a_point_that_was_placed_again_takes_the_name_of_its_place(tmp_path):
    mrk_json(tmp_path / "a.mrk.json", markups(POINTS, list("abcdef")))
    mrk_json(tmp_path / "b.mrk.json", markups(POINTS, ["a", "b", "F-7", "d", "e", "f"]))
    assert read(tmp_path).scheme.names == tuple("abcdef")


@given(st.lists(st.lists(st.integers(1, 40), min_size=4, max_size=4, unique=True), min_size=1, max_size=4))
def test_a_default_list_never_names_its_points_whatever_was_deleted_or_moved(numbers):
    lists = [(f"s{at}", tuple(f"F-{number}" for number in own)) for at, own in enumerate(numbers)]
    assert set(without_counts(lists)) == {("",) * 4}


def test_other_names_for_as_many_points_need_a_choice(tmp_path):
    mrk_json(tmp_path / "a.mrk.json", markups(POINTS, list("abcdef")))
    mrk_json(tmp_path / "b.mrk.json", markups(POINTS, [f"b_{at}" for at in range(1, 7)]))
    assert read(tmp_path).placed.all()
    mrk_json(tmp_path / "c.mrk.json", markups(POINTS, list("uvwxyz")))
    with pytest.raises(InputError, match=r"c\.mrk\.json.*--match order.*--match name"):
        read(tmp_path)
    assert read(tmp_path, match="order").points.tolist() == [POINTS.tolist()] * 3
    assert len(read(tmp_path, match="name").scheme) == 18


@pytest.mark.parametrize("scans", [True, False])
@pytest.mark.parametrize(
    "files",
    [("{}", "{}_midline", "{}_patch"), ("{}_fixed", "{}_midline", "{}_patch"), ("lm/{}", "midline/{}", "patch/{}")],
)
def test_points_a_curve_and_a_patch_in_three_files_are_one_specimen(tmp_path, files, scans):
    for name in ("s1", "s2"):
        if scans:
            scan(tmp_path / f"{name}.ply", MESH)
        curve = counted("OC", CURVE * TURN, "Curve", coordinateSystem="RAS")
        for file, one in zip(files, (counted("F", POINTS), curve, counted(name, PATCH, note="Semi")), strict=True):
            (path := tmp_path / f"{file.format(name)}.mrk.json").parent.mkdir(exist_ok=True)
            mrk_json(path, one)
    labels = read(tmp_path, replicates=True)
    assert [item.key for item in labels.items] == [("s1", "", ""), ("s2", "", "")]
    np.testing.assert_array_equal(labels.points[1], np.vstack([POINTS, PATCH, CURVE]))
    assert list(labels.scheme.tangent_neighbours()) == ["midline_2of5", "midline_3of5", "midline_4of5"]
    assert labels.scheme.surface_sliding == tuple(f"patch_{at}of12" for at in range(1, 13))


def test_two_markups_of_the_same_points_stay_rivals_beside_a_curve(tmp_path):
    scan(tmp_path / "a.ply", MESH)
    mrk_json(tmp_path / "a_first.mrk.json", counted("F", POINTS))
    mrk_json(tmp_path / "a_second.mrk.json", counted("F", POINTS + 0.3))
    mrk_json(tmp_path / "a_top.mrk.json", counted("OC", CURVE, "Curve"))
    with pytest.raises(InputError, match="--replicates"):
        read(tmp_path)
    assert read(tmp_path, replicates=True).placed.sum(1).tolist() == [11, 6]


def test_a_merged_list_beside_its_parts_does_not_double_them(tmp_path):
    scan(tmp_path / "a.ply", MESH)
    mrk_json(tmp_path / "a_fixed.mrk.json", counted("F", POINTS))
    mrk_json(tmp_path / "a_merged.mrk.json", counted("M", np.vstack([POINTS, PATCH])))
    with pytest.raises(InputError, match="each hold labels of a"):
        read(tmp_path)


def test_a_curve_of_no_known_specimen_is_not_given_to_another(tmp_path):
    mrk_json(tmp_path / "mouse_01.mrk.json", counted("F", POINTS))
    mrk_json(tmp_path / "mouse_02_top.mrk.json", counted("OC", CURVE, "Curve"))
    with pytest.raises(InputError, match=r"mouse_02_top.*does not tell whose"):
        read(tmp_path)


def test_fixed_and_semi_reach_items_that_never_had_them_and_survive_a_table(tmp_path):
    source = read(
        mrk_json(tmp_path / "a.mrk.json", counted("F", POINTS, note="Fixed"), counted("S", PATCH, note="Semi"))
    )
    export(source, tmp_path / "csv", "csv")
    (tmp_path / "csv/summary.json").unlink()
    assert read(tmp_path / "csv").scheme == source.scheme and len(source.scheme.surface_sliding) == 12
    export(LabelSet.build(source.scheme, [Item("b")], source.points), tmp_path / "out", "slicer")
    notes = [point["description"] for point in written(tmp_path / "out/b.mrk.json")[0]["controlPoints"]]
    assert notes == ["Fixed"] * 6 + ["Semi"] * 12


@pytest.mark.parametrize(
    ("text", "space"),
    [
        ("# Markups fiducial file version = 5.6\n0,1.5,2,3,0,0,0,1,1,1,0,n,,\n", "LPS"),
        ("# Fiducial List file a.fcsv\nn,1.5,2,3,1,1\n", "RAS"),
    ],
)
def test_a_fcsv_that_names_no_frame_has_the_one_that_slicer_gives_it(tmp_path, text, space):
    (tmp_path / "a.fcsv").write_text(text)
    export(read(tmp_path / "a.fcsv"), tmp_path / "out", "slicer")
    (one,) = written(tmp_path / "out/a.mrk.json")
    assert one["coordinateSystem"] == space and one["controlPoints"][0]["position"] == [1.5, 2, 3]


@pytest.mark.parametrize("units", ["\N{MICRO SIGN}m", "cm", ["um", "UCUM", "micrometer"]])
def test_slicers_suffix_for_lengths_rescales_nothing(tmp_path, units):
    for name, own in (("a", "mm"), ("b", "mm"), ("c", units)):
        mrk_json(tmp_path / f"{name}.mrk.json", counted("F", POINTS, coordinateUnits=own))
    assert read(tmp_path).points.tolist() == [POINTS.tolist()] * 3


def test_slicers_table_has_undefined_points_and_its_own_labels(tmp_path):
    for name in "ab":
        rows = [f"{name}-{at},{x},{y},{z},{int(at != 1)},1,0,0," for at, (x, y, z) in enumerate(POINTS.tolist())]
        (tmp_path / f"{name}.csv").write_text(
            "\n".join(["label,l,p,s,defined,selected,visible,locked,description", *rows])
        )
    assert read(tmp_path).visibility.tolist() == [[2, 0, 2, 2, 2, 2]] * 2


def scene(folder, models=(("Model", MESH),), lists=(), moved=""):
    """A scene as Slicer saves it into a bundle."""
    nodes = ['<Model id="slice" name="Red Volume Slice" hideFromEditors="true"/>']
    lists = lists or [("F", counted("F", POINTS))]
    files = [("Model", name, scan(folder / f"Data/{name}.ply", mesh, "LPS")) for name, mesh in models]
    files += [(f"Markups{one['type']}", name, mrk_json(folder / f"Data/{name}.mrk.json", one)) for name, one in lists]
    for at, (tag, name, file) in enumerate(files):
        links = f"display:d{at};storage:s{at};" + "transform:t1;" * (name == moved)
        nodes.append(f'<{tag} id="n{at}" name="{name}" references="{links}"/>')
        nodes.append(f'<Storage id="s{at}" fileName="Data/{file.name.replace(" ", "%20")}"/>')
    (folder / f"{folder.name}.mrml").write_text(f"<MRML>{''.join(nodes)}</MRML>")
    return folder


def packed(folder, archive):
    archive.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(archive, "w") as file:
        for path in sorted(folder.rglob("*")):
            file.write(path, path.relative_to(folder.parent))
    shutil.rmtree(folder)
    return archive


def test_a_folder_of_bundles_is_a_set_whose_run_finds_its_scans_even_without_the_cache(tmp_path, cache):
    lists = (("F", counted("F", POINTS * TURN, coordinateSystem="RAS")), ("top line", counted("OC", CURVE, "Curve")))
    for name in ("s1", "s2"):
        packed(scene(tmp_path / name, lists=lists), tmp_path / f"set/{name}.mrb")
    labels = read(tmp_path / "set")
    assert [item.id for item in labels.items] == ["s1", "s2"] and labels.scheme.names[-1] == "top line_5of5"
    np.testing.assert_array_equal(labels.points[1], np.vstack([POINTS, CURVE]))
    (run := tmp_path / "run").mkdir()
    write_result(Result(run, labels, labels.points, {}), run)
    shutil.rmtree(cache)
    again = read_result(run).labels
    assert [item.media.is_file() for item in again.items] == [True, True]
    export(again, tmp_path / "out", "slicer")
    assert written(tmp_path / "out/s1.mrk.json")[0]["coordinateSystem"] == "RAS"


def test_the_lists_of_a_scene_go_to_the_model_of_their_name_or_to_that_on_which_they_lie(tmp_path):
    models = (("skull", MESH), ("jaw", MESH.copy().apply_translation([0, 0, 90])))
    lists = (("skull_lm", counted("F", POINTS)), ("F", counted("F", POINTS + np.array([0, 0, 90]))))
    labels = read(scene(tmp_path / "s", models, lists) / "s.mrml")
    assert [item.media.name for item in labels.items] == ["skull.ply", "jaw.ply"]


def test_a_scene_with_a_transform_that_its_files_lack_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"s\.mrb.*Harden the transforms"):
        read(packed(scene(tmp_path / "s", moved="F"), tmp_path / "s.mrb"))


def test_a_zip_is_read_as_its_folder_and_can_hold_the_scans(tmp_path):
    scan(tmp_path / "project/scans/a.ply", MESH)
    fcsv(tmp_path / "project/a.fcsv", POINTS, "abcdef")
    archive = packed(tmp_path / "project", tmp_path / "project.zip")
    loose = fcsv(tmp_path / "a.fcsv", POINTS, "abcdef")
    for labels in (read(archive), read(loose, media=str(archive))):
        assert labels.items[0].media.is_file() and labels.points.tolist() == [POINTS.tolist()]
    assert read(archive).origin == archive


@pytest.mark.parametrize(
    ("name", "cause"),
    [("../a.fcsv", "outside"), ("..\\a.fcsv", "outside"), ("/a.fcsv", "outside"), ("a.fcsv", "over the limits")],
)
def test_a_bad_archive_is_refused_before_anything_is_written(tmp_path, cache, monkeypatch, name, cause):
    monkeypatch.setattr(archives, "MOST_BYTES", 99 if cause == "outside" else 9)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as file:
        file.writestr(name, "n,1.5,2,3,1,1\n")
    with pytest.raises(InputError, match=f"a.zip.*{cause}"):
        read(tmp_path / "a.zip")
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]


def test_a_problem_in_an_archive_is_told_under_the_archives_name(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as file:
        file.writestr("x/b.fcsv", "n,1.5,two,3,1,1\n")
    with pytest.raises(InputError, match=rf"^{tmp_path}/a\.zip/x/b\.fcsv: line 1"):
        read(tmp_path / "a.zip")
    (tmp_path / "a.zip").write_bytes((tmp_path / "a.zip").read_bytes()[:50])
    with pytest.raises(InputError, match="damaged"):
        read(tmp_path / "a.zip")
