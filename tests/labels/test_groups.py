import pytest

from facekit.errors import InputError
from facekit.io.formats import read_labels
from facekit.labels.groups import groups_of


@pytest.fixture
def labels(tmp_path):
    cells = {"a": "s1,F,1", "b": "s1,M,NA", "c": "s2,F ,"}
    rows = [f"{scan},{rest},p{n},{n},{n * n},{n % 2},note{n}" for scan, rest in cells.items() for n in range(4)]
    (tmp_path / "labels.csv").write_text("\n".join(["scan,subject,Sex,age,landmark,x,y,z,remark", *rows]))
    return read_labels(tmp_path / "labels.csv")


def test_a_field_or_an_extra_column_names_the_groups(labels):
    assert groups_of(labels, "subject") == ["s1", "s1", "s2"]
    assert groups_of(labels, "Sex") == groups_of(labels, "sex") == ["F", "M", "F"]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("rater", "no item has a value in a column rater. Give --group one of: Sex, age, subject"),
        ("remark", "changes from point to point"),
        ("age", "no value for 2 of 3 items: b, c"),
    ],
)
def test_a_column_that_cannot_group_every_item_is_refused(labels, column, message):
    with pytest.raises(InputError, match=message):
        groups_of(labels, column)
