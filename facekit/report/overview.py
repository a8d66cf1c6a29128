"""The top of the report. Its counts are `Result.counts`, which the terminal and summary.json show too."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from facekit.io.runs.result import Result, Suspects
from facekit.io.runs.surfaces import FITS
from facekit.labels import Status
from facekit.report.history import job_moves, review_sentence
from facekit.report.wording import counted, item_noun, length_unit, number

Counts = Mapping[str, Any]


@dataclass(frozen=True)
class Overview:
    """What a reader needs first.

    Attributes:
        figures: The headline counts, by their captions.
    """

    headline: str
    changes: str
    advice: str
    figures: dict[str, int]


def overview(result: Result) -> Overview:
    counts = result.counts()
    headline = _added(result) if result.ranking is None else " ".join(_findings(result, result.ranking, counts))
    return Overview(headline, " ".join(_changes(result, counts)), " ".join(_advice(result)), _figures(result, counts))


def _added(result: Result) -> str:
    if (fits := result.tables.get(FITS)) is not None:
        vertices = result.summary.get("statistics", {}).get("vertices", 0)
        return f"A template of {vertices:,} vertices was mapped onto {counted(len(fits), 'scan')}."
    added = int((result.labels.placed & np.isnan(result.old_points[..., 0])).sum())
    return f"{counted(added, 'point') if added else 'No point was'} added to {_items(result)}."


def _findings(result: Result, ranking: Suspects, counts: Counts) -> Iterator[str]:
    """What is wrong now, and then all that would make those words sound better than things are."""
    total, unchecked = int(ranking.checked.sum()), counts["unchecked"]
    if not total:
        yield f"None of the {counted(int(ranking.unchecked.sum()), 'label')} could be checked."
        return
    labels, found = counted(total, "checked label" if unchecked else "label"), int(ranking.wrong.sum())
    repaired, left = counts["repaired"], counts["suspects"] - counts["repaired"]
    share = f"of {labels} ({100 * (repaired or left) / total:.3g}%)"
    if repaired:
        yield f"{repaired:,} {share} looked wrong and {_verb(repaired, 'was', 'were')} moved."
        if left:
            yield f"{left:,} more {_verb(left, 'looks', 'look')} wrong."
    elif left:
        where = f"on {result.open_faults.any(1).sum():,} of {_items(result)}"
        yield f"{left:,} {share} {'still ' if left < found else ''}{_verb(left, 'looks', 'look')} wrong, {where}."
    elif found:
        yield f"No suspect is left: a person reviewed {_verb(found, 'the only one', f'all {found:,}')}."
    else:
        yield f"No fault was found in the {labels} on {_items(result)}."
    if len(others := (moves := job_moves(result))[(moves > 0) & ~ranking.wrong]):
        mover = "LSCU" if result.summary.get("method") == "lscu" else "Denoising"
        furthest = f"{number(others.max())}{length_unit(result.labels)}"
        yield f"{mover} moved {len(others):,}{' more' if repaired else ''}, by up to {furthest}."
    if kept := counts["kept"]:
        yield f"{kept:,} {_verb(kept, 'is unusual, and was', 'are unusual, and were')} kept."
    if unchecked:
        yield f"{counted(unchecked, 'label')} could not be checked."
    if result.summary.get("method") == "shape" or result.summary.get("statistics", {}).get("shape_only"):
        yield "Only shapes were compared."


def _changes(result: Result, counts: Counts) -> Iterator[str]:
    points, moves, review = counts["points"], job_moves(result), review_sentence(result.summary)
    if result.ranking is None:
        if given := points["given"] - result.summary.get("review", {}).get("clicked", 0):
            yield f"The {counted(given, 'given point')} did not move."
        if points["estimated"]:
            yield "Added points are a model's estimates until a person reviews them."
    elif not moves.any() and not (review and result.summary.get("job") == "correct"):  # A decision hides a move.
        yield "The job moved no label."
    if len(lengths := moves[moves > 0]):
        unit = length_unit(result.labels)
        typically = f", typically by {number(np.median(lengths))}{unit} and at most" if len(lengths) > 1 else ""
        yield f"The job moved {counted(len(lengths), 'point')}{typically} by {number(lengths.max())}{unit}."
    if points["missing"]:
        yield f"Without a position: {counted(points['missing'], 'point')}."
    if review:
        yield review


def _advice(result: Result) -> Iterator[str]:
    summary = result.summary
    if (ranking := result.ranking) is not None:
        if kinds := Counter(ranking.reason[result.open_faults | result.repaired].tolist()).most_common(3):
            yield f"Commonest faults: {', '.join(f'{reason} ({count:,})' for reason, count in kinds)}."
        if unjudged := int(((result.labels.status == Status.ESTIMATED) & np.isnan(ranking.score)).sum()):
            yield f"Not judged: {counted(unjudged, 'estimated point')}."
    if flagged := len(summary.get("flagged", [])):
        yield f"Flagged as a whole: {counted(flagged, 'item')}."
    if conflicts := len(summary.get("review", {}).get("conflicts", [])):
        yield f"Not applied, since the input has changed: {counted(conflicts, 'earlier decision')}."
    if warnings := len(summary.get("warnings", [])):
        yield f"Read the {_verb(warnings, 'warning', f'{warnings:,} warnings')} below."


def _figures(result: Result, counts: Counts) -> dict[str, int]:
    labels, points = result.labels, counts["points"]
    figures = {f"{item_noun(labels)}s": len(labels), "landmarks": len(labels.scheme)}
    if (ranking := result.ranking) is None:
        figures |= {"points given": points["given"], "estimated": points["estimated"]}
    else:
        if ranking.checked.any():
            figures["look wrong"] = counts["suspects"] - counts["repaired"]
        more = {"repaired": counts["repaired"], "others moved": int((job_moves(result) > 0)[~ranking.wrong].sum())}
        more |= {"unusual, kept": counts["kept"], "not checked": counts["unchecked"]}
        figures |= {caption: count for caption, count in more.items() if count}
    return figures | {"reviewed": points["reviewed"]}


def _items(result: Result) -> str:
    return counted(len(result.labels), item_noun(result.labels))


def _verb(count: int, one: str, several: str) -> str:
    return one if count == 1 else several
