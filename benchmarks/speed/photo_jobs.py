"""Whole jobs on photos: the race with dlib, then each job from the command line and from Python."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import facekit as api
from benchmarks.speed.bench import TOOLS, Bench, Row, command, facekit, peer_python, timed
from benchmarks.speed.photo_inputs import BRIEF, QUICK, error, first_faces, model, source_options, sources

RACERS = {"`--config configs/heatmap_quick.yaml`": QUICK, "`--method voting`": "--method=voting"}
JOBS = (("transfer", "heatmap"), ("transfer", "voting"), ("audit", "heatmap"), ("correct", "heatmap"))


def rows(bench: Bench) -> Iterator[Row]:
    yield from race(bench)
    models = {"heatmap": model(bench, "brief", 150, *BRIEF), "voting": bench.scratch / "race-1" / "model.ckpt"}
    notes = {"heatmap": "`--model`: the default network, trained briefly", "voting": "`--model`"}
    api.transfer(first_faces(bench, "afw.known0", 1), bench.scratch / "warm", model=models["heatmap"], progress=False)
    for (job, method), count in product(JOBS, (10, bench.size(300, 20))):
        data = first_faces(bench, "lfpw_all.known6" if job == "transfer" else "lfpw_all.faulty", count)
        work, out = f"`{job}`, {method}, {count} photos", bench.scratch / f"{job}-{method}-{count}"
        ours = facekit(job, data, "--model", models[method], "--out", out / "command")
        yield Row(f"{work}, command", ours, note=notes[method])
        ours = timed(partial(getattr(api, job), data, out / "python", model=models[method], progress=False))
        counts = ours.result.summary["counts"]
        found = f"; {counts['suspects']} suspects, {counts['unchecked']} points unchecked" if job != "transfer" else ""
        yield Row(f"{work}, Python", ours, note=f"The same, after the imports{found}")


def race(bench: Bench) -> Iterator[Row]:
    """Train on Helen and LFPW, then label AFW: the whole command against the whole script."""
    count, paths = bench.size(337, 20), sources(bench)
    target, truth = first_faces(bench, "afw.known0", count), first_faces(bench, "afw.truth", count)
    theirs, against = None, ""
    if python := peer_python("dlib"):
        found = bench.inputs / "dlib.json"  # it keeps the target's paths, which start from this folder
        theirs = command(python, TOOLS / "dlib_baseline.py", target, found, *paths)
        against = f" against {error(found, truth)}"
    for number, (name, option) in enumerate(RACERS.items()):
        out = bench.scratch / f"race-{number}"
        ours = facekit("transfer", target, *source_options(paths), "--out", out, option)
        note = f"Error {error(out, truth)}{against}"
        yield Row(f"Train, then label {count} AFW faces: {name}", ours, "dlib" if theirs else "", theirs, note)
