"""The end of a job: earlier decisions are applied again, and the report is written."""

import sys
from dataclasses import fields, replace
from pathlib import Path

from facekit.errors import InputError
from facekit.io.formats import read_labels
from facekit.io.run_folder import is_run_folder, write_for_undoing
from facekit.io.runs.decisions import LOG, append_log, read_log
from facekit.io.runs.result import Result
from facekit.io.runs.reviewed import Reviewed
from facekit.jobs.class_tables import with_entries
from facekit.labels import LabelSet
from facekit.metrics.errors import aligned, matching_rows
from facekit.options.consistency import ConsistencyOptions
from facekit.options.jobs import JobOptions
from facekit.options.reading import ReadOptions
from facekit.report.page import write_report
from facekit.report.statistics import measured_classes


def reported(result: Result, draft: Path, truth: LabelSet | None, anonymous: bool) -> Result:
    """Write the report. A correction's summary gains its statistics of shape; of several classes, each has its own."""
    summary, classes = result.summary, measured_classes(result)
    write_report(result, draft / "report.html", truth, anonymous, classes)
    for _, own, change in classes:
        if change:
            entry, name = {"shape_change": change.figures}, own.labels.object_classes[0].name
            summary = with_entries(summary, entry if own is result else {"classes": {name: entry}})
    return replace(result, summary=summary)


def measured_again(result: Result) -> Result:
    """An audit's figures on consistency, for the labels as a review has left them."""
    summary = dict(result.summary)
    entries = {name for part in (summary, *summary.get("classes", {}).values()) for name in part}
    if not entries & {"replicates", "agreement", "comparison"}:
        return result
    from facekit.jobs.consistency import measure_consistency
    from facekit.metrics.replicates import replicate_discrepancy

    names = {field.name for field in fields(ConsistencyOptions)}
    options = ConsistencyOptions(**{name: value for name, value in summary["settings"].items() if name in names})
    try:
        found = measure_consistency(result.labels, options)
    except InputError as error:
        print(f"The tables of consistency lack the latest decisions. {error}", file=sys.stderr)
        return result
    if "replicate_discrepancy" in summary:
        summary["replicate_discrepancy"] = replicate_discrepancy(result.labels)
    tables = {name: found.tables.get(name, table) for name, table in result.tables.items()}
    return replace(result, summary=with_entries(summary, found.summary), tables=tables)


class Reporting:
    """Making it reads the truth and the logs, so that a fault in them stops the job before its long work."""

    def __init__(self, data: LabelSet, data_path: Path, out: Path, options: JobOptions) -> None:
        self.out, self.anonymous = out, options.anonymous
        self.truth = read_labels(Path(options.truth), ReadOptions()) if options.truth else None
        if self.truth is not None:
            aligned(self.truth, data)
            if (matching_rows(self.truth, data) < 0).all():
                raise InputError(f"{options.truth} has no item of {data.title}. Give --truth labels with the same ids.")
        earlier = [data_path] if is_run_folder(data_path) else []
        if options.decisions:
            named = Path(options.decisions)
            earlier.append(named.parent if named.name == LOG else named)
            if not (earlier[-1] / LOG).is_file():
                raise InputError(f"{named} holds no {LOG}. Give --decisions a run folder that was reviewed.")
        self.carried = {decision.id: decision for folder in earlier for decision in read_log(folder)}
        read_log(out)

    def with_decisions(self, result: Result, draft: Path) -> Result:
        """The result with the decisions of its folder and of the earlier ones applied."""
        log = read_log(self.out)
        present = {decision.id for decision in log}
        new = [decision for decision in self.carried.values() if decision.id not in present]
        append_log(self.out, new)
        if not log and not new:
            return result.counted()
        reviewed = Reviewed(result, log + new)
        result = reviewed.result()
        write_for_undoing(reviewed.base, [result.labels], draft)
        return measured_again(result)

    def write_report(self, result: Result, draft: Path) -> Result:
        return reported(result, draft, self.truth, self.anonymous)
