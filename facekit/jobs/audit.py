"""Rank the labels by how likely each is to be wrong, and measure the set's consistency."""

from dataclasses import replace

import numpy as np

from facekit.io.runs.result import Result
from facekit.jobs.class_jobs import ClassJob
from facekit.jobs.consistency import measure_consistency
from facekit.jobs.inputs import KIND
from facekit.jobs.job import open_job
from facekit.jobs.joining import each_class
from facekit.jobs.judging import check_frozen, judge_by_locator, judged, on_trial, policy_for
from facekit.jobs.learning import locator_for
from facekit.jobs.predictions import Predictions
from facekit.jobs.publishing import Outcome, publish
from facekit.options.jobs import AuditOptions


def run(options: AuditOptions) -> Result:
    with open_job("audit", options.data, options.out, options, [options.compare, options.predictions]) as job:
        with job.run.timed("consistency"):
            consistency = measure_consistency(job.data.labels, replace(options, covariates=None))
        job.run.output.reserve(f"{name}.csv" for name in consistency.tables)
        check_frozen(job)
        predictions = Predictions(options, job.data.labels) if options.predictions else None
        outcome = each_class(job, lambda one: audit(one, predictions))
        return publish(job, outcome, consistency.tables, consistency.summary)


def audit(job: ClassJob, predictions: Predictions | None) -> Outcome:
    data = job.data.labels
    labels, policy = on_trial(data), policy_for(job, movable=np.zeros_like(data.placed))
    if not predictions and (job.data.readable.any() or job.sources or job.model):
        locator = locator_for(job, job.sources)
        return judged(data, labels, judge_by_locator(job, locator, labels, policy), locator)

    found = predictions.of(job.part.name, labels) if predictions else None
    from facekit.locator.file_locator import predict_from_file
    from facekit.locator.shape_locator import judge_with_shape

    with job.run.timed("judge"):
        verdict = judge_with_shape(labels, [] if found is None else [predict_from_file(found)], policy)
    if found is not None:
        return judged(data, labels, replace(verdict, warnings=(*found.warnings, *verdict.warnings)), "predictions")
    warning = (
        f"No {KIND[data.dimension]} were read, so the labels were compared only with one another: an error that "
        "leaves a plausible shape goes unseen. If there are any, name their folder with --media."
    )
    return judged(data, labels, replace(verdict, warnings=(warning, *verdict.warnings)), "shape")
