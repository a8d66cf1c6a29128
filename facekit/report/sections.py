"""The sections on the labels' errors: accuracy, suspects, noise and uncertainty."""

from collections import Counter

import numpy as np

from facekit.io.runs.result import Result, Suspects
from facekit.labels import LabelSet, Status
from facekit.metrics.errors import Array, aligned, coverage, error_unit, item_errors, matching_rows
from facekit.report import charts
from facekit.report.doubt import Place, item_sizes
from facekit.report.history import review_sentence
from facekit.report.tables import MOST_ROWS, Section, Table, table_of
from facekit.report.wording import counted, error_unit_name, item_name, length_unit, number

LEAST_LENGTH = 1e-4  # As a share of an item's size.


def accuracy(result: Result, truth: LabelSet) -> Section:
    """Errors against the truth. It names no item."""
    labels, unit = result.labels, error_unit_name(result.labels)
    true, scale = aligned(truth, labels), error_unit(truth)[matching_rows(truth, labels), None]
    distances = np.linalg.norm(labels.points - true, axis=-1)
    errors = {"Labels as given": np.linalg.norm(result.old_points - true, axis=-1) / scale}
    if result.ranking is None:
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


def suspects(result: Result, order: list[Place]) -> Section | None:
    """Every item with a fault or an unusual label, in the `order` of the review, and the faults of each rater."""
    if (ranking := result.ranking) is None:
        return None
    wrong, kept = result.open_faults | result.repaired, ranking.kept & (result.labels.status < Status.REVIEWED)
    listed = [row for row, _ in order if (wrong[row] | kept[row]).any()]
    masks = {"Wrong": result.open_faults, "Repaired": result.repaired, "Unusual": kept}
    masks = {title: mask for title, mask in masks.items() if mask.any()}
    rows, tables, text = [], [], ""
    for row in listed[:MOST_ROWS]:
        ((reason, _),) = Counter(ranking.reason[row, wrong[row] if wrong[row].any() else kept[row]]).most_common(1)
        rows.append([item_name(result.labels.items[row]), reason, *(f"{mask[row].sum():,}" for mask in masks.values())])
    if rows:
        tables.append(Table("By item", ["Item", "Commonest reason", *masks], rows, 2, total=len(listed)))
        text = "Items come in the order of the review; suspects.csv has every label."
    if kept.any():
        text += " An unusual label is no fault: it stands out, may well be right, and was kept."
    if len({item.rater for item in result.labels.items}) > 1 and ranking.checked.any():
        tables.append(_by_rater(result, ranking))
    return Section("Suspects", "", text, tables=tables) if tables else None


def _by_rater(result: Result, ranking: Suspects) -> Table:
    import pandas as pd

    masks = {"checked": ranking.checked, "found": ranking.wrong, "left": result.open_faults | result.repaired}
    frame = pd.DataFrame({name: mask.sum(1) for name, mask in masks.items()})
    frame = frame.assign(rater=[item.rater or "(none)" for item in result.labels.items]).groupby("rater").sum()
    frame = frame.assign(share=100 * frame["found"] / frame["checked"]).reset_index()
    header = {"rater": "Rater", "checked": "Labels checked", "found": "Found wrong", "share": "Share (%)"}
    header |= {"left": "Not yet reviewed"} if review_sentence(result.summary) else {}
    return table_of("By rater", frame, header, "share")


def least_length(result: Result) -> float:
    """An estimate of noise below this only means that none was found."""
    return LEAST_LENGTH * float(np.median(item_sizes(result.labels.points)))


def label_noise(result: Result) -> Array:
    """(L,) the mean error of each landmark's labels, slips aside: NaN if it was not measured, 0 if none was found."""
    table = result.tables.get("noise")
    stored = {} if table is None else dict(zip(table["landmark"], table["noise"], strict=True))
    values = np.array([stored.get(name, np.nan) for name in result.labels.scheme.names], float)
    return np.where(values < least_length(result), 0, values)


def noise(result: Result) -> Section | None:
    import pandas as pd

    if (ranking := result.ranking) is None or not ranking.checked.any():
        return None
    values, unit, finding, text = label_noise(result), length_unit(result.labels), "", ""
    wrong = result.open_faults | result.repaired
    if not (np.isfinite(values).any() or wrong.any() or ranking.unchecked.any()):
        return None
    columns = {"landmark": result.labels.scheme.names, "noise": np.where(values > 0, values, np.nan)}
    frame = pd.DataFrame(columns | {"wrong": wrong.sum(0)})
    header = {
        "landmark": "Landmark",
        "wrong": "Wrong or repaired" if result.repaired.any() else "Wrong",
        "noise": f"Noise ({unit.strip()})",
    }
    if ranking.unchecked.any():
        frame["unchecked"], header["unchecked"] = ranking.unchecked.sum(0), "Not checked"
    if np.isfinite(values).any():
        text = "Noise is the estimated mean error of the input's labels that are not slips."
        if (typical := np.nanmedian(values)) > 0:
            finding = f"Slips aside, a label is typically off by {number(typical)}{unit}."
        else:
            text += " On most landmarks it could not be told from the error of the predictions."
    table = table_of("", frame, header, "noise" if finding else "wrong")
    return Section("Noise by landmark" if finding else "Suspects by landmark", finding, text, tables=[table])


def uncertainty(result: Result) -> Section | None:
    import pandas as pd

    if result.ranking is not None:
        return None
    labels = result.labels
    table = pd.DataFrame({"landmark": labels.scheme.names})
    radii = np.where(labels.status == Status.ESTIMATED, labels.radius90, np.nan)
    if not np.isfinite(radii).any():
        return None
    unit = error_unit_name(labels)
    radii = radii * 100 / item_sizes(labels.points)[:, None] if labels.dimension == 2 else radii
    table = table.assign(count=np.isfinite(radii).sum(0), radius=pd.DataFrame(radii).median()).dropna()
    header = {"landmark": "Landmark", "count": "Estimated", "radius": f"Median radius ({unit.strip()})"}
    finding = (
        f"A typical estimate lies within {number(np.nanmedian(radii))}{unit} of the true point, nine times in ten."
    )
    text = "The radius is the method's own estimate of its error."
    return Section("Uncertainty by landmark", finding, text, tables=[table_of("", table, header, "radius")])
