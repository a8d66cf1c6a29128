"""What the jobs, `train` and `evaluate` share: an output folder, a runtime, timings, and the writing of a result."""

import gc
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import yaml

from facekit.io.runs.lock import launched_as_helper
from facekit.io.runs.output import Output
from facekit.io.runs.work_folder import WorkFolder
from facekit.options.jobs import JobOptions
from facekit.options.training import RunOptions

if TYPE_CHECKING:
    from facekit.locator.runtime import Runtime


TENSORBOARD = "tensorboard"


class Run:
    """One run, as a context manager that holds its output folder. Entering it does not import torch.

    Args:
        inputs: Files and folders that the result must not cover.
        names: The result's files, as far as they are known. `output.reserve` takes more of both.

    Attributes:
        key: A digest of the settings and the inputs, set before `runtime` is used. If the run is stopped, the next
            one with the same key goes on.
    """

    key: str

    def __init__(
        self,
        name: str,
        out: Path,
        options: JobOptions | RunOptions,
        inputs: Iterable[Path] = (),
        names: Iterable[str] = (),
    ) -> None:
        self.name, self.options, self.started = name, options, time.perf_counter()
        self.timings: dict[str, float] = {}
        self._several = options.trainer.devices != 1 or options.trainer.num_nodes > 1
        helper = self._several and launched_as_helper()
        self.output = Output(out, options.overwrite, ["config.yaml", *names], inputs, helper)

    def __enter__(self) -> Self:
        self.output.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.output.__exit__()

    @property
    def work(self) -> WorkFolder:
        return WorkFolder(self.output.folder, self.key)

    @cached_property
    def runtime(self) -> Runtime:
        """Its first use imports torch and Lightning, which is quicker while no garbage is collected."""
        collecting = gc.isenabled()
        gc.disable()
        try:
            from facekit.locator.runtime import Runtime
        finally:
            if collecting:
                gc.enable()
        return Runtime.at(self.work, self.options.trainer, self.options.seed, self.options.progress)

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.timings[stage] = round(self.timings.get(stage, 0) + time.perf_counter() - start, 2)

    def log(self, settings: Mapping[str, Any], figures: Mapping[str, Any]) -> None:
        """Put the settings beside the results in TensorBoard's HPARAMS tab."""
        if logger := self.runtime.logger:
            numbers = {f"result/{name}": value for name, value in figures.items() if isinstance(value, int | float)}
            logger.log_hyperparams({"job": self.name, "seed": self.options.seed, **settings}, numbers)

    @contextmanager
    def publishing(self, config: Mapping[str, Any]) -> Iterator[Path | None]:
        """Yield a folder for the result's files, and publish them with config.yaml and the log. Call `close` in it.

        Of several processes, all but the first get None.
        """
        with self._first_process() as first:
            if not first:
                yield None
                return
            with self.output.publishing() as draft:
                (draft / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False), "utf-8")
                yield draft
                for events in self.work.tensorboard.glob("events.*"):
                    (draft / TENSORBOARD / self.key).mkdir(parents=True, exist_ok=True)
                    shutil.copy(events, draft / TENSORBOARD / self.key)

    @contextmanager
    def _first_process(self) -> Iterator[bool]:
        """Whether this process writes the result. The others wait for it."""
        if not self._several:
            yield True
            return
        from facekit.locator.processes import rank, together

        with together():
            yield not rank()

    def close(self) -> None:
        """Close TensorBoard's file, and stop the clock."""
        if "runtime" in vars(self) and (logger := self.runtime.logger):
            logger.finalize("success")
        self.timings["total"] = round(time.perf_counter() - self.started, 2)
