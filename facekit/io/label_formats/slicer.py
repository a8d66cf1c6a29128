"""3D Slicer's markups: .mrk.json, and the older .fcsv."""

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
from facekit.io.label_formats.format import Format, Markup, Reading, Writing
from facekit.io.label_formats.morphometrics import open_or_closed, write_sliders
from facekit.io.reading.frames import RAS_TO_LPS, in_file_space
from facekit.io.reading.text import keyword, number, read_json, read_text, spelt
from facekit.labels import Curve, LabelSet, Visibility

SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
_SPACES = {"RAS": "RAS", "0": "RAS", "LPS": "LPS", "1": "LPS"}
_STATES = ("undefined", "preview", "defined", "missing")  # In the order of their codes in a .fcsv.
_STATE_OF = {Visibility.UNLABELLED: "undefined", Visibility.ABSENT: "missing"}


class _Point(NamedTuple):
    label: str
    position: Sequence[float]
    state: str
    description: str


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    if path.suffix.lower() == ".fcsv":
        space, points = _read_fcsv(read_text(path, reading))
        yield replace(_markup(path.stem, points, [], reading), space=space)
        return
    lists = [one for one in read_json(path)["markups"] if one.get("controlPoints")]
    wanted = [one for one in lists if one.get("type", "Fiducial") in ("Fiducial", "Curve", "ClosedCurve")]
    reading.ignored += {"lines, angles, planes and regions": len(lists) - len(wanted)}
    frames = [(_space(one.get("coordinateSystem", "LPS")), _in_micrometres(one)) for one in wanted]
    space, small = frames[0] if frames else ("LPS", False)
    points, curves = [], []
    for one, frame in zip(wanted, frames, strict=True):
        factor = (1 if frame[0] == space else RAS_TO_LPS) * 1000.0 ** (small - frame[1])
        own = [_control_point(point, factor) for point in one["controlPoints"]]
        if one.get("type", "Fiducial") == "Fiducial":
            points += own
        else:
            curves.append((own, one["type"] == "ClosedCurve"))
    stem = re.sub(r"(?i)\.mrk$", "", path.stem)
    yield replace(_markup(stem, points, curves, reading), space=space, micrometres=small)


def _control_point(point: dict[str, Any], factor: Any) -> _Point:
    state = keyword(point.get("positionStatus", "defined"), _STATES, "a positionStatus")
    position = np.array(point["position"] if state == "defined" else [np.nan] * 3, dtype=np.float64)
    if position.shape != (3,):
        raise InputError(f"the position of {point.get('label', 'a point')} needs three numbers.")
    return _Point(str(point.get("label") or "").strip(), position * factor, state, point.get("description") or "")


def _space(name: object) -> str:
    if (space := _SPACES.get(str(name).strip().upper())) is None:
        raise InputError(f"its coordinate system is {name}. Save it in LPS or RAS.")
    return space


def _in_micrometres(markups: dict[str, Any]) -> bool:
    units = markups.get("coordinateUnits", "mm")
    if (units := units[0] if isinstance(units, list) else units) not in ("mm", "um"):
        raise InputError(f"its units are {units}. Save it in mm or um.")
    return units == "um"


def _read_fcsv(text: str) -> tuple[str, list[_Point]]:
    """Files older than the CoordinateSystem line are in RAS."""
    header = {key.lower(): value for key, value in re.findall(r'(?m)^"?#\s*(\w+)\s*=\s*(.*?)[",\s]*$', text)}
    columns = [name.strip('" ') for name in header.get("columns", _COLUMNS).lower().split(",")]
    points = []
    for line, row in enumerate(text.split("\n"), 1):
        if not row.strip(", \t") or row.lstrip('" ').startswith("#"):
            continue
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
    return _space(header.get("coordinatesystem", "RAS")), points


def _are_names(points: Sequence[_Point]) -> bool:
    """False for labels that are blank, repeated, or Slicer's own count, such as F-1, F-2."""
    labels = [point.label for point in points]
    counts = {match[1] for label in labels if (match := re.fullmatch(r".*-(\d+)", label))}
    return all(labels) and len(set(labels)) == len(labels) and len(counts) < len(labels)


def _markup(stem: str, points: list[_Point], curves: list[tuple[list[_Point], bool]], reading: Reading) -> Markup:
    everything = [*points, *(point for own, _ in curves for point in own)]
    named = bool(reading.carried) or _are_names(points)
    names = [point.label if named else str(at) for at, point in enumerate(points, 1)]
    lines = []
    for position, (own, closed) in enumerate(curves, 1):
        # A curve's length is in its points' names, so that curves which were sampled differently never mix.
        on = [f"curve{position}_{at}of{len(own)}" for at in range(1, len(own) + 1)]
        on = [point.label for point in own] if reading.carried or _are_names(own) else on
        names += on
        lines.append(open_or_closed(tuple(on), closed))
    return Markup(
        stem,
        np.reshape([point.position for point in everything], (-1, 3)),
        tuple(names) if named or curves else None,
        np.array([Visibility.ABSENT if point.state == "missing" else Visibility.VISIBLE for point in everything]),
        curves=tuple(lines),
        point_extra={"description": [point.description for point in everything]},
    )


def _points(labels: LabelSet, row: int) -> tuple[str, dict[str, _Point]]:
    space, positions = in_file_space(labels.items[row], labels.points[row])
    notes = labels.point_extra["description"][row] if "description" in labels.point_extra else [""] * len(positions)
    fields = zip(labels.scheme.names, np.nan_to_num(positions).tolist(), labels.visibility[row], notes, strict=True)
    return space, {n: _Point(n, at, _STATE_OF.get(flag, "defined"), str(note or "")) for n, at, flag, note in fields}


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
    (".json", ".fcsv"),
    r'"(markups|controlPoints)"\s*:',
    _read,
    _write_json,
    dimensions=(3,),
    unit="item",
    holds=("names", "absent"),
    first=1,
    flagged=True,
    finish=write_sliders,
)
FCSV = replace(FORMAT, name="fcsv", suffixes=(".fcsv",), recognise="", write=_write_fcsv)
