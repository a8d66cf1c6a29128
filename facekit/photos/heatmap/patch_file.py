"""The patches that the network learns from, kept on disk."""

from typing import IO

import numpy as np
import torch
from torch import Tensor


class PatchFile:
    """RGB patches of one side as bytes in an open file. Memory holds only those that are asked for."""

    def __init__(self, file: IO[bytes], side: int) -> None:
        self.file, self.side = file, side

    def extend(self, patches: Tensor) -> None:
        """Append patches (N, 3, P, P) in 0..1."""
        self.file.write((patches * 255).round_().byte().numpy().tobytes())
        self.file.flush()

    def __getitem__(self, rows: Tensor) -> Tensor:
        """(B, 3, P, P) uint8. A lasting map would keep every page that was ever read in the process's memory."""
        return torch.from_numpy(np.memmap(self.file, np.uint8, "r").reshape(-1, 3, self.side, self.side)[rows.numpy()])
