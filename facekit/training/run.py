"""A run of `train` or `evaluate`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from facekit.io.digests import key_of
from facekit.io.run_folder import write_summary
from facekit.jobs.run import Run
from facekit.options.plain import as_config
from facekit.options.training import RunOptions


def run_key(options: RunOptions, *parts: object) -> str:
    """Changes with the version, the seed, the precision and the repr of `parts`, but not with the devices."""
    return key_of(version("facekit"), options.seed, options.trainer.precision, parts)


class ConfigRun(Run):
    """A run whose caller makes the files and adds to the summary.

    Attributes:
        summary: The content of summary.json.
        config: The content of config.yaml.
    """

    options: RunOptions

    def __init__(self, name: str, out: Path, options: RunOptions, inputs: Iterable[Path], names: Iterable[str]) -> None:
        super().__init__(name, out, options, inputs, names)
        self.summary: dict[str, Any] = {"job": name, "key": "", "warnings": []}
        self.config = asdict(options) | {"model": as_config(options.model), "data": as_config(options.data)}
        self.config |= {"out": str(Path(options.out).absolute()), "overwrite": False}

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a folder for the result's files, and publish them. Only the first process's files are kept."""
        with self.publishing(self.config) as draft:
            if draft is None:
                with TemporaryDirectory() as scratch:
                    yield Path(scratch)
                return
            yield draft
            self.close()
            write_summary(self.summary | {"key": self.key, "timings": self.timings}, draft)

    def describe(self, *lines: str) -> str:
        """What the command prints at the end."""
        warnings = (f"Warning: {warning}" for warning in self.summary["warnings"])
        return "\n".join([*lines, *warnings, f"The result is in {self.output.folder}"])
