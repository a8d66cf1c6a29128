"""The report's measured sections: accuracy, noise, consistency and raters."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from facekit.io.runs.result import Result
from facekit.labels import LabelSet, Status
from facekit.metrics.errors import aligned, coverage, error_unit, item_errors, matching_rows
from facekit.report import charts
from facekit.report.doubt import item_sizes
from facekit.report.wording import counted, error_unit_name, number, own_unit

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_ROWS = 1000


@dataclass(frozen=True)
class Table:
    """Cells as text. The first `names` columns are names; `bars` holds one length, 0 to 1, for each row."""

    title: str
    header: list[str]
    rows: list[list[str]]
    names: int
    bars: list[float]


@dataclass(frozen=True)
class Section:
    """A heading and what stands under it.

    Attributes:
        finding: A sentence that also goes into the verdict.
        charts: The data URL of each chart, by its caption.
    """

    title: str
    finding: str
    text: str
    charts: dict[str, str] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)


def sections(result: Result) -> list[Section]:
    """Those that this result has something to say about."""
    return [section for make in (_noise, _replicates, _raters, _compared) if (section := make(result))]


def _table(title: str, frame: DataFrame, header: dict[str, str], bar: str = "", most: int = MOST_ROWS) -> Table:
    """Show the columns that `header` names, if they hold anything; with `bar`, in falling order of that column."""
    frame = (frame.sort_values(bar, ascending=False, kind="stable") if bar else frame).head(most)
    shown = [name for name in header if name in frame and frame[name].notna().any()]
    kinds = [frame[name].dtype.kind for name in shown]
    writers = [number if kind == "f" else "{:,}".format if kind == "i" else str for kind in kinds]
    rows = [[write(cell) for write, cell in zip(writers, row, strict=True)] for row in frame[shown].itertuples(False)]
    bars = (frame[bar] / frame[bar].max()).fillna(0).round(3).tolist() if bar else []
    return Table(title, [header[name] for name in shown], rows, sum(kind not in "fi" for kind in kinds), bars)


def accuracy(result: Result, truth: LabelSet) -> Section:
    """Errors against the truth. It names no item."""
    labels, unit = result.labels, error_unit_name(result.labels.dimension)
    true, scale = aligned(truth, labels), error_unit(truth)[matching_rows(truth, labels), None]
    distances = np.linalg.norm(labels.points - true, axis=-1)
    errors = {"Labels as given": np.linalg.norm(result.old_points - true, axis=-1) / scale}
    if result.summary.get("job") == "transfer":
        added = labels.status != Status.GIVEN
        errors = {"Added points": np.where(added, distances / scale, np.nan)}
    elif not np.array_equal(labels.points, result.old_points, equal_nan=True):
        errors["This result"] = distances / scale
    errors = {name: values for name, values in errors.items() if np.isfinite(values).any()}
    if not errors:
        return Section("Accuracy", "", "The truth holds none of the points that this run placed or judged.")
    by_point, by_item = (
        {name: values[np.isfinite(values)] for name, values in found.items()}
        for found in (errors, {name: item_errors(values) for name, values in errors.items()})
    )
    *before, after = (number(values.mean()) for values in by_item.values())
    change = f"went from {before[0]} to" if before else "is"
    text = f"The truth covers {counted(max(map(len, by_item.values())), 'item')}."
    if np.isfinite(share := coverage(distances, labels.radius90)):
        text += f" It lies within the stated radius for {share:.0%} of points; 90% is the aim."
    label = f"Error ({unit.strip()})"
    curves = {
        "Cumulative distribution of each item's mean error": charts.error_curves(by_item, label),
        "Cumulative distribution of each point's error": charts.error_curves(by_point, label),
    }
    return Section("Accuracy", f"Against the truth, the mean error {change} {after}{unit}.", text, curves)


def _noise(result: Result) -> Section | None:
    import pandas as pd

    labels = result.labels
    table = pd.DataFrame({"landmark": labels.scheme.names})
    if result.ranking is not None:
        unit = own_unit(labels.dimension)
        noise = result.tables.get("noise", table.assign(noise=np.nan))
        table["noise"] = table["landmark"].map(noise.set_index("landmark")["noise"]).astype(float)
        table["wrong"] = result.ranking.wrong.sum(0)
        measured = table["noise"].notna().any()
        finding = f"Slips aside, a label is typically off by {number(table['noise'].median())}{unit}." * bool(measured)
        header = {"landmark": "Landmark", "wrong": "Look wrong", "noise": f"Noise ({unit.strip()})"}
        text = "Noise is the estimated mean error of the input's labels that are not slips."
        rows = _table("", table, header, "noise" if measured else "wrong")
        return Section("Noise by landmark", finding, text if measured else "", tables=[rows])
    radii = np.where(labels.status == Status.ESTIMATED, labels.radius90, np.nan)
    if not np.isfinite(radii).any():
        return None
    unit = error_unit_name(labels.dimension)
    radii = radii * 100 / item_sizes(labels.points)[:, None] if labels.dimension == 2 else radii
    table = table.assign(count=np.isfinite(radii).sum(0), radius=pd.DataFrame(radii).median()).dropna()
    header = {"landmark": "Landmark", "count": "Estimated", "radius": f"Median radius ({unit.strip()})"}
    finding = (
        f"A typical estimate lies within {number(np.nanmedian(radii))}{unit} of the true point, nine times in ten."
    )
    text = "The radius is the method's own estimate of its error."
    return Section("Uncertainty by landmark", finding, text, tables=[_table("", table, header, "radius")])


def _heat_maps(pairs: DataFrame, captions: dict[str, str]) -> dict[str, str]:
    """One map for each column in `captions`, all on one scale."""
    names = list(dict.fromkeys(map(str, [*pairs["first"], *pairs["second"]])))
    index = {name: position for position, name in enumerate(names)}
    first, second = (pairs[side].map(lambda name: index[str(name)]).to_numpy() for side in ("first", "second"))
    top, maps = float(pairs[list(captions)].fillna(0).max(axis=None)), {}
    for column, caption in captions.items():
        matrix = np.full((len(names), len(names)), np.nan)
        matrix[first, second] = matrix[second, first] = pairs[column]
        maps[caption] = charts.heat_map(matrix, names, top, "Mean discrepancy (units)")
    return maps


def _replicates(result: Result) -> Section | None:
    if not (facts := result.summary.get("replicates")) or "discrepancy" not in result.tables:
        return None
    figures = _heat_maps(result.tables["discrepancy"], {"discrepancy": "Discrepancy of each pair of landmarks"})
    tables = []
    if "blame" in result.tables:
        groups = {
            str(name): values.to_numpy() for name, values in result.tables["blame"].groupby("landmark")["discrepancy"]
        }
        caption = "Each landmark's discrepancy over the scans; whiskers at 5% and 95%"
        figures[caption] = charts.box_plots(groups, "Discrepancy (units)")
    if "scan_blame" in result.tables:
        header = {"item": "Scan", "subject": "Subject", "rater": "Rater", "worst_landmark": "Worst landmark"}
        title = "Scans that disagree most with their replicates"
        tables.append(_table(title, result.tables["scan_blame"], header | {"discrepancy": "Mean"}, "discrepancy", 10))
    finding = (
        f"Between scans of one subject, a distance between two landmarks differs by {number(facts['discrepancy'])} "
        "units on average."
    )
    text = (
        f"Measured on the input's labels of {counted(facts['scans'], 'scan')} of "
        f"{counted(facts['subjects'], 'subject')}. "
        "Distances do not depend on pose, so they differ only by label errors and by real change, such as expression."
    )
    text += f" Left out: {', '.join(facts['left_out'])}." if facts.get("left_out") else ""
    return Section("Consistency", finding, text, figures, tables)


def _raters(result: Result) -> Section | None:
    if not (facts := result.summary.get("agreement")) or "agreement" not in result.tables:
        return None
    unit = error_unit_name(result.labels.dimension)
    kinds = {"within": "by one rater", "between": "by different raters"}
    known = [kind for kind in kinds if np.isfinite(np.array(facts.get(kind), float))]
    finding = " ".join(f"Two markups {kinds[kind]} lie {number(facts[kind])}{unit} apart." for kind in known)
    text = (
        f"From {counted(facts['markups'], 'markup')} of {counted(facts['items'], 'item')}. The tables give mean "
        "distances between two markups; bias is a rater's mean offset from the others."
    )
    for kind in kinds:
        if (icc := facts.get(f"median_icc_{kind}")) is not None:
            text += f" The median ICC {kind} raters is {icc:.4f}."
    header = {"within": "One rater", "between": "Two raters"}
    by_landmark = result.tables["agreement"]
    tables = [_table("By landmark", by_landmark, {"landmark": "Landmark"} | header, known[-1] if known else "")]
    if "raters" in result.tables:
        header = {
            "rater": "Rater",
            "markups": "Markups",
            "within": "With self",
            "between": "With others",
            "bias": "Bias",
        }
        tables.append(_table("By rater", result.tables["raters"], header))
    return Section("Rater agreement", finding, text, tables=tables)


def _compared(result: Result) -> Section | None:
    if not (facts := result.summary.get("comparison")) or "comparison" not in result.tables:
        return None
    unit, figures = error_unit_name(result.labels.dimension), {}
    text = f"On {counted(facts['points'], 'point')} shared with {facts.get('other', 'the other set')}."
    if "compared_discrepancy" in result.tables:
        captions = {"discrepancy": "These labels", "other_discrepancy": "The other set"}
        figures = _heat_maps(result.tables["compared_discrepancy"], captions)
        text += (
            f" Replicates differ by {number(facts['discrepancy'])} here and by {number(facts['other_discrepancy'])} "
            f"there (Wilcoxon p = {number(facts['p_value'])})."
        )
    header = {"landmark": "Landmark", "items": "Items", "standard_error": "Standard error", "distance": "Mean distance"}
    finding = f"The other set's labels lie {number(facts['distance'])}{unit} from these on average."
    return Section("Comparison", finding, text, figures, [_table("", result.tables["comparison"], header, "distance")])
