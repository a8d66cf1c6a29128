"""The end of audit, correct and transfer: from what a job found to its run folder."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from facekit.io.run_folder import write_result
from facekit.io.runs.result import Result, Suspects
from facekit.jobs.class_tables import with_entries
from facekit.jobs.inputs import KIND
from facekit.jobs.job import Job
from facekit.judge.findings import Findings
from facekit.labels import LabelSet
from facekit.metrics.replicates import replicate_discrepancy
from facekit.options.plain import as_config

if TYPE_CHECKING:
    from pandas import DataFrame

    from facekit.locator.base import Locator


@dataclass(frozen=True)
class Outcome:
    """What a job found.

    Attributes:
        labels: The data after the job.
        findings: Their flags count rows of `labels`.
        locator: The one to store as the model, or the name of a method that learns nothing.
        classes: What was found for each class, if several have landmarks. Each has its own locator and statistics.
        origins: For each item, its row in the job's data, if bare photos may have got none or several.
        empty: The ids of the bare photos on which nothing was found.
        write: Writes more files into a folder, and returns more statistics.
    """

    labels: LabelSet
    findings: Findings
    locator: Locator | str
    ranking: Suspects | None = None
    tables: Mapping[str, DataFrame] = field(default_factory=dict)
    classes: Mapping[str, Outcome] = field(default_factory=dict)
    origins: NDArray[np.intp] | None = None
    empty: tuple[str, ...] = ()
    write: Callable[[Path], Mapping[str, Any]] | None = None


def publish(
    job: Job, outcome: Outcome, tables: Mapping[str, DataFrame] | None = None, entries: Mapping[str, Any] | None = None
) -> Result:
    """Write the run folder, with more `tables`, and with more `entries` in its summary."""
    run, labels = job.run, outcome.labels
    summary = with_entries(_summary(job, outcome), entries or {})
    locators = [one.locator for one in outcome.classes.values() or [outcome] if not isinstance(one.locator, str)]
    old_points, tables = job.data.labels.in_scheme(labels.scheme).points, {**outcome.tables, **(tables or {})}
    old_points = old_points if outcome.origins is None else old_points[outcome.origins]
    result = Result(run.output.folder, labels, old_points, summary, outcome.ranking, tables).counted()
    with run.publishing(summary["settings"]) as draft:
        if draft is None:
            return result
        if outcome.write:
            with run.timed("write"):
                result = replace(
                    result, summary={**result.summary, "statistics": summary["statistics"] | outcome.write(draft)}
                )
        if locators:
            from facekit.locator.checkpoint import save_locators

            with run.timed("write"):
                save_locators(locators, draft / "model.ckpt")
            figures = result.summary["counts"]["points"] | summary["statistics"]
            run.log({"method": locators[0].method, **asdict(locators[0].settings)}, figures)
        run.close()
        result = job.exports.write(job.reporting.with_decisions(result, draft), draft)
        result = job.reporting.write_report(result, draft)
        write_result(result, draft)
    return result


def _summary(job: Job, outcome: Outcome) -> dict[str, Any]:
    inputs, labels, findings = [job.data, *job.sources], outcome.labels, outcome.findings
    skipped = [
        {"set": one.labels.title, "item": item, "reason": reason}
        for one in inputs
        if one.readable.any()
        for item, reason in one.skipped.items()
    ]
    warnings = [*(warning for one in inputs for warning in one.labels.warnings), *job.shared.warnings]
    warnings += findings.warnings
    if skipped:
        warnings.append(f"{len(skipped)} items were skipped, and their labels kept. The first: {skipped[0]['reason']}")
    given = {one.part.name: one.part.labels for one in job.classes}
    classes = {
        name: {"items": len(one.labels), "landmarks": len(one.labels.scheme), **_figures(one, given[name])}
        for name, one in outcome.classes.items()
    }
    return {
        "job": job.run.name,
        **_figures(outcome, None if classes else job.data.labels),
        **({"classes": classes} if classes else {}),
        "kind": KIND[labels.dimension],
        "counts": {"items": len(labels), "landmarks": len(labels.scheme), "skipped": len(skipped)},
        "warnings": list(dict.fromkeys(warnings)),
        "flagged": [{"item": labels.items[row].id, "reason": why} for row, why in sorted(findings.flags.items())],
        "skipped": skipped,
        **({"empty_photos": list(outcome.empty)} if outcome.empty else {}),
        **job.shared.summary,
        "timings": job.run.timings,
        "versions": {package: version(package) for package in ("facekit", "torch", "lightning")},
        "settings": as_config(job.options) | {"overwrite": False},
    }


def _figures(outcome: Outcome, given: LabelSet | None) -> dict[str, Any]:
    """The entries that belong to one class."""
    discrepancy = None if given is None else replicate_discrepancy(given)
    return {
        "method": outcome.locator if isinstance(outcome.locator, str) else outcome.locator.method,
        "statistics": dict(outcome.findings.statistics),
        **({} if discrepancy is None else {"replicate_discrepancy": discrepancy}),
    }
