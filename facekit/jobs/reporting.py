"""The end of a job: earlier decisions are applied again, and the report is written."""

from pathlib import Path

from facekit.errors import InputError
from facekit.io.formats import read_labels
from facekit.io.run_folder import is_run_folder
from facekit.io.runs.decisions import LOG, append_log, read_log
from facekit.io.runs.result import Result
from facekit.io.runs.reviewed import Reviewed
from facekit.io.runs.unreviewed import write_unreviewed
from facekit.labels import LabelSet
from facekit.metrics.errors import aligned, matching_rows
from facekit.options.jobs import JobOptions
from facekit.options.reading import ReadOptions
from facekit.report.page import write_report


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
            return result
        reviewed = Reviewed(result, log + new).result()
        write_unreviewed(result.labels, [reviewed.labels], draft)
        return reviewed

    def write_report(self, result: Result, draft: Path) -> None:
        write_report(result, draft / "report.html", self.truth, self.anonymous)
