"""Do a job class by class, and join what it found."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from facekit.errors import InputError
from facekit.io.runs.result import Suspects
from facekit.jobs.class_jobs import ClassJob
from facekit.jobs.class_tables import stacked
from facekit.jobs.job import Job
from facekit.jobs.publishing import Outcome
from facekit.judge.findings import Findings
from facekit.judge.reasons import Reason
from facekit.judge.verdict import faults_first
from facekit.labels import LabelSet
from facekit.labels.classes import Part, class_title, join_arrays, join_classes


def each_class(job: Job, work: Callable[[ClassJob], Outcome]) -> Outcome:
    """A class that cannot be worked on, such as one with too few items, stays as it is, unless that is true of all."""
    done: list[tuple[Part, Outcome]] = []
    refused: list[tuple[Part, InputError]] = []
    for one in job.classes:
        try:
            outcome = work(one)
        except InputError as error:
            refused.append((one.part, error))
        else:
            done.append((replace(one.part, labels=outcome.labels), outcome))
    if not done:
        raise max(refused, key=lambda pair: pair[0].labels.placed.sum())[1]
    if len(done[0][0].rows) == len(job.data.labels) and len(job.data.labels.object_classes) == 1:
        return done[0][1]
    return _joined(job.data.labels, done, [(part, error) for part, error in refused if len(part.labels.scheme)])


def _joined(data: LabelSet, done: list[tuple[Part, Outcome]], refused: list[tuple[Part, InputError]]) -> Outcome:
    labels, first, several = join_classes(data, [part for part, _ in done]), done[0][1], len(done) + len(refused) > 1
    warnings = [f"{_title(part)}: {text}" if several else text for part, one in done for text in one.findings.warnings]
    warnings += [f"The class {_title(part)} was left as it is. {error}" for part, error in refused]
    findings = Findings(
        flags={int(part.rows[row]): why for part, one in done for row, why in one.findings.flags.items()},
        warnings=tuple(warnings),
        statistics={} if several else first.findings.statistics,
    )
    classes = {part.name: one for part, one in done} if several else {}
    tables = stacked({name: one.tables for name, one in classes.items()}) if several else first.tables
    ranking = first.ranking and _ranking(labels, [(part, one.ranking) for part, one in done if one.ranking])
    return Outcome(labels, findings, first.locator, ranking, tables, classes)


def _ranking(labels: LabelSet, pieces: list[tuple[Part, Suspects]]) -> Suspects:
    """One ranking, with the faults of all classes first. The labels of other classes and of crowds are unchecked."""
    score, reason, suggested = (
        join_arrays(labels, ((part, getattr(own, name)) for part, own in pieces), fill)
        for name, fill in (("score", np.nan), ("reason", Reason.UNCHECKED), ("suggested", np.nan))
    )
    unchecked = labels.known & np.isnan(score)
    suggested[unchecked], ranked = labels.points[unchecked], np.isfinite(score) | unchecked
    score[ranked] = faults_first(np.nan_to_num(score[ranked]), reason[ranked])
    return Suspects(score, reason, suggested)


def _title(part: Part) -> str:
    return class_title(part.labels.object_classes[0])
