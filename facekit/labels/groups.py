"""Groups of items, such as sexes, species or raters, named by a column of the labels."""

from facekit.errors import InputError
from facekit.labels.item import Item
from facekit.labels.label_set import LabelSet

ITEM_FIELDS = ("subject", "rater", "trial", "dataset", "split")
NO_VALUE = ("", "NA", "NaN", "nan")  # R, Excel and pandas write these for a cell that they lack.
MOST_LISTED = 5


def groups_of(labels: LabelSet, column: str) -> list[str]:
    """Each item's value in a column that has one value for each item. The column's case matters only in a tie.

    Raises:
        InputError: The labels have no such column, or some item has no value in it.
    """
    rows = [_cells(item) for item in labels.items]
    columns = list(dict.fromkeys(name for row in rows for name in row))
    matches = [column] if column in columns else [name for name in columns if name.lower() == column.lower()]
    if len(matches) != 1:
        cause = (
            f"the column {column} changes from point to point of one item"
            if column in labels.point_extra
            else f"no item has a value in a column {column}"
        )
        cure = f"Give --group one of: {', '.join(columns)}." if columns else "Add a column with each item's group."
        raise InputError(f"{labels.title}: {cause}. {cure}")
    if lacking := [item.id for item, row in zip(labels.items, rows, strict=True) if matches[0] not in row]:
        listed = ", ".join(lacking[:MOST_LISTED]) + " and more" * (len(lacking) > MOST_LISTED)
        raise InputError(
            f"{labels.title}: the column {matches[0]} has no value for {len(lacking)} of {len(labels)} items: "
            f"{listed}. Give each item a group, such as 'unknown'."
        )
    return [row[matches[0]] for row in rows]


def group_columns(labels: LabelSet) -> dict[str, list[str]]:
    """Each item's value in every column that `groups_of` accepts."""
    rows = [_cells(item) for item in labels.items]
    return {name: [row[name] for row in rows] for name in (rows or [{}])[0] if all(name in row for row in rows)}


def _cells(item: Item) -> dict[str, str]:
    """The item's single values, as text. Names that start with an underscore are the readers' own."""
    extra = {name: value for name, value in item.extra.items() if not name.startswith("_")}
    values = extra | {name: value for name in ITEM_FIELDS if (value := getattr(item, name))}
    texts = {name: str(value).strip() for name, value in values.items() if isinstance(value, str | int | float)}
    return {name: text for name, text in texts.items() if text not in NO_VALUE}
