"""Features on disk, for later folds and later runs."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from facekit.io.media.cache import cache_folder

MOST_BYTES = 2 << 30
SUFFIX = ".facekit-tokens"  # no other file of the folder is ever deleted


class FeatureCache:
    """A file for each key, which only its owner can read. It only saves time, so a failed read or write is no error."""

    def __init__(self) -> None:
        self.folder, self.room = Path(os.environ.get("FACEKIT_FEATURE_CACHE") or cache_folder("features", None)), 0

    def get(self, key: str) -> Tensor | None:
        with suppress(OSError, SafetensorError):
            tokens = load((path := self.folder / f"{key}{SUFFIX}").read_bytes())["tokens"]
            path.touch()
            return tokens
        return None

    def put(self, key: str, tokens: Tensor) -> None:
        content = save({"tokens": tokens.clone(memory_format=torch.contiguous_format)})
        with suppress(OSError):
            if self.room < len(content):
                self._make_room()
            self.room -= len(content)
            with tempfile.NamedTemporaryFile(suffix=SUFFIX, dir=self.folder, delete_on_close=False) as file:
                file.write(content)
                file.close()
                Path(file.name).replace(self.folder / f"{key}{SUFFIX}")

    def _make_room(self) -> None:
        """Delete what was used longest ago, until a tenth of the cache is free."""
        self.folder.mkdir(parents=True, exist_ok=True)
        files = sorted((path.stat().st_mtime_ns, path.stat().st_size, path) for path in self.folder.glob(f"*{SUFFIX}"))
        self.room = MOST_BYTES - sum(size for _, size, _ in files)
        for _, size, path in files:
            if self.room >= MOST_BYTES // 10:
                break
            path.unlink(missing_ok=True)
            self.room += size
