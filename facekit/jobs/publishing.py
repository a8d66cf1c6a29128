"""The end of audit, correct and transfer: from what a job found to its run folder."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from facekit.io.run_folder import write_result
from facekit.io.runs.result import Result, Suspects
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
    """

    labels: LabelSet
    findings: Findings
    locator: Locator | str
    ranking: Suspects | None = None
    tables: Mapping[str, DataFrame] = field(default_factory=dict)


def publish(
    job: Job, outcome: Outcome, tables: Mapping[str, DataFrame] | None = None, entries: Mapping[str, Any] | None = None
) -> Result:
    """Write the run folder, with more `tables`, and with more `entries` in its summary."""
    run, labels, locator = job.run, outcome.labels, outcome.locator
    summary = _summary(job, outcome) | {name: entry for name, entry in (entries or {}).items() if entry is not None}
    old_points, tables = job.data.labels.in_scheme(labels.scheme).points, {**outcome.tables, **(tables or {})}
    result = Result(run.output.folder, labels, old_points, summary, outcome.ranking, tables).counted()
    with run.publishing(summary["settings"]) as draft:
        if draft is None:
            return result
        if not isinstance(locator, str):
            from facekit.locator.checkpoint import save_locator

            with run.timed("write"):
                save_locator(locator, draft / "model.ckpt")
            figures = result.summary["counts"]["points"] | summary["statistics"]
            run.log({"method": locator.method, **asdict(locator.settings)}, figures)
        run.close()
        result = job.exports.write(job.reporting.with_decisions(result, draft), draft)
        job.reporting.write_report(result, draft)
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
    discrepancy = replicate_discrepancy(job.data.labels)
    return {
        "job": job.run.name,
        "method": outcome.locator if isinstance(outcome.locator, str) else outcome.locator.method,
        "kind": KIND[labels.dimension],
        "counts": {"items": len(labels), "landmarks": len(labels.scheme), "skipped": len(skipped)},
        "warnings": list(dict.fromkeys(warnings)),
        "flagged": [{"item": labels.items[row].id, "reason": why} for row, why in sorted(findings.flags.items())],
        "skipped": skipped,
        **({} if discrepancy is None else {"replicate_discrepancy": discrepancy}),
        **job.shared.summary,
        "statistics": dict(findings.statistics),
        "timings": job.run.timings,
        "versions": {package: version(package) for package in ("facekit", "torch", "lightning")},
        "settings": as_config(job.options) | {"overwrite": False},
    }
