"""The hidden folder in which a result is made."""

import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from facekit.errors import InputError
from facekit.io.digests import DIGITS, code_key

SUMMARY = "summary.json"
HIDDEN = ".facekit-work"
DRAFTS = r"draft-[0-9a-f]{32}"
STAGES = rf"[0-9a-f]{{{DIGITS}}}-[0-9a-f]{{{DIGITS}}}"


@dataclass(frozen=True)
class WorkFolder:
    """The places of one run inside its output folder.

    Attributes:
        key: A digest of the settings and the inputs, so that only the same run resumes this work.
    """

    out: Path
    key: str

    @property
    def stages(self) -> Path:
        """What other code left is never resumed."""
        return self.out / HIDDEN / f"{self.key}-{code_key()}"

    @property
    def tensorboard(self) -> Path:
        """The log of a run that is under way. `tensorboard --logdir` finds it here too."""
        return self.stages / "tensorboard"


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """An empty folder on the disk of `folder`. It is removed in the end, so that a full disk gets its space back."""
    clear_work(folder, DRAFTS)
    (draft := folder / HIDDEN / f"draft-{uuid.uuid4().hex}").mkdir(parents=True)
    try:
        yield draft
    finally:
        clear_work(folder, DRAFTS)


def clear_work(folder: Path, pattern: str) -> None:
    """Remove the drafts or the stages, and the hidden folder if that empties it. The caller is the `sole_writer`."""
    hidden = folder / HIDDEN
    if hidden.is_symlink() or hidden.is_file():
        raise InputError(f"{hidden} is in the way of facekit's work. Move it, or give --out another folder.")
    for path in hidden.glob("*"):
        if re.fullmatch(pattern, path.name):
            shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        hidden.rmdir()
