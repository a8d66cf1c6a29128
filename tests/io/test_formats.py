"""Real files of every format, and broken ones."""

import json
import shutil

import numpy as np
import pytest

from facekit.errors import InputError
from facekit.io.label_formats.registry import FORMATS
from facekit.io.reading import text
from facekit.labels import Visibility
from tests.label_files import FACE, bone, coco_file, flat, photo, read, scan

# Each file's format, its shape, and its first point as the file's own text gives it.
SAMPLES = {
    "photos/asf/01_01.asf": ("asf", (1, 73, 2), (0.31251052 * 800, 0.37090045 * 600)),
    "photos/coco_keypoints/300w/test_300w.json": ("coco", (2, 68, 2), (268, 398.882)),
    "photos/coco_keypoints/aflw/test_aflw.json": ("coco", (2, 19, 2), (337.28341384863, 205.78904991948)),
    "photos/coco_keypoints/cofw/test_cofw.json": ("coco", (2, 29, 2), (46.5625345494, 120.0757554818)),
    "photos/coco_keypoints/lapa/test_lapa.json": ("coco", (2, 106, 2), (406, 644)),
    "photos/coco_keypoints/wflw/test_wflw.json": ("coco", (4, 98, 2), (440.696106, 132.732559)),
    "photos/cvat_xml/for_images/train.xml": ("cvat", (2, 4, 2), (np.nan, np.nan)),
    "photos/cvat_xml/for_video/annotations.xml": ("cvat", (4, 4, 2), (48.8, 111.77)),
    "photos/dlib_xml/training_with_face_landmarks.xml": ("dlib", (18, 68, 2), (201, 107)),
    "photos/dlib_xml/testing_with_face_landmarks.xml": ("dlib", (25, 68, 2), (277, 194)),
    "photos/helen_txt/1.txt": ("helen", (1, 194, 2), (565.86, 758.98)),
    "photos/labelme_json/primitives.json": ("labelme", (3, 1, 2), (345, 174)),
    "photos/menpo_ljson/lenna.ljson": ("ljson", (1, 70, 2), (200.534483, 268.62069)),
    "photos/mtfl_txt/testing.head3.txt": ("mtfl", (3, 5, 2), (56.607985, 43.250454)),
    "photos/pts/134212_1.headerless.pts": ("pts", (1, 68, 2), (720.189915, 228.034461)),
    "photos/pts/einstein.pts": ("pts", (1, 68, 2), (356.417253, 307.455774)),
    "photos/pts/image_0001.pts": ("pts", (1, 68, 2), (156.404624, 294.066474)),
    "photos/pts/takeo.pts": ("pts", (1, 68, 2), (31.310345, 98.612347)),
    "photos/tem/001_03.tem": ("tem", (1, 189, 2), (565, 632)),
    "photos/tps/tps-example.tps": ("tps", (58, 12, 2), (290, 108)),
    "photos/wflw_txt/list_68pt_rect_attr_test.excerpt.txt": ("wflw", (6, 68, 2), (182.212006, 268.895996)),
    "photos/yolo_pose/yolov8_pose": ("yolo", (1, 3, 2), (1.5, 2)),
    "photos/yolo_pose/yolov8_pose_two_values_per_point/data.yaml": ("yolo", (1, 3, 2), (1.5, 2)),
    "scans/csv/TemplateLandmarks.csv": ("csv", (1, 5, 3), (-15.647, 37.001, 14.34)),
    "scans/fcsv/4074_S_lm1.fcsv": ("fcsv", (1, 55, 3), (10.2321648, 3.71826, 6.6954888)),
    "scans/fcsv/Gorilla_template_LM1.fcsv": ("fcsv", (1, 41, 3), (111.987, 312.757, -148.078)),
    "scans/fcsv/SCP1_Endo.fcsv": ("fcsv", (1, 5, 3), (128.019, 125.141, 26.192)),
    "scans/fcsv/reference_landmarks.fcsv": ("fcsv", (1, 5, 3), (-43.39986419, 24.05432891, 67.61169433)),
    "scans/ljson/james.ljson": ("ljson", (1, 68, 3), (-101.23593005, 13.97533953, -47.17408405)),
    "scans/morphologika/Rovinsky_etal_Morphologika.txt": ("morphologika", (14, 381, 3), (-1.439, -125.1604, 38.1847)),
    "scans/mrk_json/A_J.mrk.json": ("slicer", (1, 51, 3), (-9.21016, -25.0792, 9.31477)),
    "scans/mrk_json/Gorilla_template_LM1.json": ("slicer", (1, 41, 3), (-111.987, -312.757, -148.078)),
    "scans/nts/rsos170685_si_002.nts": ("nts", (81, 48, 3), (793.81812, 565.41772, 1843.5122)),
    "scans/pp/fas_1_1.pp": ("pp", (1, 26, 3), (-1.16479, -191.617, -5.7127)),
    "scans/pp/nem_1_1.pp": ("pp", (1, 26, 3), (-1.14265, -200.485, -17.9362)),
    "scans/pts/landmarks.pts": ("landmark-editor", (1, 624, 3), (142.828718185, 98.075742721, 10.773857116)),
    "scans/tps/Phacops_flat_20230619.tps": ("tps", (144, 21, 3), (10, 10.228, 9.978)),
    "scans/tps/digitized_aligned.tps": ("tps", (214, 73, 2), (-0.0403747297842, 0.0645989663611)),
    "scans/tps/sample_curve_data.tps": ("tps", (1, 51, 2), (150, 250)),
}
PTS = "version: 1\nn_points: 3\n{\n11 21\n31.5 21\n21 41\n}\n"


@pytest.mark.parametrize("name", SAMPLES)
def test_real_files(data, name):
    form, shape, first = SAMPLES[name]
    labels = read(data / "formats" / name)
    assert (labels.format, labels.points.shape) == (form, shape)
    np.testing.assert_allclose(labels.points[0, 0], first, rtol=1e-8)


def test_fractions_without_their_photos_are_refused(data):
    with pytest.raises(InputError, match="fractions of each photo's size"):
        read(data / "formats/photos/wflw_txt/pfld_list_98pt.head2.txt")


def test_one_skull_in_ras_and_in_lps_is_the_same(data, tmp_path):
    shutil.copy(data / "formats/scans/fcsv/Gorilla_template_LM1.fcsv", tmp_path / "a.fcsv")
    shutil.copy(data / "formats/scans/mrk_json/Gorilla_template_LM1.json", tmp_path / "b.json")
    np.testing.assert_allclose(*read(tmp_path).points)


def test_flags_of_1_throughout_mean_unknown(data):
    folder = data / "formats/photos/coco_keypoints"
    assert (read(folder / "300w/test_300w.json").visibility == Visibility.VISIBLE).all()
    assert (read(folder / "cofw/test_cofw.json").visibility == Visibility.HIDDEN).any()


@pytest.mark.parametrize("name", [name for name in SAMPLES if "." in name and "yolo" not in name])
def test_a_damaged_real_file_is_read_or_refused_but_never_crashes(data, tmp_path, name):
    content = (data / "formats" / name).read_bytes()[:40_000]
    path, rng = tmp_path / name.rpartition("/")[2], np.random.default_rng(0)
    for cut in rng.integers(1, len(content), 5):
        for damaged in (content[:cut], content[:cut] + b"x\xff" + content[cut + 9 :], content[cut:]):
            path.write_bytes(damaged)
            try:
                assert len(read(path))
            except InputError as error:
                assert path.name in str(error)


@pytest.mark.parametrize("suffix", sorted({suffix for form in FORMATS.values() for suffix in form.suffixes}))
def test_an_empty_file_is_named(tmp_path, suffix):
    (tmp_path / f"a{suffix}").touch()
    with pytest.raises(InputError, match=f"a{suffix}: is empty"):
        read(tmp_path / f"a{suffix}")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pts", PTS[:34], "line 5: expected 2 numbers"),
        ("a.pts", PTS[:-2], "no closing brace"),
        ("a.pts", PTS.replace("3", "2", 1), "more lines than its header"),
        ("a.pts", PTS.replace("3", "9" * 12, 1), "over the limit of 20,000"),
        ("a.json", '{"images": [{"id": 1', "line 1, column 21"),
        ("a.json", "[1, 2]", "not a COCO keypoint file"),
        ("a.xml", "<dataset><images>", "not valid XML"),
        ("a.xml", '<!DOCTYPE d [<!ENTITY a "aa">]><dataset>&a;</dataset>', "XML entities"),
        ("a.txt", "Dear reader,\nhello.\n", "--format"),
        ("a.xlsx", "PK", "Save the sheet as CSV"),
        ("a.nts", "1 2L 6 0\na b\n" + "1 " * 12, "--dimension"),
        ("a.tps", "LM=1\n1 2\nID=a\nLM=1\n3 4\nID=skull7\nSCALE=\n", r"record 2 \(ID=skull7\): line 7: SCALE="),
    ],
)
def test_a_broken_file_is_named_with_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(tmp_path / name)


def test_a_file_over_the_limit_is_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MOST_BYTES", 10)
    (tmp_path / "a.pts").write_text(PTS)
    with pytest.raises(InputError, match="over the limit"):
        read(tmp_path / "a.pts")


def test_all_problems_come_in_one_message(tmp_path):
    contents = {"a": PTS, "b": "", "c": PTS.replace("31.5", "3l.5"), "d": "1 2\n3 4\n", "e": PTS}
    for name, content in contents.items():
        (tmp_path / f"{name}.pts").write_text(content)
    (tmp_path / "._a.pts").write_bytes(b"\0\5\26\7")
    with pytest.raises(InputError, match=r"(?s)3 problems.*b\.pts: is empty.*c\.pts: line 5.*d\.pts: d has 2 points"):
        read(tmp_path)


def test_a_broken_label_file_among_photos_does_not_make_a_bare_folder(tmp_path):
    photo(tmp_path / "a.jpg")
    (tmp_path / "a.json").write_text('{"version": "5.')
    with pytest.raises(InputError, match="not valid JSON"):
        read(tmp_path)


def test_a_folder_in_two_formats_needs_the_option(tmp_path):
    (tmp_path / "a.pts").write_text(PTS)
    (tmp_path / "a.tem").write_text("2\n5 6\n7 9\n")
    with pytest.raises(InputError, match="--format"):
        read(tmp_path)
    assert read(tmp_path, format="tem").points.shape == (1, 2, 2)


def test_a_missing_photo_keeps_its_labels(tmp_path):
    photo(tmp_path / "a.jpg")
    for name in "ab":
        (tmp_path / f"{name}.pts").write_text(PTS)
    labels = read(tmp_path)
    assert labels.placed.all() and [item.media.exists() for item in labels.items] == [True, False]
    assert "1 photos were not found" in labels.warnings[0]


def test_photos_are_found_after_a_move_but_never_confused(tmp_path):
    names = [r"D:\sets\train\a.jpg", r"D:\sets\test\a.jpg"]
    images = [{"id": at, "file_name": name} for at, name in enumerate(names)]
    path = coco_file(tmp_path / "a.json", images, [{"image_id": at, "keypoints": flat(FACE)} for at in (0, 1)])
    expected = [photo(tmp_path / "moved" / split / "a.jpg") for split in ("train", "test")]
    assert [item.media for item in read(path, media=str(tmp_path / "moved")).items] == expected
    with pytest.raises(InputError, match="both lead to"):
        read(path, media=str(tmp_path / "moved" / "test"))


def test_repeated_annotation_ids_lose_nothing(tmp_path):
    both = [{"id": 7, "keypoints": flat(FACE + shift)} for shift in (0, 9)]
    labels = read(coco_file(tmp_path / "a.json", [{"id": 1, "file_name": "a.jpg"}], both))
    assert [item.id for item in labels.items] == ["7#1", "7#2"]


def test_formats_without_a_sample(tmp_path):
    (tmp_path / "a.lm3").write_text("# Bosphorus\n\n2 landmarks\n\nNose tip\n1.5 2 3\nChin middle\n4 5 -6\n")
    (tmp_path / "b.bnd").write_text("17\t1.5\t2\t3\n90\t4\t5\t-6\n")
    (tmp_path / "c.dta").write_text("1 2L 3 1 9999 Dim=3\n\ns1\ns2\n\n1.5 2 3\n4 5 -6\n")
    for name in ("a.lm3", "b.bnd", "c.dta"):
        assert read(tmp_path / name).points.tolist() == [[[1.5, 2, 3], [4, 5, -6]]]
    assert read(tmp_path / "a.lm3").scheme.names == ("Nose tip", "Chin middle")


def test_loose_points_go_to_the_box_around_them(tmp_path):
    shapes = [{"label": "face", "shape_type": "rectangle", "points": [[x, 0], [x + 60, 50]]} for x in (100, 0, 200)]
    for shift in (0, 100):
        shapes += [{"label": n, "shape_type": "point", "points": [[x + shift, 9]]} for n, x in (("l", 5), ("r", 25))]
    (tmp_path / "a.json").write_text(json.dumps({"shapes": shapes, "imagePath": "a.jpg"}))
    labels = read(tmp_path / "a.json")
    assert [item.box[0] for item in labels.items] == [0, 100, 200]
    np.testing.assert_array_equal(labels.points[:, 0, 0], [5, 105, np.nan])


def test_splits_come_from_names_that_tell_training_from_testing(tmp_path):
    for folder in ("trainset", "testset"):
        photo(tmp_path / folder / "a.jpg")
        (tmp_path / folder / "a.pts").write_text(PTS)
    labels = read(tmp_path)
    splits = {(item.split, item.media.parent.name) for item in labels.items}
    assert splits == {("train", "trainset"), ("test", "testset")} and "--splits-by-name" in labels.warnings[0]
    assert {item.split for item in read(tmp_path, splits_by_name=False).items} == {""}
    shutil.rmtree(tmp_path / "trainset")
    assert [read(tmp_path, splits_by_name=wanted).items[0].split for wanted in (None, True)] == ["", "test"]


def test_a_bare_folder_of_scans_passes_over_textures(tmp_path):
    for name in ("007.ply", "x/a.ply", "y/a.ply"):
        scan(tmp_path / name, bone()[0])
    photo(tmp_path / "007.jpg")
    labels = read(tmp_path)
    assert [item.id for item in labels.items] == ["007", "x/a.ply", "y/a.ply"] and labels.points.shape == (3, 0, 3)


def test_a_bare_folder_has_an_item_for_each_photo(tmp_path):
    photo(tmp_path / "a.png")
    for boxes in ("find", "face"):
        assert [(item.id, item.box, item.size) for item in read(tmp_path, boxes=boxes).items] == [("a", None, (80, 60))]
    assert read(tmp_path, boxes="photo").items[0].box == (0, 0, 80, 60)


def test_label_files_are_not_taken_for_a_readme_by_how_their_names_start(tmp_path):
    for name in ("license_plate_1.pts", "notes2.pts", "a.pts"):
        (tmp_path / name).write_text(PTS)
    (tmp_path / "README.txt").write_text("Three plates.")
    labels = read(tmp_path)
    assert len(labels) == 3 and not any("README" in warning for warning in labels.warnings)
