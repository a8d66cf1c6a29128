"""Each job as one Python function, with the command line's names and defaults."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from facekit.options.convert import ConvertOptions
from facekit.options.jobs import AuditOptions, CorrectOptions, TransferOptions
from facekit.options.plain import normalised

if TYPE_CHECKING:
    from facekit.io.runs.result import Result
    from facekit.jobs.convert import Conversion


def _with_files(options: Any) -> Any:
    """Write scans that come as pytorch3d's structures under `inputs` in the output folder, and name them by path."""

    def path_of(value: Any) -> Any:
        if isinstance(value, list):
            return [path_of(one) for one in value]
        if "pytorch3d" not in type(value).__module__:
            return value
        from facekit.downstream.pytorch3d import Scans

        return (value if isinstance(value, Scans) else Scans(value)).save(Path(options.out) / "inputs")

    names = [name for name in ("data", "target", "source") if hasattr(options, name)]
    return replace(options, **{name: path_of(getattr(options, name)) for name in names})


def _function[**Arguments](name: str, options: Callable[Arguments, Any], runner: str) -> Callable[Arguments, Any]:
    """Give `runner` the signature and the documentation of its options, and import it only when it is called."""

    def function(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        chosen = normalised(_with_files(options(*args, **kwargs)))
        return resolve_name(runner)(chosen)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = options.__doc__
    vars(function)["__signature__"] = inspect.signature(options).replace(return_annotation=Any)
    return function


audit: Callable[..., Result] = _function("audit", AuditOptions, "facekit.jobs.audit:run")
convert: Callable[..., Conversion] = _function("convert", ConvertOptions, "facekit.jobs.convert:run")
correct: Callable[..., Result] = _function("correct", CorrectOptions, "facekit.jobs.correct:run")
transfer: Callable[..., Result] = _function("transfer", TransferOptions, "facekit.jobs.transfer:run")
