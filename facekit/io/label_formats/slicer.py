"""3D Slicer's markups: .mrk.json, the older .fcsv, and scenes of those."""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from facekit.errors import InputError
from facekit.io.export.spreadsheet import guard, unguard
from facekit.io.label_formats import slicer_scene
from facekit.io.label_formats.format import Format, Markup, PointLists, Reading, Writing
from facekit.io.label_formats.geomorph import write_indices
from facekit.io.reading.frames import in_file_space, in_space
from facekit.io.reading.text import keyword, number, read_json, read_text, spelt
from facekit.labels import Curve, LabelSet, Visibility

SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
_SLICER3_COLUMNS = "label,x,y,z,sel,vis"
_SPACES = {"RAS": "RAS", "0": "RAS", "LPS": "LPS", "1": "LPS"}
_STATES = ("undefined", "preview", "defined", "missing")  # In the order of their codes in a .fcsv.
_STATE_OF = {Visibility.UNLABELLED: "undefined", Visibility.ABSENT: "missing"}


class _Point(NamedTuple):
    label: str
    position: Sequence[float]
    state: str
    description: str


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    if path.suffix.lower() in slicer_scene.SUFFIXES:
        yield from slicer_scene.read_scene(path, reading, _read_markups)
    else:
        yield _read_markups(path, reading)


def _read_markups(path: Path, reading: Reading) -> Markup:
    """One file's point lists, and then its curves."""
    stem = re.sub(r"(?i)\.mrk$", "", path.stem)
    if path.suffix.lower() == ".fcsv":
        space, points = _read_fcsv(read_text(path, reading))
        return replace(_markup(stem, [("Fiducial", points)], reading), space=space)
    stated = [one for one in read_json(path)["markups"] if one.get("controlPoints")]
    wanted = [one for one in stated if one.get("type", "Fiducial") in ("Fiducial", "Curve", "ClosedCurve")]
    reading.ignored += {"lines, angles, planes and regions": len(stated) - len(wanted)}
    spaces = [_space(one.get("coordinateSystem") or "LPS") for one in wanted] or ["LPS"]
    lists = [
        (one.get("type", "Fiducial"), [_control_point(point, space, spaces[0]) for point in one["controlPoints"]])
        for one, space in zip(wanted, spaces, strict=False)
    ]
    lists.sort(key=lambda one: one[0] != "Fiducial")
    units = (wanted[0].get("coordinateUnits") if wanted else None) or "mm"
    units = units[0] if isinstance(units, list) else units  # The list is a code, its scheme and its meaning.
    return replace(_markup(stem, lists, reading), space=spaces[0], units=str(units))


def _control_point(point: dict[str, Any], space: str, wanted: str) -> _Point:
    state = keyword(point.get("positionStatus", "defined"), _STATES, "a positionStatus")
    position = np.array(point["position"] if state == "defined" else [np.nan] * 3, dtype=np.float64)
    if position.shape != (3,):
        raise InputError(f"the position of {point.get('label', 'a point')} needs three numbers.")
    label = "" if point.get("label") is None else str(point["label"]).strip()
    return _Point(label, in_space(position, space, wanted).tolist(), state, point.get("description") or "")


def _space(name: object) -> str:
    if (space := _SPACES.get(str(name).strip().upper())) is None:
        raise InputError(f"its coordinate system is {name}. Save it in LPS or RAS.")
    return space


def _read_fcsv(text: str) -> tuple[str, list[_Point]]:
    """Without a CoordinateSystem line, Slicer takes a file for LPS if it has a version line, and else for RAS."""
    header = {key.lower(): value for key, value in re.findall(r'(?m)^"?#\s*(\w+)\s*=\s*(.*?)[",\s]*$', text)}
    versioned = re.search(r"(?i)fiducial\sfile\sversion", text)
    rows = [(line, row) for line, row in enumerate(text.split("\n"), 1) if row.strip(", \t")]
    rows = [(line, row) for line, row in rows if not row.lstrip('" ').startswith("#")]
    usual = _COLUMNS if versioned or not rows or rows[0][1].count(",") > 5 else _SLICER3_COLUMNS
    columns = [name.strip('" ') for name in header.get("columns", usual).lower().split(",")]
    points = []
    for line, row in rows:
        cells = next(csv.reader([row]))
        try:
            if len(cells) <= max(map(columns.index, ("x", "y", "z", "label"))):
                raise InputError(f"has only {len(cells)} of {len(columns)} cells. It may be cut short.")
            field = dict(zip([*columns, "state"], map(str.strip, cells), strict=False))
            state = _STATES[int(field["state"])] if field.get("state") in ("0", "1", "2", "3") else "defined"
            position = [number(field[axis]) if state == "defined" else np.nan for axis in "xyz"]
        except InputError as error:
            raise InputError(f"line {line}: {error}") from error
        points.append(_Point(unguard(field["label"]), position, state, unguard(field.get("desc", ""))))
    return _space(header.get("coordinatesystem", "LPS" if versioned else "RAS")), points


def _markup(stem: str, lists: list[tuple[str, list[_Point]]], reading: Reading) -> Markup:
    points = [point for _, own in lists for point in own]
    return Markup(
        stem,
        np.reshape([point.position for point in points], (-1, 3)),
        tuple(point.label for point in points),
        np.array([Visibility.ABSENT if point.state == "missing" else Visibility.VISIBLE for point in points], np.int8),
        point_extra={"description": [point.description for point in points]},
        lists=None if reading.carried else PointLists(stem, tuple((kind, len(own)) for kind, own in lists if own)),
    )


def _points(labels: LabelSet, row: int) -> tuple[str, dict[str, _Point]]:
    space, positions = in_file_space(labels.items[row], labels.points[row])
    notes = labels.point_extra["description"][row] if "description" in labels.point_extra else [""] * len(positions)
    fields = zip(labels.scheme.names, np.nan_to_num(positions).tolist(), labels.visibility[row], notes, strict=True)
    semis = labels.scheme.semilandmarks  # SlicerMorph tells them from fixed landmarks by these two descriptions.
    usual = {name: "Semi" if name in semis else "Fixed" for name in labels.scheme.names} if semis else {}
    return space, {
        name: _Point(name, position, _STATE_OF.get(flag, "defined"), str(note or usual.get(name, "")))
        for name, position, flag, note in fields
    }


def _write_json(labels: LabelSet, writing: Writing) -> None:
    loose = list(labels.scheme.names)
    curves: list[Curve] = []
    for curve in reversed(labels.scheme.curves):
        # Only curves at the end of the scheme become curves in Slicer, so that the order of the points stays.
        if curve.points and tuple(loose[-len(curve.points) :]) == curve.points:
            curves.insert(0, curve)
            del loose[-len(curve.points) :]
    lists = [("Fiducial", loose)] * bool(loose) + [("ClosedCurve" if c.closed else "Curve", c.points) for c in curves]
    for row, stem in enumerate(writing.names):
        space, points = _points(labels, row)
        frame = {"coordinateSystem": space, "coordinateUnits": labels.items[row].extra.get("_units", "mm")}
        records = {
            name: {"id": str(at), "label": name, "description": p.description, "position": p.position}
            | {"positionStatus": p.state}
            for at, (name, p) in enumerate(points.items(), 1)
        }
        markups = [{"type": kind, **frame, "controlPoints": [records[name] for name in on]} for kind, on in lists]
        writing.text(f"{stem}.mrk.json", [json.dumps({"@schema": SCHEMA, "markups": markups}, indent=1)])


def _write_fcsv(labels: LabelSet, writing: Writing) -> None:
    for row, stem in enumerate(writing.names):
        space, points = _points(labels, row)
        with (writing.folder / f"{stem}.fcsv").open("w", encoding="utf-8", newline="") as file:
            file.write(f"# Markups fiducial file version = 5.6\n# CoordinateSystem = {space}\n# columns = {_COLUMNS}\n")
            for at, point in enumerate(points.values(), 1):
                texts = (guard(" ".join(text.split("\n"))) for text in (point.label, point.description))
                cells = [
                    at,
                    *spelt(point.position).split(),
                    0,
                    0,
                    0,
                    1,
                    1,
                    1,
                    0,
                    *texts,
                    "",
                    _STATES.index(point.state),
                    0,
                ]
                csv.writer(file, lineterminator="\n").writerow(cells)


FORMAT = Format(
    "slicer",
    (".json", ".fcsv", *slicer_scene.SUFFIXES),
    r'"(markups|controlPoints)"\s*:',
    _read,
    _write_json,
    dimensions=(3,),
    unit="item",
    holds=("names", "absent"),
    first=1,
    flagged=True,
    finish=write_indices,
)
FCSV = replace(FORMAT, name="fcsv", suffixes=(".fcsv",), recognise="", write=_write_fcsv)
