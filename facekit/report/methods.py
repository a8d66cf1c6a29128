"""The report's paragraph for a paper: what this run did, and nothing that it did not."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from facekit import __version__
from facekit.io.runs.result import Result, Suspects
from facekit.io.runs.surfaces import FITS
from facekit.options.jobs import TransferOptions
from facekit.report.anonymous import WITHHELD
from facekit.report.history import job_moves, review_sentence
from facekit.report.wording import counted, item_noun, length_unit, number

# The copy of the 3D paper that facekit follows has no title page, so its methods are credited by name alone.
SUKNO = "of Sukno, Waddington and Whelan"
SRILF = f"the combinatorial search with shape regression {SUKNO}"
REFERENCES = {
    "voting": "Smith, B. M. and Zhang, L. (2014). Collaborative facial landmark localization for transferring "
    "annotations across datasets. ECCV 2014, Part VI, LNCS 8694, 78-93."
}
VERBS = {"audit": "audited", "correct": "audited and corrected", "label": "placed"}
# method: (what it is, its group of settings)
METHODS = {
    "voting": ("exemplar voting and graph matching (Smith and Zhang, 2014)", "voting"),
    "heatmap": ("heatmaps learnt on pretrained features, combined with a Gaussian shape model", "heatmap"),
    "template": (f"spin-image templates and {SRILF}", "srilf"),
    "svr": (f"support vector regression on spin images and {SRILF}", "srilf"),
    "lscu": (f"the least squared corrections of uncertainty (LSCU) {SUKNO}", "srilf"),
    "consensus": ("multi-atlas label fusion of surface patches that were registered between scans", "consensus"),
    "dense": ("non-rigid ICP with a Gaussian process prior, guided by landmarks from label fusion", "consensus"),
    "shape": ("a statistical model of the labels' own shapes, without photos or surfaces", ""),
    "predictions": ("the predictions of another detector, which were supplied as a file", ""),
}


def methods(result: Result) -> tuple[str, list[str]]:
    """The paragraph and its references."""
    method = result.summary.get("method", "")
    sentences = [*_procedure(result, method), *_outcome(result)]
    return " ".join(sentences), [REFERENCES[method]] if method in REFERENCES else []


def flattened(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings under dotted names, as the command line takes them."""
    for name, value in record.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _procedure(result: Result, method: str) -> Iterator[str]:
    labels, summary = result.labels, result.summary
    settings, versions = summary.get("settings", {}), summary.get("versions", {})
    description, group = METHODS.get(method, (f"the method {method}", method))
    verb = VERBS.get(summary.get("job", ""), "transferred")
    libraries = ", ".join(f"{name} {version}" for name, version in versions.items() if name != "facekit")
    program = f"facekit {versions['facekit']} ({libraries})" if versions else "facekit"
    done = f"The {counted(len(labels.scheme), 'landmark')} of {counted(len(labels), item_noun(labels))} were {verb}"
    if (fits := result.tables.get(FITS)) is not None:
        done = f"A template was mapped onto {counted(len(fits), 'scan')}"
    yield f"{done} with {program}, using {description}."
    if count := settings.get("semilandmarks"):
        yield f"{count:,} semilandmarks were spread over a template, and carried along by its map onto each scan."
    if settings.get("slide"):
        yield "The estimated semilandmarks were slid to the least bending energy against the mean shape."
    if group and (sources := len(settings.get("source") or [])):
        yield f"The method learnt from {counted(sources, 'other labelled set')}."
    for whose, entry in {"": summary, **{f" of class {n}": e for n, e in summary.get("classes", {}).items()}}.items():
        if entry.get("statistics", {}).get("shape_only") and method != "shape":
            yield f"Its predictions disagreed with most labels{whose} and were set aside: only shapes were compared."
    if skipped := len(summary.get("skipped", [])):
        yield f"The photo or scan of {counted(skipped, 'item')} could not be used."
    yield _settings(settings, group, versions.get("facekit", __version__))


def _outcome(result: Result) -> Iterator[str]:
    summary, points = result.summary, result.labels.count_statuses()
    if result.ranking is None:
        yield f"Of all points, {points['given']:,} were given and {points['estimated']:,} are estimates."
    else:
        yield from _judged(result.ranking)
        yield from _moved(result, result.ranking)
    if facts := summary.get("replicates"):
        yield (
            f"Between replicate scans, the mean discrepancy of inter-landmark distances (the measure {SUKNO}) is "
            f"{number(facts['discrepancy'])}{length_unit(result.labels)}."
        )
    if facts := summary.get("agreement"):
        yield f"Rater agreement was measured on {counted(facts['markups'], 'markup')}; {facts['icc_form']}."
    if review := review_sentence(summary):
        yield review
    else:
        yield f"A person reviewed {counted(points['reviewed'], 'point') if points['reviewed'] else 'no point'}."


def _judged(ranking: Suspects) -> Iterator[str]:
    """What the job found, before any review."""
    if total := int(ranking.checked.sum()):
        yield f"Of {counted(total, 'label')} that it checked, it judged {ranking.wrong.sum():,} to be wrong."
    if kept := ranking.kept.sum():
        yield f"It listed {kept:,} more as unusual."
    if unchecked := int(ranking.unchecked.sum()):
        yield f"It could not check {counted(unchecked, 'label')}."


def _moved(result: Result, ranking: Suspects) -> Iterator[str]:
    """The job's moves that stand."""
    summary, moved = result.summary, job_moves(result) > 0
    sound, column = int((moved & ~ranking.wrong).sum()), summary.get("settings", {}).get("group")
    overruled = summary.get("job") == "correct" and review_sentence(summary)
    aside = ", not counting those that a person decided afterwards" if overruled else ""
    yield f"It moved {counted(int(moved.sum()), 'label') if moved.any() else 'no label'}{aside}."
    if sound and summary.get("method") == "lscu":
        yield f"LSCU moves labels whether or not they are wrong: {sound:,} of these were not judged wrong."
    elif sound:
        yield f"Of these, {sound:,} were not judged wrong, and were moved to reduce noise, which lowers shape variance."
        if column:
            yield f"That step kept the mean of each group{'' if column == WITHHELD else f' of the column {column}'}."
    elif moved.any():
        yield "It moved none that it did not judge wrong."


def _settings(settings: Mapping[str, Any], group: str, version: str) -> str:
    """The method's settings, as departures from this version's defaults."""
    seed = f"The random seed was {settings.get('seed', 0)}."
    if settings.get("model"):
        return f"It used a model that was trained earlier. {seed}"
    defaults = asdict(TransferOptions("", ""))
    chosen, usual = (dict(flattened(one.get(group, {}))) for one in (settings, defaults))
    chosen["radius"] = chosen.get("radius") if settings.get("radius") is None else settings["radius"]
    changed = [
        f"{name} = {value}"
        for name, value in chosen.items()
        if json.dumps(value) != json.dumps(usual.get(name)) and WITHHELD not in str(value)
    ]
    scope = "Numeric settings" if WITHHELD in str(chosen) else "Settings"
    whose = "" if version == __version__ else f" of facekit {__version__}"
    return f"{scope} were the defaults{whose}{' except ' if changed else ''}{', '.join(changed)}. {seed}"
