"""The projects of DeepLabCut and SLEAP."""

import shutil

import numpy as np
import pytest

from facekit.errors import InputError
from facekit.io.export.write import export
from facekit.io.media.photos import read_photo
from facekit.labels import Status
from tests.label_files import FACE, NAMES, faces, photo, read
from tests.peers import peer_module

CONFIG = "scorer: me\nbodyparts: [snout, ear, tail]\nskeleton: [[snout, tail]]\n"


def table(folder, name, parts, rows, axes="xy", individuals=None):
    """`rows` maps a frame to its numbers."""
    columns = [(one, part, axis) for one, own in (individuals or {"": parts}).items() for part in own for axis in axes]
    levels = {"scorer": ["me"] * len(columns)}
    levels |= dict(zip(("individuals", "bodyparts", "coords"), zip(*columns, strict=True), strict=True))
    lines = [",".join([level, "", "", *cells]) for level, cells in levels.items() if any(cells)]
    for frame, numbers in rows.items():
        lines.append(f"labeled-data,{folder.name},{photo(folder / frame).name},{numbers}")
    (folder / name).write_text("\n".join(lines) + "\n")
    return folder / name


@pytest.fixture
def project(tmp_path):
    first, second = (tmp_path / "project/labeled-data" / name for name in ("v1", "v2"))
    table(first, "CollectedData_me.csv", ["snout", "ear", "tail"], {"img0.png": "1,2,3,4,5,6"})
    table(second, "CollectedData_me.csv", ["tail", "snout", "ear"], {"img0.png": "15,16,11,12,,"})
    guesses = {"img0.png": "9,9,.1,9,9,.1,9,9,.1", "img1.png": "21,22,.9,23,24,.8,25,26,.1"}
    table(second, "machinelabels.csv", ["snout", "ear", "tail"], guesses, ("x", "y", "likelihood"))
    shutil.copytree(first, tmp_path / "project/training-datasets/iteration-0")
    (tmp_path / "project/config.yaml").write_text(CONFIG)
    return tmp_path / "project"


@pytest.mark.parametrize("part", ["", "config.yaml", "labeled-data"])
def test_a_deeplabcut_project_is_read_by_name_with_machine_labels_as_estimates(project, part):
    labels = read(project / part)
    assert labels.scheme.names == ("snout", "ear", "tail") and labels.object_classes[0].edges == [(0, 2)]
    np.testing.assert_array_equal(labels.points[..., 0], [[1, 3, 5], [11, np.nan, 15], [21, 23, 25]])
    assert labels.status[:, 0].tolist() == [Status.GIVEN, Status.GIVEN, Status.ESTIMATED]
    assert labels.point_extra["confidence"][2].tolist() == [0.9, 0.8, 0.1]
    assert [item.media.parts[-2:] for item in labels.items] == [
        ("v1", "img0.png"),
        ("v2", "img0.png"),
        ("v2", "img1.png"),
    ]


def test_a_table_that_is_only_in_hdf5_is_not_passed_over(project):
    (project / "labeled-data/v2/CollectedData_me.csv").rename(project / "labeled-data/v2/CollectedData_me.h5")
    with pytest.raises(InputError, match=r"CollectedData_me\.h5: has no CSV"):
        read(project)


def test_a_column_of_remarks_is_passed_over_and_a_broken_config_is_named(project):
    expected, path = read(project).points, project / "labeled-data/v1/CollectedData_me.csv"
    path.write_text(path.read_text().replace("\n", ",checked\n"))
    np.testing.assert_array_equal(read(project).points, expected)
    (project / "config.yaml").write_text(CONFIG + "\tstart: 0\n")
    with pytest.raises(InputError, match=r"^\S*config\.yaml: cannot be read as YAML"):
        read(project)


def test_the_real_project(data):
    labels = read(data / "objects2d/mice")
    assert labels.points.shape == (116, 4, 2) and labels.points[0, 0].tolist() == [21.521, 265.428]
    assert all(item.media.is_file() for item in labels.items)


def test_several_animals_and_an_arena_go_back_as_they_came(tmp_path):
    individuals = {"m1": ["snout", "tail"], "m2": ["snout", "tail"], "single": ["corner"]}
    rows = {"img0.png": "1.0,2.0,3.0,4.0,5.0,6.0,7.0,8.0,9.0,10.0", "img1.png": ",,,,5.0,6.0,,,,"}
    path = table(tmp_path / "labeled-data/v", "CollectedData_me.csv", [], rows, individuals=individuals)
    labels = read(path)
    assert [(item.object_class, item.extra["individual"]) for item in labels.items] == [
        ("animal", "m1"),
        ("animal", "m2"),
        ("single", "single"),
        ("animal", "m2"),
    ]
    export(labels, tmp_path / "out", "dlc")
    assert (tmp_path / "out/labeled-data/v/CollectedData_me.csv").read_text() == path.read_text()


@pytest.mark.parametrize(("name", "file"), [("dlc", "config.yaml"), ("sleap", "labels.slp")])
def test_sleap_io_loads_the_exports(tmp_path, name, file):
    sleap = peer_module("sleap_io")
    labels = faces(tmp_path)
    labels = labels.keep(np.arange(20).reshape(4, 5) != 7)
    export(labels, tmp_path / "out", name)
    frames = sleap.load_file(str(tmp_path / "out" / file)).labeled_frames
    np.testing.assert_allclose([[frame.instances[0][name]["xy"] for name in NAMES] for frame in frames], labels.points)
    assert np.abs(frames[2].image.astype(int) - read_photo(labels.items[2])).max() <= 2


@pytest.mark.parametrize("embedded", [False, True])
def test_a_sleap_project_on_a_video_gets_its_frames(tmp_path, monkeypatch, embedded):
    sleap = peer_module("sleap_io")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    sleap.save_video(
        np.arange(0, 200, 40, dtype=np.uint8)[:, None, None, None] + np.zeros((64, 80, 3), np.uint8), tmp_path / "v.mp4"
    )
    video, skeleton = sleap.load_video(str(tmp_path / "v.mp4")), sleap.Skeleton(list(NAMES), [(0, 2)], [NAMES[:2]])
    guess, other = (sleap.PredictedInstance.from_numpy(FACE + shift, skeleton) for shift in (1, 2))
    label = sleap.Instance.from_numpy(FACE, skeleton, from_predicted=guess)
    label.points["visible"][4] = False
    frames = [sleap.LabeledFrame(video, 1, [guess, label]), sleap.LabeledFrame(video, 3, [other])]
    sleap.save_slp(sleap.Labels(frames), str(tmp_path / "a.slp"), embed="all" if embedded else False, verbose=False)
    labels = read(tmp_path / "a.slp")
    assert labels.status.tolist() == [[Status.GIVEN] * 4 + [Status.MISSING], [Status.ESTIMATED] * 5]
    assert [read_photo(item).mean() for item in labels.items] == pytest.approx([40, 120], abs=3)
    assert labels.object_classes[0].edges == [(0, 2)] and NAMES[:2] in labels.scheme.mirror
    export(labels, tmp_path / "out", "sleap")
    back = sleap.load_slp(tmp_path / "out/labels.slp").labeled_frames
    assert [frame.image.mean() for frame in back] == pytest.approx([40, 120], abs=3)
    assert [len(frame.user_instances) for frame in back] == [1, 0]
    assert embedded or [frame.frame_idx for frame in back] == [1, 3]
