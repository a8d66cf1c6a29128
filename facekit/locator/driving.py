"""Lightning's Trainer as one step of a longer program: quiet, and leaving signals to that program."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from lightning import Trainer

from facekit.locator.processes import naming_lost_processes


def without_signal_handlers(trainer: Trainer) -> Trainer:
    """Lightning's ignores SIGTERM in `predict`, ends `fit` with exit code 0, and can hang several processes."""
    trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
    return trainer


@contextmanager
def driving() -> Iterator[None]:
    """Hide Lightning's banners and advice, which a job's user cannot act on, and let Ctrl+C reach the caller."""
    names = ("pytorch", "fabric", "pytorch.utilities.rank_zero")
    logs = [logging.getLogger(f"lightning.{name}") for name in names]
    levels = [log.level for log in logs]
    on_interrupt = signal.getsignal(signal.SIGINT)
    for log in logs:
        log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(), naming_lost_processes():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            signal.signal(signal.SIGINT, on_interrupt)  # Lightning has turned it off, and means to exit
            raise stop.__context__ from None
        raise
    finally:
        for log, level in zip(logs, levels, strict=True):
            log.setLevel(level)
