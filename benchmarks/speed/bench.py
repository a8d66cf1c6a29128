"""What the groups of benchmarks share: where the data lies, how work is timed, and a row of the table."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

DATA = Path(os.environ.get("FACEKIT_DATA", Path(__file__).parents[3] / "shared" / "data")).resolve()
TOOLS = DATA.parent / "tools"
# A child's peak memory starts at its parent's, so a small process in between starts the command and reports on it.
WATCHER = (
    "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:]); "
    "used = resource.getrusage(resource.RUSAGE_CHILDREN); "
    "print(f'\\n{used.ru_utime + used.ru_stime} {used.ru_maxrss}'); sys.exit(code)"
)


class Timing(NamedTuple):
    """Wall and CPU seconds, what the work returned or printed, and a command's peak memory in bytes."""

    seconds: float
    cpu_seconds: float
    result: Any = None
    memory: float | None = None

    def per(self, count: int) -> Timing:
        return self._replace(seconds=self.seconds / count, cpu_seconds=self.cpu_seconds / count)


class Row(NamedTuple):
    """One line of the table. `note` gives the quality of both sides, or whatever else makes the times comparable."""

    work: str
    ours: Timing
    peer: str = ""
    theirs: Timing | None = None
    note: str = ""


@dataclass(frozen=True)
class Bench:
    """One run of the benchmarks.

    Attributes:
        inputs: Generated inputs, which a later run may use again.
        scratch: An empty folder for outputs.
        share: Of the full sizes.
    """

    inputs: Path
    scratch: Path
    share: float = 1.0

    def size(self, full: int, least: int = 1) -> int:
        return max(least, round(full * self.share))

    def simulated_faces(self, seed: int, scans: int = 100, subjects: int = 19) -> Path:
        folder = self.inputs / f"faces-{seed}-{subjects}-{scans}"
        if not (folder / "clean_labels.csv").exists():
            options = f"--seed={seed}", f"--subjects={subjects}", f"--scans={scans}"
            command(sys.executable, TOOLS / "simulate_scans.py", folder, *options)
        return folder


def timed(work: Callable[[], Any], repeats: int = 1) -> Timing:
    """The median time of a call in this process."""
    walls, cpus = [], []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        result = work()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    return Timing(median(walls), median(cpus), result)


def command(*arguments: object, repeats: int = 1, folder: Path | None = None) -> Timing:
    """The median time of a program, from its start to its exit. The result is what it printed."""
    line = [sys.executable, "-I", "-S", "-c", WATCHER, *map(str, arguments)]
    timing = timed(lambda: subprocess.run(line, cwd=folder, capture_output=True, text=True), repeats)
    if timing.result.returncode:
        raise RuntimeError(f"{' '.join(line[5:])} failed:\n{timing.result.stderr}")
    printed, _, usage = timing.result.stdout.rstrip().rpartition("\n")
    cpu_seconds, kibibytes = map(float, usage.split())
    return Timing(timing.seconds, cpu_seconds, printed + timing.result.stderr, 1024 * kibibytes)


def facekit(*arguments: object, repeats: int = 1) -> Timing:
    return command(sys.executable, "-m", "facekit", *arguments, repeats=repeats)


def peer_python(name: str) -> str | None:
    """The interpreter that has a peer, as `.ci/run` names it, or None with a word on what is left out."""
    variable = f"FACEKIT_{name.upper()}_PYTHON"
    if variable not in os.environ:
        print(f"{name} is left out, because {variable} is not set.", file=sys.stderr)
    return os.environ.get(variable)
