"""What the jobs, `train` and `evaluate` share: a work folder, a runtime, timings, and the writing of a result."""

import gc
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from facekit.io.runs.work_folder import WorkFolder
from facekit.options.jobs import JobOptions
from facekit.options.training import RunOptions

if TYPE_CHECKING:
    from facekit.locator.runtime import Runtime


class Run:
    """One run. If it is stopped, the next one with the same `work` goes on. Making it does not import torch."""

    work: WorkFolder

    def __init__(self, name: str, options: JobOptions | RunOptions) -> None:
        self.name, self.options, self.started = name, options, time.perf_counter()
        self.timings: dict[str, float] = {}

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
        self.timings[stage] = round(time.perf_counter() - start, 2)

    def log(self, settings: Mapping[str, Any], figures: Mapping[str, Any]) -> None:
        """Put the settings beside the results in TensorBoard's HPARAMS tab."""
        if logger := self.runtime.logger:
            numbers = {f"result/{name}": value for name, value in figures.items() if isinstance(value, int | float)}
            logger.log_hyperparams({"job": self.name, "seed": self.options.seed, **settings}, numbers)

    @contextmanager
    def drafting(self, config: Mapping[str, Any]) -> Iterator[Path | None]:
        """Yield a folder that holds config.yaml, for the caller to fill and publish. Other processes get None."""
        from facekit.locator.processes import rank, together

        with together():
            if rank():
                yield None
                return
            with self.work.drafting() as draft:
                (draft / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False), "utf-8")
                yield draft

    def close(self) -> None:
        """Close TensorBoard's file, and stop the clock."""
        if logger := self.runtime.logger:
            logger.finalize("success")
        self.timings["total"] = round(time.perf_counter() - self.started, 2)
