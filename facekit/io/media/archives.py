"""Zip files and Slicer's .mrb bundles, unpacked once into the user's cache."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from facekit.errors import InputError
from facekit.io.media.cache import cache_folder
from facekit.labels import Item

SUFFIXES = (".zip", ".mrb")
MOST_BYTES = 16 * 2**30
MOST_FILES = 200_000
_VOLUMES = (".nrrd", ".nhdr", ".nii", ".nii.gz", ".mha", ".mhd", ".raw", ".raw.gz", ".dcm")  # Large, and never read.


def is_archive(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and path.is_file()


def unpack(archive: Path) -> Path:
    """The folder that holds an archive's files. Its place depends only on their content and the archive's name."""
    try:
        with zipfile.ZipFile(archive) as opened:
            members = _members(opened, archive)
            listing = [archive.name, *((one.filename, one.file_size, one.CRC) for one in members)]
            folder = cache_folder("archives", listing) / archive.name
            if not all((folder / _name(member)).is_file() for member in members):
                _extract(opened, members, folder)
            return folder
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError) as error:
        raise InputError(f"{archive}: is damaged, cut short or no zip file ({error}). Save it again.") from error
    except OSError as error:
        raise InputError(
            f"{archive}: cannot be unpacked ({error}). Unpack it yourself, or name another cache with XDG_CACHE_HOME."
        ) from error


def top_folder(folder: Path) -> Path:
    """Most archives wrap their files in one folder."""
    entries = [path for path in folder.iterdir() if not path.name.startswith(".")]
    return top_folder(entries[0]) if len(entries) == 1 and entries[0].is_dir() else folder


def with_archive(item: Item, archives: Mapping[Path, Path]) -> Item:
    """Note which archive a photo or scan came from. `archives` has the archive of each unpacked folder."""
    for folder in item.media.parents if item.media else ():
        if item.media and folder in archives:
            place = {"_archive": str(archives[folder].resolve()), "_member": item.media.relative_to(folder).as_posix()}
            return replace(item, extra={**item.extra, **place})
    return item


def unpacked_again(item: Item) -> Item:
    """The item with its photo or scan, if that has left the cache and its archive is still there."""
    if "_archive" not in item.extra or (item.media and item.media.is_file()):
        return item
    archive = Path(item.extra["_archive"])
    return replace(item, media=unpack(archive) / item.extra["_member"]) if is_archive(archive) else item


def _name(member: zipfile.ZipInfo) -> str:
    return member.filename.replace("\\", "/")


def _members(opened: zipfile.ZipFile, archive: Path) -> list[zipfile.ZipInfo]:
    """The files to unpack, within the limits. zipfile never gives more bytes than a member announces."""
    members = [one for one in opened.infolist() if not _name(one).lower().endswith(("/", *_VOLUMES))]
    members = [one for one in members if not one.filename.startswith("__MACOSX")]
    if not members:
        raise InputError(f"{archive} holds no label files, photos or scans.")
    if (size := sum(one.file_size for one in members)) > MOST_BYTES or len(members) > MOST_FILES:
        raise InputError(
            f"{archive}: holds {size:,} bytes in {len(members):,} files, over the limits of {MOST_BYTES:,} bytes and "
            f"{MOST_FILES:,} files. Unpack it yourself, and name the folder."
        )
    for member in members:
        if (path := PureWindowsPath(member.filename)).anchor or ".." in path.parts:
            raise InputError(f"{archive}: {member.filename} would lie outside the archive's folder. Pack it again.")
        if member.flag_bits & 1:
            raise InputError(f"{archive}: needs a password. Unpack it yourself, and name the folder.")
    return members


def _extract(opened: zipfile.ZipFile, members: list[zipfile.ZipInfo], folder: Path) -> None:
    """Each file takes its place only when it is whole, so that an interrupted or a parallel run does no harm."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        for member in members:
            draft, goal = Path(scratch, "part"), folder / _name(member)
            with opened.open(member) as source, draft.open("wb") as copy:
                shutil.copyfileobj(source, copy)
            goal.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(goal)
