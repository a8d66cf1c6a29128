"""`audit --predictions`, on the files that detectors write."""

import json
from dataclasses import replace

import numpy as np
import pytest

import facekit
from facekit.errors import InputError
from facekit.io.export.write import export
from facekit.jobs.inputs import read_input
from facekit.jobs.predictions import Predictions
from facekit.labels import Item, LabelSet, Scheme
from facekit.labels.classes import split_classes
from facekit.labels.sigmas import oks_sigmas
from facekit.options.export import ExportOptions
from facekit.options.jobs import AuditOptions
from tests.label_files import FACE, NAMES, coco_file, faces, flat, photo, zoo

SIZE = np.array([240, 60])
PHOTOS = 12
MISSED = 7  # an object


def paired(labels, predictions):
    """For each class with a partner, its labels and the points that were paired with them."""
    options = AuditOptions(str(labels), "", predictions=str(predictions))
    data = read_input(labels, options).labels
    found = Predictions(options, data)
    return {p.name: found.of(p.name, p.labels).points for p in split_classes(data) if p.name in found.classes}


@pytest.fixture
def crowded(tmp_path):
    """Three objects in each photo, and each photo's detections in another order, as (points, score)."""
    rng = np.random.default_rng(0)
    truth = FACE + np.tile([[0, 0], [70, 5], [140, 0]], (PHOTOS, 1))[:, None] + rng.normal(0, 2, (3 * PHOTOS, 5, 2))
    labels, found = (truth + rng.normal(0, 0.3, (2, *truth.shape))).round(2)
    labels[4, 2] += 9
    images = [{"id": 100 - at, "file_name": photo(tmp_path / f"{at:03}.png", tuple(SIZE)).name} for at in range(PHOTOS)]
    objects = [{"image_id": 100 - row // 3, "keypoints": flat(points)} for row, points in enumerate(labels)]
    detections = [
        [(found[row], 0.9) for row in range(3 * at, 3 * at + 3)[::-1] if row != MISSED] for at in range(PHOTOS)
    ]
    detections[1].append((labels[4], 0.1))  # a rival that shares the label's error
    detections[MISSED // 3].append((FACE + np.array([190, 10]), 0.8))  # no object
    found[MISSED] = np.nan
    return coco_file(tmp_path / "labels.json", images, objects), detections, found


def results(path, detections, photo_fields):
    records = [
        {"category_id": 1, "keypoints": flat(points, 0.9), "score": score} | photo_fields(at)
        for at, own in enumerate(detections)
        for points, score in own
    ]
    path.write_text(json.dumps(records))
    return path


def yolo_files(folder, detections, values=(0.9,)):
    (folder / "labels").mkdir(parents=True)
    for at, own in enumerate(detections):
        photo(folder / f"{at:03}.jpg")
        rows = ([0, 0.5, 0.5, 0.1, 0.5, *(v for xy in points / SIZE for v in (*xy, *values)), s] for points, s in own)
        (folder / f"labels/{at:03}.txt").write_text("".join(" ".join(f"{v:g}" for v in row) + "\n" for row in rows))
    return folder


WRITERS = {
    "mmpose": lambda path, found: results(path / "r.json", found, lambda at: {"image_id": 100 - at}),
    "ultralytics' list": lambda path, found: results(path / "r.json", found, lambda at: {"image_id": at}),
    "with file names": lambda path, found: results(
        path / "r.json", found, lambda at: {"image_id": 100, "file_name": f"{at:03}.png"}
    ),
    "ultralytics' labels": lambda path, found: yolo_files(path / "predict", found),
    "two values for a point": lambda path, found: yolo_files(path / "predict", found, ()) / "labels",
}


@pytest.mark.parametrize("writer", WRITERS)
def test_each_object_gets_its_own_detection_or_none(tmp_path, crowded, writer):
    labels, detections, expected = crowded
    np.testing.assert_allclose(paired(labels, WRITERS[writer](tmp_path, detections))["face"], expected, atol=1e-3)


def test_an_audit_by_a_detector_finds_the_slip_and_counts_the_miss(tmp_path, crowded):
    labels, detections, _ = crowded
    result = facekit.audit(labels, tmp_path / "run", predictions=WRITERS["mmpose"](tmp_path, detections))
    assert np.argwhere(result.ranking.wrong).tolist() == [[4, 2]] and result.ranking.reason[4, 2] == "slip"
    assert result.summary["method"] == "predictions" and not (tmp_path / "run/model.ckpt").exists()
    assert any("no prediction for 1 item" in warning for warning in result.summary["warnings"])


def test_an_audit_gives_an_export_the_sigmas_of_the_labels_noise(tmp_path):
    rng, deviations = np.random.default_rng(0), np.array([2, 2, 4, 2, 3])
    truth = 4 * FACE + rng.normal(0, 6, (200, 5, 2))
    labels = truth + rng.normal(size=truth.shape) * deviations[:, None]
    objects = [{"image_id": at, "bbox": [50, 30, 150, 150], "keypoints": flat(one)} for at, one in enumerate(labels)]
    path = coco_file(tmp_path / "a.json", [{"id": at, "file_name": f"{at}.jpg"} for at in range(200)], objects)
    found = [[(one + rng.normal(0, 0.7, one.shape), 0.9)] for one in truth]
    result = facekit.audit(
        path, tmp_path / "run", predictions=results(tmp_path / "r.json", found, lambda at: {"image_id": at})
    )
    assert oks_sigmas([(result.labels, range(5))], 5) == pytest.approx(deviations * np.sqrt(2) / 150, rel=0.2)


def test_labels_that_began_as_the_detectors_output_are_not_called_checked(tmp_path):
    labels = faces(tmp_path)
    export(labels, tmp_path / "found", "coco")
    predictions = Predictions(AuditOptions("", "", predictions=str(tmp_path / "found")), labels)
    with pytest.raises(InputError, match="the labels themselves"):
        predictions.of("", labels)
    labels.points[0] += 1
    assert predictions.of("", labels).warnings[0].startswith("15 of 20 labels equal")


def test_a_guess_accuses_no_label(tmp_path):
    export(faces(tmp_path), tmp_path / "set", "coco")
    records = [{"image_id": at + 1, "keypoints": flat(FACE + 200 * (at > 1), 0.9), "score": 0.9} for at in range(4)]
    records[0]["keypoints"][2], records[1]["keypoints"][3:5], records[3]["score"] = 0.05, [0, 0], 0.1
    (tmp_path / "r.json").write_text(json.dumps(records))
    there = np.isfinite(paired(tmp_path / "set", tmp_path / "r.json")[""][..., 0])
    assert there.astype(int).tolist() == [[0, 1, 1, 1, 1], [1, 0, 1, 1, 1], [1] * 5, [0] * 5]


@pytest.mark.parametrize("layout", ["own", "mmpose", "ultralytics"])
def test_each_class_gets_its_own_points(tmp_path, layout):
    path, expected, records = zoo(tmp_path), {"cat": [], "paw": []}, []
    for one in (one for one in json.loads(path.read_text())["annotations"] if any(one.get("keypoints", ()))):
        cat, rows = one["category_id"] == 1, np.reshape(one["keypoints"], (-1, 3)) + np.array([0.5, 0, -1])
        expected["cat" if cat else "paw"].append(rows[:, :2])
        wide = np.ones((7, 3))
        wide[[0, 1, 2, 3, 4] if cat else [5, 2, 6]] = rows
        values = {"own": rows, "mmpose": wide, "ultralytics": np.resize(rows, (5, 3))}[layout]
        records.append({key: one[key] for key in ("image_id", "category_id")} | {"keypoints": values.ravel().tolist()})
        if layout == "ultralytics":
            records[-1] |= {"image_id": f"p{one['image_id']}", "category_id": 2 - cat}
    (tmp_path / "r.json").write_text(json.dumps(records))
    assert {name: points.tolist() for name, points in paired(path, tmp_path / "r.json").items()} == {
        name: np.array(points).tolist() for name, points in expected.items()
    }


@pytest.mark.parametrize(
    ("name", "index"),
    [
        ("analysed/v2DLC_resnet50_jan1shuffle1_9.csv", str),
        ("set/labeled-data/v2/machinelabels.csv", "labeled-data/v2/img{:03}.png".format),
        ("set/labeled-data/v2/v2DLC_resnet50.csv", "img{:03}.png".format),
    ],
)
def test_deeplabcuts_tables_are_matched_by_video_and_frame(tmp_path, name, index):
    frames = [("v1", 3), ("v2", 3), ("v2", 11)]
    items = [Item(f"{v}_{at}", photo(tmp_path / v / f"img{at:03}.png"), extra={"video": v}) for v, at in frames]
    export(LabelSet.build(Scheme(NAMES), items, [FACE] * 3), tmp_path / "set", "dlc")
    (tmp_path / "set/summary.json").unlink()
    columns = [("net", part, axis) for part in NAMES[::-1] for axis in ("x", "y", "likelihood")]
    lines = [[level, *cells] for level, *cells in zip(("scorer", "bodyparts", "coords"), *columns, strict=True)]
    lines += [[index(at), *flat(FACE[::-1] + at / 10, 0.99)] for at in (3, 11)]
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    path.write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    np.testing.assert_allclose(paired(tmp_path / "set", path)[""], [FACE * np.nan, FACE + 0.3, FACE + 1.1])


def test_predictions_in_a_label_format_keep_their_spot_on_the_pixel(tmp_path):
    labels = faces(tmp_path)
    for name, shift in (("pts", 0), ("cvat", 2)):
        export(replace(labels, points=labels.points + shift), tmp_path / name, name, ExportOptions(copy_media=True))
        (tmp_path / name / "summary.json").unlink()
    np.testing.assert_allclose(paired(tmp_path / "pts", tmp_path / "cvat")[""], labels.points + 1.5)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"image_id": 555, "keypoints": flat(FACE)}, r"no detection on a photo .* such as 000\.png"),
        ({"image_id": 100, "keypoints": flat(FACE[:4])}, r"r\.json, detection 1: needs 15 finite values"),
        ({"image_id": 100, "bbox": [1, 1, 9, 9]}, "'keypoints' is missing"),
    ],
)
def test_a_list_that_does_not_fit_is_refused(tmp_path, crowded, record, message):
    (tmp_path / "r.json").write_text(json.dumps([record]))
    with pytest.raises(InputError, match=message):
        paired(crowded[0], tmp_path / "r.json")
