"""TPS files: which way y points, their scales, and what geomorph gets beside them."""

import os
import shutil
import subprocess

import numpy as np
import pytest

from facekit.errors import InputError
from facekit.io.export.write import export
from facekit.labels import Curve, Item, LabelSet, Scheme
from facekit.options.export import ExportOptions
from tests.label_files import FACE, photo, read

RECORD = "LM=3\n30 49\n70 47\n50 24\nIMAGE={0}.jpg\nID={0}\n"
UP, DOWN = [[30, 49], [70, 47], [50, 24]], [[30, 10], [70, 12], [50, 35]]


def tps(folder, text):
    (folder / "in.tps").write_text(text)
    return folder / "in.tps"


def alone(folder):
    """An export as another program gets it."""
    (folder / "summary.json").unlink()
    return read(folder)


@pytest.mark.parametrize("name", ["coco", "dlib", "pts", "ljson"])
def test_a_format_for_photos_needs_their_height(tmp_path, name):
    photo(tmp_path / "pics/a.jpg")
    path = tps(tmp_path, RECORD.format("a"))
    with pytest.raises(InputError, match=r"a\.jpg.*--media"):
        export(read(path), tmp_path / "out", name)
    export(read(path, media=str(tmp_path / "pics")), tmp_path / "out", name)
    assert read(tmp_path / "out").points.tolist() == [DOWN]


def test_a_table_names_the_photo_and_remembers_which_way_y_points(tmp_path):
    export(read(tps(tmp_path, RECORD.format("a").replace("ID=a", "ID=0"))), tmp_path / "out", "csv")
    assert (tmp_path / "out/labels.csv").read_text().split()[:2] == [
        "scan,subject,landmark,x,y,photo,y_axis",
        "0,,1,30.0,49.0,a.jpg,up",
    ]
    photo(tmp_path / "out/a.jpg")
    assert alone(tmp_path / "out").points.tolist() == [DOWN]


def test_the_height_of_a_missing_photo_is_not_taken_from_the_others(tmp_path):
    photo(tmp_path / "a.jpg")
    labels = read(tps(tmp_path, RECORD.format("a") + RECORD.format("b")))
    assert labels.points.tolist() == [DOWN, UP] and labels.items[1].size is None
    with pytest.raises(InputError, match=r"b\.jpg.*--media"):
        export(labels, tmp_path / "csv", "csv")
    for name, file in (("tps", "labels.tps"), ("nts", "labels.nts")):
        export(labels, tmp_path / name, name)
        assert (tmp_path / name / file).read_text().count("30.0 49.0") == 2
        assert read(tmp_path / name).points.tolist() == [DOWN, UP]


def test_labels_on_a_photo_of_unknown_height_are_not_written_upside_down(tmp_path):
    (tmp_path / "a.csv").write_text("image,landmark,x,y\na.jpg,n,30.5,20.5\n")
    with pytest.raises(InputError, match=r"a\.jpg.*--media"):
        export(read(tmp_path / "a.csv"), tmp_path / "out", "tps")


def test_fractions_of_a_missing_photo_are_not_taken_from_the_others(tmp_path):
    items = [Item(name, photo(tmp_path / f"{name}.jpg"), size=(80, 60)) for name in "ab"]
    export(
        LabelSet.build(Scheme(tuple("pqr")), items, [DOWN, DOWN]),
        tmp_path / "out",
        "asf",
        ExportOptions(copy_media=True),
    )
    (tmp_path / "out/images/b.jpg").unlink()
    with pytest.raises(InputError, match=r"fractions.*b\.jpg.*--media"):
        alone(tmp_path / "out")


@pytest.mark.parametrize(("name", "z"), [("nts", ""), ("morphologika", ""), ("nts", " 0"), ("slicer", " 0")])
def test_a_format_with_no_scale_gets_scaled_coordinates(tmp_path, name, z):
    records = (f"LM=2\n{s} {s}{z}\n{11 * s} {s}{z}\nID=s{s}\nSCALE={1 / s}\n" for s in (10, 20))
    labels = read(tps(tmp_path, "".join(records)))
    export(labels, tmp_path / "out", name)
    np.testing.assert_array_equal(read(tmp_path / "out").points, labels.points)
    assert alone(tmp_path / "out").points[..., :2].tolist() == [[[1, 1], [11, 1]]] * 2


def test_each_record_keeps_its_own_scale(tmp_path):
    labels = read(tps(tmp_path, RECORD.format("a") + "SCALE=0.1\n" + RECORD.format("b")))
    export(labels, tmp_path / "out", "tps")
    assert [item.extra.get("tps_scale") for item in alone(tmp_path / "out").items] == [0.1, None]
    with pytest.raises(InputError, match="b would be in other units"):
        export(labels, tmp_path / "nts", "nts")


def test_names_and_values_do_not_trip_geomorphs_readers(tmp_path):
    points = [[[19999.5, 2, 3], [np.nan] * 3]]
    labels = LabelSet.build(Scheme(("p", "q")), [Item("o'hara landmarks")], points)
    export(labels, tmp_path / "nts", "nts")
    assert (tmp_path / "nts/labels.nts").read_text().splitlines()[:2] == ["1 1L 6 1 99999 dim=3", "o_hara_landmarks"]
    export(labels, tmp_path / "txt", "morphologika")
    assert (tmp_path / "txt/labels.txt").read_text().count("landmarks") == 1
    assert read(tmp_path / "txt").items[0].id == "o'hara landmarks"


def test_morphologikas_groups_become_a_column(tmp_path):
    head = "[individuals]\n3\n[landmarks]\n1\n[dimensions]\n2\n[groups]\nmale 2\nfemale 1\n[rawpoints]\n"
    (tmp_path / "a.txt").write_text(head + "1.5 2\n" * 3)
    assert [item.extra["group"] for item in read(tmp_path / "a.txt").items] == ["male", "male", "female"]


@pytest.fixture
def analysis(tmp_path):
    names = ("ex_l", "ex_r", "=n", "c1", "c2", "s1", "s2")
    scheme = Scheme(names, curves=(Curve(("=n", "c1", "c2"), ("c1",)),), surface_sliding=("s1", "s2"))
    items = [
        Item('a"); stop("', split="train", extra={"sex": "F", "age": "3", "tps_scale": 2}),
        Item("007", split="test", extra={"sex": "F"}),
        Item("=1+1", split="train", extra={"sex": "F", "age": "4.5"}),
    ]
    labels = LabelSet.build(scheme, items, np.random.default_rng(0).uniform(1, 9, (3, 7, 3)).round(2))
    export(labels, tmp_path, "tps")
    return labels


def test_geomorph_gets_its_indices_and_the_folder_stays_valid_input(tmp_path, analysis):
    assert (tmp_path / "sliders.csv").read_text().split() == ["before,slide,after", "3,4,5"]
    assert (tmp_path / "geomorph_surfaces.csv").read_text().split() == ["surface", "6", "7"]
    assert (tmp_path / "geomorph_pairs.csv").read_text().split()[:2] == ["one,other", "1,2"]
    assert 'stop("' not in (tmp_path / "geomorph.R").read_text().replace('stop("Some', "")
    again = alone(tmp_path)
    assert len(again) == 3 and not any("passed over" in warning for warning in again.warnings)


def test_geomorph_is_told_the_midline_and_no_pairs_of_a_patch(tmp_path):
    scheme = Scheme(tuple("abcdefg"), surface_sliding=("f", "g"))
    shape = np.column_stack([[*FACE, (10, 25), (55, 25)], [3, 3, 9, 5, 5, 1, 1]])
    export(LabelSet.build(scheme, [Item("one")], [shape]), tmp_path, "tps")
    assert (tmp_path / "geomorph_pairs.csv").read_text().split() == ["one,other", "1,2", "3,3", "4,5"]


# geomorph is in neither Debian nor conda-forge. These take its place, and show what the script hands to it.
STAND_INS = r"""
library <- function(...) NULL
readland.tps <- function(file, warnmsg) {
  lines <- readLines(file)
  records <- split(lines, cumsum(startsWith(lines, "LM")))
  simplify2array(lapply(records, function(own) as.matrix(read.table(text = own[!grepl("=", own)]))))
}
gpagen <- function(A, curves, surfaces, print.progress) NULL
source("geomorph.R")
cat(dimnames(coords)[[3]], dimnames(coords)[[1]][3], coords[2, 3, ], curves, surfaces, pairs[1, ],
    levels(covariates$sex), covariates$age, sep = "\n")
"""


def test_r_loads_every_file_and_text_stays_text(tmp_path, analysis):
    if not (rscript := shutil.which("Rscript")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("R is not installed.")
    (tmp_path / "check.R").write_text(STAND_INS)
    done = subprocess.run([rscript, "check.R"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    order = [0, 2, 1]
    assert done.stdout.splitlines()[1:] == [
        *(analysis.items[row].id for row in order),
        "=n",
        *(f"{value:g}" for value in analysis.points[order, 1, 2]),
        *"3456712F",
        *("3", "4.5", "NA"),
    ]
