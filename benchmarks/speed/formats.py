"""Every reader and writer, small and large, through the API and `convert`."""

import contextlib
import gzip
import io
import json
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import trimesh
from pycocotools.coco import COCO

from benchmarks.speed.bench import Bench, Row, Timing, facekit, timed
from benchmarks.speed.made_up import photo_set, range_image, scan_set
from facekit.io.export.write import export
from facekit.io.formats import read_labels
from facekit.io.label_formats.registry import FORMATS
from facekit.io.media.meshes import read_mesh
from facekit.labels import LabelSet, Scheme

SMALL, LARGE, LARGEST = 20, 2_000, 25_000
PARSES_ONLY = "The peer only parses; facekit also checks every value and finds the media."


def _pycocotools(folder: Path) -> COCO:
    with contextlib.redirect_stdout(io.StringIO()):
        return COCO(folder / "labels.json")


READERS: dict[str, tuple[str, Callable[[Path], object]]] = {
    "coco": ("pycocotools", _pycocotools),
    "csv": ("pandas", lambda folder: pd.read_csv(folder / "labels.csv")),
    "wide": ("pandas", lambda folder: pd.read_csv(folder / "labels.csv")),
    "pts": ("numpy.loadtxt", lambda folder: [np.loadtxt(f, comments=tuple("vn{}")) for f in folder.glob("*.pts")]),
    "yolo": ("numpy.loadtxt", lambda folder: [np.loadtxt(file) for file in folder.glob("labels/*/*.txt")]),
    "slicer": ("json", lambda folder: [json.loads(file.read_bytes()) for file in folder.glob("*.mrk.json")]),
}


def rows(bench: Bench) -> Iterator[Row]:
    photos, scans = photo_set(bench, bench.size(LARGEST, SMALL)), scan_set(bench.size(5_000, SMALL))
    for name, form in FORMATS.items():
        labels = (scans if 3 in form.dimensions else photos).select(np.arange(bench.size(LARGE, SMALL)))
        if name == "mtfl":
            labels = labels.in_scheme(Scheme(labels.scheme.names[:5]))
        yield _both_ways(name, labels, bench.scratch / name)
    for labels, source, goal in ((photos, "coco", "yolo"), (scans, "csv", "tps")):
        yield from _largest(labels, source, goal, bench.scratch / "largest")
    yield from _surfaces(bench)


def _both_ways(name: str, labels: LabelSet, folder: Path) -> Row:
    """The row times the large read; its note holds the other times."""
    small = labels.select(np.arange(SMALL))
    _write(name, small, folder / "warm")
    read_labels(folder / "warm")
    writes = [timed(partial(_write, name, one, folder / size)) for size, one in (("small", small), ("large", labels))]
    reads = [timed(partial(read_labels, folder / size)) for size in ("small", "large")]
    gap = np.abs(reads[1].result.points.sum() - labels.points.sum()) / labels.points.size
    assert len(reads[1].result) == len(labels) and gap < 0.01, f"{name} did not come back"
    goal = name if FORMATS[name].write else "csv"
    whole = facekit("convert", folder / "small", "--to", goal, "--out", folder / "again")
    peer, parse = READERS.get(name, ("", None))
    theirs = timed(partial(parse, folder / "large")) if parse else None
    shutil.rmtree(folder)
    note = f"{SMALL} items: `convert` {whole.seconds:.2f} s, read {_ms(reads[0])}"
    note = f"Write {writes[1].seconds:.2f} s. {note}, write {_ms(writes[0])}." if FORMATS[name].write else f"{note}."
    return Row(f"Read `{name}`, {_size(labels)}", reads[1], peer, theirs, note)


def _write(name: str, labels: LabelSet, folder: Path) -> None:
    """Export the labels, or write the two formats that facekit only reads."""
    if FORMATS[name].write:
        export(labels, folder, name)
        return
    folder.mkdir(parents=True)
    if name == "bnd":
        for item, points in zip(labels.items, labels.points, strict=True):
            np.savetxt(folder / f"{item.id}.bnd", np.column_stack([np.arange(len(points)), points]), "%g")
    else:
        fractions = (" ".join(map(str, shape.ravel())) for shape in labels.points / labels.items[0].size)
        lines = (f"{item.media} {values}{' 0' * 9}\n" for item, values in zip(labels.items, fractions, strict=True))
        (folder / "list.txt").write_text("".join(lines), "utf-8")


def _largest(labels: LabelSet, source: str, goal: str, folder: Path) -> Iterator[Row]:
    ours = timed(partial(export, labels, folder / source, source))
    peer, parse = READERS[source]
    theirs = timed(partial(parse, folder / source))
    if source == "csv":
        again = "pandas", timed(partial(theirs.result.to_csv, folder / "pandas.csv", index=False))
    else:
        again = "json", timed(lambda: (folder / "plain.json").write_text(json.dumps(theirs.result.dataset)))
    yield Row(f"Write `{source}`, {_size(labels)}", ours, *again, "The peer is handed finished records.")
    theirs = theirs._replace(result=None)
    yield Row(
        f"Read `{source}`, {_size(labels)}", timed(partial(read_labels, folder / source)), peer, theirs, PARSES_ONLY
    )
    whole = facekit("convert", folder / source, "--to", goal, "--out", folder / goal)
    yield Row(f"`convert` from `{source}` to `{goal}`, {_size(labels)}", whole)
    shutil.rmtree(folder)


def _surfaces(bench: Bench) -> Iterator[Row]:
    """trimesh welds too when it loads with its defaults."""
    small, large = range_image(22_000), range_image(bench.size(2_000_000, 22_000))
    for kind, mesh in [*((kind, small) for kind in ("ply", "stl", "obj", "off", "glb")), ("ply", large)]:
        mesh.export(path := bench.scratch / f"scan.{kind}")
        repeats = 5 if mesh is small else 1
        ours, theirs = (timed(partial(read, path), repeats) for read in (read_mesh, trimesh.load_mesh))
        assert len(ours.result.vertices) == len(theirs.result.vertices)
        yield Row(f"Read and weld `.{kind}`, {len(mesh.vertices):,} vertices", ours, "trimesh", theirs)
    with gzip.open(path := bench.scratch / "scan.abs.gz", "wt", 1) as file:
        file.write("480 rows\n640 columns\npixels (flag X Y Z):\n")
        np.savetxt(file, np.vstack([np.ones(480 * 640), range_image(310_000).vertices[: 480 * 640].T]), "%g")
    yield Row("Read and weld `.abs.gz`, 480 x 640 pixels", timed(partial(read_mesh, path)))


def _size(labels: LabelSet) -> str:
    return f"{len(labels):,} {'photos' if labels.dimension == 2 else 'markups'} x {len(labels.scheme)}"


def _ms(timing: Timing) -> str:
    return f"{1000 * timing.seconds:.0f} ms"
