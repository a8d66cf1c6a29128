"""The items to check first, each as a card."""

from dataclasses import dataclass

import numpy as np

from facekit.io.runs.result import Result
from facekit.judge.reasons import KEPT
from facekit.report.close_up import CloseUp, close_up
from facekit.report.doubt import Place, conflicts, first_to_check, proposals
from facekit.report.history import job_moves
from facekit.report.sections import least_length
from facekit.report.wording import item_name, landmark_name, length_unit, listed, number

MOST_CARDS = {2: 12, 3: 9}
MOST_MEDIA_BYTES = 60_000_000


@dataclass(frozen=True)
class Card:
    """One item, and one point of it.

    Attributes:
        urgent: Whether it waits for a person. The others are shown for a flag or a long move.
    """

    name: str
    media: str
    finding: str
    detail: str
    urgent: bool
    view: CloseUp | None


def cards(result: Result, order: list[Place], draw: bool) -> list[Card]:
    """Cards for the first items of the review's `order`. With `draw` False, they hold neither media nor points."""
    labels, ranking, unit, least = result.labels, result.ranking, length_unit(result.labels), least_length(result)
    flags = {flag["item"]: flag["reason"] for flag in result.summary.get("flagged", [])}
    wrong, conflicting, urgent = result.open_faults | result.repaired, conflicts(result), first_to_check(result, order)
    made, bytes_read = [], 0
    for row, column in _chosen(result, urgent, [place for place in order if labels.items[place[0]].id in flags]):
        item, name, old = labels.items[row], labels.scheme.names[column], result.old_points[row]
        proposed, waits = proposals(labels, ranking, row), (row, column) in urgent
        new = np.where(np.isfinite(proposed), proposed, labels.points[row])
        suggested, moved = np.isfinite(proposed[column, 0]), float(np.linalg.norm(new[column] - old[column]))
        radius = np.nan if suggested else labels.radius90[row, column]
        others = np.setdiff1d(np.flatnonzero(wrong[row]), column)
        if conflicting[row, column]:
            reason = "an earlier decision no longer fits"
        elif waits:
            reason = "uncertain estimate" if ranking is None else ranking.reason[row, column]
        else:
            reason = "the flagged item's highest score" if item.id in flags else "the longest move of a sound label"
        details = []
        if moved > least:
            verb = "Predicted at a distance of" if reason in KEPT else "Suggested move" if suggested else "Moved"
            details.append(f"{verb} {number(moved)}{unit}.")
        if radius > least:
            details.append(f"Within {number(radius)}{unit}, nine times in ten.")
        if len(others):
            details.append(f"Also wrong here: {listed([labels.scheme.names[other] for other in others])}.")
        if flags.get(item.id, reason) != reason:
            details.append(f"Flagged: {flags[item.id]}")
        view = None
        if draw and np.isfinite(new[column]).all():
            view = close_up(item, name, old, new, column, others, radius, bytes_read < MOST_MEDIA_BYTES)
            bytes_read += item.media.stat().st_size if view.picture and item.media else 0
        media = item.media.name if item.media and item.media.stem != item.id else ""
        made.append(Card(item_name(item), media, f"{landmark_name(name)}: {reason}", " ".join(details), waits, view))
    return made


def _chosen(result: Result, urgent: list[Place], flagged: list[Place]) -> list[Place]:
    """The first urgent items, among them each kind of fault and some flagged ones. Other items only fill spare room."""
    most, kinds = MOST_CARDS[result.labels.dimension], {}
    if result.ranking is not None:
        wrong = result.ranking.wrong
        kinds = {result.ranking.reason[place]: place for place in reversed(urgent) if wrong[place]}
    waiting = set(urgent)
    variety = [place for place in flagged if place in waiting][: most // 4] + list(kinds.values())[: most // 4]
    first = set(list(dict.fromkeys(variety + urgent[:most]))[:most])
    chosen = dict(place for place in urgent if place in first)
    moves = np.zeros(0) if result.ranking is None else job_moves(result) * ~result.ranking.wrong
    longest = [divmod(int(moves.argmax()), moves.shape[1])] if moves.any() else []
    for row, column in (longest + flagged)[:most]:
        chosen.setdefault(row, column)
    return list(chosen.items())[:most]
