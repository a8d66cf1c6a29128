"""Digests that tell whether files, settings or facekit itself have changed."""

import hashlib
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path

DIGITS = 12


def file_digest(path: Path) -> str:
    """The SHA-256 of a file, which is read again only if it has changed."""
    found = path.stat()
    return _read_digest(path, (found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino))


@lru_cache(1 << 18)
def _read_digest(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def key_of(*parts: object) -> str:
    """A short name that changes with the repr of the parts."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:DIGITS]


@cache
def code_key() -> str:
    """Changes with any line of facekit, which its version does not, and with the libraries that store its stages."""
    package = Path(__file__).parents[1]
    files = sorted(path for path in package.rglob("*") if path.suffix in (".py", ".yaml"))
    return key_of([file_digest(path) for path in files], version("torch"), version("lightning"))
