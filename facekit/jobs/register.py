"""Map a template onto every scan. torch is imported only once the inputs have passed."""

from facekit.errors import InputError
from facekit.io.label_formats.format import few
from facekit.io.runs.result import Result
from facekit.io.runs.surfaces import SURFACE_FILES
from facekit.jobs.class_jobs import ClassJob
from facekit.jobs.job import open_job
from facekit.jobs.publishing import publish
from facekit.options.jobs import RegisterOptions


def run(options: RegisterOptions) -> Result:
    with open_job("register", options.data, options.out, options) as job:
        data = job.data.labels
        if data.dimension != 3:
            raise InputError(f"{data.title} holds photos, and register maps scans. On photos, use `facekit transfer`.")
        if len(job.classes) > 1:
            raise InputError(
                f"{data.title} has the classes {few(one.part.name for one in job.classes)}, and one template "
                "cannot fit them all. Register each from a file of its own."
            )
        (own,) = job.classes
        own.data.require_media()
        if len({item.media for item in own.data.usable.items}) < 2:
            raise InputError(f"{data.title} has one readable scan, and nothing to map it onto. Give two or more.")
        template = None if options.template is None else _row_of(own, options.template)
        job.run.output.reserve(SURFACE_FILES)
        _ = own.runtime  # It imports torch the quick way.
        from facekit.jobs.registering import register

        return publish(job, register(own, options, template))


def _row_of(job: ClassJob, name: str) -> int:
    """Among the usable items, by id or else by the name of the scan's file."""
    if name in job.data.skipped:
        raise InputError(f"--template {name} cannot be used. {job.data.skipped[name]}")
    items = job.data.usable.items
    rows = [row for row, item in enumerate(items) if item.id == name]
    rows += [row for row, item in enumerate(items) if item.media and name in (item.media.name, str(item.media))]
    if not rows:
        ids = few(dict.fromkeys(item.id for item in items))
        raise InputError(f"--template {name} is no item of {job.data.labels.title}. Choose from {ids}.")
    return rows[0]
