"""The folder that a command writes: locked and checked before the work, and given the whole result at the end."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from filecmp import cmp
from functools import cache
from pathlib import Path, PurePath
from typing import Self

from facekit.errors import InputError
from facekit.io.label_formats.format import few
from facekit.io.runs.contents import files_in
from facekit.io.runs.listing import Listing, top
from facekit.io.runs.lock import sole_writer
from facekit.io.runs.moving import refuse_obstacles, replace_result
from facekit.io.runs.work_folder import DRAFTS, STAGES, SUMMARY, clear_work, drafting

FORMAT_VERSION = 1
SCRIPT = ".r"  # Nothing reads these as a part of an export, though a TPS export has one.
SECONDS_FOR_THE_LOCK = 1
SECONDS_FOR_GENERATING = 600


class Output:
    """`with Output(...) as output:` locks and checks the folder; `with output.publishing() as draft:` fills it.

    Only a file that an earlier result lists, and that is unchanged, is ever removed or replaced.

    Args:
        overwrite: Whether a finished result may be replaced.
        names: The files and folders that the result will have at its top, as far as they are known.
        inputs: Files and folders that the result must not cover.
        helper: This is one of a run's several processes, and another one holds the folder.
    """

    def __init__(
        self,
        folder: Path,
        overwrite: bool = False,
        names: Iterable[str] = (),
        inputs: Iterable[Path] = (),
        helper: bool = False,
        wait: float = SECONDS_FOR_THE_LOCK,
    ) -> None:
        self.folder, self.overwrite, self._helper, self._wait = folder, overwrite, helper, wait
        self._names, self._inputs = {SUMMARY, *names}, list(inputs)
        self._held = ExitStack()

    def __enter__(self) -> Self:
        if not self._helper:
            self._take()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def reserve(self, names: Iterable[str] = (), inputs: Iterable[Path] = ()) -> None:
        """Add to the `names` and the `inputs` as soon as more are known, and check again."""
        self._names.update(names)
        self._inputs += sorted(inputs)
        if not self._helper:
            self._check()

    @contextmanager
    def publishing(self) -> Iterator[Path]:
        """Yield an empty folder in which to write the result. Then move it into place, and drop the run's stages."""
        if self._helper:  # The launcher's variables were about something else.
            self._helper = False
            self._take()
        with drafting(self.folder) as draft:
            yield draft
            if not (draft / SUMMARY).exists():
                files = sorted([*(path.name for path in draft.iterdir()), SUMMARY])
                summary = {"format_version": FORMAT_VERSION, "files": files}
                (draft / SUMMARY).write_text(json.dumps(summary, indent=2), "ascii")
            replace_result(Listing(self.folder), draft)
        clear_work(self.folder, STAGES)

    def _take(self) -> None:
        absent = [path for path in (self.folder, *self.folder.parents) if not path.exists()]
        nearest = absent[-1].parent if absent else self.folder
        if not nearest.is_dir() or (absent and absent[-1].is_symlink()):
            raise InputError(f"{absent[-1] if nearest.is_dir() else nearest} is not a folder. Give --out a folder.")
        with ExitStack() as held:
            held.callback(_remove_if_empty, absent)
            self.folder.mkdir(parents=True, exist_ok=True)
            held.enter_context(sole_writer(self.folder, self._wait))
            clear_work(self.folder, DRAFTS)
            self._check()
            self._held = held.pop_all()

    def _check(self) -> None:
        folder, listing = self.folder, Listing(self.folder)
        self._spare_inputs(self._names | set(map(top, listing.digests)))
        refuse_obstacles(listing, listing.digests, (path for name in self._names for path in _at_risk(listing, name)))
        stopped = listing.journal and SUMMARY in listing.journal.incomplete
        if listing.digests and not stopped and not self.overwrite:
            entries = few(sorted(set(map(top, listing.digests))))
            raise InputError(
                f"{folder} already holds a result: {entries}. Give --out another folder, or add --overwrite."
            )

    def _spare_inputs(self, entries: set[str]) -> None:
        """An export's folder, such as YOLO's `images`, may have the name of an input's."""
        home, resolved = self.folder.resolve(), cache(Path.resolve)
        entries = set(map(str.casefold, entries))
        for path in self._inputs:
            for place in (
                resolved(path.parent) / path.name,
                *([path.resolve()] if path.is_symlink() or path.is_dir() else []),
            ):
                if place.is_relative_to(home) and (
                    place == home or place.relative_to(home).parts[0].casefold() in entries
                ):
                    raise InputError(f"{path} is an input, and would be written over. Give --out another folder.")


@contextmanager
def generating(folder: Path) -> Iterator[Path]:
    """Yield a folder in which to write inputs that facekit makes, and then move them to `folder`.

    They replace those of an earlier call. A file that someone else put there will do, if it has the same content.
    """
    output = Output(folder, overwrite=True, wait=SECONDS_FOR_GENERATING)
    with output, suppress(_AlreadyThere), output.publishing() as draft:
        yield draft
        names, listed = files_in(draft), Listing(folder).digests
        same = [name for name in names if (folder / name).is_file() and cmp(folder / name, draft / name, False)]
        if same == names:
            raise _AlreadyThere  # Another process of the run may be reading them.
        for name in set(same).difference(listed):
            (draft / name).unlink()


class _AlreadyThere(Exception):
    pass


def _at_risk(listing: Listing, entry: str) -> list[str]:
    """What a result that has this entry may collide or be mixed with.

    In the folder of an earlier export, a person's file of another kind, such as a script, can stay.
    """
    path = listing.folder / entry
    if path.is_symlink() or not path.is_dir():
        return [entry]
    kinds = {PurePath(name).suffix.casefold() for name in listing.under([entry])} - {SCRIPT}
    if path.suffix and not kinds:
        return [entry]
    inside = (PurePath(entry, name) for name in files_in(path))
    found = [
        name for name in inside if not name.name.startswith(".") and (not kinds or name.suffix.casefold() in kinds)
    ]
    return [name.as_posix() for name in found]


def _remove_if_empty(folders: Iterable[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()
