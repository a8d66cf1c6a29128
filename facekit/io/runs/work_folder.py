"""A result is made in a hidden folder, and takes its place only when it is whole."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from facekit.errors import InputError
from facekit.io.digests import code_key

SUMMARY = "summary.json"
HIDDEN = ".facekit-work"
RESULT_FILES = ("labels.json", "labels.csv", "points.csv", "suspects.csv", "run.json", "report.html", "model.ckpt")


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
        return self.out / "tensorboard" / self.key

    def draft(self) -> Path:
        """An empty folder in which to write the result."""
        draft = self.out / HIDDEN / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        return draft

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        """A `draft` that is removed if it is not published, so that a full disk gets its space back."""
        draft = self.draft()
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def publish(self, overwrite: bool) -> None:
        """Move the draft into place. The old summary goes first and the new one comes last."""
        draft = self.out / HIDDEN / "draft"
        names = sorted((path.name for path in draft.iterdir()), key=lambda name: name == SUMMARY)
        _refuse_replacing(self.out, names, overwrite)
        earlier = _earlier_files(self.out)
        (self.out / HIDDEN / "moving.part").write_text(json.dumps(sorted({*earlier, *names})), "utf-8")
        (self.out / HIDDEN / "moving.part").replace(self.out / HIDDEN / "moving.json")
        for name in [SUMMARY, *earlier, *names]:
            _remove(self.out / name)
        for name in names:
            (draft / name).replace(self.out / name)
        for logs in self.tensorboard.parent.glob("[0-9a-f]" * len(self.key)):
            if logs != self.tensorboard:
                _remove(logs)
        shutil.rmtree(self.out / HIDDEN)


def check_output(out: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse, before any work, an output folder in which the result would replace something."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give --out a folder.")
    names = [*RESULT_FILES, SUMMARY, *_earlier_files(out)]
    home = out.resolve()
    for path in inputs:
        if (place := path.resolve()) == home or (
            place.is_relative_to(home) and place.relative_to(home).parts[0] in names
        ):
            raise InputError(f"{path} is an input, and the result would be written over it. Give --out another folder.")
    _refuse_replacing(out, names, overwrite)


def _refuse_replacing(out: Path, names: Iterable[str], overwrite: bool) -> None:
    unfinished = set() if (out / SUMMARY).exists() else set(_earlier_files(out))
    taken = [name for name in dict.fromkeys(names) if (out / name).exists() and name not in unfinished]
    if taken and not overwrite:
        raise InputError(f"{out} already holds {', '.join(taken[:3])}. Give --out another folder, or add --overwrite.")


def _earlier_files(out: Path) -> list[str]:
    """The files of the result in `out`, or of one that was stopped while it moved into place."""
    try:
        if (out / HIDDEN / "moving.json").exists():
            names = json.loads((out / HIDDEN / "moving.json").read_bytes())
        else:
            names = json.loads((out / SUMMARY).read_bytes())["files"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return []
    return sorted({path.name for path in out.iterdir()}.intersection(names))


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
