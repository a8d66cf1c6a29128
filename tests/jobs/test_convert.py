import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import facekit
from facekit.errors import InputError
from facekit.io.label_formats.coco import write_coco
from facekit.io.runs.result import Result
from facekit.jobs.exports import Exports
from facekit.labels import Curve
from facekit.options.export import ExportOptions
from tests.label_files import FACE, NAMES, coco_file, faces, flat, photo, read


@pytest.fixture
def source(tmp_path):
    write_coco(faces(tmp_path / "a"), tmp_path / "a/labels.json")
    return tmp_path / "a/labels.json"


def test_convert_writes_only_its_format_and_imports_nothing_slow(source, tmp_path):
    script = (
        "import sys; from facekit.cli.main import main; code = main(sys.argv[1:]); "
        "sys.exit(code or ', '.join({'torch', 'pandas', 'scipy', 'trimesh'} & set(sys.modules)) or 0)"
    )
    subprocess.run(
        [sys.executable, "-c", script, "convert", source, "--out", tmp_path / "out", "--to", "pts"], check=True
    )
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        *(f"p{n}.pts" for n in range(4)),
        "summary.json",
    ]
    assert [item.media for item in read(tmp_path / "out").items] == [item.media for item in read(source).items]


def test_coco_comes_back_with_all_that_it_had(tmp_path):
    photo(tmp_path / "a.jpg")
    images = [{"id": 9, "file_name": "a.jpg", "width": 80, "height": 60, "license": 3}, {"id": 4, "file_name": "b.jpg"}]
    hidden = flat(FACE[:2], 1) + flat(FACE[2:])
    first = {"id": 30, "image_id": 9, "keypoints": hidden, "bbox": [1, 2, 3, 4], "area": 7, "mood": {"a": [1]}}
    second = {"id": 5, "image_id": 9, "keypoints": [0] * 15, "bbox": [5, 6, 7, 8], "iscrowd": 1}
    facekit.convert(coco_file(tmp_path / "a.json", images, [first, second]), tmp_path / "out", to="coco")
    written = json.loads((tmp_path / "out/labels.json").read_text())
    assert written["images"] == [image | {"file_name": f"../{image['file_name']}"} for image in images]
    assert all(old.items() <= new.items() for old, new in zip([first, second], written["annotations"], strict=True))


def test_coco_keeps_a_scheme_and_invents_no_box(tmp_path):
    labels = faces(tmp_path, 1, names=tuple("abcde"))
    scheme = replace(labels.scheme, mirror=(("a", "b"),), curves=(Curve(("a", "c", "b"), ("c",)),))
    write_coco(replace(labels, scheme=scheme, items=(replace(labels.items[0], box=None),)), tmp_path / "a.json")
    assert read(tmp_path / "a.json").scheme == scheme and read(tmp_path / "a.json").items[0].box is None


def test_merging_loses_nothing_where_ids_and_file_names_collide(source, tmp_path):
    other = faces(tmp_path / "b", 2, FACE + 4, (*NAMES[:4], "dimple"))
    write_coco(other, tmp_path / "b/labels.json")
    for name in ("coco", "yolo", "pts"):
        facekit.convert(source, tmp_path / name, to=name, merge=[tmp_path / "b/labels.json"])
        merged = read(tmp_path / name)
        assert merged.scheme.names == (*NAMES, "dimple") and len({item.media for item in merged.items}) == 6
        assert sorted(item.id for item in merged.items) == ["3", "4", "a:1", "a:2", "b:1", "b:2"]
        theirs = merged.select([item.dataset == "b" for item in merged.items]).in_scheme(other.scheme)
        np.testing.assert_allclose(theirs.points, other.points, atol=1e-5)


def test_nothing_is_replaced_unasked_and_an_input_never(source, tmp_path):
    facekit.convert(source, tmp_path / "out", to="pts")
    with pytest.raises(InputError, match="--overwrite"):
        facekit.convert(source, tmp_path / "out", to="dlib")
    facekit.convert(source, tmp_path / "out", to="dlib", overwrite=True)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["labels.xml", "summary.json"]
    with pytest.raises(InputError, match=r"p0\.jpg is an input"):
        facekit.convert(source.rename(source.with_name("faces.json")), source.parent, to="yolo", overwrite=True)
    assert sorted(path.name for path in source.parent.iterdir()) == ["faces.json", "images"]


def test_photos_inside_an_earlier_export_are_not_removed_with_it(source, tmp_path):
    facekit.convert(source, tmp_path / "yolo", to="yolo")
    facekit.convert(tmp_path / "yolo", tmp_path / "coco", to="coco")
    with pytest.raises(InputError, match="is an input"):
        facekit.convert(tmp_path / "coco", tmp_path / "yolo", to="dlib", overwrite=True)


@pytest.mark.parametrize(("to", "cause"), [(None, "--to takes one of"), ("slicer", "cannot hold labels on photos")])
def test_a_wrong_format_leaves_nothing_behind(source, tmp_path, to, cause):
    with pytest.raises(InputError, match=cause):
        facekit.convert(source, tmp_path / "out", to=to)
    assert not (tmp_path / "out").exists()


def test_a_job_writes_the_inputs_own_format_and_the_one_asked_for(source, tmp_path):
    labels, run = replace(read(source), format="pts"), tmp_path / "run"
    exports = Exports(labels, ExportOptions(to="dlib"))
    result = exports.write(Result(run, labels, labels.points, {"warnings": []}), tmp_path / "a/draft")
    (tmp_path / "a/draft").rename(run)
    assert list(result.summary["exports"]) == ["dlib", "pts"]
    assert read(run / "dlib/labels.xml").items[0].media == labels.items[0].media
    with pytest.raises(InputError, match="need --to"):
        Exports(read(source), ExportOptions(estimates=False))


def test_merged_train_and_test_files_stay_apart_and_validation_comes_from_training(tmp_path):
    labels = faces(tmp_path, 12)
    write_coco(labels.select(range(8)), tmp_path / "train.json")
    write_coco(labels.select(range(8, 12)), tmp_path / "test.json")
    facekit.convert(tmp_path / "train.json", tmp_path / "all", merge=tmp_path / "test.json", to="coco", val_share=0.25)
    splits = {item.id: item.split for item in read(tmp_path / "all").items}
    assert sorted(splits[str(number)] for number in range(1, 9)) == ["train"] * 6 + ["val"] * 2
    assert {splits[str(number)] for number in range(9, 13)} == {"test"}
