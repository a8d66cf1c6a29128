"""One process's share of a stage's batches, as the steps of `Trainer.predict`."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from threadpoolctl import threadpool_limits


class Share(ExitStack):
    """Hands out the results of `step` in the order of `batches`. Lightning passes it to `predict_step` untouched.

    Args:
        threads: Work ahead of the Trainer, which then only collects, on as many threads as torch has.
    """

    def __init__(self, step: Callable[[Any], Any], batches: Sequence[Any], threads: bool) -> None:
        super().__init__()
        self.step, self.batches, self.threads = step, batches, threads
        self.results: Iterator[Any] | None = None

    def next(self) -> list[Any]:
        """The next result, or none when all are out. The work starts here, where the module is on its device."""
        if self.results is None:
            threads = min(torch.get_num_threads(), len(self.batches)) if self.threads else 1
            run: Any = self.enter_context(thread_map(threads)) if threads > 1 else map
            self.results = ([result] for result in run(self.step, self.batches))
        return next(self.results, [])


@contextmanager
def thread_map(threads: int) -> Iterator[Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]]:
    """A `map` on threads that each give torch one core. A new thread inherits neither grad mode nor autocast."""
    cores = torch.get_num_threads()
    casting, dtype = torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")
    pool = ThreadPoolExecutor(threads, "batches", initializer=torch.set_num_threads, initargs=(1,))

    def run(step: Callable[[Any], Any], batches: Sequence[Any]) -> Iterator[Any]:
        def one(batch: Any) -> Any:
            with torch.no_grad(), torch.autocast("cpu", dtype, casting):
                return step(batch)

        return pool.map(one, batches)

    # After each product of NumPy's, its idle threads would spin on the cores that the other batches need.
    with threadpool_limits(1, "blas"):
        try:
            yield run
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(cores)
