"""The files of CVAT, Ultralytics, dlib and mmpose, as those programs write and read them."""

import json
import runpy
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from facekit.errors import InputError
from facekit.io.export.write import export
from facekit.io.label_formats.registry import FORMATS
from facekit.io.media.photos import read_photo
from facekit.labels import Item, LabelSet, Status
from facekit.labels.merge import merge
from facekit.labels.sigmas import LEAST, USUAL, oks_sigmas
from facekit.options.export import ExportOptions
from tests.label_files import FACE, coco_file, faces, flat, photo, read, zoo
from tests.peers import run_peer

ROW = "0 .5 .5 .5 .5 .25 .2 2 .75 .2 2 .5 .6 1"
PARTS = "<part name='0' x='30' y='20'/><part name='1' x='70' y='22'/><part name='2' x='50' y='45'/>"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def yolo(folder, head, rows, images="images/train"):
    for name, row in rows.items():
        photo(folder / images / f"{name}.jpg")
        write(folder / images.replace("images", "labels") / f"{name}.txt", row)
    return write(folder / "data.yaml", f"kpt_shape: [3, 3]\n{head}")


def skeleton(label="fish", attributes="", x=10, **flags):
    each = " ".join(f'{key}="{value}"' for key, value in flags.items())
    points = "".join(f'<points label="{n}" {each} points="{x + 9 * at},{5 + at * at}"/>' for at, n in enumerate("abc"))
    return f'<skeleton label="{label}" {attributes}>{points}</skeleton>'


def described(labels):
    return [(kind.name, kind.scheme.names, kind.edges) for kind in labels.object_classes]


@pytest.mark.parametrize(
    "name", [n for n, form in FORMATS.items() if form.write and 2 in form.dimensions and n != "mtfl"]
)
def test_classes_and_crowds_survive_every_export(tmp_path, name):
    labels = read(zoo(tmp_path))
    export(labels, tmp_path / "out", name)
    back = read(tmp_path / "out")
    assert described(back) == described(labels) and len(back) == len(labels)
    back = back.select([[item.id for item in back.items].index(item.id) for item in labels.items])
    np.testing.assert_allclose(back.points, labels.points, atol=0.5 if name == "dlib" else 1e-5)
    np.testing.assert_array_equal(back.status, labels.status)
    assert [(i.object_class, i.crowd) for i in back.items] == [(i.object_class, i.crowd) for i in labels.items]
    np.testing.assert_allclose([i.box for i in back.items], [i.box for i in labels.items], atol=0.51)


@pytest.mark.parametrize("name", ["coco", "yolo", "cvat", "labelme", "dlib", "csv", "wide"])
def test_the_files_alone_hold_the_classes(tmp_path, name):
    labels = read(zoo(tmp_path))
    export(labels, tmp_path / "out", name, ExportOptions(copy_media=True))
    (tmp_path / "out/summary.json").unlink()
    back = read(tmp_path / "out")
    found = {(item.object_class, int(total)) for item, total in zip(back.items, back.placed.sum(1), strict=True)}
    assert {("cat", 5), ("paw", 3)} <= found <= {("cat", 5), ("paw", 3), ("car", 0), ("cat", 0)}
    assert not (back.status == Status.MISSING).any()


def test_a_table_holds_all_classes_in_one_file(tmp_path):
    export(read(zoo(tmp_path)), tmp_path / "out", "csv")
    assert [kind.name for kind in read(tmp_path / "out/labels.csv").object_classes] == ["cat", "paw", "car"]


def test_accents_as_macos_stores_them_change_no_class_and_lose_no_point(tmp_path):
    text = zoo(tmp_path).read_text().replace('cat"', 'b\\u00eate"').replace("nose", "n\\u00e9z")
    clean = read(write(tmp_path / "clean.json", text))
    mixed = read(write(tmp_path / "mixed.json", text.replace("\\u00ea", "e\\u0302").replace("\\u00e9", "e\\u0301", 1)))
    assert described(mixed) == described(clean) and mixed.items[0].object_class == "b\u00eate"
    np.testing.assert_array_equal(mixed.points, clean.points)


def test_merged_sets_keep_their_classes_apart(tmp_path):
    merged = merge([read(zoo(tmp_path)), faces(tmp_path / "b", object_class="dog")])
    assert [kind.name for kind in merged.object_classes] == ["cat", "paw", "car", "dog"]
    assert not (merged.status == Status.MISSING).any()


def test_pycocotools_and_mmpose_get_each_class(tmp_path):
    labels = read(zoo(tmp_path))
    for name, lengths in (("coco", [15, 9, 0, 15]), ("mmpose", [21] * 4)):
        export(labels, tmp_path / name, name)
        coco = COCO(tmp_path / name / "labels.json")
        assert {key: kind["name"] for key, kind in coco.cats.items()} == {1: "cat", 5: "paw", 7: "car"}
        assert [len(coco.anns[key]["keypoints"]) for key in (1, 2, 3, 4)] == lengths
        assert coco.getAnnIds(iscrowd=True) == [4] and coco.anns[4]["num_keypoints"] == 0
        assert [coco.cats[5]["keypoints"][end - 1] for end in coco.cats[5]["skeleton"][0]] == ["toe", "heel"]
    info = runpy.run_path(tmp_path / "mmpose/metainfo.py")["dataset_info"]
    assert ("toe", "heel") in [line["link"] for line in info["skeleton_info"].values()]


def test_no_annotation_gets_the_id_that_cocoeval_takes_for_no_match(tmp_path):
    labels = faces(tmp_path, 2)
    export(
        replace(labels, items=tuple(replace(i, id=str(at)) for at, i in enumerate(labels.items))),
        tmp_path / "o",
        "coco",
    )
    assert list(COCO(tmp_path / "o/labels.json").anns) == [1, 2]
    assert [item.id for item in read(tmp_path / "o").items] == ["0", "1"]


def test_a_box_that_is_not_a_number_is_called_a_box(tmp_path):
    annotations = [{"bbox": [float("nan"), 1, 9, 9], "keypoints": flat(FACE)}]
    with pytest.raises(InputError, match="annotation 1: its box"):
        read(coco_file(tmp_path / "a.json", [{"id": 1, "file_name": "a.jpg"}], annotations))


def test_each_yolo_class_has_its_own_names(tmp_path):
    head = "train: images/train\nnames: [head, hand, cup]\nkpt_names: {0: [l, r, nose], 1: [thumb, index]}"
    rows = {"a": ROW, "b": "1 .5 .5 .5 .5 .25 .2 2 .75 .2 2 0 0 0\n2 .5 .5 .5 .5" + " 0" * 9}
    labels = read(yolo(tmp_path, head, rows))
    assert described(labels) == [("head", ("l", "r", "nose"), []), ("hand", ("thumb", "index"), []), ("cup", (), [])]
    assert labels.points[1, labels.scheme.index["index"]].tolist() == [60, 12]
    with pytest.raises(InputError, match=r"c\.txt.*class 3"):
        read(yolo(tmp_path, head, {"c": "3" + ROW[1:]}))


@pytest.mark.parametrize(("tail", "extra"), [("", {}), (" .8", {"box_confidence": 0.8}), (" 7", {"track": 7})])
def test_yolo_predictions_are_estimates_with_their_confidence(tmp_path, tail, extra):
    labels = read(yolo(tmp_path, "train: images/train", {"a": "0 .5 .5 .5 .5 .3 .4 .99 .7 .4 1 .5 .7 .02" + tail}))
    assert (labels.status == Status.ESTIMATED).all() and extra.items() <= labels.items[0].extra.items()
    assert labels.visibility.tolist() == [[2, 2, 1]] and labels.point_extra["confidence"].tolist() == [[0.99, 1, 0.02]]


@pytest.mark.parametrize(
    ("head", "listed"),
    [("train: train.txt", "./images/train/"), ("path: .\nTrain: train.txt", "data/images/train/")],
)
def test_a_list_of_linked_photos_keeps_its_split(tmp_path, head, listed):
    path = yolo(tmp_path, head, {"a": ROW})
    (tmp_path / "images/train/a.jpg").rename(tmp_path / "elsewhere.jpg")
    (tmp_path / "images/train/a.jpg").symlink_to(tmp_path / "elsewhere.jpg")
    write(tmp_path / "train.txt", f"{listed}a.jpg\r\n")
    assert [(item.id, item.split) for item in read(path).items] == [("a", "train")]
    write(tmp_path / "train.txt", "b.jpg")
    with pytest.raises(InputError, match=r"none of the photos in train\.txt"):
        read(path)


def test_roboflow_may_name_a_test_folder_that_it_left_out(tmp_path):
    path = yolo(tmp_path, "train: ../train/images\ntest: ../test/images", {"a": ROW, "sky": ""}, "train/images")
    labels = read(path)
    assert len(labels) == 1 and "no test split" in labels.warnings[0]
    export(labels, tmp_path / "out", "yolo")
    assert (tmp_path / "out/images/train/sky.jpg").is_file() and not (tmp_path / "out/labels/train/sky.txt").read_text()


def test_ultralytics_loads_every_class_and_a_val_of_its_own(tmp_path):
    labels = read(zoo(tmp_path))
    export(labels, tmp_path / "out", "yolo")
    script = """import json, os, sys
os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=sys.argv[2])
from ultralytics import settings
from ultralytics.data import YOLODataset, utils
settings.update(sync=False)
utils.check_font = lambda font: None  # It would download one.
data = utils.check_det_dataset(sys.argv[1], autodownload=False)
sets = {split: YOLODataset(data[split], data=data, task="pose", augment=False).labels for split in ("train", "val")}
print(json.dumps([[split, os.path.basename(one["im_file"]), [data["names"][int(c)] for c in one["cls"][:, 0]],
    (one["keypoints"] * (*one["shape"][::-1], 1)).tolist()] for split in sets for one in sets[split]]))"""
    found = json.loads(run_peer("ultralytics", script, tmp_path / "out/data.yaml", tmp_path).splitlines()[-1])
    assert [row[0] for row in found] == ["train"] * 3 + ["val"] and len({row[1] for row in found}) == 4
    _, _, names, points = next(row for row in found if row[1] == "p0.jpg")
    assert names == ["cat", "paw", "car"] and np.array(points)[..., 2].sum(1).tolist() == [10, 6, 0]
    np.testing.assert_allclose(np.array(points)[0, :, :2], labels.points[0, :5], atol=1e-4)


def test_yolo_says_so_where_val_is_the_training_set(tmp_path):
    for name, labels, share in (("one", faces(tmp_path, 1), None), ("asked", faces(tmp_path), 0)):
        summary = export(labels, tmp_path / name, "yolo", ExportOptions(val_share=share))
        assert "names the training photos" in (tmp_path / name / "data.yaml").read_text().splitlines()[0]
        assert any("names the training photos" in warning for warning in summary["warnings"])


def test_sigmas_are_the_noise_of_the_labels_and_not_the_variety_of_shapes(tmp_path):
    rng, size = np.random.default_rng(0), np.sqrt(35 * 32)
    noise = np.array([0.02, 0.03, 0.06, 0.03, 0.0001])
    shapes = (FACE + rng.normal(0, 3, (400, 5, 2))).repeat(2, 0)
    items = [Item(str(row // 2), box=(15, 10, 35, 32), rater="ab"[row % 2]) for row in range(800)]
    points = shapes + rng.normal(size=shapes.shape) * noise[:, None] * size / np.sqrt(2)
    labels = LabelSet.build(faces(tmp_path, 1).scheme, items, points)
    once = labels.select(np.arange(0, 800, 2))
    audited = replace(once, radius90=np.quantile(np.linalg.norm(points - shapes, axis=-1), 0.9, 0) + 0 * once.status)
    for measured in (labels, audited):
        sigmas = oks_sigmas([(measured, range(5))], 5)
        assert sigmas[:4] == pytest.approx(noise[:4], rel=0.12) and sigmas[4] >= LEAST
    assert oks_sigmas([(once, range(5))], 5) == [USUAL] * 5


def test_only_the_keyframes_of_a_cvat_track_are_labels(tmp_path):
    frames = [(0, 1, 0), (1, 0, 0), (2, 1, 0), (3, 1, 1)]
    shapes = "".join(skeleton(attributes=f'frame="{at}"', keyframe=key, outside=out) for at, key, out in frames)
    text = f'<annotations><track id="4" label="fish" subset="Test">{shapes}</track></annotations>'
    labels = read(write(tmp_path / "a.xml", text))
    assert labels.status[:, 0].tolist() == [Status.GIVEN, Status.ESTIMATED, Status.GIVEN]
    assert {(item.split, item.object_class, item.extra["track"]) for item in labels.items} == {("test", "fish", "4")}


def test_cvat_gets_back_its_names_frames_and_labels(tmp_path):
    box = '<box label="{}" xtl="1" ytl="1" xbr="40" ybr="30"/>'
    contents = {"a": "", "sub/b": skeleton() + box.format("body"), "c": skeleton(attributes='source="auto"')}
    contents |= {"d": box.format("body") + box.format("rock")}
    for name in contents:
        photo(tmp_path / "images" / f"{name}.jpg")
    images = (
        f'<image id="{3 * at}" name="{n}.jpg">{shapes}</image>' for at, (n, shapes) in enumerate(contents.items())
    )
    labels = read(write(tmp_path / "a.xml", f"<annotations>{''.join(images)}</annotations>"))
    assert [item.object_class for item in labels.items] == ["fish", "fish", "fish", "rock"]
    assert labels.status[:, 0].tolist() == [Status.GIVEN, Status.ESTIMATED, Status.MISSING, Status.ABSENT]
    export(labels, tmp_path / "coco", "coco")  # A run folder holds its labels so.
    export(read(tmp_path / "coco/labels.json"), tmp_path / "out", "cvat")
    images = ElementTree.parse(tmp_path / "out/labels.xml").findall("image")
    assert [(image.get("id"), image.get("name"), [shape.get("label") for shape in image]) for image in images] == [
        ("0", "a.jpg", []),
        ("3", "sub/b.jpg", ["body", "fish"]),
        ("6", "c.jpg", ["fish"]),
        ("9", "d.jpg", ["body", "fish", "rock"]),
    ]


def test_cvat_names_other_photos_as_it_does_an_upload_and_keeps_the_skeleton(tmp_path):
    labels = read(zoo(tmp_path))
    export(labels.select(np.arange(len(labels))[::-1]), tmp_path / "out", "cvat")
    images = ElementTree.parse(tmp_path / "out/labels.xml").findall("image")
    assert [(image.get("id"), image.get("name")) for image in images] == [(str(at), f"p{at}.jpg") for at in range(4)]
    (tmp_path / "out/summary.json").unlink()
    assert sorted(described(read(tmp_path / "out/labels.xml"))) == sorted(described(labels))


@pytest.mark.parametrize(
    ("size", "stored"), [("", True), ("width='80' height='60'", True), ("width='60' height='80'", False)]
)
def test_dlib_labels_lie_on_the_stored_pixels(tmp_path, size, stored):
    photo(tmp_path / "a.jpg", orientation=6)
    box = f"<box top='1' left='2' width='70' height='50'>{PARTS}</box>"
    item = read(write(tmp_path / "a.xml", f"<dataset><image file='a.jpg' {size}>{box}</image></dataset>")).items[0]
    assert item.stored_frame == stored and read_photo(item).shape == ((60, 80, 3) if stored else (80, 60, 3))


def test_dlib_loads_attributes_names_and_photos_of_any_kind(tmp_path):
    lines = []
    for name in ("a.jpg", "b.tif", "c&d's.jpg"):
        photo(tmp_path / name)
        lines.append(f"{name} 30 70 50 35 65 20 22 45 50 51 2 2 2 3")
    labels = read(write(tmp_path / "training.txt", "\n".join(lines)))
    items = (
        replace(item, extra=item.extra | {"age": "young", "occluded": True, "pose": "left"}) for item in labels.items
    )
    export(replace(labels, items=tuple(items)), tmp_path / "out", "dlib")
    script = """import dlib, sys
options = dlib.shape_predictor_training_options()
options.cascade_depth = options.num_trees_per_cascade_level = 1
dlib.train_shape_predictor(sys.argv[1], sys.argv[2], options)
images = dlib.image_dataset_metadata.load_image_dataset_metadata(sys.argv[1]).images
print([(b.gender.name == "FEMALE", b.occluded) for i in images for b in i.boxes])"""
    assert run_peer("dlib", script, tmp_path / "out/labels.xml", tmp_path / "m.dat").strip() == str([(True, True)] * 3)


@pytest.mark.parametrize("suffix", [".tif", ".png"])
def test_a_photo_of_12_bits_keeps_its_range(tmp_path, suffix):
    ramp = np.linspace(0, 4095, 80 * 60).reshape(60, 80).astype(np.uint16)
    Image.fromarray(ramp).save(tmp_path / f"a{suffix}")
    labels = faces(tmp_path / "b", 1)
    export(replace(labels, items=(Item("a", tmp_path / f"a{suffix}"),)), tmp_path / "out", "yolo")
    with Image.open(tmp_path / "out/images/train/a.png") as copy:
        np.testing.assert_allclose(np.asarray(copy)[..., 0], ramp * (255 / 4095), atol=0.51)


def test_a_point_stays_on_its_pixel_between_programs_that_count_differently(tmp_path):
    photo(tmp_path / "a.png")
    labels = read(write(tmp_path / "a.pts", "1 1\n11 21\n31 5\n"))
    export(labels, tmp_path / "yolo", "yolo")
    row = np.loadtxt(tmp_path / "yolo/labels/train/a.txt")
    np.testing.assert_allclose(row[5:7] * (80, 60), (0.5, 0.5), atol=1e-5)
    np.testing.assert_allclose(read(tmp_path / "yolo").points, labels.points, atol=1e-5)
    (tmp_path / "yolo/summary.json").unlink()
    export(read(tmp_path / "yolo"), tmp_path / "pts", "pts")
    np.testing.assert_allclose(np.loadtxt(tmp_path / "pts/train/a.pts", skiprows=3, max_rows=1), (1, 1), atol=1e-5)
