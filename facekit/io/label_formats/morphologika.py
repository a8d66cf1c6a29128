"""Morphologika's text files, made of sections such as [names] and [rawpoints]."""

import re
from collections.abc import Iterator
from pathlib import Path

from facekit.errors import InputError
from facekit.io.label_formats.format import Format, Markup, Reading, Writing, attributes
from facekit.io.label_formats.geomorph import write_indices
from facekit.io.label_formats.morphometrics import write_names
from facekit.io.reading.text import Lines, count, read_text, spelt, word
from facekit.labels import LabelSet

# geomorph looks for a section's word anywhere in the file, so no name or value may hold one.
_SECTION = re.compile(r"(?i)individuals|landmarks|dimensions|names|rawpoints|label|groups|polygon|wireframe")


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    head, *parts = re.split(r"(?m)^[ \t]*\[([A-Za-z ]+)\]", read_text(path, reading))
    sections, line = {}, head.count("\n") + 1
    for title, text in zip(parts[::2], parts[1::2], strict=True):
        sections[title.lower()] = Lines(text, ("'", "#"), line)
        line += text.count("\n")

    def listed(title: str) -> list[str]:
        return [sections[title].take() for _ in range(len(sections.get(title, ())))]

    total = count(sections["individuals"].take(), "individuals", 10**6)
    landmarks = count(sections["landmarks"].take(), "landmarks")
    if (dimension := count(sections["dimensions"].take(), "dimensions")) not in (2, 3):
        raise InputError("[dimensions] must be 2 or 3.")
    names = listed("names") or [str(row + 1) for row in range(total)]
    titles, values = " ".join(listed("labels")).split(), [row.split() for row in listed("labelvalues")]
    if len(names) != total or len(values) not in (0, total):
        raise InputError(f"[names] and [labelvalues] need one line for each of the {total} individuals.")
    runs = " ".join(listed("groups")).split()  # Each group's name, and how many individuals in a row it has.
    sizes = [count(size, "individuals in a group", total) for size in runs[1::2]]
    groups = [group for group, size in zip(runs[::2], sizes, strict=False) for _ in range(size)]
    for row, name in enumerate(names):
        extra = {"group": groups[row]} if len(groups) == total else {}
        extra |= dict(zip(titles, values[row], strict=False)) if values else {}
        yield Markup(name, sections["rawpoints"].points(landmarks, (dimension,)), extra=extra)
    sections["rawpoints"].end()


def _write(labels: LabelSet, writing: Writing) -> None:
    names = [re.sub(r"^['#\[]|\"", "_", name) for name in writing.names]
    names = [_SECTION.sub(lambda found: f"{found[0][0]}_{found[0][1:]}", name) for name in names]
    lines = ["[individuals]", str(len(labels)), "[landmarks]", str(len(labels.scheme))]
    lines += ["[dimensions]", str(labels.dimension), "[names]", *names]
    extras = [attributes(item) for item in labels.items]
    cells = {key: [f"{key}{extra.get(key, ' ')}" for extra in extras] for key in extras[0]}
    if titles := [k for k in cells if all(re.fullmatch(r"\w[\w.-]*", c) and not _SECTION.search(c) for c in cells[k])]:
        lines += ["[labels]", " ".join(titles), "[labelvalues]"]
        lines += [" ".join(word(str(extra[key])) or "NA" for key in titles) for extra in extras]
    lines.append("[rawpoints]")
    for name, points in zip(names, labels.points.tolist(), strict=True):
        lines += [f"'{name}", *(spelt(point, "\t", "NA") for point in points)]
    writing.text(f"{writing.stem}.txt", lines)
    write_names(labels, writing)


FORMAT = Format(
    "morphologika",
    (".txt",),
    r"(?im)^[ \t]*\[(individuals|landmarks)\]",
    _read,
    _write,
    dimensions=(2, 3),
    first=1,
    shapes_only=True,
    finish=write_indices,
)
