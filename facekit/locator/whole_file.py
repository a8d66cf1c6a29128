"""Tensors on disk, in a file that is either whole or not there."""

import os
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO


def save_whole(value: object, path: Path) -> None:
    """`torch.save` beside `path`, and then rename. A full disk raises OSError, and gets its space back."""
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_name(f"{path.name}.part")
    try:
        with part.open("wb") as file:
            torch.save(value, file)
            file.flush()
            os.fsync(file.fileno())
        part.replace(path)
    except RuntimeError as error:
        # After a failed write, torch tries to end its archive, and reports only that this failed too.
        if isinstance(error.__context__, OSError | KeyboardInterrupt):
            raise error.__context__ from None
        raise
    finally:
        part.unlink(missing_ok=True)


class WholeCheckpoints(TorchCheckpointIO):
    """Lightning's own writes into the system's temporary folder, and from another disk it copies over the last one."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None) -> None:
        save_whole(checkpoint, Path(path))
