"""The report's verdict, and its paragraph for a paper."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from facekit.io.runs.result import Result
from facekit.labels import Status
from facekit.options.jobs import TransferOptions
from facekit.report.anonymous import WITHHELD
from facekit.report.wording import counted, number, own_unit

SMITH = (
    "Smith, B. M. and Zhang, L. (2014). Collaborative facial landmark localization for transferring annotations "
    "across datasets. ECCV 2014, Part VI, LNCS 8694, 78-93."
)
# The copy of this paper that facekit follows has no title page.
SUKNO = (
    "Sukno, F. M., Waddington, J. L. and Whelan, P. F. (2013). The paper on least squared corrections of uncertainty "
    "(LSCU) for 3D facial landmarks. [Look up its title and venue, and confirm the year, before you cite it.]"
)
SRILF = (
    "Sukno, F. M., Waddington, J. L. and Whelan, P. F. (2012). 3D facial landmark localization using combinatorial "
    "search and shape regression. ECCV Workshop on Non-Rigid Shape Analysis and Deformable Image Alignment, "
    "LNCS 7583, 32-41."
)
# method: (what it is, its group of settings, its sources)
METHODS = {
    "voting": ("exemplar voting and graph matching (Smith and Zhang, 2014)", "voting", [SMITH]),
    "heatmap": ("a heatmap network combined with a Gaussian shape model", "heatmap", []),
    "template": ("spin-image templates and combinatorial search (Sukno et al., 2012, 2013)", "srilf", [SRILF, SUKNO]),
    "svr": ("regression on spin images and combinatorial search (Sukno et al., 2012, 2013)", "srilf", [SRILF, SUKNO]),
    "lscu": ("least squared corrections of uncertainty (Sukno et al., 2013)", "srilf", [SUKNO]),
    "consensus": ("a consensus of surface patches registered between scans", "consensus", []),
    "shape": ("a statistical model of the labels' own shapes, without photos or surfaces", "", []),
}


@dataclass(frozen=True)
class Verdict:
    """What a reader needs first.

    Attributes:
        figures: The headline counts, by their captions.
    """

    headline: str
    changes: str
    advice: str
    figures: dict[str, int]


def verdict(result: Result) -> Verdict:
    labels, summary = result.labels, result.summary
    noun = "face" if labels.dimension == 2 else "markup" if any(i.rater or i.trial for i in labels.items) else "scan"
    items, count = counted(len(labels), noun), Counter(dict(enumerate(np.bincount(labels.status.ravel()).tolist())))
    had = np.isfinite(result.old_points[..., 0])
    moves = np.linalg.norm(labels.points - result.old_points, axis=-1)
    moves = moves[(moves > 0) & (labels.status != Status.REVIEWED)]
    figures = {f"{noun}s": len(labels), "landmarks": len(labels.scheme)}
    changes, advice = [], []
    if result.ranking is None:
        added = int((labels.placed & ~had).sum())
        headline = f"{counted(added, 'point')} added to {items}." if added else f"No point was added to {items}."
        figures |= {"points given": count[Status.GIVEN], "estimated": count[Status.ESTIMATED]}
        changes.append(f"The {counted(count[Status.GIVEN], 'given point')} did not move." * bool(count[Status.GIVEN]))
        changes.append("Added points are a model's estimates until a person reviews them." * bool(added))
    else:
        wrong = result.ranking.wrong
        total, found = int(had.sum()), int(wrong.sum())
        headline = f"None of the {counted(total, 'label')} on {items} looks wrong."
        if found:
            headline = (
                f"{found:,} of {counted(total, 'label')} ({100 * found / max(total, 1):.3g}%) "
                f"{'looks' if found == 1 else 'look'} wrong, on {wrong.any(1).sum():,} of {items}."
            )
            kinds = Counter(result.ranking.reason[wrong].tolist()).most_common(3)
            advice.append(f"Commonest faults: {', '.join(f'{reason} ({n:,})' for reason, n in kinds)}.")
        if unchecked := int(result.ranking.unchecked.sum()):
            skipped = f"{counted(unchecked, 'label')} could not be checked."
            headline = skipped if unchecked >= total else f"{headline} {skipped}"
        figures |= {"look wrong": found, "moved": len(moves)}
        changes.append("The job moved no label." * (not len(moves)))
    if len(moves):
        unit = own_unit(labels.dimension)
        changes.append(
            f"The job moved {counted(len(moves), 'point')}, typically by {number(np.median(moves))}{unit} "
            f"and at most by {number(moves.max())}{unit}."
        )
    if count[Status.MISSING]:
        changes.append(f"Without a position: {counted(count[Status.MISSING], 'point')}.")
    if flagged := len(summary.get("flagged", [])):
        advice.append(f"Flagged as a whole: {counted(flagged, 'item')}.")
    if conflicts := len(summary.get("review", {}).get("conflicts", [])):
        advice.append(f"Not applied, since the input has changed: {counted(conflicts, 'earlier decision')}.")
    if warnings := len(summary.get("warnings", [])):
        advice.append(f"Read the {counted(warnings, 'warning') if warnings > 1 else 'warning'} below.")
    figures["reviewed"] = count[Status.REVIEWED] + summary.get("review", {}).get("absent", 0)
    return Verdict(headline, " ".join(filter(None, [*changes, _review(summary)])), " ".join(advice), figures)


def methods(result: Result, found: Verdict) -> tuple[str, list[str]]:
    """The paragraph and its references."""
    summary, figures = result.summary, found.figures
    method, settings, versions = summary.get("method", ""), summary.get("settings", {}), summary.get("versions", {})
    description, group, references = METHODS.get(method, (f"the method {method}", method, []))
    verb = {"audit": "audited", "correct": "audited and corrected"}.get(summary.get("job", ""), "transferred")
    libraries = ", ".join(f"{name} {version}" for name, version in versions.items() if name != "facekit")
    noun, total = next(iter(figures.items()))
    sentences = [
        f"The {counted(figures['landmarks'], 'landmark')} of {counted(total, noun[:-1])} were {verb} with facekit "
        f"{versions.get('facekit', '')}{f' ({libraries})' * bool(libraries)}, using {description}."
    ]
    if sources := len(settings.get("source") or []):
        sentences.append(f"The method learnt from {counted(sources, 'other labelled set')}.")
    sentences.append(_settings(settings, group))
    if result.ranking is None:
        sentences.append(
            f"Of all points, {figures['points given']:,} were given and {figures['estimated']:,} are estimates."
        )
    else:
        sentences.append(
            f"It marked {counted(figures['look wrong'], 'label')} as suspect and moved {figures['moved']:,}."
        )
    if facts := summary.get("replicates"):
        references = [*references, SUKNO]
        sentences.append(
            "The mean discrepancy of inter-landmark distances between replicate scans (Sukno et al., 2013) was "
            f"{number(facts['discrepancy'])} before any change."
        )
    if facts := summary.get("agreement"):
        sentences.append(f"Rater agreement was measured on {counted(facts['markups'], 'markup')}; {facts['icc_form']}.")
    earlier = f"A person reviewed {counted(figures['reviewed'], 'point')}." if figures["reviewed"] else ""
    sentences.append(_review(summary) or earlier or "No point was reviewed by a person.")
    return " ".join(sentences), sorted(set(references))


def flattened(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings under dotted names, as the command line takes them."""
    for name, value in record.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _settings(settings: Mapping[str, Any], group: str) -> str:
    """The method's settings, as departures from this version's defaults."""
    seed = f"The random seed was {settings.get('seed', 0)}."
    if settings.get("model"):
        return f"It used a model that was trained earlier. {seed}"
    defaults = asdict(TransferOptions("", ""))
    chosen, usual = (dict(flattened(one.get(group, {}))) for one in (settings, defaults))
    chosen |= {"radius": settings["radius"]} if settings.get("radius") is not None else {}
    changed = [
        f"{name} = {value}" for name, value in chosen.items() if json.dumps(value) != json.dumps(usual.get(name))
    ]
    changed = [text for text in changed if WITHHELD not in text]
    scope = "Numeric settings" if WITHHELD in str(chosen) else "Settings"
    return f"{scope} were the defaults{' except ' * bool(changed)}{', '.join(changed)}. {seed}"


def _review(summary: Mapping[str, Any]) -> str:
    review = summary.get("review", {})
    if not (total := sum(review.get(action, 0) for action in ("moved", "accepted", "kept", "absent"))):
        return ""
    again = f" This led to {counted(review['solved_again'], 'estimate')} being solved again."
    return (
        f"A person reviewed {counted(total, 'point')}: {review['moved']:,} placed by hand, {review['accepted']:,} "
        f"accepted, {review['kept']:,} kept as given and {review['absent']:,} marked absent."
    ) + again * bool(review["solved_again"])
