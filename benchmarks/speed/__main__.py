"""Time facekit beside its peers, and print a Markdown table for each group.

python -m benchmarks.speed [GROUP ...] [--share 0.1] [--inputs FOLDER]
"""

import argparse
import os
import platform
import tempfile
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from benchmarks.speed.bench import Bench, Row

GROUPS = (
    "start_up",
    "formats",
    "pages",
    "photo_kernels",
    "scan_kernels",
    "limits",
    "photo_jobs",
    "scan_jobs",
    "photo_scale",
    "scan_scale",
)
HEADER = "| Work | facekit | CPU time | Memory | Peer | Its time | Ratio | Note |\n|---|---|---|---|---|---|---|---|"


def duration(seconds: float) -> str:
    if seconds >= 100:
        return f"{seconds:,.0f} s"
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def line(row: Row) -> str:
    ours, theirs = row.ours, row.theirs
    memory = f"{ours.memory / 1e9:.2f} GB" if ours.memory else ""
    compared = (duration(theirs.seconds), f"{theirs.seconds / ours.seconds:.3g}") if theirs else ("", "")
    cells = row.work, duration(ours.seconds), duration(ours.cpu_seconds), memory, row.peer, *compared, row.note
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)}; by default all")
    parser.add_argument("--share", type=float, default=1.0, help="of the full sizes, for a quick look")
    parser.add_argument("--inputs", type=Path, help="keeps the generated inputs between runs")
    options = parser.parse_args()
    if unknown := [name for name in options.groups if name not in GROUPS]:
        parser.error(f"there is no group {unknown[0]}")
    print(
        f"{os.cpu_count()} cores, {platform.platform()}, Python {platform.python_version()}, torch {version('torch')}"
    )
    with tempfile.TemporaryDirectory() as temporary:
        inputs = (options.inputs or Path(temporary, "inputs")).resolve()
        inputs.mkdir(parents=True, exist_ok=True)
        for name in options.groups or GROUPS:
            print(f"\n### {name}\n\n{HEADER}", flush=True)
            with tempfile.TemporaryDirectory() as scratch:
                for row in import_module(f"benchmarks.speed.{name}").rows(Bench(inputs, Path(scratch), options.share)):
                    print(line(row), flush=True)


if __name__ == "__main__":
    main()
