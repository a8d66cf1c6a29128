"""Move wrong labels to where they should be, and on request the noisy ones too."""

from dataclasses import replace

import numpy as np

from facekit.errors import InputError
from facekit.io.runs.result import Result
from facekit.jobs.job import Job, open_job
from facekit.jobs.judging import judge_by_locator, judged, on_trial, policy_for
from facekit.jobs.learning import locator_for
from facekit.jobs.publishing import Outcome, publish
from facekit.labels import Status
from facekit.labels.groups import groups_of
from facekit.options.jobs import CorrectOptions


def run(options: CorrectOptions) -> Result:
    if options.method == "lscu" and options.denoise:
        raise InputError("--method lscu moves every label as its paper does, and keeps no mean. Leave out --denoise.")
    with open_job("correct", options.data, options.out, options) as job:
        return publish(job, correct(job, options))


def correct(job: Job, options: CorrectOptions) -> Outcome:
    data = job.data.labels
    labels, groups = on_trial(data), groups_of(data, options.group) if options.group else None
    spared = np.array([item.split == "test" and not options.include_test for item in data.items])
    policy = policy_for(job, (data.status != Status.REVIEWED) & ~spared[:, None], options.denoise, groups)
    locator = locator_for(job, job.sources, options.method, options.radius)
    verdict = judge_by_locator(job, locator, labels, policy)
    if spared.any():
        note = f"{spared.sum()} items of the test split were checked but not corrected. --include-test corrects them."
        verdict = replace(verdict, warnings=(*verdict.warnings, note))
    return judged(data, labels, verdict, locator)
