from dataclasses import replace

import numpy as np
import pytest

from facekit.errors import InputError
from facekit.labels import Item, LabelSet, Scheme
from facekit.labels.name_conflicts import check_names
from facekit.labels.naming import with_scheme
from facekit.labels.scheme_file import corners
from tests.label_files import bone, read

SAMPLES = "formats/photos/coco_keypoints"


@pytest.fixture(scope="module")
def lfpw(data):
    return read(data / "faces2d/lfpw68.json")


def numbered(labels, order=slice(None)):
    return replace(labels, scheme=Scheme(tuple(map(str, range(len(labels.scheme))))), points=labels.points[:, order])


def test_106_points_are_not_guessed(data):
    labels = read(data / SAMPLES / "lapa/test_lapa.json")
    assert labels.scheme.names[:2] == ("0", "1") and not labels.scheme.mirror and "--scheme" in labels.warnings[0]


def test_68_points_are_named_only_if_they_have_the_symmetry(lfpw):
    assert with_scheme(numbered(lfpw)).scheme == lfpw.scheme
    assert not with_scheme(numbered(lfpw), ["none"]).scheme.name
    other_order = numbered(lfpw, np.roll(np.arange(68), 17))
    assert not with_scheme(other_order).scheme.name
    with pytest.raises(InputError, match="mirror pairs of ibug68"):
        with_scheme(other_order, ["ibug68"])
    with pytest.raises(InputError, match="68 numbered points, but wflw98 has 98"):
        with_scheme(other_order, ["wflw98"])


def test_the_builtin_map_shares_the_corners(data, lfpw):
    wflw = read(data / SAMPLES / "wflw/test_wflw.json", rename="ibug68")
    assert set(wflw.scheme.names) & set(lfpw.scheme.names) == set(corners("ibug68"))
    check_names([wflw, lfpw])


def test_a_wrong_map_is_caught_by_the_mean_shape(data, tmp_path):
    names = ["left_eye_out", "left_eye_in", "right_eye_out", "right_eye_in", "left_mouth_out", "right_mouth_out"]
    (tmp_path / "map.yaml").write_text(
        "".join(f"lfpw_{a}: {b}\n" for a, b in zip(names, corners("ibug68"), strict=True))
    )
    with pytest.raises(InputError, match=r"map\.yaml.*ibug_"):
        read(data / "faces2d/lfpw29.other_workers.json", rename=str(tmp_path / "map.yaml"))


def test_one_name_for_two_points_is_noticed(lfpw):
    order = np.arange(68)
    order[[36, 39]] = 39, 36
    few = lfpw.select(np.arange(20))
    with pytest.raises(InputError, match=r"different points: ibug_3[69], ibug_3[69]\."):
        check_names([lfpw, replace(few, points=few.points[:, order])])
    with pytest.raises(InputError, match="left and right"):
        check_names([lfpw, replace(few, points=few.points * (-1, 1))])


def test_one_index_for_two_points_is_noticed(data):
    with pytest.raises(InputError, match="different points"):
        check_names([read(data / SAMPLES / f"{name}/test_{name}.json") for name in ("aflw", "cofw")])


def test_sets_of_other_poses_and_of_any_size_agree(data, lfpw):
    afw = read(data / "faces2d/afw.known21.json")
    for rows in ([0], [5], [1, 2], range(30), range(len(afw))):
        check_names([lfpw, afw.select(list(rows))])


def test_left_and_right_bones_agree():
    points = bone()[1] + np.random.default_rng(0).normal(0, 0.5, (8, 6, 3))
    left = LabelSet.build(Scheme(tuple("abcdef")), [Item(str(row)) for row in range(8)], points)
    check_names([left, replace(left, points=points * (-1000, 1000, 1000))])
    with pytest.raises(InputError, match="different points"):
        check_names([left, replace(left, points=points[:, [1, 0, 2, 3, 4, 5]])])


@pytest.mark.parametrize("pair", [(30, 33), (37, 38), (51, 62)])
def test_exchanged_neighbours_are_noticed(lfpw, pair):
    order = np.arange(68)
    order[list(pair)] = pair[::-1]
    one, other = lfpw.select(np.arange(30)), lfpw.select(np.arange(30, 60))
    check_names([one, other])
    with pytest.raises(InputError, match=f"(?=.*ibug_{pair[0]})(?=.*ibug_{pair[1]})"):
        check_names([one, replace(other, points=other.points[:, order])])
