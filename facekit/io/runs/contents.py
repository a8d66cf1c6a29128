"""What a folder holds, and what its summary.json says of it."""

import json
from pathlib import Path
from typing import Any

from facekit.io.runs.work_folder import SUMMARY

DIGESTS = "digests"


def files_in(folder: Path) -> list[str]:
    """The paths from `folder` of all that is not a folder, links included."""
    walked = ((parent.relative_to(folder), files) for parent, _, files in folder.walk())
    return sorted((parent / name).as_posix() for parent, files in walked for name in files)


def read_summary(folder: Path) -> dict[str, Any] | None:
    """The folder's summary.json, if facekit wrote it."""
    try:
        summary = json.loads((folder / SUMMARY).read_bytes()) if (folder / SUMMARY).is_file() else None
    except ValueError:
        return None
    ours = isinstance(summary, dict) and "format_version" in summary and isinstance(summary.get("files"), list)
    return summary if ours else None
