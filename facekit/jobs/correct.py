"""Move wrong and noisy labels to where they should be."""

from dataclasses import replace

import numpy as np

from facekit.io.runs.result import Result
from facekit.jobs.job import Job
from facekit.jobs.judging import finish, judge
from facekit.labels import Status
from facekit.options.jobs import CorrectOptions


def run(options: CorrectOptions) -> Result:
    with Job("correct", options.data, options.out, options) as job:
        verdict, data = judge(job, options.method), job.data.labels
        spared = np.array([item.split == "test" and not options.include_test for item in data.items])
        if spared.any():
            warning = (
                f"{spared.sum()} items of the test split were checked but not corrected. --include-test corrects them."
            )
            verdict = replace(verdict, warnings=(*verdict.warnings, warning))
        return finish(job, verdict, data.placed & (data.status != Status.REVIEWED) & ~spared[:, None])
