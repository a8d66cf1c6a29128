"""Which files of a folder are facekit's: a result lists them in summary.json, with their digests."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from enum import StrEnum
from pathlib import Path, PurePath

from facekit.io.digests import file_digest
from facekit.io.runs.contents import DIGESTS, files_in, read_summary
from facekit.io.runs.journal import Journal
from facekit.io.runs.unlisted import presumed_files
from facekit.io.runs.work_folder import SUMMARY

BLANK = b"0" * 64  # stands for the summary's own digest while that is computed


class State(StrEnum):
    """How a listed file stands. The first three are also the prefix of its digest in the list."""

    OWN = ""
    PRESUMED = "presumed:"  # A release that kept no digests wrote it, by all signs.
    MERGED = "edited:"  # A review wrote it, and it holds a person's edit by hand.
    CHANGED = "changed"
    MISSING = "missing"


class Listing:
    """The files of the result in a folder, and of one that was stopped while it moved there.

    Attributes:
        digests: For each path from the folder, with `/`, the contents that facekit gave it.
        journal: What a stopped writer left.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.journal = folder, Journal.read(folder)
        digests = self.journal.digests if self.journal and self.journal.digests else _listed(folder, self.journal)
        self.digests = {name: list(found) for name, found in digests.items() if _stays_inside(name)}

    def state(self, name: str) -> State:
        path = self.folder / name
        if not os.path.lexists(path):
            return State.MISSING
        if any(place.is_symlink() for place in (path, *path.parents[: name.count("/")])) or not path.is_file():
            return State.CHANGED
        digest, marks = file_digest(path), (State.MERGED, State.PRESUMED, State.OWN)
        return next((mark for mark in marks if mark + digest in self.digests.get(name, ())), State.CHANGED)

    def edited(self, names: Iterable[str]) -> list[str]:
        """Those of these files that hold a person's work."""
        return [name for name in names if self.state(name) in (State.CHANGED, State.MERGED)]

    def under(self, entries: Iterable[str]) -> list[str]:
        """The listed files that are, or lie in, these entries of the folder."""
        entries = set(entries)
        return [name for name in self.digests if top(name) in entries]

    def settled(self, name: str) -> str:
        """The one digest to go on listing for a file that stays."""
        if len(self.digests[name]) > 1 and (state := self.state(name)) not in (State.CHANGED, State.MISSING):
            return state + file_digest(self.folder / name)
        return self.digests[name][0]


def top(name: str) -> str:
    return name.partition("/")[0]


def seal(draft: Path, others: Mapping[str, str] | None = None, merged: str = "") -> dict[str, str]:
    """Add the list of a draft's files to its summary, and to those of the exports in it.

    Args:
        others: The digests of files that stay in the result, and are not in the draft.
        merged: The file that holds an edit by hand.

    Returns:
        The digest of each file of the draft.
    """
    for inner in draft.glob(f"*/{SUMMARY}"):
        seal(inner.parent)
    digests = {name: file_digest(draft / name) for name in files_in(draft) if name != SUMMARY}
    if merged:
        digests[merged] = State.MERGED + digests[merged]
    listed = json.dumps({**(others or {}), **digests, SUMMARY: BLANK.decode()}, indent=2).replace("\n", "\n  ")
    head = (draft / SUMMARY).read_bytes().rstrip().removesuffix(b"}").rstrip()
    data = head + f',\n  "{DIGESTS}": {listed}\n}}\n'.encode()
    data = hashlib.sha256(data).hexdigest().encode().join(data.rsplit(BLANK, 1))
    (draft / SUMMARY).write_bytes(data)
    return digests | {SUMMARY: hashlib.sha256(data).hexdigest()}


def _listed(folder: Path, journal: Journal | None) -> dict[str, list[str]]:
    summary = read_summary(folder)
    if summary is None or not isinstance(summary.get(DIGESTS), dict):
        found = presumed_files(folder, summary, journal).items()
        return {name: [State.PRESUMED + file_digest(folder / name) if same else State.CHANGED] for name, same in found}
    data, own = (folder / SUMMARY).read_bytes(), str(summary[DIGESTS].get(SUMMARY))
    intact = hashlib.sha256(data.replace(own.encode(), BLANK)).hexdigest() == own
    digests = summary[DIGESTS] | {SUMMARY: hashlib.sha256(data).hexdigest() if intact else State.CHANGED}
    return {name: [digest] for name, digest in digests.items()}


def _stays_inside(name: str) -> bool:
    path = PurePath(name)
    return bool(path.parts) and not path.anchor and ".." not in path.parts and "\0" not in name
