"""Each job as one Python function, with the command line's names and defaults.

Editors read the signatures from `__init__.pyi`, which is made from the same option classes.
"""

import inspect
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from facekit.options.convert import ConvertOptions
from facekit.options.jobs import AuditOptions, CorrectOptions, RegisterOptions, TransferOptions
from facekit.options.plain import normalised

FUNCTIONS = {
    "audit": AuditOptions,
    "convert": ConvertOptions,
    "correct": CorrectOptions,
    "register": RegisterOptions,
    "transfer": TransferOptions,
}
TAKE_STRUCTURES = ("data", "target", "source")


def _with_files(options: Any) -> Any:
    """Write scans that come as pytorch3d's structures under `inputs` in the output folder, and name them by path."""

    def path_of(value: Any) -> Any:
        if isinstance(value, list):
            return [path_of(one) for one in value]
        if "pytorch3d" not in type(value).__module__:
            return value
        from facekit.downstream.pytorch3d import Scans

        return (value if isinstance(value, Scans) else Scans(value)).save(Path(options.out) / "inputs")

    names = [name for name in TAKE_STRUCTURES if hasattr(options, name)]
    return replace(options, **{name: path_of(getattr(options, name)) for name in names})


def _function(name: str) -> Callable[..., Any]:
    """Give a job the signature and the documentation of its options, and import it only when it is called."""
    options = FUNCTIONS[name]

    def function(*args: Any, **kwargs: Any) -> Any:
        chosen = normalised(_with_files(options(*args, **kwargs)))
        return resolve_name(f"facekit.jobs.{name}:run")(chosen)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = options.__doc__
    vars(function)["__signature__"] = inspect.signature(options).replace(return_annotation=Any)
    return function


audit, convert, correct, register, transfer = map(_function, FUNCTIONS)
