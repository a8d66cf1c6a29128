"""A folder has one writer at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from facekit.errors import InputError

LOCK = ".facekit-lock"
RANKS = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID", "JSM_NAMESPACE_RANK")  # where Lightning looks


@contextmanager
def sole_writer(folder: Path, wait: float = 0) -> Iterator[None]:
    """Keep other reviews and jobs from changing a folder. The lock ends with its process, however that ends."""
    path = folder / LOCK
    if path.is_symlink() or path.is_dir():
        raise InputError(f"{path} is in the way of facekit's lock. Move it, or name another folder.")
    try:
        held = FileLock(path, thread_local=False).acquire(timeout=wait)
    except Timeout:
        raise InputError(f"{folder} is in use by a review or a job. Wait for it or stop it, and try again.") from None
    with held:
        try:
            yield
        finally:
            # filelock tries again if the file that it has locked was removed. On Windows it removes the file itself.
            with suppress(OSError):
                if not path.stat().st_size:
                    path.unlink()


def launched_as_helper() -> bool:
    """Whether a launcher started this process as one of several, and not as the first."""
    return any(os.environ.get(name, "0") != "0" for name in RANKS)
