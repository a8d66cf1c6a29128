"""A command's arguments, made from its options class."""

import inspect
import re
from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, NoReturn, Self

from jsonargparse import ArgumentParser, Namespace

from facekit.errors import InputError

POSITIONAL = ("data", "target", "folder")
FOREMOST = {*POSITIONAL, "out", "source", "model", "method", "to", "media", "overwrite"}


class Parser(ArgumentParser):
    """Reports a mistake in two lines, without the long list of all options."""

    first: str | None = None
    flags: frozenset[str] = frozenset()

    @classmethod
    def of(cls, command: str, options: type, description: str) -> Self:
        """A parser with one argument for each field of `options`."""
        parser = cls(prog=f"facekit {command}", description=description)
        parser.add_argument("--config", action="config", help="A YAML file with any of these options.")
        types = {field.name: field.type for field in fields(options)}
        for skipped in (types.keys() - FOREMOST, types.keys() & FOREMOST):
            parser.add_class_arguments(options, as_group=False, skip=set(skipped))
        parser.first = next((name for name in POSITIONAL if types.get(name) is str), None)
        parser.flags = frozenset(_flags(options))
        words = "%(prog)s", (parser.first or "").upper(), "--out DIR" * ("out" in types), "[options]"
        parser.usage = " ".join(filter(None, words))
        return parser

    def read(self, argv: Sequence[str]) -> Namespace:
        return self.parse_args(_spelt_out(argv, self.get_defaults(), self.flags, self.first))

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise InputError(f"{message}\nSee `{self.prog} --help`.")

    def format_help(self, *arguments: Any, **more: Any) -> str:
        """Spell the options as `_spelt_out` takes them and the manual writes them: with dashes, and flags bare."""
        text = re.sub(r" \{true,false(,null)?\}", "", super().format_help(*arguments, **more))
        return re.sub(r"--[\w.]+", lambda name: name[0].replace("_", "-"), text)


def parse(command: str, options: type, argv: Sequence[str]) -> dict[str, Any]:
    """Read the arguments and any `--config` file into keyword arguments for `options`."""
    values = Parser.of(command, options, inspect.cleandoc(options.__doc__ or "").split("\n\n")[0]).read(argv).as_dict()
    values.pop("config", None)
    return values


def _flags(options: Any, prefix: str = "") -> Iterator[str]:
    """The options that need no value."""
    for field in fields(options):
        if is_dataclass(field.type):
            yield from _flags(field.type, f"{prefix}{field.name}.")
        elif field.type in (bool, bool | None):
            yield prefix + field.name


def _spelt_out(argv: Sequence[str], defaults: Any, flags: frozenset[str], first: str | None) -> list[str]:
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
            if name.partition(".")[0] in defaults:  # `--data.source+`, or an argument of an experiment
                word = f"--{name}{equals}{value}"
            spelt += [word, *(words.pop(0) for _ in words[:1] if not words[0].startswith("-"))]
            continue
        default = defaults.get(name)
        if not equals and name in flags:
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
