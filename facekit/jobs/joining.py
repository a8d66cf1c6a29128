"""Do a job class by class, and join what it found."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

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
    data, origins, done = _with_found_objects(data, done)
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
    empty = tuple(name for _, one in done for name in one.empty)
    return Outcome(labels, findings, first.locator, ranking, tables, classes, origins, empty)


def _with_found_objects(
    data: LabelSet, done: list[tuple[Part, Outcome]]
) -> tuple[LabelSet, NDArray[np.intp], list[tuple[Part, Outcome]]]:
    """The data with a row for each object on its bare photos, each row's old one, and the parts in the new rows."""
    objects, extra = np.ones(len(data), np.intp), data.extra
    for part, one in done:
        if one.origins is not None:
            objects[part.rows] = np.bincount(one.origins, minlength=len(part.rows))
            extra = extra if objects[part.rows].all() else one.labels.extra  # It has gained empty photos.
    origins = np.repeat(np.arange(len(data)), objects)
    done = [(replace(part, rows=np.flatnonzero(np.isin(origins, part.rows))), one) for part, one in done]
    own = {row: item for part, _ in done for row, item in zip(part.rows.tolist(), part.labels.items, strict=True)}
    items = [
        replace(data.items[old], id=own[row].id) if row in own else data.items[old] for row, old in enumerate(origins)
    ]
    return replace(data.select(origins, items), extra=extra), origins, done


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
