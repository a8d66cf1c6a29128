"""What a section of the report is made of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from facekit.report.wording import number

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_ROWS = 200


@dataclass(frozen=True)
class Table:
    """Cells as text.

    Attributes:
        names: So many columns, from the left, hold names. The others hold numbers.
        bars: A length from 0 to 1 for each row.
        total: The number of rows, if there are more than these.
    """

    title: str
    header: list[str]
    rows: list[list[str]]
    names: int
    bars: list[float] = field(default_factory=list)
    total: int = 0


@dataclass(frozen=True)
class Section:
    """A heading and what stands under it.

    Attributes:
        finding: A sentence that also goes to the top of the report.
        charts: The data URL of each chart, by its caption.
    """

    title: str
    finding: str
    text: str
    charts: dict[str, str] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)


def table_of(title: str, frame: DataFrame, header: Mapping[str, str], bar: str = "", most: int = MOST_ROWS) -> Table:
    """Show the columns that `header` names, if they hold anything; with `bar`, in falling order of that column."""
    total = len(frame)
    frame = (frame.sort_values(bar, ascending=False, kind="stable") if bar else frame).head(most)
    shown = [name for name in header if name in frame and frame[name].notna().any()]
    kinds = [frame[name].dtype.kind for name in shown]
    writers = [number if kind == "f" else "{:,}".format if kind == "i" else str for kind in kinds]
    rows = [[write(cell) for write, cell in zip(writers, row, strict=True)] for row in frame[shown].itertuples(False)]
    bars = (frame[bar] / frame[bar].max()).fillna(0).round(3).tolist() if bar else []
    return Table(title, [header[name] for name in shown], rows, sum(kind not in "fi" for kind in kinds), bars, total)
