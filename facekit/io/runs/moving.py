"""Move a draft into a folder, so that a kill at any moment loses nothing and the next writer can go on."""

import os
import shutil
import sys
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from tempfile import mkdtemp

from facekit.errors import InputError
from facekit.io.label_formats.format import few
from facekit.io.runs.contents import files_in
from facekit.io.runs.journal import JOURNAL, Journal
from facekit.io.runs.listing import Listing, State, seal, top
from facekit.io.runs.set_aside import SET_ASIDE
from facekit.io.runs.unreviewed import UNREVIEWED
from facekit.io.runs.work_folder import SUMMARY

KEPT = ".facekit-kept-"
CURE = " Move what you want to keep out of that folder, or give --out another one."


def replace_result(listing: Listing, draft: Path) -> None:
    """Put a whole result in the place of the listed one. The old summary goes first, and the new one comes last."""
    refuse_obstacles(listing, listing.digests, files_in(draft))
    new = seal(draft)
    _keep_copies(listing, listing.digests)
    _move(listing, draft, list(listing.digests), new, {top(name) for name in (*listing.digests, *new)})


def amend_result(folder: Path, draft: Path, labels_file: str) -> None:
    """Bring a result up to date with a review. It can be read all the while, but for an export that is replaced.

    A file that a person has edited is copied aside first. An edited `labels_file` stays marked as their work.
    """
    listing = Listing(folder)
    exports = {path.name for path in draft.iterdir() if path.is_dir()}
    old, names = listing.under(exports), files_in(draft)
    refuse_obstacles(listing, old, [name for name in names if "/" in name])
    gone = {*old, *names}
    staying = {name: listing.settled(name) for name in listing.digests if name not in gone}
    new = seal(draft, staying, merged=labels_file if listing.edited([labels_file]) else "")
    for name in (name for name in new if "/" not in name):
        with (draft / name).open("r+b") as file:
            os.fsync(file.fileno())
    _keep_copies(listing, gone)
    left = set(listing.journal.incomplete if listing.journal else ()) - exports
    _move(listing, draft, old, new, exports, left)


def refuse_obstacles(listing: Listing, old: Collection[str], new: Iterable[str], cure: str = CURE) -> None:
    """Stop unless the files `old` can be removed and the files `new` written, with no loss to anybody."""
    folder = listing.folder
    if edited := listing.edited(old):
        raise InputError(f"{folder}: the changes that were made to {few(edited)} would be lost.{cure}")
    leaving = {name.casefold(): folder / name for name in old if (folder / name).exists()}
    taken = [JOURNAL] if os.path.lexists(folder / JOURNAL) and not listing.journal else []
    new = list(new)
    for inner in _folders(new):
        if (path := folder / inner).is_symlink() or (path.exists() and not path.is_dir()):
            taken.append(inner.as_posix())
    for name in (name for name in new if os.path.lexists(folder / name)):
        # On a disk that ignores letter case, the file that leaves may be spelt otherwise.
        twin = folder / name if name in old else leaving.get(name.casefold())
        if not twin or not os.path.samestat(twin.lstat(), (folder / name).lstat()):
            taken.append(name)
    if taken:
        raise InputError(f"{folder}: in the way, and not a part of an earlier result there: {few(taken)}.{cure}")


def _move(
    listing: Listing,
    draft: Path,
    old: Collection[str],
    new: Mapping[str, str],
    incomplete: set[str],
    left_incomplete: Collection[str] = (),
) -> None:
    folder, digests = listing.folder, listing.digests
    both = digests | {name: [*digests.get(name, ()), digest] for name, digest in new.items()}
    Journal(sorted({*incomplete, *left_incomplete}), both).write(folder, draft)
    for name in sorted(old, key=_turn, reverse=True):
        (folder / name).unlink(missing_ok=True)
    for inner in reversed(_folders(old)):
        with suppress(OSError):
            (folder / inner).rmdir()
    for inner in _folders(new):
        (folder / inner).mkdir(exist_ok=True)
    for name in sorted(new, key=_turn):
        (draft / name).replace(folder / name)
    if left_incomplete:
        Journal(sorted(left_incomplete), both).write(folder, draft)
    else:
        (folder / JOURNAL).unlink()


def _folders(names: Iterable[str]) -> list[PurePath]:
    """The folders that hold these files, each after its parent."""
    direct = {PurePath(parent) for parent in {name.rpartition("/")[0] for name in names} if parent}
    return sorted({inner for path in direct for inner in (path, *path.parents[:-1])})


def _turn(name: str) -> tuple[int, bool, bool]:
    """A file comes after those that it speaks of: an index such as data.yaml after the folders, a summary last."""
    return -name.count("/"), PurePath(name).name == SUMMARY, name not in (UNREVIEWED, SET_ASIDE)


def _keep_copies(listing: Listing, names: Iterable[str]) -> None:
    """Only a digest proves that a file holds nobody's work."""
    unproven = [name for name in names if listing.state(name) in (State.PRESUMED, State.CHANGED)]
    if unproven := [name for name in unproven if (listing.folder / name).is_file()]:
        kept = Path(mkdtemp(prefix=KEPT, dir=listing.folder))
        for name in unproven:
            (kept / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(listing.folder / name, kept / name)
        print(f"The replaced files ({few(sorted(unproven))}) may hold edits. Copies are in {kept}", file=sys.stderr)
