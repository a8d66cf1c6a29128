"""The part of Wavefront OBJ that trimesh would misread without a word."""

import re

from facekit.errors import InputError

_LISTS = ("v", "vt", "vn")  # In the order of a corner's indices.


def with_absolute_indices(text: str) -> str:
    """A negative index counts back from its own line. trimesh counts from the end of the file."""
    if not re.search(r"\nf[ \t][^\n-]*-", text := text.replace("\\\n", " ")):
        return text
    lines, counts = text.split("\n"), dict.fromkeys(_LISTS, 0)

    def absolute(index: str, kind: str) -> str:
        if index.startswith("-") and counts[kind] + int(index) < 0:
            raise InputError("has faces that use vertices which it does not hold.")
        return str(counts[kind] + 1 + int(index)) if index.startswith("-") else index

    for number, line in enumerate(lines):
        key, *corners = line.partition("#")[0].split() or [""]
        if key in counts:
            counts[key] += 1
        elif key == "f":
            lines[number] = " ".join(
                ["f", *("/".join(map(absolute, one.split("/"), _LISTS, strict=False)) for one in corners)]
            )
    return "\n".join(lines)
