"""Lightning's Trainer as one step of a longer program: quiet, and leaving signals to that program."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from lightning import Callback, LightningModule, Trainer

from facekit.locator.processes import naming_lost_processes


class CallersSignals(Callback):
    """Put back the caller's signal handlers, which a Trainer replaces just before its loop starts.

    Lightning's own ignore SIGTERM in `predict`, end `fit` with exit code 0, and can hang several processes.
    """

    def __init__(self) -> None:
        self.handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for number, handler in self.handlers.items():
            if handler is not None and signal.getsignal(number) != handler:
                signal.signal(number, handler)
        if trainer.received_sigterm:
            signal.raise_signal(signal.SIGTERM)

    on_predict_start = on_train_start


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
