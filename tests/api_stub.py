"""Writes facekit/__init__.pyi from the option classes, so that editors know the functions' parameters.

python -m tests.api_stub
"""

import inspect
import re
import subprocess
import sys
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from typing import get_origin

import facekit
from facekit.api import FUNCTIONS, TAKE_STRUCTURES
from facekit.options.plain import PATH_FIELDS

STUB = Path(facekit.__file__).with_suffix(".pyi")
HEAD = """# Made from facekit/options by `python -m tests.api_stub`. Change those classes, not this file.
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal

from facekit.errors import InputError as InputError
from facekit.io.runs.result import Result
from facekit.jobs.convert import Conversion
{groups}

type _Path = str | PathLike[str]
type _Set = _Path | Any  # or pytorch3d's structures

__version__: str
"""


def parameter(field):
    """With the wider types that `options.plain.normalised` accepts."""
    kind = field.type.__name__ if isinstance(field.type, type) else str(field.type).replace("typing.", "")
    if field.name in PATH_FIELDS or field.name in ("scheme", "rename"):
        kind = re.sub(r"\bstr\b", "_Set" if field.name in TAKE_STRUCTURES else "_Path", kind)
    if is_dataclass(field.type):
        kind += " | Mapping[str, Any]"
    elif get_origin(field.type) is list:
        kind = re.sub(r"list\[(.*)\]", r"\1 | Sequence[\1]", kind)
    default = "" if field.default is MISSING else f" = {field.default!r}"
    return f"{field.name}: {kind}{default if field.default_factory is MISSING else ' = ...'}"


def function(name, options):
    first, named = ([parameter(one) for one in fields(options) if one.kw_only == kw_only] for kw_only in (False, True))
    result, summary = "Conversion" if name == "convert" else "Result", inspect.getdoc(options).split("\n\n")[0]
    return f'def {name}({", ".join([*first, "*", *named])}) -> {result}:\n    """{summary}"""\n'


def stub():
    groups = {field.type for options in FUNCTIONS.values() for field in fields(options) if is_dataclass(field.type)}
    imports = sorted(f"from {group.__module__} import {group.__name__}" for group in groups)
    text = "\n".join([HEAD.format(groups="\n".join(imports)), *(function(*one) for one in FUNCTIONS.items())])
    formatting = [sys.executable, "-m", "ruff", "format", "--stdin-filename", STUB]
    return subprocess.run(formatting, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


if __name__ == "__main__":
    STUB.write_text(stub(), "utf-8")
