"""menpo's landmark files, versions 2 and 3. Points on photos are (y, x)."""

import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from facekit.errors import InputError
from facekit.io.export.carried import nulled
from facekit.io.label_formats.format import Format, Markup, Reading, Writing
from facekit.io.reading.text import read_json
from facekit.labels import LabelSet


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    record = read_json(path)
    if (version := float(record["version"])) not in (2, 3):
        raise InputError(f"is of version {record['version']}. Save it again with a current menpo.")
    groups = record["groups"] if version == 3 else {"LJSON": record}
    groups = dict(sorted(groups.items(), key=lambda pair: -len(pair[1]["landmarks"]["points"])))
    parts = {name: np.array(group["landmarks"]["points"], dtype=np.float64) for name, group in groups.items()}
    points, first = np.concatenate(list(parts.values())), next(iter(parts))
    if points.ndim != 2 or points.shape[1] not in (2, 3):
        raise InputError("each of its points needs two or three numbers.")
    names = [f"{at}" if name == first else f"{name}_{at}" for name, part in parts.items() for at in range(len(part))]
    yield Markup(
        path.stem, points[:, ::-1] if points.shape[1] == 2 else points, tuple(names) if len(parts) > 1 else None
    )


def _write(labels: LabelSet, writing: Writing) -> None:
    index = labels.scheme.index
    lines = [(*curve.points, *curve.points[: curve.closed]) for curve in labels.scheme.curves]
    edges = [[index[a], index[b]] for line in lines for a, b in pairwise(line) if a in index and b in index]
    for name, points in zip(writing.names, labels.points, strict=True):
        landmarks = {"connectivity": edges, "points": nulled(points[:, ::-1] if labels.dimension == 2 else points)}
        group = {"labels": [{"label": "all", "mask": list(range(len(index)))}], "landmarks": landmarks}
        writing.text(f"{name}.ljson", [json.dumps({"groups": {"LJSON": group}, "version": 3})])


FORMAT = Format("ljson", (".ljson",), "", _read, _write, dimensions=(2, 3), unit="item")
