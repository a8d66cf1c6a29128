"""Tables with a row for each point of a set, as points.csv and suspects.csv are."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from facekit.labels import LabelSet

if TYPE_CHECKING:
    from pandas import DataFrame


class Columns:
    """A long table's columns as (N, L) arrays, in the order of a set."""

    def __init__(self, table: DataFrame, labels: LabelSet) -> None:
        import pandas as pd

        keys = pd.MultiIndex.from_frame(table.reindex(columns=["item", "rater", "trial"], fill_value=""))
        rows = pd.MultiIndex.from_tuples([item.key for item in labels.items], names=keys.names).get_indexer(keys)
        columns = pd.Index(labels.scheme.names).get_indexer(table["landmark"])
        found = (rows >= 0) & (columns >= 0)
        self.table, self.places, self.shape = table[found], (rows[found], columns[found]), labels.points.shape

    def text(self, name: str) -> NDArray[np.object_]:
        values = np.full(self.shape[:2], "", dtype=object)
        values[self.places] = self.table[name].to_numpy(object)
        return values

    def numbers(self, name: str) -> NDArray[np.float64]:
        text = self.text(name)
        return np.where(text == "", np.nan, text).astype(np.float64)

    def points(self, prefix: str) -> NDArray[np.float64]:
        return np.stack([self.numbers(prefix + axis) for axis in "xyz"[: self.shape[2]]], -1)


def long_table(labels: LabelSet, columns: dict[str, Any]) -> DataFrame:
    import pandas as pd

    ids, raters, trials = np.array([item.key for item in labels.items], object).reshape(-1, 3).T
    count = len(labels.scheme)
    table = {"item": ids.repeat(count), "landmark": np.tile(np.array(labels.scheme.names, object), len(labels))}
    table |= {name: values.ravel() for name, values in columns.items()}
    table |= {name: values.repeat(count) for name, values in (("rater", raters), ("trial", trials)) if any(values)}
    return pd.DataFrame(table)


def axes(prefix: str, points: NDArray[np.float64]) -> dict[str, Any]:
    return {prefix + "xyz"[axis]: points[..., axis] for axis in range(points.shape[-1])}
