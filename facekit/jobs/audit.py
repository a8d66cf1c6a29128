"""Rank the labels by how likely each is to be wrong, and measure the set's consistency."""

import numpy as np

from facekit.io.runs.result import Result
from facekit.jobs.consistency import measure_consistency
from facekit.jobs.job import Job
from facekit.jobs.judging import finish, judge
from facekit.options.jobs import AuditOptions


def run(options: AuditOptions) -> Result:
    with Job("audit", options.data, options.out, options) as job:
        with job.timed("consistency"):
            found = measure_consistency(job.data.labels, options)
        job.output.reserve(f"{name}.csv" for name in found.tables)
        return finish(job, judge(job, None), np.zeros_like(job.data.labels.placed), found.tables, found.summary)
