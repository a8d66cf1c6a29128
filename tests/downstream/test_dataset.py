from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torchvision import tv_tensors
from torchvision.transforms import v2

from facekit.downstream.data_module import LandmarkDataModule
from facekit.downstream.dataset import LandmarkDataset, point_weights
from facekit.downstream.detector import SmallDetector
from facekit.downstream.train_detector import train
from facekit.io.label_formats.coco import write_coco
from facekit.labels import Status
from tests.label_files import bone, faces, read, scan, table, zoo


@pytest.fixture
def labels(tmp_path):
    labels = faces(tmp_path, 10)
    labels.status[:, 3:] = Status.ESTIMATED
    labels.radius90[:, 3:] = 0.1, 1.8
    return labels.keep(labels.placed & (np.arange(5) != 2))


def test_weights_are_inverse_variances_up_to_that_of_a_label(labels):
    np.testing.assert_allclose(point_weights(labels)[0], [1, 1, 0, 1, 0.25], rtol=0.1)
    assert LandmarkDataset(labels, max_radius90=1)[0]["weights"].tolist() == [1, 1, 0, 1, 0]
    assert LandmarkDataset(labels, estimates=False)[0]["weights"].tolist() == [1, 1, 0, 0, 0]


def test_a_sample_goes_through_torchvisions_transforms(labels):
    sample = LandmarkDataset(labels, transform=v2.Pad([7, 0]))[1]
    assert isinstance(sample["keypoints"], tv_tensors.KeyPoints) and sample["image"].shape == (3, 60, 94)
    np.testing.assert_allclose(sample["keypoints"][0], labels.points[1, 0] + (7, 0), rtol=1e-6)
    assert sample["keypoints"].isfinite().all()


def test_points_follow_the_pixels_through_random_crops_and_swap_in_a_mirror(labels):
    y, x = np.mgrid[:60, :80]
    spot = 255 * np.exp(-((x - labels.points[0, 0, 0]) ** 2 + (y - labels.points[0, 0, 1]) ** 2) / 4)
    Image.fromarray(spot.round().astype(np.uint8)).save(labels.items[0].media, "PNG")
    dataset, columns = LandmarkDataset(labels, 96, augment=True), set()
    torch.manual_seed(0)
    for sample in (dataset[0] for _ in range(10)):
        mass = sample["image"][0] / sample["image"][0].sum()
        centre = torch.stack([(mass.sum(axis) * torch.arange(96)).sum() for axis in (0, 1)])
        gap, column = (sample["keypoints"] - centre).norm(dim=1).min(0)
        assert gap < 0.15 and sample["keypoints"][0, 0] < sample["keypoints"][1, 0]
        columns.add(int(column))
    assert columns == {0, 1}


def test_the_data_module_keeps_test_items_and_estimates_out_of_the_wrong_places(labels):
    items = (replace(labels.items[0], split="test"), *labels.items[1:])
    items[1].media.unlink()
    with pytest.warns(UserWarning, match="1 items have no readable media"):
        module = LandmarkDataModule(replace(labels, items=items), 32, val_share=0.25)
    assert [len(part) for part in (module.train_set, module.val_set, module.test_set)] == [6, 2, 1]
    assert not next(iter(module.val_dataloader()))["weights"][:, 3:].any()
    assert next(iter(module.train_dataloader()))["image"].shape == (6, 3, 32, 32)


def test_scans_come_whole_or_as_a_fixed_number_of_points(tmp_path):
    mesh, points = bone()
    scan(tmp_path / "a.ply", mesh)
    path = table(tmp_path / "labels.csv", points)
    assert LandmarkDataset(path)[0]["faces"].shape == mesh.faces.shape
    sample = LandmarkDataset(path, 1000)[0]
    assert (
        sample["points"].shape == (1000, 3) and torch.cdist(sample["keypoints"], sample["points"]).amin(1).max() < 0.1
    )


def test_the_example_learns_and_logs(labels, tmp_path):
    write_coco(labels, tmp_path / "labels.json")
    train(str(tmp_path / "labels.json"), str(tmp_path / "out"), steps=20, size=32, backbone="none")
    log = EventAccumulator(str(tmp_path / "out/version_0")).Reload()
    errors = [event.value for event in log.Scalars("val/error")]
    assert errors[-1] < 0.75 * errors[0] and log.Images("val/landmarks")


def test_each_class_trains_and_is_labelled_with_its_own_landmarks(tmp_path):
    labels = read(zoo(tmp_path))
    train_set = LandmarkDataModule(labels, 32).train_set
    samples = [train_set[row] for row in range(len(train_set))]
    assert {(sample["label"], int(sample["weights"].sum())) for sample in samples} == {(0, 5), (1, 3)}
    assert train_set.mirrors["cat"].tolist() == [1, 0, 2, 4, 3, 5, 6]
    classes = {kind.name: list(kind.scheme.names) for kind in labels.object_classes[:2]}
    found = SmallDetector(list(labels.scheme.names), 32, "none", classes=classes).label(labels)
    np.testing.assert_array_equal(found.status == Status.ESTIMATED, labels.placed)
