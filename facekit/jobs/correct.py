"""Move wrong labels to where they should be, and on request the noisy ones too."""

from dataclasses import replace

import numpy as np

from facekit.errors import InputError
from facekit.io.runs.result import Result
from facekit.jobs.class_jobs import ClassJob
from facekit.jobs.job import open_job
from facekit.jobs.joining import each_class
from facekit.jobs.judging import check_frozen, judge_by_locator, judged, on_trial, policy_for
from facekit.jobs.learning import locator_for
from facekit.jobs.publishing import Outcome, publish
from facekit.labels import Status
from facekit.labels.groups import groups_of
from facekit.options.jobs import CorrectOptions


def run(options: CorrectOptions) -> Result:
    if options.method == "lscu" and options.denoise:
        raise InputError("--method lscu moves every label as its paper does, and keeps no mean. Leave out --denoise.")
    with open_job("correct", options.data, options.out, options) as job:
        check_frozen(job)
        labelled = (one.part for one in job.classes if one.part.labels.placed.any())
        groups = {part.name: groups_of(part.labels, options.group) for part in labelled} if options.group else {}
        return publish(job, each_class(job, lambda one: correct(one, options, groups.get(one.part.name))))


def correct(job: ClassJob, options: CorrectOptions, groups: list[str] | None) -> Outcome:
    data, labels = job.data.labels, on_trial(job.data.labels)
    spared = np.array([item.split == "test" and not options.include_test for item in data.items])
    policy = policy_for(job, (data.status != Status.REVIEWED) & ~spared[:, None], options.denoise, groups)
    locator = locator_for(job, job.sources, options.method, options.radius)
    verdict = judge_by_locator(job, locator, labels, policy)
    if spared.any():
        note = f"{spared.sum()} items of the test split were checked but not corrected. --include-test corrects them."
        verdict = replace(verdict, warnings=(*verdict.warnings, note))
    return judged(data, labels, verdict, locator)
