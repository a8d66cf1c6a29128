"""The start of audit, correct and transfer: hold the output folder, and read and check the inputs. Needs no torch."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from facekit.errors import InputError
from facekit.io.digests import file_digest, key_of
from facekit.io.run_folder import result_files
from facekit.jobs.class_jobs import ClassJob, divide
from facekit.jobs.exports import Exports, files_of
from facekit.jobs.inputs import Input, check_kind, learning_sets, read_input
from facekit.jobs.reporting import Reporting
from facekit.jobs.run import Run
from facekit.jobs.shared_landmarks import SharedLandmarks, compare_shared_landmarks
from facekit.options.jobs import JobOptions

NOT_IN_KEY = ("out", "overwrite", "progress", "truth", "anonymous", "decisions", "port", "browser")


@dataclass(frozen=True)
class Job:
    """A run whose inputs have passed every check that is quick."""

    run: Run
    options: JobOptions
    data: Input
    sources: list[Input]
    classes: list[ClassJob]
    shared: SharedLandmarks
    exports: Exports
    reporting: Reporting


@contextmanager
def open_job(name: str, data: str, out: str, options: JobOptions, more: Iterable[str | None] = ()) -> Iterator[Job]:
    """`more` are the job's other input files, which the result must not cover either."""
    if options.model and options.source:
        raise InputError("A model stands in for its sources. Give --model or --source, not both.")
    if options.model and not Path(options.model).is_file():
        raise InputError(f"{options.model}: no such file. Give the model.ckpt of a finished run.")
    named = (data, *options.source, options.model, options.truth, options.covariates, *more)
    with Run(name, Path(out), options, [Path(path) for path in named if path]) as run:
        with run.timed("read"):
            inputs, classes = divide(run, options, _read(data, options))
        own, *sources = inputs
        sets = [one.labels for one in inputs]
        exports = Exports(own.labels, options)
        run.output.reserve([*result_files(name, own.labels.dimension), *exports.formats], files_of(sets))
        reporting = Reporting(own.labels, Path(data), Path(out), options)
        settings = {key: value for key, value in asdict(options).items() if key not in NOT_IN_KEY}
        model = options.model and file_digest(Path(options.model))
        run.key = key_of(name, settings, model, [one.digest for one in inputs])
        yield Job(run, options, own, sources, classes, compare_shared_landmarks(sets), exports, reporting)


def _read(data: str, options: JobOptions) -> list[Input]:
    """The data and then the sources."""
    inputs = [read_input(data, options, options.progress)]
    if all(item.crowd for item in inputs[0].labels.items):
        raise InputError(f"{inputs[0].labels.title} has only crowds, which take no landmarks. Name another file.")
    for path in options.source:
        inputs.append(source := read_input(path, replace(options, covariates=None), options.progress))
        check_kind(source.labels.title, source.labels.dimension, inputs[0].labels)
    learning_sets(inputs[1:], options.include_test)  # It refuses a source that can teach nothing.
    return inputs
