"""The run folder of `facekit label`: a transfer whose sources are the person's own decisions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from facekit.errors import InputError
from facekit.io.digests import key_of
from facekit.io.label_formats.format import few
from facekit.io.run_folder import as_the_job_left, read_written
from facekit.io.runs.contents import read_summary
from facekit.io.runs.decisions import read_log, standing
from facekit.io.runs.journal import Journal
from facekit.io.runs.recognition import media_name
from facekit.io.runs.result import Result
from facekit.io.runs.reviewed import Reviewed
from facekit.io.runs.rows import joined_labels
from facekit.io.runs.work_folder import SUMMARY
from facekit.jobs.class_jobs import ClassJob
from facekit.jobs.estimator import Estimator
from facekit.jobs.job import Job, open_job
from facekit.jobs.likeness import MOST_COMPARED, compare_items
from facekit.jobs.publishing import Outcome, publish
from facekit.judge.findings import Findings
from facekit.labels import Item, LabelSet, ObjectClass, Scheme
from facekit.labels.classes import join_classes
from facekit.labels.progress import exact_points, teaching, waiting, with_estimates
from facekit.labels.scheme_file import is_scheme, scheme_of
from facekit.metrics.representatives import representatives
from facekit.options.jobs import LabelOptions
from facekit.options.methods import DEFAULT_METHOD

ENTRY = "labelling"  # of summary.json


@dataclass(frozen=True)
class FirstItems:
    """The answer to --first."""

    items: list[Item]

    def describe(self) -> str:
        return "\n".join(f"{item.id}\t{item.media}" for item in self.items)


def first_items(options: LabelOptions, count: int) -> FirstItems:
    """The items to label next, given those that the data has labels for."""
    with TemporaryDirectory() as scratch, _open(options, scratch) as job:
        labels = job.data.labels
        rows, distances = compare_items(job, labels, max(2 * count, MOST_COMPARED))
    if not (chosen := representatives(distances, teaching(labels)[rows], count)):
        raise InputError(f"{labels.title} has no item left to label, outside the test split. Name another folder.")
    return FirstItems([labels.items[row] for row in rows[chosen]])


@contextmanager
def open_labelling(options: LabelOptions, out: str) -> Iterator[Labelling]:
    """Hold the folder, and read the inputs. An earlier labelling there goes on without --overwrite."""
    named = scheme_of(options.scheme)
    resumes = (read_summary(Path(out)) or {}).get("job") == "label"
    with _open(replace(options, overwrite=options.overwrite or resumes), out) as job:
        yield Labelling(replace(job, options=options), named)


@contextmanager
def _open(options: LabelOptions, out: str) -> Iterator[Job]:
    """The readers take only those words of --scheme that name a whole scheme."""
    if options.trainer.devices != 1 or options.trainer.num_nodes != 1:
        raise InputError("`label` learns on one device. Leave out --trainer.devices and --trainer.num_nodes.")
    reading = replace(options, scheme=list(filter(is_scheme, options.scheme)))
    with open_job("label", options.folder, out, reading) as job:
        job.data.require_media()
        yield job


class Labelling:
    """The folder's labels are always its input, its estimates and its log, so any estimate can be made again.

    Attributes:
        named: The landmarks of --scheme or, without it, of the last sitting or the page.
        takes_names: No option and no input names the landmarks, so the person does.
    """

    def __init__(self, job: Job, named: Scheme) -> None:
        self.job, self.folder, self.named = job, job.run.output.folder, named
        data, options = job.data.labels, job.options
        self._lone = len(data.object_classes) == 1
        self.takes_names = not (len(named) or len(data.scheme) or options.source or options.model)
        if self.takes_names and not self._lone:
            raise InputError(f"{data.title} has several classes and no landmarks. Name them with --scheme.")
        reports = options.truth, options.anonymous, options.decisions
        self._inputs = key_of(job.run.key, reports, [item.media for item in data.items])

    def start(self) -> Result | None:
        """Make the folder hold the input as it is now, unless it does. Returns the set if it has no landmarks yet."""
        stored = self._stored()
        if stored is not None:
            self._refuse_other_data(stored.labels)
            self.named = self.named if len(self.named) or not self._lone else stored.labels.scheme
        labels = self._blank()
        if not len(labels.scheme):
            return Result(self.folder, labels, labels.points, {})
        if stored is None:
            self._write(labels)
        elif stored.summary[ENTRY]["inputs"] != self._inputs or stored.labels.scheme != labels.scheme:
            self._write(_carried(stored.labels, labels))
        return None

    def rename(self, names: Sequence[str], base: LabelSet) -> None:
        """Give the folder these landmarks, and then those that have decisions."""
        self.named = ObjectClass(scheme=self.named).only(names).scheme
        self._write(_carried(base, self._blank()))

    def is_finished(self, base: Result) -> bool:
        """Whether the estimates were made from the whole log."""
        return bool(base.summary.get(ENTRY, {}).get("decisions") == len(read_log(self.folder)))

    def can_learn(self, labels: LabelSet) -> bool:
        return bool(self.job.options.source or self.job.options.model or teaching(labels).any())

    def finish(self, reviewed: Reviewed) -> Result:
        """Learn from all that is decided, estimate every other item, and write the whole result."""
        base, labels, run = reviewed.base.labels, reviewed.labels, self.job.run
        count = len(log := read_log(self.folder))
        run.key = key_of(run.key, base.scheme, base.status.tobytes(), [decision.id for decision in log])
        estimator = Estimator(self.job)
        estimator.learn(labels.keep(labels.known & teaching(labels)[:, None]))
        outcome = estimator.locate(exact_points(base, labels), waiting(labels).any(1))
        return self._write(with_estimates(base, outcome.labels, np.arange(len(base))), outcome, count)

    def _stored(self) -> Result | None:
        """Nothing if the folder is half written: the log has all that the person did."""
        journal, summary = Journal.read(self.folder), read_summary(self.folder) or {}
        if summary.get("job") != "label" or (journal and SUMMARY in journal.incomplete):
            return None
        return as_the_job_left(read_written(self.folder))

    def _refuse_other_data(self, stored: LabelSet) -> None:
        decided = {decision.media for decision in standing(read_log(self.folder))}
        gone = decided & set(map(media_name, stored.items)) - set(map(media_name, self.job.data.labels.items))
        if gone and not self.job.options.overwrite:
            raise InputError(
                f"{self.folder} holds labels for {few(sorted(gone))}, which {self.job.data.labels.title} lacks. "
                "Name the same data or another --out, or add --overwrite to go on without those."
            )

    def _blank(self) -> LabelSet:
        """The input, with room for every landmark that is named, can be learnt, or has a decision."""
        log = standing([*read_log(self.folder), *self.job.reporting.carried.values()])
        decided = Scheme(tuple(dict.fromkeys(one.landmark for one in log if one.landmark and self._lone)))

        def landmarks(one: ClassJob) -> Scheme:
            own, locator = one.data.labels.scheme, one.model and one.model.locators.get(one.part.name)
            taught = [source.labels.scheme for source in one.sources] + ([locator.scheme] if locator else [])
            return Scheme.union([own, *[self.named] * (self._lone or not len(own)), *taught, decided])

        parts = [replace(one.part, labels=one.data.labels.in_scheme(landmarks(one))) for one in self.job.classes]
        return join_classes(self.job.data.labels, parts)

    def _write(self, base: LabelSet, outcome: Outcome | None = None, decisions: int | None = None) -> Result:
        """`base` has the input's items, and then those that the person added."""
        data = self.job.data.labels.in_scheme(base.scheme)
        added = base.select(range(len(data), len(base)))
        data = joined_labels(data, added.keep(~added.placed))
        outcome = outcome or Outcome(base, Findings(), DEFAULT_METHOD[base.dimension])
        job, entry = replace(self.job, data=replace(self.job.data, labels=data)), {"inputs": self._inputs}
        return publish(job, replace(outcome, labels=base), entries={ENTRY: entry | {"decisions": decisions}})


def _carried(stored: LabelSet, labels: LabelSet) -> LabelSet:
    """`labels`, with the estimates that `stored` has for the same items."""
    rows = {(item.key, media_name(item), item.box): row for row, item in enumerate(labels.items)}
    found = np.array([rows.get((item.key, media_name(item), item.box), -1) for item in stored.items])
    return with_estimates(labels, stored.select(found >= 0), found[found >= 0])
