"""Give a set every landmark of other sets, and keep the ones that it has."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from facekit.errors import InputError
from facekit.io.label_formats.format import few
from facekit.io.runs.result import Result
from facekit.jobs.class_jobs import ClassJob, class_of
from facekit.jobs.finding import locate_objects
from facekit.jobs.inputs import Input, as_own_source, learning_sets
from facekit.jobs.job import open_job
from facekit.jobs.joining import each_class
from facekit.jobs.learning import locator_for
from facekit.jobs.publishing import Outcome, publish
from facekit.jobs.spread import rounded, spread
from facekit.labels import LabelSet, ObjectClass, Scheme, Status, Visibility
from facekit.labels.classes import class_title, split_classes, with_class_name
from facekit.locator.results import Estimate
from facekit.options.jobs import TransferOptions

if TYPE_CHECKING:
    from facekit.locator.base import Locator


def run(options: TransferOptions) -> Result:
    with open_job("transfer", options.target, options.out, options) as job:
        if job.data.labels.dimension == 2 and (options.semilandmarks or options.slide):
            raise InputError(f"{job.data.labels.title} holds photos. Leave out --semilandmarks and --slide.")
        return publish(job, _with_word_on_bare_classes(each_class(job, lambda one: transfer(one, options))))


def transfer(job: ClassJob, options: TransferOptions) -> Outcome:
    if options.source and not job.sources:
        raise InputError("No source has landmarks for this class. Name one that has with --source.")
    sources = job.sources if options.source or options.model else [as_own_source(job.data)]
    if job.data.labels.dimension == 3:
        return _on_scans(job, sources, options)
    return _located(job, locator_for(job, sources, options.method, options.radius))


def _located(job: ClassJob, locator: Locator) -> Outcome:
    with job.run.timed("locate"):
        labels, estimate, origins, empty = locate_objects(locator, job.data, job.runtime)
    labels = fill(_described(labels, class_of(locator)), estimate)
    return Outcome(labels, estimate, locator, origins=origins, empty=empty)


def _on_scans(job: ClassJob, sources: list[Input], options: TransferOptions) -> Outcome:
    """A locator places each point alone. Its estimates then guide a template's map, which keeps semilandmarks spaced.

    The papers' methods keep their own points, unless semilandmarks are asked for.
    """
    sets = learning_sets(sources, options.include_test)
    job.data.require_media()
    _ = job.runtime  # It imports torch the quick way.
    from facekit.jobs.surface_maps import Mapper, check_sliding, source_mapping, store_mapping, without_patches

    wanted = options.method in (None, "consensus") or options.semilandmarks or options.slide
    mapping = source_mapping(job, sets, options.semilandmarks) if wanted else None
    if options.slide:
        check_sliding(mapping, job.data.usable)
    own, *sources = (without_patches(one, mapping) for one in (job.data, *sources))
    locator = locator_for(replace(job, data=own), sources, options.method, options.radius)
    outcome = _located(job, locator)
    if mapping is None:
        return outcome
    store_mapping(mapping, locator)
    usable = outcome.labels.select(job.data.readable)
    mapper = Mapper(job, mapping, usable, usable)
    with job.run.timed("map"):
        estimate = mapper.semilandmarks(mapper.without_meshes(), options.slide)
    return replace(outcome, labels=fill(outcome.labels, spread(estimate, job.data.readable)))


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
