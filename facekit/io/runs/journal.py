"""The file that lies in a folder while a result moves into place, so that no reader takes a part for the whole."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from facekit.errors import InputError
from facekit.io.runs.work_folder import HIDDEN, SUMMARY

JOURNAL = "facekit-unfinished.txt"
JOURNAL_OF_0_2_0 = f"{HIDDEN}/moving.json"
HEAD = b"facekit was writing this folder. Run the same command again to finish it.\n"


@dataclass(frozen=True)
class Journal:
    """What a writer is about to do.

    Attributes:
        incomplete: The folder's entries that must not be read meanwhile. With summary.json, nor must the folder.
        digests: For each file, the digests of its old and its new content.
    """

    incomplete: list[str] = field(default_factory=list)
    digests: Mapping[str, list[str]] = field(default_factory=dict)

    @staticmethod
    def read(folder: Path) -> Journal | None:
        try:
            if (folder / JOURNAL).is_file() and (data := (folder / JOURNAL).read_bytes()).startswith(HEAD):
                return Journal(**json.loads(data.removeprefix(HEAD)))
            if not (folder / SUMMARY).exists():
                return Journal([SUMMARY, *json.loads((folder / JOURNAL_OF_0_2_0).read_bytes())])
        except OSError:
            pass
        except (ValueError, TypeError) as error:
            raise InputError(
                f"{folder} is half written ({error}). Run the command again into another folder."
            ) from error
        return None

    def write(self, folder: Path, draft: Path) -> None:
        """Put it into `folder` at once, by way of `draft`."""
        with (draft / JOURNAL).open("wb") as file:
            file.write(HEAD + json.dumps(vars(self)).encode())
            file.flush()
            os.fsync(file.fileno())
        (draft / JOURNAL).replace(folder / JOURNAL)


def require_whole(path: Path, itself: bool = True) -> None:
    """Refuse a path that is a part of a half-written result or, with `itself`, the folder of one."""
    path = path.resolve()
    for folder in [path, *path.parents][not itself :]:
        entry = SUMMARY if folder == path else path.relative_to(folder).parts[0]
        if (journal := Journal.read(folder)) and entry.casefold() in map(str.casefold, journal.incomplete):
            raise InputError(
                f"{folder} is half written: the command that writes it is under way, or was stopped. "
                "Wait for it, or run it again."
            )
