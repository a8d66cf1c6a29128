"""A command's arguments, made from its options class."""

import inspect
import re
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, NoReturn

from jsonargparse import ArgumentParser

from facekit.errors import InputError

POSITIONAL = ("data", "target", "folder")
FOREMOST = {*POSITIONAL, "out", "source", "model", "method", "to", "media", "overwrite"}


class Parser(ArgumentParser):
    """Reports a mistake in two lines, without the long list of all options."""

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise InputError(f"{message}\nSee `{self.prog} --help`.")

    def format_help(self, *arguments: Any, **more: Any) -> str:
        """Spell the options as `_spelt_out` takes them and the manual writes them: with dashes, and flags bare."""
        text = re.sub(r" \{true,false(,null)?\}", "", super().format_help(*arguments, **more))
        return re.sub(r"--[\w.]+", lambda name: name[0].replace("_", "-"), text)


def parse(command: str, options: type, argv: Sequence[str]) -> dict[str, Any]:
    """Read the arguments and any `--config` file into keyword arguments for `options`."""
    parser = Parser(prog=f"facekit {command}", description=inspect.cleandoc(options.__doc__ or "").split("\n\n")[0])
    parser.add_argument("--config", action="config", help="A YAML file with any of these options.")
    names = {field.name for field in fields(options)}
    for skipped in (names - FOREMOST, names & FOREMOST):
        parser.add_class_arguments(options, as_group=False, skip=set(skipped))
    first = next((field.name for field in fields(options) if field.name in POSITIONAL), None)
    defaults = parser.get_defaults()
    if first:
        parser.usage = f"%(prog)s {first.upper()} {'--out DIR ' * ('out' in defaults)}[options]"
    flags = {field.name for field in fields(options) if field.type in (bool, bool | None)}
    values = parser.parse_args(_spelt_out(argv, defaults, flags, first)).as_dict()
    values.pop("config", None)
    return values


def _spelt_out(argv: Sequence[str], defaults: Any, flags: set[str], first: str | None) -> list[str]:
    """Rewrite each argument as the `--name=value` that jsonargparse expects.

    That allows the habits of other commands: a positional input, bare flags, dashes and a repeated `--source`.
    """
    words, spelt, started = list(argv), [], set()
    while words:
        word = words.pop(0)
        if not word.startswith("-"):
            if first is None or first in started:
                raise InputError(f"Unexpected argument {word!r}. Each option takes one value: repeat it for more.")
            word = f"--{first}={word}"
        name, equals, value = word.removeprefix("--").partition("=")
        name = name.replace("-", "_")
        if name == "print_config":
            spelt.append(f"--{name}{equals}{value}")
            continue
        if name not in defaults and name != "config":
            spelt += [word, *(words.pop(0) for _ in words[:1] if not words[0].startswith("-"))]
            continue
        default = defaults.get(name)
        if not equals and (name in flags or isinstance(default, bool)):
            value = words.pop(0) if words[:1] in (["true"], ["false"]) else "true"
        elif not equals:
            if not words or words[0].startswith("--"):
                raise InputError(f"{word} needs a value.")
            value = words.pop(0)
        if isinstance(default, list | tuple) and not value.startswith("["):
            spelt += [f"--{name}=[]"] * (name not in started) + [f"--{name}+={value}"]
        else:
            spelt.append(f"--{name}={value}")
        started.add(name)
    return spelt
