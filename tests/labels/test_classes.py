from dataclasses import replace

import numpy as np
import pytest

from facekit.errors import InputError
from facekit.io.label_formats.coco import write_coco
from facekit.labels import Scheme, Status
from facekit.labels.classes import class_title, join_arrays, join_classes, share_classes, split_classes
from facekit.labels.name_conflicts import check_names
from tests.label_files import FACE, NAMES, PAW, faces, read, zoo


def test_each_class_has_its_own_scheme_and_skeleton(tmp_path):
    labels = read(zoo(tmp_path))
    assert [(kind.name, kind.scheme.names, kind.edges) for kind in labels.object_classes] == [
        ("cat", NAMES, [(0, 2), (1, 2)]),
        ("paw", ("toe", "nose", "heel"), [(0, 2)]),
        ("car", (), []),
    ]
    assert [(item.object_class, item.crowd) for item in labels.items[:4]] == [
        ("cat", False),
        ("paw", False),
        ("car", False),
        ("cat", True),
    ]
    assert (labels.status[:4] == Status.ABSENT).sum(1).tolist() == [2, 4, 7, 7]
    cats, paws, cars = split_classes(labels)
    np.testing.assert_allclose(paws.labels.points[0], PAW, atol=1.5)
    assert len(cats.labels) == 4 and cars.labels.points.shape == (4, 0, 2)
    write_coco(labels, tmp_path / "again.json")
    again = read(tmp_path / "again.json")
    assert again.object_classes == labels.object_classes and (again.status == labels.status).all()


def test_a_class_that_gains_a_landmark_gives_it_to_no_other(tmp_path):
    labels = read(zoo(tmp_path))
    paws = split_classes(labels)[1]
    paws = replace(paws, labels=paws.labels.in_scheme(Scheme(("claw", "eye_l", *paws.labels.scheme.names))))
    joined = join_classes(labels, [paws])
    status = joined.in_scheme(Scheme(("claw", "eye_l"))).status[:4]
    assert status.T.tolist() == [[5, Status.MISSING, 5, 5], [Status.GIVEN, Status.MISSING, 5, 5]]
    np.testing.assert_array_equal(joined.in_scheme(labels.scheme).points, labels.points)
    values = join_arrays(joined, [(paws, paws.labels.points)], np.nan)
    np.testing.assert_array_equal(values[paws.rows], joined.points[paws.rows])
    assert np.isnan(values[0]).all()


def test_a_set_of_one_class_is_its_own_part(tmp_path):
    labels = faces(tmp_path)
    parts = split_classes(labels)
    assert parts[0].labels is labels and join_classes(labels, parts) is labels
    assert class_title(labels.object_classes[0]) == "object"


def test_sets_share_their_classes_by_name(tmp_path):
    other = faces(tmp_path / "b", names=("toe", *NAMES[1:]), object_class="cat")
    one, other = share_classes([read(zoo(tmp_path)), other])
    assert one.scheme == other.scheme and one.object_classes == other.object_classes
    assert one.status[:4, one.scheme.index["toe"]].tolist() == [Status.MISSING, Status.GIVEN, 5, 5]
    assert other.status[0, [other.scheme.index[name] for name in ("eye_l", "heel")]].tolist() == [Status.MISSING, 5]


def test_names_are_checked_class_by_class(tmp_path):
    labels = read(zoo(tmp_path))
    check_names([labels, faces(tmp_path / "b", 9, FACE[[2, 1, 0, 3, 4]], object_class="dog")])
    with pytest.raises(InputError, match="different points"):
        check_names([labels, faces(tmp_path / "c", 9, FACE[[2, 1, 0, 3, 4]], object_class="cat")])


def test_renaming_follows_the_skeleton(tmp_path):
    (tmp_path / "map.yaml").write_text("toe: claw")
    paw = read(zoo(tmp_path), rename=str(tmp_path / "map.yaml")).object_classes[1]
    assert paw.scheme.names == ("claw", "nose", "heel") and paw.skeleton == (("claw", "heel"),)
