"""Give a set every landmark of other sets, and keep the ones that it has."""

from dataclasses import replace

import numpy as np

from facekit.errors import InputError
from facekit.io.label_formats.format import few
from facekit.io.runs.result import Result
from facekit.jobs.class_jobs import ClassJob, class_of
from facekit.jobs.finding import locate_objects
from facekit.jobs.inputs import as_own_source
from facekit.jobs.job import open_job
from facekit.jobs.joining import each_class
from facekit.jobs.learning import locator_for
from facekit.jobs.publishing import Outcome, publish
from facekit.jobs.spread import rounded
from facekit.labels import LabelSet, ObjectClass, Scheme, Status, Visibility
from facekit.labels.classes import class_title, split_classes, with_class_name
from facekit.locator.results import Estimate
from facekit.options.jobs import TransferOptions


def run(options: TransferOptions) -> Result:
    with open_job("transfer", options.target, options.out, options) as job:
        return publish(job, _with_word_on_bare_classes(each_class(job, lambda one: transfer(one, options))))


def transfer(job: ClassJob, options: TransferOptions) -> Outcome:
    if options.source and not job.sources:
        raise InputError("No source has landmarks for this class. Name one that has with --source.")
    sources = job.sources if options.source or options.model else [as_own_source(job.data)]
    locator = locator_for(job, sources, options.method, options.radius)
    with job.run.timed("locate"):
        labels, estimate, origins, empty = locate_objects(locator, job.data, job.runtime)
    labels = fill(_described(labels, class_of(locator)), estimate)
    return Outcome(labels, estimate, locator, origins=origins, empty=empty)


def _with_word_on_bare_classes(outcome: Outcome) -> Outcome:
    """A class that a source spells differently would else go without landmarks unnoticed."""
    kinds = (part.labels.object_classes[0] for part in split_classes(outcome.labels) if not len(part.labels.scheme))
    if not (bare := few(map(class_title, kinds))):
        return outcome
    warnings = (*outcome.findings.warnings, f"These classes got no landmarks, since none were learnt for them: {bare}.")
    return replace(outcome, findings=replace(outcome.findings, warnings=warnings))


def _described(target: LabelSet, learnt: ObjectClass) -> LabelSet:
    """The target with the learnt skeleton, and with the learnt class's name if it has neither a name nor points."""
    own = target.object_classes[0]
    target = replace(target, classes=(replace(own, skeleton=own.union(learnt).skeleton),))
    return target if len(target.scheme) else with_class_name(target, learnt.name)


def fill(target: LabelSet, estimate: Estimate) -> LabelSet:
    """Add the estimates to a set. People's points stay digit for digit, and absent points stay absent."""
    scheme = Scheme.union([estimate.scheme, target.scheme])
    labels = target.in_scheme(scheme)
    padding = [(0, 0), (0, len(scheme) - len(estimate.scheme))]
    points = np.pad(estimate.points, [*padding, (0, 0)], constant_values=np.nan)
    radius90 = np.pad(estimate.radius90, padding, constant_values=np.nan)
    hidden = np.zeros_like(labels.placed) if estimate.hidden is None else np.pad(estimate.hidden, padding)
    if labels.dimension == 2:
        sizes = np.array([item.size or (np.inf, np.inf) for item in labels.items])[:, None]
        hidden = hidden | ((points < -0.5) | (points > sizes - 0.5)).any(-1)
    new = np.isfinite(points).all(-1) & ~labels.known & (labels.status != Status.ABSENT)
    flags = np.where(hidden, Visibility.HIDDEN, Visibility.VISIBLE)
    return replace(
        labels,
        points=np.where(new[..., None], rounded(points, radius90[new]), labels.points),
        radius90=np.where(new, rounded(radius90, radius90[new]), labels.radius90),
        visibility=np.where(new, flags, labels.visibility).astype(np.int8),
        status=np.where(new, Status.ESTIMATED, labels.status).astype(np.int8),
    )
