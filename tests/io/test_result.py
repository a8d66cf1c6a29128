from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from facekit.io.label_formats.table import write_table
from facekit.io.run_folder import read_result, read_run_labels
from facekit.judge.reasons import Reason
from facekit.labels import Status
from facekit.review.session import Session
from tests.pages import photo_transfer, scan_audit, written


def finding(result):
    return result.describe().splitlines()[-1].partition(". Open")[0]


def test_suspects_is_the_table_of_suspects_csv(tmp_path):
    result = written(scan_audit(tmp_path))
    for found in (result, read_result(result.folder)):
        pd.testing.assert_frame_equal(found.suspects, pd.read_csv(result.folder / "suspects.csv"), check_dtype=False)
    assert photo_transfer(tmp_path).suspects is None


def test_the_last_line_counts_faults_unusual_labels_and_unchecked_ones_apart(tmp_path):
    result = scan_audit(tmp_path)
    assert finding(result) == "2 of 44 checked labels look wrong"
    result.ranking.reason[2, 0], result.ranking.reason[3] = Reason.UNUSUAL_ANATOMY, Reason.UNCHECKED
    points = result.labels.points.copy()
    points[0, 0] = result.ranking.suggested[0, 0]
    assert finding(replace(result, labels=replace(result.labels, points=points), ranking=replace(result.ranking))) == (
        "1 of 33 checked labels looked wrong and was moved; 1 more looks wrong; "
        "1 unusual one is listed for a person; 11 labels were not checked"
    )
    result.ranking.reason[:] = Reason.UNCHECKED
    assert finding(replace(result, ranking=replace(result.ranking))) == "None of the 44 labels could be checked"


SAVED = {
    "2 decimals": lambda points: points.round(2),
    "whole numbers": np.round,
    "cut": lambda points: np.trunc(points * 10) / 10,
    "4 digits": np.vectorize(lambda value: float(f"{value:.4g}")),
    "float32": lambda points: points.astype(np.float32).astype(float),
    "one item": lambda points: np.concatenate([points[:1].round(1), points[1:]]),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("reviewed", [False, True])
def test_rounding_the_labels_file_keeps_estimates_and_a_move_by_hand_is_given(tmp_path, saved, reviewed):
    result = scan_audit(tmp_path)
    result.labels.status[:], result.labels.radius90[:] = Status.ESTIMATED, 2
    session = Session(written(replace(result, ranking=None)).folder)
    if reviewed:
        session.decide("move", 1, 1, session.labels.points[1, 1] + np.pi)
        session.save(session.snapshot())
    points, expected = SAVED[saved](session.labels.points), session.labels.status.copy()
    points[2, 3, 0] += 2
    expected[2, 3] = Status.GIVEN
    write_table(replace(session.labels, points=points), result.folder / "labels.csv")
    found = read_run_labels(result.folder)
    np.testing.assert_array_equal(found.status, expected)
    np.testing.assert_array_equal(found.points[2, 3], points[2, 3])
    np.testing.assert_array_equal(found.points[1, 1], (session.labels.points if reviewed else points)[1, 1])


def test_a_small_move_or_a_round_number_in_a_file_with_all_its_digits_is_given(tmp_path):
    result = scan_audit(tmp_path)
    result.labels.status[:] = Status.ESTIMATED
    points = written(result).labels.points.copy()
    points[0, 1, 2] += 0.01
    points[0, 2] = points[0, 2].round() + 1
    write_table(replace(result.labels, points=points), result.folder / "labels.csv")
    assert np.argwhere(read_run_labels(result.folder).status == Status.GIVEN).tolist() == [[0, 1], [0, 2]]
