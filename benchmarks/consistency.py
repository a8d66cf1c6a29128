"""How well the audit ranks wrong labels without photos or surfaces, beside scaled Procrustes residuals.

python benchmarks/consistency.py [FOLDER ...], where a folder holds more scans' labels.csv and truth.csv.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from facekit.io.formats import read_labels
from facekit.labels import LabelSet
from facekit.locator.shape_locator import judge_with_shape
from facekit.metrics.curves import average_precision
from facekit.metrics.errors import aligned, point_errors
from facekit.ops.procrustes import fit_similarity, mean_shape

WRONG_FROM = {2: 5.0, 3: 8.0}
REAL = [
    ("scans3d/pelvis/labels.csv", "scans3d/pelvis/truth.csv"),
    ("scans3d/pelvis/markups.csv", "scans3d/pelvis/truth.csv"),
    ("faces2d/lfpw29.one_worker.json", "faces2d/lfpw29.other_workers.json"),
    ("faces2d/lfpw_all.faulty.json", "faces2d/lfpw_all.truth.json"),
]
# Sets with no truth get slips of these lengths in one point in fifty.
PLANTED = [
    ("scans3d/replicates/labels.csv", (2, 4)),
    ("scans3d/observers/markups.csv", (3, 6)),
    ("scans3d/teeth/labels.csv", (0.08, 0.16)),
]


def cases(data: Path, more: Sequence[Path] = ()) -> Iterator[tuple[str, LabelSet, NDArray[np.bool_]]]:
    """Each set's name, its labels, and which of them are wrong."""
    for name, truth in [*REAL, *((folder / "labels.csv", folder / "truth.csv") for folder in more)]:
        labels = read_labels(data / name)
        errors = point_errors(labels, replace(labels, points=aligned(read_labels(data / truth), labels)))
        yield str(name), labels, errors >= WRONG_FROM[labels.dimension]
    for name, lengths in PLANTED:
        labels, rng = read_labels(data / name), np.random.default_rng(0)
        slips, wrong = rng.normal(size=labels.points.shape), rng.random(labels.placed.shape) < 0.02
        slips *= (wrong * rng.uniform(*lengths, wrong.shape) / np.linalg.norm(slips, axis=-1))[..., None]
        yield f"{name}, planted", replace(labels, points=labels.points + slips), wrong


def procrustes_scores(labels: LabelSet) -> NDArray[np.float64]:
    """Each point's distance from the mean shape, over its landmark's median distance."""
    points = torch.from_numpy(labels.points)
    mean = mean_shape(points)
    distances = (fit_similarity(points, mean)(points) - mean).norm(dim=-1)
    return (distances / distances.nanmedian(0).values).numpy()


if __name__ == "__main__":
    folder = Path(os.environ.get("FACEKIT_DATA", "../shared/data"))
    print("| Labels | Wrong points | Procrustes residuals | facekit |\n|---|---|---|---|")
    for name, labels, wrong in cases(folder, [Path(more).resolve() for more in sys.argv[1:]]):
        scores = procrustes_scores(labels), judge_with_shape(labels).score
        print(f"| {name} | {wrong.sum()} of {wrong.size} |", *(f"{average_precision(s, wrong):.2f} |" for s in scores))
