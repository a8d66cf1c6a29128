"""Whole jobs on scans: the defaults against multi-template registration, and every method on small inputs."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import facekit as api
from benchmarks.speed.bench import DATA, TOOLS, Bench, Row, command, facekit, timed
from facekit.io.formats import read_labels
from facekit.io.label_formats.table import write_table
from facekit.metrics.errors import point_errors

SOURCE_SEED, TARGET_SEED, SMALL = 11, 12, 10
BASELINE = sys.executable, TOOLS / "registration_baseline.py"
METHODS = ("audit", None), ("correct", "lscu"), ("transfer", None), ("transfer", "template"), ("transfer", "svr")


def error(table: Path, folder: Path, rows: int | None = None) -> str:
    found, truth = read_labels(table), read_labels(folder / "truth.csv")
    truth = truth.select(range(len(truth))[:rows])
    # The baseline calls each new scan its own subject.
    named = {item.id: item for item in truth.items}
    found = replace(found, items=tuple(named[item.id] for item in found.items))
    return f"{np.nanmean(point_errors(found, truth)):.2f}"


def races(bench: Bench, title: str, source: Path, target: Path) -> Iterator[Row]:
    """The baseline's `audit` also writes its estimates, so its error stands beside that of `correct`."""
    labels, scans, out = source / "labels.csv", target / "scans", bench.scratch / title
    theirs = command(*BASELINE, "audit", labels, out / "peer")
    yield Row(f"`audit`, {title}", facekit("audit", labels, "--out", out / "audit"), "registration", theirs)
    ours = facekit("correct", labels, "--out", out / "correct")
    note = f"{error(out / 'correct/labels.csv', source)} and {error(out / 'peer/labels.csv', source)} mm"
    yield Row(f"`correct`, {title}", ours, "registration", theirs, note)
    yield Row(f"`facekit.audit`, {title}", timed(lambda: api.audit(labels, out / "api")), "registration", theirs)
    if source != target:
        theirs = command(*BASELINE, "transfer", labels, scans, out / "peer.csv")
        ours = facekit("transfer", scans, "--source", labels, "--out", out / "transfer")
        note = f"{error(out / 'transfer/labels.csv', target)} and {error(out / 'peer.csv', target)} mm"
        yield Row(f"`transfer`, {title} to as many new ones", ours, "registration", theirs, note)
        ours = facekit("transfer", scans, "--model", out / "transfer/model.ckpt", "--out", out / "again")
        yield Row("The same with `--model`", ours, "registration", theirs)


def small_jobs(bench: Bench, source: Path, target: Path) -> Iterator[Row]:
    labels, bare = source / "few.csv", target / "bare.csv"
    few, new = (read_labels(folder / "labels.csv").select(range(SMALL)) for folder in (source, target))
    write_table(few, labels)
    write_table(new.keep(~new.placed), bare)
    for job, method in METHODS:
        data, options = (bare, {"source": [labels]}) if job == "transfer" else (labels, {})
        flags = [*(["--source", labels] if options else []), *(["--method", method] if method else [])]
        out, name = bench.scratch / f"{job}-{method}", f"`{job}{f' --method {method}' if method else ''}`"
        ours = facekit(job, data, "--out", out / "cli", *flags)
        note = "" if job == "audit" else f"{error(out / 'cli/labels.csv', target if options else source, SMALL)} mm"
        yield Row(f"{name}, {SMALL} faces", ours, note=note)
        call = partial(getattr(api, job), data, out / "api", **options, **({"method": method} if method else {}))
        yield Row("The same from Python", timed(call))


def rows(bench: Bench) -> Iterator[Row]:
    count = bench.size(100, SMALL)
    source, target = (bench.simulated_faces(seed, count) for seed in (SOURCE_SEED, TARGET_SEED))
    yield from small_jobs(bench, source, target)
    yield from races(bench, "20 pelves", DATA / "scans3d/pelvis", DATA / "scans3d/pelvis")
    yield from races(bench, f"{count} faces", source, target)
