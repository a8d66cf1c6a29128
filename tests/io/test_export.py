import json
import runpy
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from facekit.errors import InputError
from facekit.io.export.write import export
from facekit.io.label_formats.registry import FORMATS
from facekit.io.media.photos import read_photo
from facekit.labels import Curve, Item, LabelSet, Scheme, Status, Visibility
from facekit.options.export import ExportOptions
from tests.label_files import FACE, NAMES, bone, faces, photo, read, scan
from tests.peers import run_peer

WRITERS = [(name, dimension) for name, form in FORMATS.items() if form.write for dimension in form.dimensions]
WORDS = ["=1+1", "<b>", "007", "NA", "a b", "é,;", "-x", "'q", 'say "', "no", "a/b", "A", "a", "1", "lm-1", "#2"]
TOLERANCE = {"dlib": 0.5, "yolo": 1e-6}


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media")
    photos = [photo(folder / name, seed=at) for at, name in enumerate(["a.jpg", "x/a.jpg", "12 b.png"])]
    return {2: photos, 3: [scan(folder / name, bone()[0]) for name in ("a.ply", "x/a.ply", "12 b.ply")]}


@st.composite
def label_sets(draw, dimension, media):
    names = draw(st.lists(st.sampled_from(WORDS), min_size=5, max_size=5, unique=True))
    ids = draw(st.lists(st.sampled_from(WORDS), min_size=1, max_size=4, unique=True))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    items = [
        Item(
            name,
            draw(st.sampled_from(media[dimension])),
            *(((3.0, 4.0, 50.0, 40.0), (80, 60)) if dimension == 2 else ()),
            subject=draw(st.sampled_from(["", "007"])),
            rater=draw(st.sampled_from(["", "=A"])),
            split=draw(st.sampled_from(["train", "test"])),
            extra={"camera": draw(st.sampled_from(WORDS))},
        )
        for name in ids
    ]
    points = rng.uniform(2, 58, (len(ids), 5, dimension)).round(draw(st.sampled_from([1, 6, 20])))
    visibility = rng.choice(list(Visibility), points.shape[:2], p=[0.1, 0.2, 0.6, 0.1])
    visibility[0, 0] = Visibility.VISIBLE
    status = rng.integers(0, Status.MISSING, visibility.shape)
    radius90 = np.where(status == Status.GIVEN, np.nan, rng.random(status.shape))
    return LabelSet.build(Scheme(tuple(names)), items, points, visibility, status=status, radius90=radius90)


@pytest.mark.parametrize(("name", "dimension"), WRITERS)
@settings(max_examples=12)
@given(st.data())
def test_everything_survives_a_round_trip(name, dimension, media, drawn):
    labels = drawn.draw(label_sets(dimension, media))
    with tempfile.TemporaryDirectory() as folder:
        export(labels, Path(folder), name)
        back = read(folder, check=False)
        contents = {item.id: item.media.read_bytes() for item in back.items}
    assert back.scheme.names == labels.scheme.names and len(back) == len(labels)
    back = back.select([[item.id for item in back.items].index(item.id) for item in labels.items])
    np.testing.assert_allclose(back.points, labels.points, rtol=0, atol=TOLERANCE.get(name, 1e-9))
    for array in ("visibility", "status", "radius90"):
        np.testing.assert_array_equal(getattr(back, array), getattr(labels, array))
    for old, new in zip(labels.items, back.items, strict=True):
        assert (new.key, new.subject, new.split, new.extra["camera"]) == (
            old.key,
            old.subject,
            old.split,
            old.extra["camera"],
        )
        assert contents[new.id] == old.media.read_bytes()
        assert new.box == pytest.approx(old.box, abs=1e-5)


@pytest.mark.parametrize(("name", "dimension"), WRITERS)
def test_the_files_alone_hold_the_points(name, dimension, tmp_path):
    labels = faces(tmp_path)
    if dimension == 3:
        items = [Item(item.id) for item in labels.items]
        labels = LabelSet.build(labels.scheme, items, np.dstack([labels.points, -labels.points[..., 0]]))
    export(labels, tmp_path / "out", name, ExportOptions(copy_media=dimension == 2, val_share=0))
    (tmp_path / "out/summary.json").unlink()
    np.testing.assert_allclose(read(tmp_path / "out").points, labels.points, rtol=0, atol=TOLERANCE.get(name, 1e-9))


def estimated(labels):
    status = np.where(np.arange(5) > 2, Status.ESTIMATED, labels.status).astype(np.int8)
    return replace(labels, status=status, radius90=np.where(status > 0, np.arange(5.0), np.nan))


@pytest.mark.parametrize(("name", "part"), [("pts", "p1.pts"), ("dlib", "labels.xml"), ("yolo", "data.yaml")])
def test_an_estimate_stays_one_when_only_a_part_of_an_export_is_named(tmp_path, name, part):
    export(estimated(faces(tmp_path)), tmp_path / "out", name)
    assert (read(tmp_path / "out" / part).status[:, 3:] == Status.ESTIMATED).all()


def test_a_renamed_file_cannot_pass_its_estimates_off_as_labels(tmp_path):
    export(estimated(faces(tmp_path)), tmp_path / "out", "pts")
    (tmp_path / "out/p1.pts").rename(tmp_path / "out/other.pts")
    with pytest.raises(InputError, match=r"other\.pts.*estimates"):
        read(tmp_path / "out")


def test_status_follows_a_face_when_another_is_removed_from_its_photo(tmp_path):
    labels = estimated(faces(tmp_path, 2))
    labels.points[1] += 15
    labels.status[0] = Status.GIVEN
    export(
        replace(labels, items=tuple(replace(i, media=labels.items[0].media) for i in labels.items)),
        tmp_path / "o",
        "yolo",
    )
    file = tmp_path / "o/labels/train/p0.txt"
    file.write_text(file.read_text().splitlines()[1])
    back = read(tmp_path / "o")
    assert back.items[0].id == "2" and back.status[0, 4] == Status.ESTIMATED


@pytest.mark.parametrize(("options", "kept"), [({"estimates": False}, 3), ({"max_radius90": 3.5}, 4), ({}, 5)])
def test_estimates_can_be_left_out(tmp_path, options, kept):
    summary = export(estimated(faces(tmp_path)), tmp_path / "out", "coco", ExportOptions(**options))
    assert (read(tmp_path / "out").placed.sum(1) == kept).all()
    assert summary["counts"].get("estimates_left_out", 0) == 4 * (5 - kept)


def test_the_summary_counts_what_a_format_cannot_hold(tmp_path):
    labels = estimated(faces(tmp_path, extra={"mood": "calm"}))
    labels.visibility[0, :2] = Visibility.HIDDEN
    unheld = export(labels, tmp_path / "pts", "pts")["not_held_by_the_format"]
    assert unheld == {"hidden": 2, "status": 8, "boxes": 4, "attributes": 4, "names": 5}
    assert export(labels, tmp_path / "coco", "coco")["not_held_by_the_format"] == {}


def test_yolo_keeps_a_photo_with_a_point_outside(tmp_path):
    labels = faces(tmp_path)
    labels.points[0, 1, 0] = 1.07 * 80
    summary = export(labels, tmp_path / "out", "yolo")
    row = np.loadtxt(tmp_path / "out/labels/train/p0.txt")
    assert row[8:11].tolist() == [0, 0, 0] and row[5] == pytest.approx(labels.points[0, 0, 0] / 80)
    assert summary["counts"]["points_outside_the_photo"] == 1
    assert not (tmp_path / "out/images/train/p0.jpg").is_symlink()


def test_a_custom_scheme_gets_mirror_pairs_and_sigmas_from_the_data(tmp_path):
    labels = faces(tmp_path, 30, names=tuple("abcde"))
    labels.radius90[:] = 1.5, 1.5, 3, 1.5, 1.5  # as an audit leaves them
    export(labels, tmp_path / "yolo", "yolo")
    record = yaml.safe_load((tmp_path / "yolo/data.yaml").read_text())
    assert record["flip_idx"] == [1, 0, 2, 4, 3] and "path" not in record and record["kpt_shape"] == [5, 3]
    export(labels, tmp_path / "mmpose", "mmpose")
    info = runpy.run_path(tmp_path / "mmpose/metainfo.py")["dataset_info"]
    assert [point["swap"] for point in info["keypoint_info"].values()] == ["b", "a", "", "e", "d"]
    assert np.argmax(info["sigmas"]) == 2 and np.shape(info["mean_shape"]) == (5, 2)
    face = json.loads((tmp_path / "mmpose/labels.json").read_text())["annotations"][0]
    assert (face["center"], face["scale"]) == ([32.5, 26], 35 / 200)


def test_a_lopsided_scheme_gets_no_flip_idx(tmp_path):
    shape = np.array([[5, 5], [70, 9], [30, 22], [12, 50], [33, 41.0]])
    summary = export(faces(tmp_path, shape=shape, names=tuple("abcde")), tmp_path / "out", "yolo")
    assert "flip_idx" not in (tmp_path / "out/data.yaml").read_text()
    assert any("flip_idx" in warning for warning in summary["warnings"])


def test_pycocotools_scores_an_export_with_text_ids(tmp_path):
    labels = faces(tmp_path)
    export(replace(labels, items=tuple(replace(i, id=f"é{i.id}") for i in labels.items)), tmp_path / "out", "coco")
    truth = COCO(tmp_path / "out/labels.json")
    found = [
        {key: face[key] for key in ("image_id", "category_id", "keypoints")} | {"score": 1}
        for face in truth.anns.values()
    ]
    scorer = COCOeval(truth, truth.loadRes(found), "keypoints")
    scorer.params.kpt_oks_sigmas = np.full(5, 0.025)
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    assert scorer.stats[0] == pytest.approx(1)


@pytest.mark.parametrize("total", [12, 194])
def test_dlib_reads_the_points_in_the_order_of_the_scheme(tmp_path, total):
    shape = np.random.default_rng(0).uniform(5, 55, (total, 2))
    labels = faces(tmp_path, 1, shape, tuple(f"n{total - at}" for at in range(total)))
    export(labels, tmp_path / "out", "dlib")
    # Trained on one face, the predictor returns that face's points in the order in which dlib read them.
    script = """import dlib, sys, numpy
options = dlib.shape_predictor_training_options()
options.cascade_depth = options.num_trees_per_cascade_level = 1
dlib.train_shape_predictor(sys.argv[1], sys.argv[2], options)
shape = dlib.shape_predictor(sys.argv[2])(numpy.zeros((60, 80), "uint8"), dlib.rectangle(15, 10, 49, 41))
print([[point.x, point.y] for point in shape.parts()])"""
    found = json.loads(run_peer("dlib", script, tmp_path / "out/labels.xml", tmp_path / "model.dat"))
    np.testing.assert_allclose(found, labels.points[0], atol=0.5)


@pytest.mark.parametrize(("name", "stored"), [("dlib", False), ("yolo", True), ("coco", True)])
def test_a_consumer_sees_a_turned_photo_in_the_frame_of_the_labels(tmp_path, name, stored):
    item = Item("1", photo(tmp_path / "a.jpg", orientation=6), stored_frame=stored)
    export(LabelSet.build(Scheme(NAMES), [item], FACE[None]), tmp_path / "out", name)
    with Image.open(read(tmp_path / "out").items[0].media) as copy:
        assert not copy.getexif()
        np.testing.assert_array_equal(copy, read_photo(item))


def test_tps_has_one_order_ids_and_sliders(tmp_path):
    names = ("lm1", "lm10", "lm2", "lm3")
    scheme = Scheme(names, curves=(Curve(("lm1", "lm2", "lm3", "lm10"), ("lm1", "lm2", "lm3")),))
    items = [Item("007", extra={"tps_scale": 0.5}), Item("b")]
    points = np.arange(24.0).reshape(2, 4, 3)
    summary = export(LabelSet.build(scheme, items, points), tmp_path, "tps")
    lines = (tmp_path / "labels.tps").read_text().splitlines()
    assert lines[:7] == ["LM3=4", "0.0 1.0 2.0", "6.0 7.0 8.0", "9.0 10.0 11.0", "3.0 4.0 5.0", "ID=007", "SCALE=0.5"]
    assert (tmp_path / "labels.names.txt").read_text().split() == ["lm1", "lm2", "lm3", "lm10"]
    assert (tmp_path / "sliders.csv").read_text().split() == ["before,slide,after", "1,2,3", "2,3,4"]
    assert "no SCALE=" in summary["warnings"][0]


def test_a_made_split_keeps_subjects_together_and_near_duplicates_are_reported(tmp_path):
    labels = faces(tmp_path, 12)
    items = tuple(replace(item, subject=f"s{row // 2}") for row, item in enumerate(labels.items))
    summary = export(replace(labels, items=items), tmp_path / "a", "dlib", ExportOptions(val_share=0.2, test_share=0.3))
    assert summary["counts"]["splits"] == {"train": 6, "val": 2, "test": 4} and not summary["near_duplicates"]
    back = read(tmp_path / "a")
    assert len({(item.subject, item.split) for item in back.items}) == 6
    train, test = (next(item for item in back.items if item.split == split) for split in ("train", "test"))
    with Image.open(train.media) as image:
        image.resize((160, 120)).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(test.media, quality=40)
    twins = export(back, tmp_path / "b", "csv")["near_duplicates"]
    assert [{twin["item"], twin["other"]} for twin in twins] == [{train.id, test.id}]
