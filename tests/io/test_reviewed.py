from dataclasses import replace

import numpy as np
import pytest

from facekit.io.runs.reviewed import Reviewed
from facekit.labels import Status, Visibility
from tests.pages import photo_transfer, scan_audit


def decided(result, action, row, column, position=None):
    return Reviewed(result, []).draft(action, row, column, position)


def causes(result, log):
    return [conflict["cause"] for conflict in Reviewed(result, log).result().summary["review"]["conflicts"]]


def test_a_fix_moves_only_the_estimates_of_its_item(tmp_path):
    result = photo_transfer(tmp_path)
    before, position = result.labels.points.copy(), result.labels.points[0, 0] + (4, 0)
    after = Reviewed(result, [decided(result, "move", 0, 0, position), decided(result, "absent", 1, 1)]).result()
    labels = after.labels
    assert (labels.points[0, 0] == position).all() and labels.status[0, 0] == Status.REVIEWED
    assert (labels.points[0, 1:-1, 0] - before[0, 1:-1, 0]).mean() > 0.1
    assert (labels.points[0, -1] == before[0, -1]).all() and (labels.points[2:] == before[2:]).all()
    assert (labels.status[1, 1], labels.visibility[1, 1]) == (Status.ABSENT, Visibility.ABSENT)
    assert after.summary["counts"]["points"]["reviewed"] == after.summary["review"]["absent"] == 1
    assert (result.labels.points == before).all()


def test_decisions_follow_their_photos_when_ids_shift(tmp_path):
    result = photo_transfer(tmp_path)
    log = [decided(result, "move", 0, 0, (5, 6))]
    ids = np.roll([item.id for item in result.labels.items], 1).tolist()
    items = tuple(replace(item, id=new) for item, new in zip(result.labels.items, ids, strict=True))
    labels = Reviewed(replace(result, labels=replace(result.labels, items=items)), log).labels
    assert np.argwhere(labels.status == Status.REVIEWED).tolist() == [[0, 0]]


def test_two_faces_of_one_photo_are_told_apart_by_their_boxes(tmp_path):
    result = photo_transfer(tmp_path, 2)
    one, other = result.labels.items
    other = replace(other, media=one.media, box=(200, 0, 50, 50))
    result = replace(result, labels=replace(result.labels, items=(one, other)))
    log = [decided(result, "absent", 1, 0)]
    swapped = replace(result.labels, items=(replace(one, id=other.id), replace(other, id=one.id)))
    assert np.argwhere(Reviewed(replace(result, labels=swapped), log).labels.status == Status.ABSENT).tolist() == [
        [1, 0]
    ]


@pytest.mark.parametrize("change", ["label", "scan", "item"])
def test_a_changed_input_is_a_conflict_and_is_left_alone(tmp_path, change):
    result = scan_audit(tmp_path)
    log = [decided(result, "move", 0, 0, (1, 2, 3))]
    assert causes(result, log) == []
    if change == "label":
        result.labels.points[0, 0] += 0.01
    elif change == "scan":
        result.labels.items[0].media.write_bytes(result.labels.items[1].media.read_bytes())
    else:
        result = replace(result, labels=result.labels.select([1, 2]), old_points=result.old_points[1:3], ranking=None)
    assert [change in cause for cause in causes(result, log)] == [True]
    assert (Reviewed(result, log).labels.points == result.labels.points).all()


def test_an_input_that_already_holds_the_fix_is_no_conflict(tmp_path):
    result = scan_audit(tmp_path)
    log = [decided(result, "move", 0, 0, (1, 2, 3))]
    result.labels.points[0, 0] = 1, 2, 3
    assert causes(result, log) == []
