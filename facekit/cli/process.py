"""What the command does to its own process, and a library must not do to its caller's."""

import atexit
import ctypes
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import NoReturn

# glibc's mallopt: blocks up to 32 MB, its most, come from the heap, and 256 MB of the heap may lie free.
MALLOC = {"M_TRIM_THRESHOLD": (-1, 256 << 20), "M_MMAP_THRESHOLD": (-3, 32 << 20)}
OBJECTS_BETWEEN_COLLECTIONS = 50_000


class Terminated(KeyboardInterrupt):
    """SIGTERM, which stops a command as Ctrl+C does."""


def terminate(*_: object) -> NoReturn:
    raise Terminated


def _thread_failed(failure: threading.ExceptHookArgs) -> None:
    """TensorBoard's thread hands a failed write to the main one, which reports it."""
    if not isinstance(failure.exc_value, OSError):
        threading.__excepthook__(failure)


def own_process() -> None:
    """Stop cleanly on SIGTERM, and spend less time on garbage collection and page faults."""
    signal.signal(signal.SIGTERM, terminate)
    threading.excepthook = _thread_failed
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows cannot take every name
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for setting in MALLOC.values():
            mallopt(*setting)


def exit_after(work: Callable[[], int]) -> NoReturn:
    """Exit with the code that `work` returns, and skip the seconds in which Python would free torch's objects.

    Threads are still joined, and the exit handlers that `work` registers still run, since the first one runs last.
    """
    code: int | None = None

    @atexit.register
    def leave() -> None:
        if code is not None:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(code)

    code = work()
    sys.exit(code)
