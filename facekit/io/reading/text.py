"""From a label file to text, JSON, XML and rows of numbers, within the limits on size."""

import codecs
import io
import json
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.io.label_formats.format import Reading
from facekit.labels.scheme_file import MOST_LANDMARKS, read_yaml

MOST_BYTES = 512 * 2**20
XML_HEAD = '<?xml version="1.0" encoding="utf-8"?>'
NUMBER = r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?"
NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "none", "missing", "?", "-", "--", ".", "\N{EM DASH}"}


def read_bytes(path: Path) -> bytes:
    """The content of a label file, which is neither empty nor over the limit."""
    if (size := path.stat().st_size) > MOST_BYTES:
        raise InputError(f"has {size:,} bytes, over the limit of {MOST_BYTES:,} for one label file. Split it.")
    if not (data := path.read_bytes()) or data.isspace():
        raise InputError("is empty. Save it again, or remove it.")
    return data


def codec(encoding: str) -> str:
    """The codec for the user's encoding; that for UTF-8 passes over a byte order mark."""
    try:
        return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise InputError(f"--encoding {encoding} is not known. Try utf-8, utf-16 or cp1252.") from None


def read_text(path: Path, reading: Reading) -> str:
    """Text with LF line ends. A stray CR in a file that has LFs is no line end: Slicer leaves such."""
    try:
        text = read_bytes(path).decode(codec("utf-8" if reading.carried else reading.options.encoding))
    except UnicodeError as error:
        raise InputError(
            f"is not {reading.options.encoding} text. Save it as UTF-8, or give --encoding, such as cp1252 or utf-16."
        ) from error
    return text.replace("\0", "").replace("\r", "" if "\n" in text else "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except json.JSONDecodeError as error:
        raise InputError(
            f"is not valid JSON at line {error.lineno}, column {error.colno} ({error.msg}). It may be cut short."
        ) from error
    except UnicodeError as error:
        raise InputError("is not UTF-8 text, as JSON must be. Save it as UTF-8.") from error


def read_settings(path: Path) -> dict[str, Any]:
    """A YAML mapping in which every value is text. Its errors leave the file's name to `Reading.at`."""
    try:
        return read_yaml(path)
    except InputError as error:
        raise InputError(str(error).removeprefix(f"{path}: ")) from error


def read_xml(path: Path, root: str) -> ElementTree.Element:
    """The root element, which must be called `root`. Entities are refused, since they can expand without bound."""
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import iterparse

    try:
        # Entities are declared before the root starts, so only that part needs the slower, guarded parser.
        next(iterparse(io.BytesIO(data := read_bytes(path).lstrip(b" \t\r\n")), ["start"]))
        element = ElementTree.fromstring(data)
    except DefusedXmlException as error:
        raise InputError("declares XML entities, and the limit on those is 0. Spell them out.") from error
    except (ElementTree.ParseError, LookupError) as error:
        raise InputError(f"is not valid XML ({error}). It may be cut short.") from error
    for node in element.iter():
        if "}" in node.tag:
            node.tag = node.tag.rpartition("}")[2]
    if element.tag != root:
        raise InputError(f"starts with <{element.tag}>, where <{root}> was expected.")
    return element


def write_xml(root: ElementTree.Element, path: Path, head: str = XML_HEAD) -> None:
    ElementTree.indent(root)
    path.write_text(f"{head}\n{ElementTree.tostring(root, encoding='unicode')}\n", "utf-8")


def number(word: str) -> float:
    """A finite number with a decimal point or comma; NaN for the usual spellings of no value."""
    try:
        value = float(word.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        if word.strip().lower() in NO_VALUE:
            return math.nan
        raise InputError(f"{word[:40]!r} is not a number.") from None
    if math.isinf(value):
        raise InputError(f"{word[:40]!r} is not a finite number.")
    return value


def numbers(line: str) -> list[float]:
    """The numbers of a line. A comma is a decimal comma only where blanks or semicolons part the numbers."""
    with suppress(ValueError):  # The usual, tidy line takes one call.
        if not any(map(math.isinf, values := list(map(float, line.split())))):
            return values
    words = line.replace(";", " ").split()
    if len(words) == 1 or any(word[0] == "," or word[-1] == "," for word in words):
        words = line.replace(",", " ").split()
    return [number(word) for word in words]


def count(word: str, what: str, most: int = MOST_LANDMARKS) -> int:
    """A count from a header."""
    if not re.fullmatch(r"\d{1,18}", word.strip()):
        raise InputError(f"expected the number of {what}, found {word[:40]!r}.")
    if int(word) > most:
        raise InputError(f"{int(word):,} {what} are over the limit of {most:,}.")
    return int(word)


def spelt(values: Iterable[float], between: str = " ", missing: str = "nan") -> str:
    """Numbers as text, with every digit that they need."""
    return between.join(map(repr, map(float, values))).replace("nan", missing)


def keyword(value: object, allowed: Sequence[str], field: str) -> str:
    """The one of `allowed` that a field holds, in any letter case."""
    if isinstance(value, str) and value in allowed:
        return value
    spellings = {choice.lower(): choice for choice in allowed}
    if (found := spellings.get(str(value).strip().lower())) is None:
        raise InputError(f"{field} is {str(value)[:40]!r}. Expected one of {', '.join(allowed)}.")
    return found


def word(name: str) -> str:
    """A name for a format in which blanks part the values."""
    return "_".join(name.split())


class Lines:
    """A cursor over the lines of a text that are neither blank nor comments. Its errors name the line."""

    def __init__(self, text: str, comments: tuple[str, ...] = ("#",), start: int = 1) -> None:
        stripped = ((at, line.strip()) for at, line in enumerate(text.split("\n"), start))
        self._left = [(at, line) for at, line in stripped if line and not line.startswith(comments)][::-1]
        self.at = start

    def __len__(self) -> int:
        return len(self._left)

    def peek(self) -> str:
        """The next line, or "" at the end."""
        return self._left[-1][1] if self._left else ""

    def take(self, what: str = "more") -> str:
        if not self._left:
            raise InputError(f"ends after line {self.at}, where {what} should follow. It may be cut short.")
        self.at, line = self._left.pop()
        return line

    def row(self, line: str, widths: Sequence[int]) -> list[float]:
        """The numbers in the line last taken, or in a part of it; there must be one of `widths`."""
        try:
            values = numbers(line)
        except InputError as error:
            raise InputError(f"line {self.at}: {error}") from error
        if len(values) not in widths:
            raise InputError(f"line {self.at}: expected {' or '.join(map(str, widths))} numbers, found {len(values)}.")
        return values

    def points(self, total: int, widths: Sequence[int] = (2,)) -> NDArray[np.float64]:
        """(total, D) from that many lines, all of one of `widths`."""
        block = self._left[: -total - 1 : -1] if total else []
        with suppress(ValueError):  # The usual, tidy block takes one call.
            points = np.array([line.split() for _, line in block], dtype=np.float64)
            if points.shape in [(total, width) for width in widths] and not np.isinf(points).any():
                self.at, self._left[-total:] = block[-1][0], []
                return points
        rows = []
        for position in range(total):
            rows.append(self.row(self.take(f"point {position + 1} of {total}"), widths))
            widths = [len(rows[0])]
        return np.array(rows, dtype=np.float64).reshape(total, widths[0])

    def end(self) -> None:
        """Refuse lines beyond those that the header announced."""
        if self._left:
            raise InputError(f"line {self._left[-1][0]}: has more lines than its header announces.")
