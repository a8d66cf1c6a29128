"""One progress bar for each stage, with the time left."""

import sys
from typing import Any

from lightning import Callback, LightningModule, Trainer
from tqdm import tqdm

SECONDS_BETWEEN_LOG_LINES = 20


class Progress(Callback):
    """Counts a whole fit or prediction in one bar, where Lightning's own starts again at each epoch."""

    def __init__(self, description: str) -> None:
        self.description = description
        self.bar = tqdm(disable=True)

    def _open(self, trainer: Trainer, total: float, done: int) -> None:
        self.bar = tqdm(
            desc=self.description,
            total=total,
            initial=done,
            disable=not trainer.is_global_zero,
            mininterval=0.2 if sys.stderr.isatty() else SECONDS_BETWEEN_LOG_LINES,
            bar_format="{desc}: {percentage:3.0f}%|{bar:24}| {elapsed} spent, {remaining} left",
        )

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._open(trainer, trainer.estimated_stepping_batches, trainer.global_step)

    def on_predict_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._open(trainer, sum(trainer.num_predict_batches), 0)

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.bar.update()

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self.bar.close()

    on_predict_batch_end = on_train_batch_end
    on_predict_end = on_exception = on_train_end
