"""Where photos and scans lie that had to be taken out of another file."""

import hashlib
import os
from pathlib import Path


def cache_folder(kind: str, key: object) -> Path:
    """A folder in the user's cache, which is another one whenever the text of `key` changes. It may not exist yet."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "facekit", kind).resolve()
    return cache / hashlib.sha256(repr(key).encode()).hexdigest()[:16]
