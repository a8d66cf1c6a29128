"""The locator of one class of a job: its model, or its method learnt from the sources and the data."""

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING

from facekit.errors import InputError
from facekit.jobs.class_jobs import ClassJob
from facekit.jobs.inputs import Input, check_kind, fit_to_learn_from, learning_sets
from facekit.labels import ObjectClass
from facekit.options.methods import DEFAULT_METHOD

if TYPE_CHECKING:
    from facekit.locator.base import Locator


def locator_for(
    job: ClassJob, sources: Sequence[Input], method: str | None = None, radius: float | None = None
) -> Locator:
    """torch is imported only once the inputs have passed."""
    options, data = job.options, job.data
    sets, own = learning_sets(sources, options.include_test), fit_to_learn_from(data.usable, options.include_test)
    data.require_media()
    if not (options.model or sets or own.placed.any()):
        raise InputError(
            f"{own.title} has only estimates and test items, which teach nothing. "
            "Give --source or --model, or learn from the test split with --include-test."
        )
    runtime = job.runtime
    import torch

    from facekit.jobs.methods import locator_class, new_locator

    torch.manual_seed(runtime.seed)
    if job.model:
        if (locator := job.model.locators.get(job.part.name)) is None:
            raise InputError(f"{options.model} has not learnt this class. Run the job on it without --model.")
        if method not in (None, locator.method) or radius is not None:
            raise InputError(f"{options.model} fixes the method, {locator.method}. Leave out --method, --radius.")
        return locator
    kind = locator_class(method or DEFAULT_METHOD[data.labels.dimension])
    check_kind(f"--method {kind.method}", kind.dimension, data.labels)
    locator = new_locator(kind, options)
    with job.run.timed("learn"):
        if job.run.name in ("audit", "correct"):
            locator.learn_to_judge(sets, runtime, own if len(own) else None, moves=job.run.name == "correct")
        else:
            locator.learn(sets, runtime, own if len(own) else None)
    learnt = reduce(ObjectClass.union, [labels.object_classes[0] for labels in (data.labels, *sets)])
    locator.metadata |= {"object_class": learnt.name, "skeleton": learnt.skeleton}
    return locator
