"""Which column of a table holds what, from its headings."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from facekit.errors import InputError
from facekit.io.label_formats.format import FIELDS, few
from facekit.io.reading.text import NO_VALUE, NUMBER

# The columns that facekit knows, each with the headings that stand for it, best first.
HEADINGS = {
    "scan": ("scan", "item", "specimen", "scanid", "specimenid", "id", "image", "photo", "file", "filename", "mesh"),
    "landmark": ("landmark", "landmarkname", "landmarkid", "label", "point", "lm", "name"),
    "subject": ("subject", "subjectid"),
    "rater": ("rater", "observer", "operator"),
    "trial": ("trial", "replicate", "repeat"),
    "object_class": ("objectclass",),
    "visibility": ("visibility", "visible"),
    **{name: (name,) for name in ("dataset", "split", "space", "status", "radius90", "defined")},
}
_WIDE = (
    re.compile(r"(?P<name>.+?)[ _.:-]?(?P<axis>[xyz])", re.IGNORECASE),
    re.compile(r"(?P<axis>[xyz])[ _.:-]?(?P<name>.+)", re.IGNORECASE),
)


class Layout(NamedTuple):
    """`axes` maps each landmark to its coordinate columns; a long table has the one entry ""."""

    known: dict[str, int]
    axes: dict[str, list[int]]
    space: str = ""


def plain_heading(cell: str) -> str:
    """A last underscore stays: facekit adds one to a user's column that has the name of one of its own."""
    return re.sub(r"[\s.#-]|_(?!$)", "", _without_unit(cell).lower())


def known_columns(header: Sequence[str]) -> dict[str, int]:
    """The column of each of `HEADINGS` that a table has."""
    plain = list(map(plain_heading, header))
    return {
        key: plain.index(found[0]) for key, names in HEADINGS.items() if (found := [n for n in names if n in plain])
    }


def _without_unit(cell: str) -> str:
    return re.sub(r"\s*[(\[][^()\[\]]*[)\]]$|[ _](mm|cm|um|px)$", "", cell)


def layout_of(header: Sequence[str]) -> Layout | None:
    """None where the row names no coordinates."""
    bare, plain, known = list(map(_without_unit, header)), list(map(plain_heading, header)), known_columns(header)
    for axes, space in (("xyz", ""), ("xy", ""), ("ras", "RAS"), ("lps", "LPS")):
        if all(axis in plain for axis in axes):
            if repeated := [name for name in (*axes, "scan", "landmark") if plain.count(name) > 1]:
                raise InputError(f"has two columns named {repeated[0]}. Remove or rename one.")
            if space and "visibility" in known and plain[known["visibility"]] == "visible":
                del known["visibility"]  # In Slicer's table it only says whether a point is drawn.
            if not plain[0] and not known.keys() & {"scan", "landmark"}:
                known["landmark"] = 0  # R's row names.
            return Layout(known, {"": [plain.index(axis) for axis in axes]}, space)
    best: dict[str, dict[str, int]] = {}
    for pattern in _WIDE:
        groups: dict[str, dict[str, int]] = defaultdict(dict)
        for column, cell in enumerate(bare):
            if match := pattern.fullmatch(cell):
                groups[match["name"]][match["axis"].lower()] = column
        best = max(best, {name: group for name, group in groups.items() if len(group) > 1}, key=len)
    axes = "xyz" if any("z" in group for group in best.values()) else "xy"
    if not best or (any(re.search(r"[,;\t|]", name) for name in best) and len(best) < 2):
        return None
    if lacking := [name for name, group in best.items() if len(group) < len(axes)]:
        raise InputError(f"needs a column for each of {', '.join(axes)}, and lacks one for {few(lacking)}.")
    if "scan" not in known and (first := known.get("landmark", 0 if not plain[0] else None)) is not None:
        known["scan"] = first
    known = {key: column for key, column in known.items() if key in ("scan", "space", *FIELDS)}
    return Layout(known, {name: [group[axis] for axis in axes] for name, group in best.items()})


def bare_header(row: list[str]) -> list[str] | None:
    """Headings for a first row that is a point: x, y and perhaps z, or a name and all three."""
    cells = row[: max((column + 1 for column, cell in enumerate(row) if cell), default=0)]
    values = sum(bool(re.fullmatch(NUMBER, cell)) or cell.lower() in NO_VALUE for cell in cells)
    if 2 * values < len(cells) or not any(re.fullmatch(f"{NUMBER}|NA|nan", cell) for cell in cells):
        return None
    return {2: ["x", "y"], 3: ["x", "y", "z"], 4: ["landmark", "x", "y", "z"]}.get(len(cells))
