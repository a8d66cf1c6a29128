"""Lightning's Trainer as one step of a longer program: quiet, and leaving signals to that program."""

import logging
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from lightning import Callback, LightningModule, Trainer


class OwnSigterm(Callback):
    """Puts SIGTERM's handler back. Lightning's ignores the signal in `predict`, and ends `fit` with exit code 0."""

    def __init__(self) -> None:
        self.handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if self.handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self.handler)

    on_predict_start = on_train_start


@contextmanager
def driving() -> Iterator[None]:
    """Hide Lightning's banners and advice, which a job's user cannot act on, and let Ctrl+C reach the caller."""
    names = ("pytorch", "fabric", "pytorch.utilities.rank_zero")
    logs = [logging.getLogger(f"lightning.{name}") for name in names]
    levels = [log.level for log in logs]
    for log in logs:
        log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise stop.__context__ from None
        raise
    finally:
        for log, level in zip(logs, levels, strict=True):
            log.setLevel(level)
