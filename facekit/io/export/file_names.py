"""Names that are safe on every file system, and that no two items share."""

import re
from collections.abc import Iterable

_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^[.~ ]|[. ]$')
_RESERVED = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?|summary|sliders|readme|licen[cs]e|notes")
MOST_BYTES = 200


def file_names(wanted: Iterable[str]) -> list[str]:
    """Stems for files. Each stays as it is unless it is unsafe or taken."""
    safe = (_UNSAFE.sub("_", name).encode()[:MOST_BYTES].decode(errors="ignore") or "_" for name in wanted)
    return distinct([f"_{name}" if _RESERVED.fullmatch(name) else name for name in safe])


def distinct(wanted: list[str]) -> list[str]:
    """Add _2, _3 and so on to the repeats of a name, whatever their letter case."""
    reserved, names = {name.casefold() for name in wanted}, []
    uses: dict[str, int] = {}
    for name in wanted:
        key = name.casefold()
        uses[key] = uses.get(key, 0) + 1
        while uses[key] > 1 and f"{key}_{uses[key]}" in reserved:
            uses[key] += 1
        names.append(name if uses[key] == 1 else f"{name}_{uses[key]}")
    return names
