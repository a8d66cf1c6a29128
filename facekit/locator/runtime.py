"""How a locator's work reaches Lightning's Trainer, the work folder and TensorBoard."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter

from facekit.errors import InputError
from facekit.io.runs.work_folder import WorkFolder
from facekit.locator.driving import CallersSignals, driving
from facekit.locator.processes import gathered, rank, together
from facekit.locator.progress import Progress
from facekit.locator.share import Share
from facekit.locator.whole_file import WholeCheckpoints, save_whole
from facekit.options.trainer import TrainerOptions

STEPS_BETWEEN_CHECKPOINTS = 250


@dataclass(frozen=True)
class Runtime:
    """Runs a locator's stages. `Runtime()` suits a direct call: one device, no files, no progress bars.

    Attributes:
        work: The folder in which finished stages wait for a run that resumes.
    """

    options: TrainerOptions = field(default_factory=TrainerOptions)
    seed: int = 0
    work: Path | None = None
    logger: TensorBoardLogger | None = None
    progress: bool = False

    @staticmethod
    def at(work: WorkFolder, options: TrainerOptions, seed: int, progress: bool) -> Runtime:
        """A runtime that keeps its stages and its TensorBoard log in a run's folder."""
        logger = TensorBoardLogger(work.tensorboard, name="", version="", default_hp_metric=False)
        return Runtime(options, seed, work.stages, logger, progress)

    @property
    def summary_writer(self) -> SummaryWriter | None:
        """TensorBoard's writer, or None when nothing is logged. It ignores all processes but the first."""
        return self.logger.experiment if self.logger else None

    @property
    def accelerator(self) -> str:
        """Lightning's `auto` would also take Apple's MPS, which has no float64."""
        if self.options.accelerator != "auto":
            return self.options.accelerator
        return "cuda" if torch.cuda.is_available() else "cpu"

    @property
    def network_precision(self) -> str:
        """The user's choice, or bfloat16 where the hardware has it: emulated, it is slower than float32."""
        if self.accelerator == "cpu":
            native = torch.cpu.get_capabilities().get("avx512_bf16", False)
        else:
            native = torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
        return self.options.precision or ("bf16-mixed" if native else "32-true")

    def generator(self) -> torch.Generator:
        """A fresh CPU generator, so that a stage draws the same numbers whether or not earlier ones were cached."""
        return torch.Generator().manual_seed(self.seed)

    def within(self, name: str) -> Runtime:
        """A runtime with its own work folder, for one fold or one of several models."""
        return replace(self, work=self.work and self.work / name)

    def cached[Value](self, name: str, compute: Callable[[], Value]) -> Value:
        """Compute a stage once for this run. The value holds tensors and plain Python data only."""
        if self.work is None:
            return compute()
        path = self.work / f"{name}.pt"
        if path.exists():
            return torch.load(path, weights_only=True)
        value = compute()
        if not rank():
            save_whole(value, path)
        return value

    def map[Batch, Value](
        self,
        module: LightningModule,
        step: Callable[[Batch], Value],
        batches: Sequence[Batch],
        description: str,
        precision: str = "32-true",
        *,
        threads: bool = False,
    ) -> list[Value]:
        """Run `step` on each batch through `Trainer.predict`, and give every process all results, in order.

        While `step` runs, the module is on its device and gradients are off. Returned tensors come back on the CPU.
        Keep batches light (rows of a set, say), and read the media inside `step`.

        Args:
            threads: On a CPU, run one batch on each core, for steps whose operations are too small to use several.
                Then `step` must change nothing that is shared, and draw from no shared generator.
        """
        if not batches:
            return []
        with driving():
            trainer = self._trainer(
                description, precision, logger=False, enable_checkpointing=False, use_distributed_sampler=False
            )
            # Lightning's own sampler refuses fewer batches than processes.
            processes = trainer.world_size
            own = [batches[number] for number in range(trainer.global_rank, len(batches), processes)]
            with together(), Share(step, own, threads and self.accelerator == "cpu") as share:
                steps: Any = [share] * max(len(own), 1)
                done: Any = trainer.predict(module, DataLoader(steps, batch_size=None, collate_fn=lambda same: same))
        shares = gathered(done) if processes > 1 else [done]
        return [shares[number % processes][number // processes][0] for number in range(len(batches))]

    def fit(
        self, module: LightningModule, loader: DataLoader, description: str, precision: str = "32-true", **limits: Any
    ) -> None:
        """Train through `Trainer.fit`, going on from the last checkpoint of a run that was stopped.

        Args:
            description: Names the progress bar and the checkpoint, so it differs between the fits of one run.
            limits: More arguments of the Trainer, such as `max_steps`.
        """
        callbacks: list[Callback] = []
        last = self.work and self.work / f"{description}.ckpt"
        if last:
            callbacks.append(
                ModelCheckpoint(
                    last.parent, last.stem, every_n_train_steps=STEPS_BETWEEN_CHECKPOINTS, enable_version_counter=False
                )
            )
        with driving():
            trainer = self._trainer(
                description,
                precision,
                callbacks,
                logger=self.logger or False,
                enable_checkpointing=bool(last),
                plugins=[WholeCheckpoints()],
                **limits,
            )
            trainer.fit(module, loader, ckpt_path=last if last and last.exists() else None, weights_only=True)

    def _trainer(self, description: str, precision: str, callbacks: Sequence[Callback] = (), **more: Any) -> Trainer:
        arguments: dict[str, Any] = (
            asdict(self.options) | {"accelerator": self.accelerator, "precision": precision} | more
        )
        try:
            return Trainer(
                callbacks=[CallersSignals(), *callbacks, *([Progress(description)] if self.progress else [])],
                enable_progress_bar=False,
                enable_model_summary=False,
                inference_mode=False,
                **arguments,
            )
        except (MisconfigurationException, ValueError) as error:
            raise InputError(f"The trainer options do not fit this machine. Lightning says: {error}") from error
