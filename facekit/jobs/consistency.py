"""How consistent a set's own labels are: between replicates, between raters, and beside another set."""

import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from facekit.errors import InputError
from facekit.io.formats import read_labels
from facekit.jobs.agreement import rater_agreement
from facekit.jobs.class_tables import stacked
from facekit.labels import LabelSet, Scheme
from facekit.labels.classes import split_classes
from facekit.metrics.errors import aligned, error_unit, mean_and_error, overall_mean
from facekit.metrics.raters import consensus_of
from facekit.metrics.replicates import blame, pair_discrepancies, replicate_discrepancy, replicate_groups
from facekit.metrics.significance import paired_wilcoxon
from facekit.options.consistency import ConsistencyOptions

# Farkas's abbreviations and names, and plain English, as one word of a landmark's name.
MOUTH_AND_CHIN = re.compile(
    r"(?<![a-z])(ch|cph|ls|li|sto|sl|pg|pog|gn|me|cheilion|chelion|philtri|labiale|stomion|sublabiale|pogonion"
    r"|gnathion|menton|mouth|lips?|chin|jaw)(?![a-z])|^ibug_([4-9]|1[0-2]|4[89]|5\d|6[0-7])$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Consistency:
    """Entries for summary.json, and tables for `Result.tables`. What the labels cannot tell is left out."""

    summary: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)


def measure_consistency(labels: LabelSet, options: ConsistencyOptions) -> Consistency:
    """Measure whatever the labels allow, class by class. Estimated points are a machine's, and take no part."""
    labels = labels.keep(labels.known)
    left_out = landmarks_left_out(labels, options)
    other = read_labels(Path(options.compare), options) if options.compare else None
    parts = [part for part in split_classes(labels) if len(part.labels.scheme)]
    if len(parts) < 2:
        return _measure(parts[0].labels if parts else labels, left_out, other)
    found = {part.name: _measure(part.labels, left_out, other) for part in parts if part.labels.placed.any()}
    summary = {"classes": {name: own.summary for name, own in found.items()}}
    return Consistency(summary, stacked({name: own.tables for name, own in found.items()}))


def _measure(labels: LabelSet, left_out: list[str], other: LabelSet | None) -> Consistency:
    left_out = [name for name in left_out if name in labels.scheme.index]
    rigid = labels.in_scheme(Scheme(tuple(name for name in labels.scheme.names if name not in left_out)))
    summary: dict[str, Any] = {}
    tables: dict[str, pd.DataFrame] = {}
    if (discrepancy := replicate_discrepancy(rigid)) is not None:
        groups = replicate_groups(rigid.items)
        summary["replicates"] = {
            "subjects": len(groups),
            "scans": len({rigid.items[row].id for rows in groups for row in rows}),
            "left_out": left_out,
            "discrepancy": discrepancy,
        }
        tables |= {"discrepancy": discrepancy_table(rigid)} | blame_tables(rigid)
    if len({item.id for item in labels.items}) < len(labels):
        summary["agreement"], more = rater_agreement(labels)
        tables |= more
    if other is not None:
        summary["comparison"], more = compare(labels, other, rigid.scheme)
        tables |= more
    return Consistency(summary, {name: table for name, table in tables.items() if len(table)})


def landmarks_left_out(labels: LabelSet, options: ConsistencyOptions) -> list[str]:
    """The names that the options pick, in the scheme's order."""
    names = labels.scheme.names
    picks = {f"--leave-out {p}": [n for n in names if n == p or fnmatchcase(n, p)] for p in options.leave_out}
    if options.leave_out_mouth_and_chin:
        picks["--leave-out-mouth-and-chin"] = [name for name in names if MOUTH_AND_CHIN.search(name)]
    for option, picked in picks.items():
        if not picked:
            raise InputError(
                f"{labels.title}: {option} fits no landmark. Give --leave-out some of: {', '.join(names)}."
            )
    left_out = [name for name in names if any(name in picked for picked in picks.values())]
    if left_out and len(names) - len(left_out) < 2:
        raise InputError(f"{labels.title}: a distance needs two landmarks, and fewer are left. Leave out fewer.")
    return left_out


def discrepancy_table(labels: LabelSet) -> pd.DataFrame:
    """Eq. 3 for every pair of landmarks."""
    first, second = np.array(labels.scheme.names)[np.array(np.triu_indices(len(labels.scheme), 1))]
    mean, count = pair_discrepancies(labels)
    return pd.DataFrame({"first": first, "second": second, "discrepancy": mean, "comparisons": count})


def blame_tables(labels: LabelSet) -> dict[str, pd.DataFrame]:
    """The points and the scans that disagree with their replicates, worst first."""
    shares, names = blame(labels), np.array(labels.scheme.names)
    scans = pd.DataFrame(
        [(i.id, i.subject, i.rater, i.trial) for i in labels.items], columns=["item", "subject", "rater", "trial"]
    )
    scans = scans.loc[:, (scans != "").any()]
    points = scans.loc[scans.index.repeat(len(names))]
    tables = {
        "blame": points.assign(landmark=np.tile(names, len(labels)), discrepancy=shares.ravel()),
        "scan_blame": scans.assign(
            worst_landmark=names[np.nan_to_num(shares).argmax(1)], discrepancy=mean_and_error(shares, axis=1).mean
        ),
    }
    return {
        name: table.dropna().sort_values("discrepancy", ascending=False, kind="stable", ignore_index=True)
        for name, table in tables.items()
    }


def compare(labels: LabelSet, other: LabelSet, rigid: Scheme) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Set two labellings side by side, on the points that both have. Only landmarks of `rigid` enter eq. 3.

    Where the other set has several markups of an id and none with the same rater and trial, its consensus stands in.
    """
    if not {item.key for item in labels.items} <= {item.key for item in other.items}:
        other = consensus_of(other)[0]
    theirs = aligned(other, labels)
    distances = np.linalg.norm(theirs - labels.points, axis=-1) / error_unit(labels)[:, None]
    shared = np.isfinite(distances)
    if not shared.any():
        raise InputError(
            f"{other.title} shares no point with {labels.title}. Give --compare labels with the same ids and names."
        )
    mean, error, count = mean_and_error(distances)
    table = pd.DataFrame({"landmark": labels.scheme.names, "distance": mean, "standard_error": error, "items": count})
    tables = {"comparison": table[count > 0]}
    summary = {"other": other.title, "points": int(shared.sum()), "distance": overall_mean(distances)}
    sides = [
        side.keep(shared).in_scheme(rigid) for side in (labels, LabelSet.build(labels.scheme, labels.items, theirs))
    ]
    if replicate_discrepancy(sides[0]) is not None:
        subjects = replicate_groups(labels.items)
        by_subject = np.array(
            [[replicate_discrepancy(side.select(rows)) for rows in subjects] for side in sides], float
        )
        summary |= {
            "discrepancy": replicate_discrepancy(sides[0]),
            "other_discrepancy": replicate_discrepancy(sides[1]),
            "p_value": paired_wilcoxon(*by_subject),
        }
        pairs = discrepancy_table(sides[0]).assign(other_discrepancy=pair_discrepancies(sides[1])[0])
        tables["compared_discrepancy"] = pairs.dropna()
    return summary, tables
