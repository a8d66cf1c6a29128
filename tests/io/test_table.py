import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facekit.errors import InputError
from facekit.io.export.spreadsheet import guard, read_csv, unguard, write_csv
from facekit.io.label_formats.table import write_table
from tests.label_files import read

CLEAN = "scan,subject,landmark,x,y,z\n007,NA,n,1.5,-2.25,1234.5\n007,NA,sn,4,5.125,6\n8,b,n,7,8,9.5\n8,b,sn,,,\n"
POINTS = [[[1.5, -2.25, 1234.5], [4, 5.125, 6]], [[7, 8, 9.5], [np.nan] * 3]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "byte order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "decimal commas": GERMAN,
    "grouped thousands": GERMAN.replace("1234", "1.234"),
    "quoted thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "title and empty rows": "sep=;\nStudy 4, skulls;;\n;;;;;\n" + GERMAN.replace("\n8", "\n;;;;;\n\n8"),
    "headings": CLEAN.replace("scan,subject,landmark,x,y,z", "Specimen, Subject ,LANDMARK,X (mm),Y (mm),Z (mm)"),
    "a name in capitals": CLEAN.replace("b,n", "b,N"),
    "units and totals": CLEAN.replace("z\n", "z\n,,,mm,mm,mm\n") + "Total,,,12.5,11,1250\n",
    "dashes for units": CLEAN.replace("z\n", "z\n-,,,-,-,-\n"),
    "NA": CLEAN.replace(",,,", ",NA,NA,NA"),
    "wide": "id,subject,n_x,n_y,n_z,sn.X,sn.Y,sn.Z\n007,NA,1.5,-2.25,1234.5,4,5.125,6\n8,b,7,8,9.5,,,\n",
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_as_spreadsheets_save_it(tmp_path, name):
    (tmp_path / "a.csv").write_bytes(SAVED[name].encode())
    labels = read(tmp_path / "a.csv")
    write_table(labels, tmp_path / "b.csv")
    np.testing.assert_array_equal(labels.points, POINTS)
    assert [(item.id, item.subject) for item in labels.items] == [("007", "NA"), ("8", "b")]
    assert labels.scheme.names == ("n", "sn")
    assert (tmp_path / "b.csv").read_text().startswith("scan,subject,landmark,x,y,z\n007,NA,n,1.5,-2.25,1234.5\n")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "8,b,n,7,8,9\n", "lines 4 and 6: both give n of 8"),
        (CLEAN.replace("5.125", "5.l25"), "line 3, column y: '5.l25' is not a number"),
        (CLEAN.replace("5.125", ""), "line 3: a point has only some"),
        (CLEAN.replace("1.5", "1,5"), "line 2: has 7 cells"),
        (CLEAN.replace("1.5", "inf"), "not a finite number"),
        (CLEAN[:-15], "line 4: has only 5 of 6 cells"),
        (CLEAN.replace("8,b,sn", "8,c,sn"), "more than one subject"),
        ('scan,landmark,x,y,z\na,n,"1,234",2,3\n', "thousands or decimals"),
        ("scan,landmark,x,y,z\n", "no rows"),
        ("1.5,x2,3\n4,5,6\n7,8,9\n", "line 1, column y"),
        ("a,b\nc,d\n", "no header that names the coordinates"),
    ],
)
def test_a_faulty_table_is_refused_with_its_line(tmp_path, content, cause):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a.csv")


def test_accents_match_however_they_are_stored(tmp_path):
    (tmp_path / "e\u0301.ply").touch()
    (tmp_path / "a.csv").write_text("scan,landmark,x,y,z\né,é,1,2,3\nb,e\u0301,4,5,6\n", "utf-8")
    labels = read(tmp_path / "a.csv")
    assert labels.scheme.names == ("é",) and labels.items[0].media.exists()


def test_another_encoding_needs_the_option(tmp_path):
    (tmp_path / "a.csv").write_bytes(CLEAN.replace("sn", "é").encode("cp1252"))
    with pytest.raises(InputError, match="--encoding"):
        read(tmp_path / "a.csv")
    assert read(tmp_path / "a.csv", encoding="cp1252").scheme.names == ("n", "é")


def test_markups_and_other_columns_come_back_as_they_went_in(tmp_path):
    content = (
        "scan,subject,landmark,x,y,z,rater,trial,camera,status\n"
        "a,s,'=1+1,0.1,-2.0,0.30000000000000004,A,1,old,fine\n"
        "a,s,<b>,4.0,5.0,6.0,A,1,old,\n"
        "a,s,'=1+1,1.0,2.0,3.0,A,2,new,odd\n"
        "a,s,<b>,,,,A,2,new,\n"
    )
    (tmp_path / "a.csv").write_text(content)
    labels = read(tmp_path / "a.csv")
    assert labels.scheme.names == ("=1+1", "<b>") and len(labels) == 2
    write_table(labels, tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_text() == content


@given(st.text("=+-@'1.a\t"))
def test_guarded_text_comes_back_and_is_no_formula(cell):
    safe = guard(cell)
    assert unguard(safe) == cell
    if safe.startswith(tuple("=+-@\t")):
        float(safe)


def test_a_data_frame_is_guarded(tmp_path):
    write_csv(pd.DataFrame({"=a": ["=1+1", "007", "-1.5"], "b": [-1.0, np.nan, 3]}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "'=a,b\n'=1+1,-1.0\n007,\n-1.5,3.0\n"
    assert read_csv(tmp_path / "a.csv")["=a"].tolist() == ["=1+1", "007", "-1.5"]


def test_a_misspelt_landmark_is_mended_or_named(tmp_path):
    names = ("nasion", "nasion", "nasion", "Nasion.", "nasoin")
    rows = [f"s{at},{name},1.5,2,3\ns{at},pogonion,4.5,5,6\n" for at, name in enumerate(names)]
    (tmp_path / "a.csv").write_text("scan,landmark,x,y,z\n" + "".join(rows))
    labels = read(tmp_path / "a.csv")
    assert labels.scheme.names == ("nasion", "pogonion", "nasoin") and "nasoin for nasion" in labels.warnings[-1]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [("1 0 1", [2, 1, 2]), ("TRUE FALSE TRUE", [2, 1, 2]), ("1 1 1", [2, 2, 2]), ("2 1 0", [2, 1, 0])],
)
def test_a_column_of_0_and_1_says_visible_or_hidden_and_one_with_2_is_cocos(tmp_path, flags, expected):
    rows = (f"a.jpg,p{at},{at}.5,20.5,{flag}\n" for at, flag in enumerate(flags.split()))
    (tmp_path / "a.csv").write_text("image,landmark,x,y,visibility\n" + "".join(rows))
    assert read(tmp_path / "a.csv").visibility.tolist() == [expected]


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ('"X1" "Y1" "X2" "Y2"\n"a" 1 20 23 2\n"b" 2 20 24 2\n', ["a", "b"]),
        ("2\neye_x eye_y nose_x nose_y \n01.jpg 1  20  23   2\n02.jpg 2  20  24   2\n", ["01.jpg", "02.jpg"]),
        ("id,lm,x,y\n1,a,p,1,20\n2,a,q,23,2\n3,b,p,2,20\n4,b,q,24,2\n", ["a", "b"]),
    ],
)
def test_a_header_with_no_cell_for_the_row_names(tmp_path, content, ids):
    (tmp_path / "a.txt").write_text(content)
    labels = read(tmp_path / "a.txt")
    assert [item.id for item in labels.items] == ids
    assert labels.points.tolist() == [[[1, 20], [23, 2]], [[2, 20], [24, 2]]]


def test_a_decimal_comma_in_every_row_is_not_taken_for_row_names(tmp_path):
    (tmp_path / "a.csv").write_text("id,n_x,n_y\na,1,5,2\nb,3,5,4\n")
    with pytest.raises(InputError, match="line 2: has 4 cells"):
        read(tmp_path / "a.csv")


def test_the_column_of_photos_is_known_in_any_letter_case(tmp_path):
    (tmp_path / "a.csv").write_text("ID,PHOTO,n_x,n_y,m_x,m_y\n1,a.jpg,1,2,3,4\n")
    assert read(tmp_path / "a.csv").items[0].extra == {"_media": "a.jpg"}


def test_the_table_of_one_item_may_have_units_and_totals(tmp_path):
    (tmp_path / "a.csv").write_text("label,x,y,z\n,mm,mm,mm\nn,1.5,2,3\nsn\npg,4,5,6\nTotal,5.5,7,9\n")
    assert read(tmp_path / "a.csv").scheme.names == ("n", "sn", "pg")
