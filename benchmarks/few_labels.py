"""The default on photos with few sources, through the command: its error, its radii and its CPU time.

    python benchmarks/few_labels.py [CHECK ...] --out runs/few [--against OTHER_FACEKIT_COMMAND]

Every run starts with an empty cache of features. Faces are scored on every third target. `planted` audits the wings and
the fish of `cases/both_ways` with four slipped points and two exchanged pairs in each. With --against, another release
of facekit does each transfer too, with the whole photo as box where there is none.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from facekit.io.formats import read_labels
from facekit.io.label_formats.coco import write_coco
from facekit.io.run_folder import read_result
from facekit.metrics.curves import average_precision
from facekit.metrics.errors import face_size

DATA = Path(os.environ.get("FACEKIT_DATA", "../shared/data")).resolve()
OURS = [sys.executable, "-m", "facekit"]
FACES = {"faces20": 20, "faces5": 5}
OBJECTS = {"wings5": "wings", "wings1": "wings", "mice20": "mice"}
PLANTED = {"wings": DATA / "objects2d/wings/wings.tps", "fish": DATA.parent / "cases/both_ways/fish.json"}
SLIP = 0.08  # of an object's size


def cpu_seconds(command, *arguments):
    with tempfile.TemporaryDirectory() as cache:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        words = [*command, *map(str, arguments), "--overwrite", "--progress=false", "--trainer.precision=32-true"]
        # Another release must not import this checkout.
        environment = {key: value for key, value in os.environ.items() if command == OURS or key != "PYTHONPATH"}
        subprocess.run(words, check=True, stdout=subprocess.DEVNULL, env=environment | {"FACEKIT_FEATURE_CACHE": cache})
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def score(folder, truth):
    """Of the first object on each photo, or of the one with the truth's id."""
    found = read_labels(folder).in_scheme(truth.scheme)
    on_photo = [[row for row, it in enumerate(found.items) if it.media.name == own.media.name] for own in truth.items]
    pairs = [
        (next((row for row in rows if found.items[row].id == item.id), rows[0]), number)
        for number, (item, rows) in enumerate(zip(truth.items, on_photo, strict=True))
        if rows
    ]
    ours, theirs = map(list, zip(*pairs, strict=True))
    distances = np.linalg.norm(found.points[ours] - truth.points[theirs], axis=-1)
    error = np.mean(100 * np.nanmean(distances, 1) / face_size(truth.points[theirs]))
    inside = (distances <= found.radius90[ours])[np.isfinite(distances)].mean()
    return f"error {error:.2f}, inside {inside:.0%}, {len(found)} objects on {len(ours)} of {len(truth)} photos"


def transfer(name, command, out):
    if name in FACES:
        write_coco(
            read_labels(DATA / "faces2d/lfpw68.json").select(np.arange(FACES[name])), source := out / "from.json"
        )
        targets = {}
        for target in ("lfpw_test", "afw"):
            truth = read_labels(DATA / f"faces2d/{target}.truth.json")
            targets[out / f"{target}.json"] = truth = truth.select(np.arange(0, len(truth), 3))
            write_coco(truth.keep(~truth.placed), out / f"{target}.json")
    else:
        source, truth = DATA / f"objects2d/{name}.json", read_labels(DATA / f"objects2d/{OBJECTS[name]}.truth.json")
        (photos := out / "photos").mkdir(exist_ok=True)
        for item in truth.items:
            shutil.copy(item.media, photos)
        targets = {photos: truth}
    teacher = ["--source", source, *(["--boxes=photo"] if command != OURS else [])]
    for target, truth in targets.items():
        seconds = cpu_seconds(command, "transfer", target, "--out", run := out / f"run-{target.stem}", *teacher)
        timings = json.loads((run / "summary.json").read_text())["timings"]
        print(f"{out.name} on {target.stem}: {score(run, truth)}; {seconds:.0f} CPU-s, wall {timings}", flush=True)
        teacher = ["--model", run / "model.ckpt"]


def planted(out):
    for name, path in PLANTED.items():
        truth, random = read_labels(path), np.random.default_rng(0)
        points, rows = truth.points.copy(), random.permutation(len(truth))[:6]
        for number, (row, column) in enumerate(zip(rows, random.integers(len(truth.scheme), size=6), strict=True)):
            if number < 4:
                angle = random.uniform(0, 2 * np.pi)
                points[row, column] += SLIP * face_size(truth.points)[row] * np.array([np.cos(angle), np.sin(angle)])
            else:
                other = np.linalg.norm(points[row] - points[row, column], axis=1).argsort()[1]
                points[row, [column, other]] = points[row, [other, column]]
        write_coco(replace(truth, points=points), out / f"{name}.json")
        seconds = cpu_seconds(OURS, "audit", out / f"{name}.json", "--out", out / name)
        ranking, wrong = read_result(out / name).ranking, (points != truth.points).any(-1)
        precision, false = average_precision(ranking.score.ravel(), wrong.ravel()), (ranking.wrong & ~wrong).sum()
        print(f"planted {name}: AP {precision:.2f}, {false} other points called wrong; {seconds:.0f} CPU-s", flush=True)


def main():
    checks = [*FACES, *OBJECTS, "planted"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="*", choices=checks, help="by default all")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--against", help="the command of another release")
    arguments = parser.parse_args()
    for name in arguments.checks or checks:
        commands = {name: OURS} | ({f"{name}-other": [arguments.against]} if arguments.against else {})
        for title, command in commands.items():
            (out := arguments.out.resolve() / title).mkdir(parents=True, exist_ok=True)
            if name != "planted":
                transfer(name, command, out)
            elif command == OURS:
                planted(out)


if __name__ == "__main__":
    main()
