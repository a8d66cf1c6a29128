import numpy as np
import pytest

from facekit.errors import InputError
from facekit.io.run_folder import write_result
from facekit.io.runs.result import Result
from facekit.labels.groups import groups_of
from tests.label_files import bone, read, table

CLEAN = "specimen,sex,mass\nb2,M,2.5\n007,F,1.25\nother,F,3\n"
SAVED = {
    "clean": CLEAN,
    "a German spreadsheet": "\ufeffSkulls, 2024;;\r\n;;\r\n" + CLEAN.replace(",", ";").replace(".", ","),
    "tabs, and the names last": "sex\tmass\tCatalogue no.\nM\t2.5\tB2\nF\t1.25\t007\n",
    "file names, and zeros dropped": CLEAN.replace("b2", "C:\\scans\\b2.ply").replace("007", "7"),
    "write.table": '"sex" "mass"\n"b2" "M" 2.5\n"007" "F" 1.25\n',
    "write.csv": '"","id","sex","mass"\n"1","b2","M",2.5\n"2","007","F",1.25\n"3","x",NA,NA\n',
    "decimal commas in quotes": CLEAN.replace("2.5", '"2,50"').replace("1.25", '"1,25"'),
    "titles over the headings": "Details,,Values\n" + CLEAN,
    "a repeated row": CLEAN + "b2,M,2.5\n",
}


@pytest.fixture
def joined(tmp_path):
    table(tmp_path / "labels.csv", bone()[1], ("007", "b2"))

    def join(text):
        (tmp_path / "sheet.csv").write_text(text, "utf-8")
        return read(tmp_path, covariates=str(tmp_path / "sheet.csv"))

    return join


@pytest.mark.parametrize("name", SAVED)
def test_a_table_as_people_save_it(joined, name):
    labels = joined(SAVED[name])
    assert [item.extra for item in labels.items] == [{"sex": "F", "mass": "1.25"}, {"sex": "M", "mass": "2.5"}]
    assert not labels.warnings


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("specimen,sex\nx,M\ny,F\n", "names none of the specimens, such as 007"),
        (CLEAN + "b2,F,2.5\n", "lines 2 and 5 give b2 the sex M and F"),
        (CLEAN.partition("\n")[2], "no row of headings"),
        (CLEAN.replace("mass", "sex"), "two columns named sex"),
        (CLEAN.replace("2.5", "2,5"), "line 2 has 4 cells"),
    ],
)
def test_a_faulty_table_is_refused(joined, text, cause):
    with pytest.raises(InputError, match=f"sheet.csv.*{cause}"):
        joined(text)


def test_a_specimen_without_a_row_is_named(joined):
    assert joined("specimen,sex\nb2,M\n").warnings == ("sheet.csv: has no row for 1 items: 007.",)


def test_numbered_records_are_joined_by_their_photo_and_not_by_a_row_number(tmp_path):
    (tmp_path / "a.tps").write_text("".join(f"LM=1\n1.5 2\nIMAGE=fish{n}.jpg\nID={n - 1}\n" for n in (1, 2, 3)))
    (tmp_path / "c.csv").write_text(",fish,lake\n0,fish3,z\n1,fish2,y\n2,fish1,x\n")
    assert groups_of(read(tmp_path / "a.tps", covariates=str(tmp_path / "c.csv")), "lake") == ["x", "y", "z"]


def test_covariates_survive_a_run_folder(joined, tmp_path):
    labels = joined("specimen,Observer,status,name,x\nb2,Ann,dead,=a,1\n007,Bo,alive,b,2\n")
    (run := tmp_path / "run").mkdir()
    write_result(Result(run, labels, labels.points, {}), run)
    again = read(run)
    np.testing.assert_array_equal(again.points, labels.points)
    assert [groups_of(again, name) for name in ("rater", "status", "name")] == [
        ["Bo", "Ann"],
        ["alive", "dead"],
        ["b", "=a"],
    ]
