"""The sections on agreement: between replicates, between raters, and with other sets."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from facekit.io.runs.result import Result
from facekit.report import charts
from facekit.report.tables import MOST_ROWS, Section, Table, table_of
from facekit.report.wording import both_sets, counted, error_unit_name, length_unit, listed, number

if TYPE_CHECKING:
    from pandas import DataFrame


def _heat_maps(pairs: DataFrame, captions: dict[str, str], unit: str) -> dict[str, str]:
    """One map for each column in `captions`, all on one scale."""
    import pandas as pd

    codes, found = pd.factorize(pd.concat([pairs["first"], pairs["second"]]))
    names, (first, second) = [str(name) for name in found], np.split(codes, 2)
    top, maps = float(pairs[list(captions)].fillna(0).max(axis=None)), {}
    for column, caption in captions.items():
        matrix = np.full((len(names), len(names)), np.nan)
        matrix[first, second] = matrix[second, first] = pairs[column]
        maps[caption] = charts.heat_map(matrix, names, top, f"Mean discrepancy ({unit.strip()})")
    return maps


def replicates(result: Result) -> Section | None:
    if not (facts := result.summary.get("replicates")) or "discrepancy" not in result.tables:
        return None
    unit = length_unit(result.labels)
    figures = _heat_maps(result.tables["discrepancy"], {"discrepancy": "Discrepancy of each pair of landmarks"}, unit)
    tables = []
    if "blame" in result.tables:
        groups = {
            str(name): values.to_numpy() for name, values in result.tables["blame"].groupby("landmark")["discrepancy"]
        }
        caption = "Each landmark's discrepancy over the scans; whiskers at 5% and 95%"
        figures[caption] = charts.box_plots(groups, f"Discrepancy ({unit.strip()})")
    if "scan_blame" in result.tables:
        header = {"item": "Scan", "subject": "Subject", "rater": "Rater", "worst_landmark": "Worst landmark"}
        title = "Scans that disagree most with their replicates"
        tables.append(table_of(title, result.tables["scan_blame"], header | {"discrepancy": "Mean"}, "discrepancy", 10))
    finding = (
        f"Between scans of one subject, a distance between two landmarks differs by {number(facts['discrepancy'])}"
        f"{unit} on average."
    )
    text = (
        f"Measured on {counted(facts['scans'], 'scan')} of "
        f"{counted(facts['subjects'], 'subject')}. "
        "Distances do not depend on pose, so they differ only by label errors and by real change, such as expression."
    )
    text += f" Left out: {listed(facts['left_out'])}." if facts.get("left_out") else ""
    return Section("Consistency", finding, text, figures, tables)


def raters(result: Result) -> Section | None:
    if not (facts := result.summary.get("agreement")) or "agreement" not in result.tables:
        return None
    unit = error_unit_name(result.labels)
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
    tables = [table_of("By landmark", by_landmark, {"landmark": "Landmark"} | header, known[-1] if known else "")]
    if "raters" in result.tables:
        header = {
            "rater": "Rater",
            "markups": "Markups",
            "within": "With self",
            "between": "With others",
            "bias": "Bias",
        }
        tables.append(table_of("By rater", result.tables["raters"], header))
    return Section("Rater agreement", finding, text, tables=tables)


def comparison(result: Result) -> Section | None:
    if not (facts := result.summary.get("comparison")) or "comparison" not in result.tables:
        return None
    unit, figures = error_unit_name(result.labels), {}
    text = f"On {counted(facts['points'], 'point')} shared with {facts.get('other', 'the other set')}."
    if "compared_discrepancy" in result.tables:
        captions = {"discrepancy": "These labels", "other_discrepancy": "The other set"}
        figures = _heat_maps(result.tables["compared_discrepancy"], captions, unit)
        text += (
            f" Replicates differ by {number(facts['discrepancy'])} here and by {number(facts['other_discrepancy'])} "
            f"there (Wilcoxon p = {number(facts['p_value'])})."
        )
    header = {"landmark": "Landmark", "items": "Items", "standard_error": "Standard error", "distance": "Mean distance"}
    finding = f"The other set's labels lie {number(facts['distance'])}{unit} from these on average."
    return Section(
        "Comparison", finding, text, figures, [table_of("", result.tables["comparison"], header, "distance")]
    )


def shared_landmarks(result: Result) -> Section | None:
    if not (pairs := result.summary.get("shared_landmarks")):
        return None
    tables = [_offsets(pair) for pair in pairs if pair["offsets"]]
    names = {offset["landmark"] for pair in pairs for offset in pair["offsets"]}
    finding = f"The sets disagree about {counted(len(names), 'shared landmark')}." if names else ""
    text = " ".join(sentence for pair in pairs for sentence in _compared(pair, result.labels.dimension))
    return Section("Landmarks that the sets share", finding, text, tables=tables)


def _compared(pair: Mapping[str, Any], dimension: int) -> Iterator[str]:
    yield f"{both_sets(pair)} share {counted(pair['landmarks'], 'landmark')}."
    if compared := pair["landmarks"] - len(pair["unchecked"]):
        size = f"of about {pair['notable']:g}{pair['unit']} or more"
        yield f"Of {compared:,} that could be checked, {len(pair['offsets']) or 'none'} showed an offset {size}."
    if pair["unchecked"]:
        which = listed(pair["unchecked"]) if compared else "any of them"
        yield f"Items or shared landmarks are too few, or vary too much, to check {which}."
    if compared and dimension == 2 and not pair["turned_compared"]:
        yield "Turned items were not compared on their own."


def _offsets(pair: Mapping[str, Any]) -> Table:
    rows = [
        [entry["landmark"], entry["direction"], "turned" if entry["turned_share"] else "all", f"{entry['offset']:.1f}"]
        for entry in pair["offsets"][:MOST_ROWS]
    ]
    header, (one, other) = ["Landmark", "Direction", "Items", f"Offset ({pair['unit']})"], pair["sets"]
    return Table(f"{other}, beside {one}", header, rows, 3, total=len(pair["offsets"]))
