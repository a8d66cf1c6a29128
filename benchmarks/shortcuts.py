"""What whole jobs gain from the two ops that stand in for torch's argmin and argmax.

python benchmarks/shortcuts.py

Each job runs once, on one thread. Whenever it calls such an op, torch's own is timed on the same arguments.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from facekit.io.formats import read_labels
from facekit.locator.base import Locator
from facekit.locator.runtime import Runtime
from facekit.ops import kmeans
from facekit.ops.nearest_columns import NearestColumns
from facekit.options.voting import VotingSettings
from facekit.photos.voting_locator import VotingLocator
from facekit.scans.consensus_locator import ConsensusLocator

DATA = Path(os.environ.get("FACEKIT_DATA", Path(__file__).parents[2] / "shared" / "data"))


def transfer(locator: Locator, file: str, sources: int, targets: int) -> None:
    labels = read_labels(DATA / file)
    target = labels.select(range(sources, sources + targets))
    locator.learn([labels.select(range(sources))], Runtime())
    locator.locate(target.keep(~target.placed), Runtime())


def compare(title: str, job: Callable[[], None], owner: object, name: str, library_call: Callable) -> None:
    """Run a job with the op `name` of a module or class timed beside the library's call."""
    ops, seconds = (library_call, getattr(owner, name)), [0.0, 0.0]

    def both(*arguments: Any) -> Any:
        for number, op in enumerate(ops):
            start = time.thread_time()
            result = op(*arguments)
            seconds[number] += time.thread_time() - start
        return result

    with patch.object(owner, name, both):
        start = time.process_time()
        job()
        total = time.process_time() - start - seconds[0]
    print(f"{title}: {total:.1f} CPU-seconds, and {(seconds[0] - seconds[1]) / total:.0%} more with torch's call")


def by_argmin(search: NearestColumns, queries: Tensor, call: Callable = NearestColumns.__call__) -> Tensor:
    with patch.object(search, "rounded", False):
        return call(search, queries)


def main() -> None:
    torch.set_num_threads(1)
    pelves = ConsensusLocator(), "scans3d/pelvis/truth.csv", 12, 4
    faces = VotingLocator(VotingSettings(held_out=8)), "faces2d/lfpw68.json", 100, 60
    compare("consensus", lambda: transfer(*pelves), NearestColumns, "__call__", by_argmin)
    compare("voting", lambda: transfer(*faces), kmeans, "_argmax_rows", lambda scores: scores.max(0).indices)


if __name__ == "__main__":
    main()
