"""The process that learns and estimates, so that the page never waits for either."""

import os
import signal
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import get_context, parent_process
from multiprocessing.connection import Connection
from typing import Any, Self

from tqdm import tqdm

from facekit.errors import InputError
from facekit.jobs.estimator import Estimator, without_files
from facekit.jobs.job import Job
from facekit.jobs.likeness import Likeness, compare_items
from facekit.labels import LabelSet

NICENESS = 10


class Learner:
    """An `Estimator` in a second process. Each method waits for its answer, and raises an OSError if that has ended."""

    def __init__(self, job: Job) -> None:
        self._job = without_files(job)
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def kill(self) -> None:
        """End the process in the midst of its work, of which nothing is on the disk. The next call starts another."""
        self._process.kill()
        self._process.join()

    def compare(self, labels: LabelSet) -> Likeness:
        return self._ask(_compare, labels)

    def warm_up(self) -> None:
        """Import torch, while the person clicks the first item."""
        with suppress(OSError):
            self._ask(_warm_up)

    def learn(self, labels: LabelSet) -> None:
        self._ask(Estimator.learn, labels)

    def locate(self, labels: LabelSet) -> LabelSet:
        return self._ask(_locate, labels)

    def _start(self) -> None:
        context = get_context("spawn")
        self._pipe, other_end = context.Pipe()
        with other_end:
            self._process = context.Process(target=_answer, args=(other_end, self._job))
            self._process.start()

    def _ask(self, work: Callable[..., Any], *labels: LabelSet) -> Any:
        if not self._process.is_alive():
            self._start()
        try:
            self._pipe.send((work, labels))
            answer = self._pipe.recv()
        except (EOFError, OSError) as error:
            raise OSError("The process that learns has ended, perhaps for lack of memory.") from error
        if isinstance(answer, Exception):
            raise answer
        return answer


def _answer(pipe: Connection, job: Job) -> None:
    """Give way to the page, leave Ctrl+C to the server, and do not outlive a server that is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    threading.Thread(target=_end_with_the_server, daemon=True).start()
    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a kill would leave behind.
    estimator = Estimator(job)
    with suppress(EOFError, ConnectionError):
        while True:
            work, labels = pipe.recv()
            try:
                answer = work(estimator, *labels)
            except (InputError, OSError) as error:
                answer = error
            except Exception as error:
                traceback.print_exc()
                answer = OSError(f"Learning failed: {error!r}")
            pipe.send(answer)


def _end_with_the_server() -> None:
    if server := parent_process():
        server.join()
        os._exit(1)


def _warm_up(estimator: Estimator) -> None:
    estimator.job.run.runtime  # noqa: B018


def _compare(estimator: Estimator, labels: LabelSet) -> Likeness:
    return compare_items(estimator.job, labels)


def _locate(estimator: Estimator, labels: LabelSet) -> LabelSet:
    return estimator.locate(labels).labels
