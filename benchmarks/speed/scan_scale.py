"""Time and memory at the size of FRGC, and for one scan of two million vertices."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation
from trimesh import Trimesh

from benchmarks.speed.bench import Bench, Row, facekit
from benchmarks.speed.scan_jobs import SOURCE_SEED, TARGET_SEED, error
from facekit.io.formats import read_labels
from facekit.io.label_formats.table import write_table
from facekit.io.media.meshes import read_mesh

STRAIN = 0.03


def write_set(folder: Path, original: Path, items: list, points: dict[str, list]) -> None:
    labels = read_labels(original / "labels.csv")
    for name, shapes in points.items():
        write_table(labels.build(labels.scheme, items, np.array(shapes)), folder / f"{name}.csv")


def many_scans(bench: Bench, count: int) -> Path:
    """Simulated faces, each strained and turned in many ways, so that no two files or shapes are the same."""
    folder, original = bench.inputs / f"strained-{count}", bench.simulated_faces(SOURCE_SEED)
    if not (folder / "truth.csv").exists():
        (folder / "scans").mkdir(parents=True, exist_ok=True)
        sets = {name: read_labels(original / f"{name}.csv") for name in ("labels", "truth")}
        meshes, rng = [read_mesh(item.media) for item in sets["labels"].items], np.random.default_rng(count)
        items, points = [], {name: [] for name in sets}
        for number in range(count):
            row, path = number % len(meshes), folder / "scans" / f"{number:05d}.ply"
            warp = (np.eye(3) + rng.normal(0, STRAIN, (3, 3))) @ Rotation.random(random_state=rng).as_matrix()
            Trimesh(meshes[row].vertices @ warp, meshes[row].faces, process=False).export(path)
            items.append(replace(sets["labels"].items[row], id=path.stem, media=path, subject=str(number // 10)))
            for name, labels in sets.items():
                points[name].append(labels.points[row] @ warp)
        write_set(folder, original, items, points)
    return folder


def dense_scan(bench: Bench, vertices: int) -> tuple[Path, int]:
    """One face whose triangles are split until it has that many vertices."""
    folder, original = bench.scratch / "dense", bench.simulated_faces(TARGET_SEED)
    sets = {name: read_labels(original / f"{name}.csv") for name in ("labels", "truth")}
    first = read_mesh(sets["labels"].items[0].media)
    mesh, path = Trimesh(first.vertices, first.faces, process=False), folder / "scans" / "dense.ply"
    while (missing := vertices - len(mesh.vertices)) > 0:
        mesh = mesh.subdivide(np.arange(min(len(mesh.faces), missing * 2 // 3 + 1)))  # each adds 1.5 or more
    path.parent.mkdir(parents=True)
    mesh.export(path)
    item = replace(sets["labels"].items[0], id=path.stem, media=path)
    write_set(folder, original, [item], {name: [labels.points[0]] for name, labels in sets.items()})
    return folder, len(mesh.vertices)


def rows(bench: Bench) -> Iterator[Row]:
    """`audit` is the same computation as `correct`, and leaves the labels where they are."""
    counts, seconds = (bench.size(500, 4), bench.size(5000, 40)), []
    for count in counts:
        folder, out = many_scans(bench, count), bench.scratch / str(count)
        ours = facekit("correct", folder / "labels.csv", "--out", out)
        seconds.append(ours.seconds)
        growth = f"; {seconds[1] / seconds[0]:.1f} times the time of {counts[0]}" if len(seconds) > 1 else ""
        yield Row(f"`correct`, {count:,} scans", ours, note=f"{error(out / 'labels.csv', folder)} mm{growth}")
    folder, vertices = dense_scan(bench, bench.size(2_000_000))
    for job, data in (("correct", folder / "labels.csv"), ("transfer", folder / "scans")):
        out = bench.scratch / f"dense-{job}"
        ours = facekit(job, data, "--model", bench.scratch / str(counts[0]) / "model.ckpt", "--out", out)
        note = f"{error(out / 'labels.csv', folder)} mm"
        yield Row(f"`{job} --model`, one scan of {vertices:,} vertices", ours, note=note)
