"""The locator of a job: its model, or its method learnt from the sources and the data."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from facekit.errors import InputError
from facekit.jobs.inputs import Input, check_kind, fit_to_learn_from, learning_sets
from facekit.jobs.job import Job
from facekit.options.methods import DEFAULT_METHOD

if TYPE_CHECKING:
    from facekit.locator.base import Locator


def locator_for(job: Job, sources: Sequence[Input], method: str | None = None, radius: float | None = None) -> Locator:
    """torch is imported only once the inputs have passed."""
    options, data = job.options, job.data
    if not (radius or 0) >= 0:
        raise InputError(f"--radius is a length in the input's units, and cannot be {radius}.")
    sets, own = learning_sets(sources, options.include_test), fit_to_learn_from(data.usable, options.include_test)
    data.require_media()
    if not (options.model or sets or own.placed.any()):
        raise InputError(
            f"{own.title} has only estimates and test items, which teach nothing. "
            "Give --source or --model, or learn from the test split with --include-test."
        )
    runtime = job.run.runtime
    import torch

    from facekit.jobs.methods import locator_class, new_locator
    from facekit.locator.checkpoint import load_locator

    torch.manual_seed(runtime.seed)
    if options.model:
        locator = load_locator(Path(options.model), locator_class)
        check_kind(options.model, locator.dimension, data.labels)
        if method not in (None, locator.method) or radius is not None:
            raise InputError(f"{options.model} fixes the method, {locator.method}. Leave out --method, --radius.")
        return locator
    kind = locator_class(method or DEFAULT_METHOD[data.labels.dimension])
    check_kind(f"--method {kind.method}", kind.dimension, data.labels)
    locator = new_locator(kind, options)
    with job.run.timed("learn"):
        locator.learn(sets, runtime, own if len(own) else None)
    return locator
