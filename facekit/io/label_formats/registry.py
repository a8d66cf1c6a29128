"""Every label format, and which one a file is in."""

import re
from pathlib import Path
from pkgutil import resolve_name

from facekit.errors import InputError
from facekit.io.label_formats.format import Format
from facekit.io.reading.text import codec

HEAD = 2**16
# Of the formats that share a suffix, the first whose pattern fits is taken.
_LISTED = (
    "slicer:FCSV",
    "slicer:FORMAT",
    "labelme:FORMAT",
    "coco:FORMAT",
    "mmpose:FORMAT",
    "yolo:FORMAT",
    "dlc:FORMAT",
    "sleap:FORMAT",
    "dlib:FORMAT",
    "cvat:FORMAT",
    "landmark_editor:FORMAT",
    "pts:FORMAT",
    "tem:FORMAT",
    "asf:FORMAT",
    "ljson:FORMAT",
    "tps:FORMAT",
    "nts:FORMAT",
    "morphologika:FORMAT",
    "meshlab:FORMAT",
    "bosphorus:FORMAT",
    "bu3dfe:FORMAT",
    "wflw:FORMAT",
    "pfld:FORMAT",
    "mtfl:FORMAT",
    "helen:FORMAT",
    "table:FORMAT",
    "table:WIDE",
)
FORMATS: dict[str, Format] = {
    form.name: form for form in (resolve_name(f"facekit.io.label_formats.{name}") for name in _LISTED)
}
SUFFIXES = {suffix for form in FORMATS.values() for suffix in form.suffixes}


def format_named(name: str, option: str) -> Format:
    """The format that the user names with `--to` or `--format`."""
    fitting = {key: form for key, form in FORMATS.items() if form.write or option != "--to"}
    if name.lower() not in fitting:
        raise InputError(f"{option} takes one of {', '.join(sorted(fitting))}; not {name}.")
    return fitting[name.lower()]


def recognise(path: Path, encoding: str = "utf-8", any_suffix: bool = False) -> Format | None:
    """A file's format, from its suffix and its start. With `any_suffix`, from its start alone."""
    with path.open("rb") as file:
        # The patterns are ASCII, which UTF-16 pads with zero bytes.
        head = file.read(HEAD).decode(codec(encoding), "ignore").replace("\0", "")
    head = re.sub(r"\r\n?", "\n", head)
    for form in FORMATS.values():
        eligible = form.recognise if any_suffix else path.suffix.lower() in form.suffixes
        if eligible and (form.recognise(head) if callable(form.recognise) else re.search(form.recognise, head)):
            return form
    return None
