"""Between option classes and the plain data of config files."""

import os
from collections.abc import Mapping
from dataclasses import asdict, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, get_origin

from facekit.errors import InputError

PATH_FIELDS = (
    "data",
    "target",
    "folder",
    "out",
    "source",
    "merge",
    "model",
    "media",
    "truth",
    "labels",
    "checkpoint",
    "compare",
    "predictions",
    "decisions",
)


def normalised[Options](options: Options) -> Options:
    """Accept what Python callers pass: a Path for text, one value for a list, a dict for a group of settings."""
    changes: dict[str, Any] = {}
    for field in fields(options):  # type: ignore[arg-type]
        value = getattr(options, field.name)
        if isinstance(field.type, type) and is_dataclass(field.type):
            if isinstance(value, Mapping):
                valid = [setting.name for setting in fields(field.type)]
                if unknown := [name for name in value if name not in valid]:
                    raise InputError(f"{field.name} has no setting {unknown[0]!r}. Choose from {', '.join(valid)}.")
                value = field.type(**value)
            changes[field.name] = normalised(value)
        elif get_origin(field.type) is list:
            values = [value] if isinstance(value, str | os.PathLike) else value or []
            changes[field.name] = [os.fspath(one) if isinstance(one, os.PathLike) else one for one in values]
        elif isinstance(value, os.PathLike):
            changes[field.name] = os.fspath(value)
    return replace(options, **changes)  # type: ignore[type-var]


def as_config(options: Any) -> dict[str, Any]:
    """The options as `--config` takes them, with paths that hold from any working directory."""
    config = asdict(options)
    for name in PATH_FIELDS:
        if isinstance(value := config.get(name), list):
            config[name] = [str(Path(path).absolute()) for path in value]
        elif value:
            config[name] = str(Path(value).absolute())
    return config
