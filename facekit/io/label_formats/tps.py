"""The TPS files of tpsDig and geomorph. On photos, y points up."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from facekit.errors import InputError
from facekit.io.label_formats.format import Format, Markup, Reading, Writing, few, stem_of
from facekit.io.label_formats.geomorph import write_analysis
from facekit.io.label_formats.morphometrics import names_beside, open_or_closed, write_names
from facekit.io.media.meshes import LARGEST
from facekit.io.reading.text import Lines, count, number, read_text, spelt
from facekit.io.reading.tps_frame import scale_of
from facekit.labels import LabelSet

_START = re.compile(r"(?im)^(?=[ \t]*LM3?[ \t]*=)")
_FIELD = re.compile(r"([A-Za-z]\w*)\s*=\s*(.*)")


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    head, *records = _START.split(read_text(path, reading))
    if not records:
        raise InputError("has no line that starts with LM= or LM3=, so it is not a TPS file.")
    names, line, layouts = names_beside(path, reading), head.count("\n") + 1, set()
    for position, text in enumerate(records, 1):
        title = re.search(r"(?im)^[ \t]*ID[ \t]*=[ \t]*(\S.*)", text)
        with reading.at(path, f"record {position}" + (f" (ID={title[1].strip()})" if title else "")):
            fallback = path.stem if len(records) == 1 else str(position)
            markup = _record(Lines(text, ("#", "'", '"'), line), fallback, reading)
            layouts |= {markup.curves} if len(markup.points) else set()
            if len(layouts) > 1:
                layouts.remove(markup.curves)
                raise InputError("its curves do not have as many points as those before it. Resample them alike.")
            if names and len(markup.points) and not reading.carried:
                if len(names) != len(markup.points):
                    raise InputError(f"has {len(markup.points)} points, and its file of names has {len(names)}.")
                markup.names = names
                markup.curves = tuple(open_or_closed(tuple(names[int(n) - 1] for n in c.points)) for c in markup.curves)
            yield markup
        line += text.count("\n")


def _record(lines: Lines, fallback: str, reading: Reading) -> Markup:
    key, _, rest = lines.take().partition("=")
    total, *title = rest.split(maxsplit=1) or [""]
    widths = (3,) if key.strip().endswith("3") else (2, 3)
    blocks = [lines.points(count(total, "points"), widths)]
    fields: dict[str, object] = {}
    curves, outline = [], False
    while lines:
        if not (field := _FIELD.fullmatch(lines.take())):
            raise InputError(f"line {lines.at}: has more points than its count announces.")
        key, value = field[1].upper(), field[2]
        if key in ("CURVES", "OUTLINES"):
            outline = key == "OUTLINES"
        elif key == "POINTS" and outline:
            lines.points(count(value, "points", 10**7), widths)
            reading.ignored["outlines"] += 1
        elif key == "POINTS":
            start = sum(map(len, blocks)) + 1
            blocks.append(lines.points(count(value, "points"), widths))
            curves.append(open_or_closed(tuple(str(start + at) for at in range(len(blocks[-1])))))
        elif key == "SCALE" and not 0 < number(value) < LARGEST:
            raise InputError(f"line {lines.at}: SCALE= needs a positive number. Give one, or remove the line.")
        elif value:
            fields |= {"tps_scale": number(value)} if key == "SCALE" else {key.lower(): value}
    photo = str(fields.pop("image", "")) or None
    name = str(fields.pop("id", "")) or "".join(title) or (photo and stem_of(photo)) or fallback
    points = np.concatenate([block for block in blocks if len(block)] or blocks)
    return Markup(name, points, curves=tuple(curves), media=photo, extra=fields)


def _write(labels: LabelSet, writing: Writing) -> None:
    scales = [scale_of(item) for item in labels.items]
    if any(scales) and not all(scales):
        lacking = few(item.id for item, scale in zip(labels.items, scales, strict=True) if not scale)
        writing.warnings.append(f"There is no SCALE= for {lacking}, whose sizes may be in other units than the rest.")
    lines = []
    for row, (item, name) in enumerate(zip(labels.items, writing.names, strict=True)):
        lines += [f"LM{'3' * (labels.dimension == 3)}={len(labels.scheme)}"]
        lines += [spelt(point, missing="NA") for point in labels.points[row].tolist()]
        if labels.dimension == 2 and (item.media or "_media" in item.extra):
            lines.append(f"IMAGE={writing.link(item)}")
        lines.append(f"ID={name}")
        lines += [f"SCALE={scales[row]!r}"] if scales[row] else []
        notes = (key for key in ("comment", "variables") if key in item.extra)
        lines += [f"{key.upper()}={' '.join(str(item.extra[key]).split())}" for key in notes]
    writing.text(f"{writing.stem}.tps", lines)
    write_names(labels, writing)


FORMAT = Format(
    "tps",
    (".tps", ".txt"),
    r"(?im)^[ \t]*LM3?[ \t]*=",
    _read,
    _write,
    dimensions=(2, 3),
    coordinates="y_up",
    first=1,
    shapes_only=True,
    finish=write_analysis,
)
