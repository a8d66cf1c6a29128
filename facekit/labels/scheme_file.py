"""Schemes as YAML files: the built-in ones in `schemes/`, and the user's own."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from facekit.errors import InputError
from facekit.labels.scheme import Curve, Scheme

VERSION = 1
MOST_LANDMARKS = 20_000
MOST_BYTES = 2**20
_FOLDER = Path(__file__).with_name("schemes")
_KEYS = ("version", "names", "mirror", "midline", "curves", "surface", "corners")
_NUMBERED = re.compile(r"(.*?)(\d{1,9})")


def builtin_names() -> list[str]:
    """The names of the built-in schemes."""
    return sorted(file.stem for file in _FOLDER.glob("*.yaml"))


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML mapping in which every value is text, so that landmarks may be called `no` or `007`."""
    try:
        record = yaml.load(_read_small(path), yaml.BaseLoader)
    except (OSError, RecursionError, yaml.YAMLError) as error:
        raise InputError(f"{path}: cannot be read as YAML: {' '.join(str(error).split())}") from error
    if not isinstance(record, dict):
        raise InputError(f"{path}: expected lines of the form `key: value`.")
    return record


def load_scheme(name: str) -> Scheme:
    """A built-in scheme by its name, or the user's by the path of its file."""
    return _load(name)[0]


def is_scheme(word: str) -> bool:
    """Whether a word of --scheme is meant for `load_scheme`, and is no list of names."""
    return word in builtin_names() or Path(word).suffix.lower() in (".yaml", ".yml")


def scheme_of(words: Sequence[str]) -> Scheme:
    """The landmarks of schemes, of lists such as `tip,p1..p9`, and of text files that hold such lists."""
    schemes = []
    for word in words:
        if is_scheme(word):
            schemes.append(load_scheme(word))
        elif Path(word).is_file():
            schemes.append(Scheme(split_names(_read_names(Path(word)))))
        elif "," in word or len(_spell_out(word)) > 1 or len(words) > 1:
            schemes.append(Scheme(split_names(word)))
        elif word != "none":
            raise InputError(
                f"The scheme {word} is neither a file nor one of {', '.join(builtin_names())}. "
                "To name the landmarks themselves, put commas between them."
            )
    return describe(Scheme.union(schemes))


def split_names(text: str) -> tuple[str, ...]:
    """Names between commas or on lines of their own. `p1..p3` is three."""
    return _spelt_out(filter(None, (name.strip() for name in re.split(r"[,\r\n]", text))))


def corners(name: str) -> tuple[str, ...]:
    """A scheme's four eye corners and two mouth corners, from the image's left; empty if it lists none."""
    return _load(name)[1]


def describe(scheme: Scheme, known: Iterable[Scheme] = ()) -> Scheme:
    """Add the mirror pairs, curves and patches that `known` and the built-in schemes state for these names."""
    for other in [*known, *map(load_scheme, builtin_names())]:
        if not any(name in scheme.index for name in other.names):
            continue
        paired = {name for pair in scheme.mirror for name in pair}
        on_curves = {name for curve in scheme.curves for name in curve.points}
        mirror = [pair for pair in other.mirror if all(n in scheme.index and n not in paired for n in pair)]
        # A few points of a contour do not show its direction, so only whole curves count.
        curves = [c for c in other.curves if all(n in scheme.index for n in c.points) and set(c.points) - on_curves]
        name = other.name if other.names == scheme.names else scheme.name
        scheme = replace(scheme, mirror=(*scheme.mirror, *mirror), curves=(*scheme.curves, *curves), name=name)
        if added := set(other.surface_sliding) - scheme.semilandmarks:
            on_surface = (*scheme.surface_sliding, *(name for name in scheme.names if name in added))
            scheme = replace(scheme, surface_sliding=on_surface)
    return scheme


def _load(name: str) -> tuple[Scheme, tuple[str, ...]]:
    if name in builtin_names():
        return _builtin(name)
    if not Path(name).is_file():
        raise InputError(f"The scheme {name} is neither a file nor one of {', '.join(builtin_names())}.")
    return _parse(Path(name))


@cache
def _builtin(name: str) -> tuple[Scheme, tuple[str, ...]]:
    return _parse(_FOLDER / f"{name}.yaml")


def _parse(path: Path) -> tuple[Scheme, tuple[str, ...]]:
    record = read_yaml(path)
    try:
        _check_keys(record, _KEYS, "names")
        if record.get("version", str(VERSION)) != str(VERSION):
            raise InputError(f"this facekit reads schemes of version {VERSION}. Upgrade facekit.")
        names = _spelt_out(_entries(record["names"]))
        find = _Finder(Scheme(names).names)
        pairs = [(name, name) for name in find(record.get("midline", []))]
        for pair in record.get("mirror", []):
            if not isinstance(pair, list) or len(pair) != 2 or len(find(pair[0])) != len(find(pair[1])):
                raise InputError("each entry of `mirror` needs two sides of equal length, such as [ex_l, ex_r].")
            pairs += zip(find(pair[0]), find(pair[1]), strict=True)
        partner: dict[str, str] = {}
        for one, other in pairs:
            if partner.setdefault(one, other) != other or partner.setdefault(other, one) != one:
                raise InputError(f"{one} or {other} has two mirror partners. Keep one.")
        mirror = tuple((name, partner[name]) for name in names if name in partner and name <= partner[name])
        curves = tuple(_curve(entry, find) for entry in record.get("curves", []))
        on_surface = tuple(find(record.get("surface", [])))
        return Scheme(names, mirror, curves, path.stem, on_surface), tuple(find(record.get("corners", [])))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _check_keys(record: Any, allowed: Sequence[str], needed: str) -> None:
    if not isinstance(record, dict) or needed not in record:
        raise InputError(f"`{needed}` is missing. The keys are {', '.join(allowed)}.")
    if unknown := set(record) - set(allowed):
        raise InputError(f"unknown key {', '.join(sorted(unknown))}. The keys are {', '.join(allowed)}.")


def _curve(record: Any, find: _Finder) -> Curve:
    _check_keys(record, ("points", "fixed", "closed"), "points")
    points, closed = find(record["points"]), str(record.get("closed")).lower() in ("true", "yes")
    fixed = find(record["fixed"]) if "fixed" in record else [] if closed else points[:1] + points[-1:]
    return Curve(tuple(points), tuple(name for name in points if name not in fixed), closed)


def _entries(value: Any) -> list[str]:
    entries = value if isinstance(value, list) else [value]
    if not all(isinstance(entry, str) for entry in entries):
        raise InputError("expected a name, a range such as 3..9, or a flat list of those.")
    return entries


def _read_names(path: Path) -> str:
    try:
        return _read_small(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not text in UTF-8. Save it so, with a landmark's name on each line.") from error


def _read_small(path: Path) -> bytes:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path}: is larger than the limit of {MOST_BYTES:,} bytes for a file of names.")
    return path.read_bytes()


def _spelt_out(entries: Iterable[str]) -> tuple[str, ...]:
    names: list[str] = []
    for entry in entries:
        names += _spell_out(entry)
        if len(names) > MOST_LANDMARKS:
            raise InputError(f"There are more than the limit of {MOST_LANDMARKS:,} landmarks.")
    return tuple(names)


def _spell_out(entry: str) -> list[str]:
    """`p08..p10` is p08, p09 and p10."""
    first, last = (_NUMBERED.fullmatch(end) for end in entry.partition("..")[::2])
    if not (first and last and first[1] == last[1]):
        return [entry]
    numbers = range(int(first[2]), int(last[2]) + 1)[: MOST_LANDMARKS + 1]
    return [f"{first[1]}{number:0{len(first[2])}}" for number in numbers]


class _Finder:
    """Resolves names, the numbers that names end in, and ranges of either."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        numbers = {str(int(match[2])): at for at, name in enumerate(names) if (match := _NUMBERED.fullmatch(name))}
        self.index = (numbers if len(numbers) == len(names) else {}) | {name: at for at, name in enumerate(names)}

    def __call__(self, value: Any) -> list[str]:
        found = []
        for entry in _entries(value):
            ends = [entry] if entry in self.index else entry.split("..", 1)
            if unknown := [end for end in ends if end not in self.index]:
                raise InputError(f"{unknown[0]} is not among `names`.")
            first, last = self.index[ends[0]], self.index[ends[-1]]
            found += self.names[first : last + 1] if first <= last else self.names[last : first + 1][::-1]
        return found
