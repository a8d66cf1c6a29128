"""Train a small landmark detector on a facekit result, or on any labelled photos, and log it to TensorBoard.

python -m facekit.downstream.train_detector runs/transfer --out runs/detector
tensorboard --logdir runs/detector
"""

import shutil
import sys
import time
from pathlib import Path

from jsonargparse import auto_cli
from lightning import Trainer, seed_everything
from lightning.pytorch.loggers import TensorBoardLogger

from facekit.downstream.data_module import LandmarkDataModule
from facekit.downstream.detector import SmallDetector
from facekit.errors import InputError
from facekit.io.digests import key_of
from facekit.io.runs.lock import launched_as_helper
from facekit.io.runs.output import Output
from facekit.io.runs.work_folder import WorkFolder
from facekit.labels.classes import split_classes


def train(
    labels: str,
    out: str = "runs/detector",
    steps: int = 2000,
    size: int = 128,
    backbone: str = "timm/resnet18.a1_in1k",
    max_radius90: float | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> None:
    """Train on `labels`; each point counts by how certain it is.

    Args:
        labels: A run folder, a label file or a folder of them.
        out: The folder for the logs and the checkpoint.
        steps: How many batches to train on.
        size: The side of the crops, in pixels.
        backbone: Pretrained weights from the model hub or a file, or `none`.
        max_radius90: Leave out the estimates that are less certain than this, in pixels.
        seed: Fixes the split, the crops and the first weights.
        overwrite: Replace the detector and the logs of an earlier call.
    """
    names, work = ["detector.ckpt", "version_0"], WorkFolder(Path(out), key_of(time.time())).stages
    with Output(Path(out), overwrite, names, [Path(labels)], helper=launched_as_helper()) as output:
        seed_everything(seed)
        data = LandmarkDataModule(labels, size, max_radius90=max_radius90, seed=seed)
        classes = {part.name: list(part.labels.scheme.names) for part in split_classes(data.labels)}
        detector = SmallDetector(list(data.labels.scheme.names), size, backbone, classes=classes)
        trainer = Trainer(
            max_steps=steps,
            logger=TensorBoardLogger(work, name=""),
            check_val_every_n_epoch=None,
            val_check_interval=max(steps // 10, 1),
            log_every_n_steps=min(steps, 10),
        )
        trainer.fit(detector, data)
        if len(data.test_set):
            trainer.test(detector, data)
        trainer.save_checkpoint(work / "detector.ckpt", weights_only=True)
        if trainer.is_global_zero:
            with output.publishing() as draft:
                shutil.copytree(work, draft, dirs_exist_ok=True)
            path = Path(out, "detector.ckpt")
            print(f"Saved {path}, for SmallDetector.load_from_checkpoint. See its errors: tensorboard --logdir {out}")


def main() -> None:
    try:
        auto_cli(train)
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
