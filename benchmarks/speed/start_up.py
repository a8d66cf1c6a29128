"""What a command costs before and after its real work."""

import shutil
import sys
from collections.abc import Iterator

from benchmarks.speed.bench import Bench, Row, command, facekit
from facekit.synthetic import write_photos, write_scans

REPEATS = 5


def rows(bench: Bench) -> Iterator[Row]:
    photos = write_photos(bench.scratch / "photos", sources=20, targets=1)
    scans = write_scans(bench.scratch / "scans", subjects=3, replicates=1, pitch=4.0)
    repeats, slow_repeats = bench.size(REPEATS), bench.size(3)

    def out(name: str) -> tuple[object, ...]:
        return "--out", bench.scratch / f"out-{name}", "--overwrite"

    quick = {
        "`facekit --help`": ("--help",),
        "`facekit transfer --help`": ("transfer", "--help"),
        "`convert` of 20 faces, COCO to CSV": ("convert", photos.source, "--to=csv", *out("csv")),
        "`convert` of 3 scans' labels, CSV to TPS": ("convert", scans.labels, "--to=tps", *out("tps")),
    }
    for work, words in quick.items():
        yield Row(work, facekit(*words, repeats=repeats))
    yield Row("`import facekit`", command(sys.executable, "-c", "import facekit", repeats=repeats))

    for library in ("torch", "lightning"):
        yield Row(f"`import {library}`", command(sys.executable, "-c", f"import {library}", repeats=slow_repeats))
    alone = write_scans(bench.scratch / "alone", subjects=6, replicates=1, pitch=4.0)
    shutil.rmtree(alone.scans)
    slow = {
        "`audit` of 6 items' labels alone": ("audit", alone.labels, *out("alone")),
        "`audit` of 3 small scans": ("audit", scans.labels, *out("audit")),
        "`transfer` of 3 small scans": ("transfer", scans.scans, "--source", scans.labels, *out("transfer")),
    }
    for work, words in slow.items():
        yield Row(work, facekit(*words, repeats=slow_repeats))
    call = "import facekit, sys; facekit.audit(*sys.argv[1:], overwrite=True)"
    from_python = command(sys.executable, "-c", call, scans.labels, bench.scratch / "out-python", repeats=slow_repeats)
    yield Row("`facekit.audit` of 3 small scans, from Python", from_python)
