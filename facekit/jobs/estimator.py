"""The two steps of `transfer`, for a set whose labels grow between them."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.jobs.class_jobs import ClassJob, share_of
from facekit.jobs.job import Job
from facekit.jobs.joining import each_class
from facekit.jobs.learning import locator_for
from facekit.jobs.likeness import usable
from facekit.jobs.publishing import Outcome
from facekit.jobs.run import Run
from facekit.jobs.spread import spread
from facekit.jobs.transfer import fill
from facekit.judge.findings import Findings
from facekit.labels import LabelSet
from facekit.labels.classes import split_classes

if TYPE_CHECKING:
    from facekit.locator.base import Locator
    from facekit.locator.runtime import Runtime


class Estimator:
    """Keeps each class's locator from `learn` to `locate`. Both take the job's items, or some of them."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._locators: dict[str, Locator] = {}

    def learn(self, labels: LabelSet) -> None:
        """Learn anew from the job's sources and these labels. If that fails for a class, its locator stays."""

        def learn(one: ClassJob) -> Outcome:
            locator = self._locators[one.part.name] = locator_for(one, one.sources)
            return Outcome(one.data.labels, Findings(), locator)

        each_class(self._job_on(labels, usable(self.job, labels)), learn)

    def locate(self, labels: LabelSet, wanted: NDArray[np.bool_] | None = None) -> Outcome:
        """Estimate the missing points of all items, or of the `wanted` (N,). The other points count as exact."""

        def locate(one: ClassJob) -> Outcome:
            if (locator := self._locators.get(one.part.name)) is None:
                raise InputError("None of its items is labelled yet.")
            if not one.data.readable.any():
                return Outcome(one.data.labels, Findings(), locator)
            with one.run.timed("locate"):
                estimate = spread(locator.locate(one.data.usable, one.runtime), one.data.readable)
            return Outcome(fill(one.data.labels, estimate), estimate, locator)

        return each_class(self._job_on(labels, usable(self.job, labels) & (wanted is None or wanted)), locate)

    def _job_on(self, labels: LabelSet, chosen: NDArray[np.bool_]) -> Job:
        data, parts = replace(self.job.data, labels=labels, readable=chosen), split_classes(labels)
        jobs = {one.part.name: one for one in self.job.classes}
        classes = [replace(jobs[p.name], part=p, data=share_of(data, p)) for p in parts if p.name in jobs]
        return replace(self.job, data=data, classes=classes)


class _RunWithoutFiles(Run):
    @cached_property
    def runtime(self) -> Runtime:
        from facekit.locator.runtime import Runtime

        return Runtime(self.options.trainer, self.options.seed)


def without_files(job: Job) -> Job:
    """A copy that another process can take. It keeps no stages, so it can learn again and again, and shows no bars."""
    run = _RunWithoutFiles(job.run.name, job.run.output.folder, job.options)
    model = job.classes[0].model and replace(job.classes[0].model)
    return replace(job, run=run, classes=[replace(one, run=run, model=model) for one in job.classes])
