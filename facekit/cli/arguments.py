"""A command's arguments, made from its options class."""

import inspect
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, NoReturn, Self

from jsonargparse import ArgumentParser, Namespace

from facekit.errors import InputError
from facekit.options.consistency import ConsistencyOptions
from facekit.options.export import ExportOptions
from facekit.options.reading import ReadOptions
from facekit.options.report import ReportOptions

POSITIONAL = ("data", "target", "folder")
# A first run needs these, and most of the options that only its own command has.
FOREMOST = {*POSITIONAL, "out", "source", "model", "to", "media", "overwrite", "port", "browser"}
SPECIALISED = {"radius"}
GROUPS = {
    ReadOptions: "Reading labels",
    ExportOptions: "Exports",
    ConsistencyOptions: "Consistency",
    ReportOptions: "The report",
}
OTHERS, SETTINGS = "The run", "Settings of the methods and devices"


class Parser(ArgumentParser):
    """Reports a mistake in two lines, without the long list of all options."""

    first: str | None = None
    flags: frozenset[str] = frozenset()
    named_only: Mapping[str, list[str]] = {}  # The options that --help only names, by heading.

    @classmethod
    def of(cls, command: str, options: type, description: str, brief: bool = False) -> Self:
        """A parser with one argument for each field of `options`. With `brief`, --help explains only the foremost."""
        parser = cls(prog=f"facekit {command}", description=description)
        parser.add_argument("--help-all", action="help", help="Explain every option.")
        types, groups = {field.name: field.type for field in fields(options)}, _grouped(options)
        places = {
            title: parser.add_argument_group(title) if title not in ("", SETTINGS) else parser for title in groups
        }
        for title, names in groups.items():
            places[title].add_class_arguments(options, as_group=False, skip={*types.keys() - names})
        # Only on the parser itself does this bring --print_config with it.
        parser.add_argument("--config", action="config", help="A YAML file with any of these options.")
        groups[SETTINGS] = [f"{name}.*" for name in groups[SETTINGS]]
        parser.named_only = {title: names for title, names in groups.items() if brief and title and names}
        parser.first = next((name for name in POSITIONAL if types.get(name) is str), None)
        parser.flags = frozenset(_flags(options))
        words = "%(prog)s", (parser.first or "").upper(), "--out DIR" * ("out" in types), "[options]"
        parser.usage = " ".join(filter(None, words))
        return parser

    def read(self, argv: Sequence[str]) -> Namespace:
        if "--help-all" in argv:
            self.named_only = {}
        return self.parse_args(_spelt_out(argv, self.get_defaults(), self.flags, self.first))

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise InputError(f"{message}\nSee `{self.prog} --help`.")

    def format_help(self, *arguments: Any, **more: Any) -> str:
        """Spell the options as `_spelt_out` takes them and the manual writes them: with dashes, and flags bare."""
        text = re.sub(r" \{true,false(,null)?\}", "", super().format_help(*arguments, **more))
        text = re.sub(r", --[\w.]+\+", "", text)
        if self.named_only:
            text = text[: text.index(f"{next(iter(self.named_only))}:")].rpartition("\n")[0]
            for title, names in self.named_only.items():
                words = ", ".join(f"--{name}" for name in names)
                text += f"\n{title}:\n{textwrap.indent(textwrap.fill(words, 76, break_on_hyphens=False), '  ')}\n"
        return re.sub(r"--[\w.]+", lambda name: name[0].replace("_", "-"), text)


def parse(command: str, options: type, argv: Sequence[str]) -> dict[str, Any]:
    """Read the arguments and any `--config` file into keyword arguments for `options`."""
    description = inspect.cleandoc(options.__doc__ or "").split("\n\n")[0]
    values = Parser.of(command, options, description, brief=True).read(argv).as_dict()
    values.pop("config", None)
    return values


def _grouped(options: type) -> dict[str, list[str]]:
    """The names of the fields by heading. Those for a first run have none."""
    groups: dict[str, list[str]] = {title: [] for title in ("", *GROUPS.values(), OTHERS, SETTINGS)}
    for field in fields(options):
        owner = next(kind for kind in options.__mro__ if field.name in inspect.get_annotations(kind))
        if is_dataclass(field.type):
            title = SETTINGS
        elif field.name in FOREMOST or (owner is options and field.name not in SPECIALISED):
            title = ""
        else:
            title = GROUPS.get(owner, OTHERS)
        groups[title].append(field.name)
    return groups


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
