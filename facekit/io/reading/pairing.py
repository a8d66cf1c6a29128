"""Which photo or scan belongs to which labels."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from facekit.io.label_formats.format import Format, Markup, Reading, few
from facekit.io.media.meshes import MESH_SUFFIXES
from facekit.io.media.photos import PHOTO_SUFFIXES
from facekit.io.runs.journal import Journal, require_whole
from facekit.io.runs.work_folder import SUMMARY

SUFFIXES = {2: PHOTO_SUFFIXES, 3: MESH_SUFFIXES}
FOLDERS = {2: ("images", "photos"), 3: ("scans", "meshes", "models")}
NOUN = {2: "photo", 3: "scan"}
_TRIED = 50


def walk(folder: Path, deep: bool = True) -> Iterator[Path]:
    """The files of a folder in order of name, without hidden ones and without those of facekit's own results."""
    require_whole(folder, itself=False)
    seen: set[Path] = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent)
        if (real := here.resolve()) in seen or (seen and _is_result(here, files)):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if deep and not name.startswith((".", "__MACOSX")))
        yield from (here / name for name in sorted(files) if not name.startswith((".", "~$")))


def media_stem(name: str, dimension: int) -> str:
    """A name without the suffix of a photo or scan. Any other dot belongs to the name."""
    suffix = next((suffix for suffix in SUFFIXES[dimension] if name.lower().endswith(suffix)), "")
    return name[: len(name) - len(suffix)]


def pair(markups: Sequence[Markup], form: Format, dimension: int, reading: Reading) -> None:
    """Set `found` on each markup: to a path that may not exist, or to None on all if no media are there at all."""
    if reading.options.media and not Path(reading.options.media).is_dir():
        reading.problems.append(f"--media {reading.options.media} is not a folder.")
        return
    index = _Index(reading, form, dimension)
    named = defaultdict(list)
    for markup in markups:
        if markup.media and not markup.found:
            named[markup.file.parent].append(markup)
    for folder, group in named.items():
        _follow_paths(group, index.roots(folder))
    claimed: dict[Path, str] = {}
    for markup in markups:
        if markup.found is None:
            markup.found = index.find(markup)
            name = markup.media if form.unit == "set" else None
            if markup.found and name and claimed.setdefault(markup.found, name) != name:
                reading.problems.append(
                    f"{markup.file}: {name} and {claimed[markup.found]} both lead to {markup.found}. "
                    "Give --media the folder from which those paths start."
                )
    if rule := index.by_prefix:
        reading.warn(
            f"{len(rule)} label files were paired with the {NOUN[dimension]} whose name is the longest start of "
            f"their own, up to a `_`, `-`, `.` or blank: {few(rule, 2)}."
        )
    there = {path for path in {markup.found for markup in markups} if path and path.is_file()}
    for markup in markups:
        if not there:
            markup.found = None
        elif markup.found is None:
            model = next(iter(there))
            suffix = "" if markup.media else model.name[len(media_stem(model.name, dimension)) :]
            markup.found = Path(os.path.normpath(index.roots(markup.file.parent)[0] / (_written(markup) + suffix)))
    if there and (
        lost := dict.fromkeys(markup.found.name for markup in markups if markup.found not in there and markup.found)
    ):
        reading.warn(f"{len(lost)} {NOUN[dimension]}s were not found, and their labels are kept: {few(lost)}.")
    if markups and not there and reading.options.media:
        reading.warn(f"--media {reading.options.media} holds none of its {NOUN[dimension]}s.")


def _is_result(folder: Path, files: Sequence[str]) -> bool:
    if SUMMARY not in files:
        return Journal.read(folder) is not None
    with (folder / SUMMARY).open("rb") as file:
        return b'"format_version"' in file.read(100)


def _folded(stem: str) -> str:
    return unicodedata.normalize("NFC", stem).casefold()


def _written(markup: Markup) -> str:
    return (markup.media or markup.id).replace("\\", "/")


def _follow_paths(markups: Sequence[Markup], roots: Sequence[Path]) -> None:
    """Find the one folder, and the one number of leading parts to drop, under which most stated paths exist."""
    names = list(dict.fromkeys(map(_written, markups)))
    tried = names[:: -(-len(names) // _TRIED)]
    best, most = None, 0
    for dropped in range(max(name.count("/") for name in tried) + 1):
        if most == len(tried) or len({name.split("/", dropped)[-1] for name in names}) < len(names):
            break
        for root in roots:
            if (hits := sum(os.path.isfile(root / name.split("/", dropped)[-1]) for name in tried)) > most:  # noqa: PTH113
                best, most = (root, dropped), hits
    for markup in markups if best else ():
        assert best is not None
        path = Path(os.path.normpath(best[0] / _written(markup).split("/", best[1])[-1]))
        # A name from a system that ignores letter case, or without its suffix, is left to the search by stem.
        if "/" in _written(markup) or os.path.isfile(path):  # noqa: PTH113
            markup.found = path


class _Index:
    """The photos or scans near a set, by stem. The folders are listed only if a markup needs it."""

    def __init__(self, reading: Reading, form: Format, dimension: int) -> None:
        self.reading, self.form, self.dimension = reading, form, dimension
        self.media = Path(reading.options.media).resolve() if reading.options.media else None
        self.by_prefix: list[str] = []

    def roots(self, folder: Path) -> list[Path]:
        if self.media:
            return [self.media]
        folder = folder.resolve()
        return [folder, *(above / name for above in (folder, folder.parent) for name in FOLDERS[self.dimension])]

    @cached_property
    def files(self) -> dict[str, list[Path]]:
        path = self.reading.path
        first, *others = self.roots(path if path.is_dir() else path.parent)
        if self.form.unit == "set":
            others = [folder for folder in others if folder.parent == first]
        listed = [*walk(first, bool(self.media) or path.is_dir()), *(f for folder in others for f in walk(folder))]
        files = defaultdict(list)
        for file in dict.fromkeys(listed):
            if (stem := media_stem(file.name, self.dimension)) != file.name:
                files[_folded(stem)].append(file)
        return files

    def find(self, markup: Markup) -> Path | None:
        *folders, name = _written(markup).split("/")
        stems = [media_stem(name, self.dimension)]
        if self.form.unit != "set":
            stems += [markup.id, media_stem(markup.id, self.dimension)]
        exact = len(stems)
        if self.form.unit == "item":
            stems += [markup.id[: cut.start()] for cut in re.finditer(r"[_\-. ]", markup.id)][::-1]
        if self.form.unit == "item" and self.dimension == 3 and self.reading.path in markup.file.parent.parents:
            stems.append(markup.file.parent.name)  # A folder for each specimen.
        for position, stem in enumerate(stems):
            if candidates := self.files.get(_folded(stem)):
                found = self._choose(candidates, markup, [*markup.file.parent.parts, *folders], name, stem)
                if position >= exact:
                    self.by_prefix.append(f"{markup.file.name} with {found.name}")
                return found
        return None

    def _choose(self, candidates: list[Path], markup: Markup, folders: list[str], name: str, stem: str) -> Path:
        """Of files with one stem: the exact name, the one beside or below the labels, that in a like folder."""
        if len(candidates) == 1:
            return candidates[0]
        beside = markup.file.parent.resolve()
        ranks = [
            (
                file.name == name,
                file.name.startswith(stem),
                file.parent == beside,
                file.is_relative_to(beside),
                len(os.path.commonprefix([file.parent.parts[::-1], tuple(folders[::-1])])),  # noqa: RUF071
            )
            for file in candidates
        ]
        if Counter(ranks)[max(ranks)] > 1:
            self.reading.problems.append(
                f"{markup.file}: {stem} could be any of {few(candidates)}. "
                "Give --media a folder that holds just one of them."
            )
        return candidates[ranks.index(max(ranks))]
