"""What `correct` moves, through the command line."""

import numpy as np
import pandas as pd
import pytest

import facekit
from facekit.cli.main import main
from facekit.io.formats import read_labels
from facekit.labels import Status
from facekit.synthetic import write_scans

QUICK = {"consensus": {"partners": 6}, "progress": False}


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Noisy labels in two groups, of which the first has slipped."""
    scans = write_scans(tmp_path_factory.mktemp("scans"), subjects=8, replicates=1, noise=1.5, slips=0, pitch=3.0)
    table = pd.read_csv(scans.labels)
    table["sex"] = np.where(table["scan"].factorize()[0] % 2, "f", "m")
    table.loc[0, "y"] += 25
    table.to_csv(scans.labels, index=False)
    return scans


@pytest.fixture(scope="module")
def plain(scans, tmp_path_factory):
    return facekit.correct(scans.labels, tmp_path_factory.mktemp("plain"), **QUICK)


def test_by_default_only_the_fault_moves(scans, plain):
    given, written = read_labels(scans.labels), read_labels(plain.folder)
    assert np.argwhere((written.points != given.points).any(-1)).tolist() == [[0, 0]]
    assert np.argwhere(written.status == Status.CORRECTED).tolist() == [[0, 0]]
    assert np.linalg.norm(written.points[0, 0] - read_labels(scans.truth).points[0, 0]) < 25 / 4
    assert plain.suspects["reason"].ne("ok").tolist()[:2] == [True, False]


def test_denoising_by_group_lowers_the_error_and_spares_a_frozen_pair(scans, plain, tmp_path):
    words = [scans.labels, "--model", plain.folder / "model.ckpt", "--out", tmp_path, "--consensus.frozen", "ch_l"]
    assert main(["correct", *map(str, words), "--denoise", "--group", "sex"]) == 0
    found, truth = read_labels(tmp_path), read_labels(scans.truth)
    before, after = (np.linalg.norm(one.points - truth.points, axis=-1).mean() for one in (plain.labels, found))
    assert after < 0.9 * before
    still = ~(found.status == Status.CORRECTED).any(0)
    assert {"ch_l", "ch_r"} == set(np.array(found.scheme.names)[still])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"group": "age"}, "one of: .*sex"),
        ({"consensus": {"frozen": ["nose"]}}, "nose, which the labels do not have"),
        ({"method": "lscu", "denoise": True}, "Leave out --denoise"),
    ],
)
def test_bad_options_stop_before_any_work(scans, tmp_path, options, cause):
    with pytest.raises(facekit.InputError, match=cause):
        facekit.correct(scans.labels, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
