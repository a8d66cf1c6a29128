"""Every job on a set with several classes, a crowd and boxes that take no landmarks."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import facekit
from facekit.cli.main import main
from facekit.errors import InputError
from facekit.io.label_formats.coco import write_coco
from facekit.labels import ObjectClass, Scheme, Status
from facekit.labels.class_pairs import pair_classes
from facekit.labels.classes import split_classes
from tests.label_files import NAMES, PAW, faces, flat, read, zoo
from tests.tiny_jobs import HEATMAP

CATS, PAWS = Scheme(NAMES), Scheme(("toe", "nose", "heel"))


def edited(path, change):
    record = json.loads(path.read_text())
    change(record)
    path.write_text(json.dumps(record))
    return path


def parts(labels):
    return {part.name: part.labels for part in split_classes(labels)}


@pytest.mark.parametrize(
    ("offered", "pairs"),
    [
        ({"paw": CATS, "cat": PAWS, "dog": CATS}, {"cat": "cat", "paw": "paw"}),
        ({"car": PAWS}, {"car": "car"}),
        ({"": CATS}, {"cat": ""}),
        ({"": Scheme(("nose",))}, None),
        ({"dog": CATS}, None),
    ],
)
def test_classes_are_paired_by_name_or_by_their_landmarks(tmp_path, offered, pairs):
    arguments = read(zoo(tmp_path)), [ObjectClass(*kind) for kind in offered.items()], "theirs"
    if pairs:
        assert pair_classes(*arguments) == pairs
    else:
        with pytest.raises(InputError, match=r"the classes cat, paw, car\. Give a class the same name"):
            pair_classes(*arguments)


def test_the_only_two_classes_with_landmarks_are_a_pair_unless_one_is_known_to_the_other(tmp_path):
    cars = faces(tmp_path, 1, object_class="car")
    assert pair_classes(cars, [ObjectClass("auto", PAWS)], "") == {"car": "auto"}
    with pytest.raises(InputError):
        pair_classes(cars, [ObjectClass("cat", CATS), ObjectClass("car")], "")


def test_an_audit_judges_each_class_as_it_would_alone(tmp_path):
    def spoil(record):
        rng = np.random.default_rng(1)
        record["annotations"][4]["keypoints"][6] += 9
        for image in record["images"]:
            image["file_name"] = f"lost{image['id']}.jpg"
        for one in [one for one in record["annotations"] if one["category_id"] == 5]:
            record["annotations"].append(one | {"rater": "b", "keypoints": flat(PAW + rng.normal(0, 0.3, (3, 2)))})
        for at, one in enumerate(record["annotations"]):
            one |= {"item": one["id"], "id": at}

    path = edited(zoo(tmp_path, 20), spoil)
    result = facekit.audit(path, tmp_path / "run")
    cats = split_classes(result.labels)[0]
    write_coco(cats.labels, tmp_path / "cats.json")
    alone = facekit.audit(tmp_path / "cats.json", tmp_path / "alone")
    assert np.argwhere(result.ranking.wrong).tolist() == [[4, 2]]
    assert result.suspects.iloc[0]["landmark"] == "nose" and len(result.suspects) == 20 * 5 + 40 * 3
    np.testing.assert_array_equal(result.labels.radius90[cats.rows, :5], alone.labels.radius90)
    noise = pd.read_csv(tmp_path / "run/noise.csv")
    assert noise["class"].tolist() == ["cat"] * 5 + ["paw"] * 3 and noise["landmark"].tolist()[5:] == list(PAWS.names)
    classes = json.loads((tmp_path / "run/summary.json").read_text())["classes"]
    assert classes["cat"]["statistics"] == alone.summary["statistics"]
    assert "agreement" in classes["paw"] and "agreement" not in classes["cat"]
    assert read(tmp_path / "run").object_classes == read(path).object_classes


@pytest.fixture(scope="module")
def transferred(tmp_path_factory):
    def strip(record):
        record["categories"] = [{"id": kind["id"], "name": kind["name"]} for kind in record["categories"]]
        for one in record["annotations"]:
            one.pop("keypoints", None)

    folder = tmp_path_factory.mktemp("transfer")
    target = edited(zoo(folder / "target", 2), strip)
    return target, facekit.transfer(target, folder / "run", source=zoo(folder / "source", 6), **HEATMAP)


def test_a_transfer_gives_each_class_its_own_landmarks_and_crowds_none(transferred):
    labels = read(transferred[1].folder)
    assert [(kind.name, kind.scheme.names, kind.edges) for kind in labels.object_classes] == [
        ("cat", NAMES, [(0, 2), (1, 2)]),
        ("paw", PAWS.names, [(0, 2)]),
        ("car", (), []),
    ]
    assert (labels.status == Status.ESTIMATED).sum(1).tolist() == [5, 3, 0, 0, 5, 3, 0]
    assert not (labels.status == Status.MISSING).any()
    assert any(warning.endswith("none were learnt for them: car.") for warning in transferred[1].summary["warnings"])
    for own in (parts(labels)["cat"], parts(labels)["paw"]):
        left, top, width, height = own.items[0].box
        assert (np.abs(own.points.mean(1) - (left + width / 2, top + height / 2)) < (width / 2, height / 2)).all()


def test_one_model_holds_every_class(transferred, tmp_path):
    target, first = transferred
    again = facekit.transfer(target, tmp_path / "again", model=first.folder / "model.ckpt")
    np.testing.assert_array_equal(again.labels.points, first.labels.points)
    assert again.labels.object_classes == first.labels.object_classes
    with pytest.raises(InputError, match=r"landmarks for the classes cat, paw, but .* no named class"):
        facekit.transfer(target.with_name("images"), tmp_path / "no", model=first.folder / "model.ckpt", boxes="photo")


def test_scans_of_two_classes_may_share_the_names_of_their_points(tmp_path):
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 50, (2, 1, 6, 3)) + rng.normal(0, 0.2, (2, 15, 6, 3))
    points[1, 3, 4] += 8
    rows = [
        f"{kind}{row},{kind},p{column}," + ",".join(map(str, points[at, row, column]))
        for at, kind in enumerate(("skull", "jaw"))
        for row, column in np.ndindex(15, 6)
    ]
    (tmp_path / "a.csv").write_text("\n".join(["scan,object_class,landmark,x,y,z", *rows]))
    result = facekit.audit(tmp_path / "a.csv", tmp_path / "run")
    assert np.argwhere(result.ranking.wrong).tolist() == [[18, 4]]
    assert [kind.name for kind in read(tmp_path / "run").object_classes] == ["skull", "jaw"]


def test_train_takes_one_class(tmp_path, capsys):
    assert main(["train", "--model.method=heatmap", f"--data.source+={zoo(tmp_path)}", f"--out={tmp_path}/run"]) == 2
    assert "has the classes cat, paw, and" in capsys.readouterr().err


def test_a_correction_leaves_a_class_that_is_too_small_unchecked(tmp_path):
    labels = read(zoo(tmp_path, 6))
    labels = labels.select([item.object_class != "paw" or item.id == "2" for item in labels.items])
    write_coco(replace(labels, extra={}), tmp_path / "few.json")
    settings = {"consensus": {"frozen": ["toe"]}, "to": "yolo"} | HEATMAP
    result = facekit.correct(tmp_path / "few.json", tmp_path / "run", **settings)
    assert list(result.summary["classes"]) == ["cat"] and (tmp_path / "run/yolo/data.yaml").is_file()
    assert any(warning.startswith("The class paw was left as it is.") for warning in result.summary["warnings"])
    assert result.ranking.unchecked[1].sum() == 3 and not result.ranking.unchecked[2:4].any()
    np.testing.assert_array_equal(result.labels.points[1:4], labels.points[1:4])
    assert [(i.object_class, i.crowd) for i in result.labels.items] == [(i.object_class, i.crowd) for i in labels.items]
