"""The accuracy of audit, correct and transfer on scans, with default settings.

python benchmarks/accuracy_scans.py [--seed 1] [--work FOLDER] [CHECK ...]

The faces are drawn by simulate_scans.py, which lies in `tools` beside the data folder (FACEKIT_DATA).
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist
from trimesh import Trimesh

from facekit.io.formats import read_labels
from facekit.io.media.meshes import read_mesh
from facekit.jobs.cross_validation import cross_validate
from facekit.jobs.transfer import fill
from facekit.judge.reasons import FAULTS
from facekit.judge.verdict import Policy, Verdict
from facekit.labels import LabelSet
from facekit.locator.runtime import Runtime
from facekit.locator.shape_locator import judge_with_shape
from facekit.metrics.curves import average_precision
from facekit.metrics.errors import aligned, coverage, item_errors, point_errors
from facekit.scans.consensus_locator import ConsensusLocator

DATA = Path(os.environ.get("FACEKIT_DATA", Path(__file__).parents[2] / "shared" / "data"))
SCANS = DATA / "scans3d"
WRONG_FROM = 8.0
DEFORMITY, DEFORMITY_WIDTH = (3.0, 8.0), 0.3  # in mm, and as a share of the landmarks' RMS radius
Figures = Iterator[tuple[str, float]]


def read_pair(folder: Path, name: str = "labels") -> tuple[LabelSet, LabelSet]:
    return read_labels(folder / f"{name}.csv"), read_labels(folder / "truth.csv")


def simulated(work: Path, seed: int, subjects: int = 19) -> Path:
    folder = work / f"faces-{seed}-{subjects}"
    if not (folder / "truth.csv").exists():
        script = DATA.parent / "tools" / "simulate_scans.py"
        subprocess.run([sys.executable, script, folder, f"--seed={seed}", f"--subjects={subjects}"], check=True)
    return folder


class Judged(NamedTuple):
    """The verdicts of `correct` without and with --denoise, from one prediction."""

    locator: ConsensusLocator
    plain: Verdict
    denoised: Verdict


def judged(labels: LabelSet) -> Judged:
    locator = ConsensusLocator()
    locator.learn([], Runtime(), labels)
    prediction = locator.predict(labels, Runtime())
    return Judged(locator, *(judge_with_shape(labels, [prediction], Policy(denoise)) for denoise in (False, True)))


def correction(labels: LabelSet, truth: LabelSet, found: Judged) -> Figures:
    _, plain, denoised = found
    before, mended, after = (
        point_errors(replace(labels, points=p), truth) for p in (labels.points, plain.corrected, denoised.corrected)
    )
    yield "error as given", before.mean()
    yield "share called wrong", np.isin(plain.reason, FAULTS).mean()
    yield "error after correction", mended.mean()
    if (wrong := before >= WRONG_FROM).any():
        yield "share of the wrong points' error removed", 1 - mended[wrong].sum() / before[wrong].sum()
        yield "average precision", average_precision(plain.score.ravel(), wrong.ravel())
    yield "denoised: error", after.mean()
    yield "denoised: share worse by over 1 mm", (after > before + 1).mean()
    yield "denoised: truth inside radius90", coverage(after, denoised.radius90)
    true, kept = (np.array([pdist(shape) for shape in points]) for points in (truth.points, denoised.corrected))
    true, kept = true - true.mean(0), kept - kept.mean(0)
    yield "denoised: slope on true distances", (true * kept).sum() / np.square(true).sum()


def deformity(labels: LabelSet, truth: LabelSet, found: Judged, work: Path, sizes: tuple = DEFORMITY) -> Figures:
    """Push one side's landmark, with the surface around it, in a random direction on every fourth scan."""
    rng, items, points = np.random.default_rng(0), list(labels.items), labels.points.copy()
    rows = np.arange(0, len(labels), 4)
    columns = rng.choice([column for name, column in labels.scheme.index.items() if name.endswith("_l")], len(rows))
    pushes = rng.normal(size=(len(rows), 3))
    pushes *= rng.uniform(*sizes, (len(rows), 1)) / np.linalg.norm(pushes, axis=1, keepdims=True)
    for row, column, push in zip(rows, columns, pushes, strict=True):
        mesh, width = read_mesh(items[row].media), DEFORMITY_WIDTH * np.sqrt(truth.points[row].var(0).sum())
        places = np.r_[points[row], mesh.vertices]
        places += push * np.exp(-np.square(places - truth.points[row, column]).sum(1, keepdims=True) / 2 / width**2)
        points[row], vertices = np.split(places, [len(labels.scheme)])
        items[row] = replace(items[row], media=work / f"deformed-{row}.ply")
        Trimesh(vertices, mesh.faces, process=False).export(items[row].media)
    after = judged(replace(labels, items=tuple(items), points=points))
    moves = (after.denoised.corrected - found.denoised.corrected)[rows, columns]
    yield "denoised: share of a deformity kept", ((moves * pushes).sum(1) / np.square(pushes).sum(1)).mean()
    now, before = (np.isin(one.plain.reason, FAULTS)[rows, columns] for one in (after, found))
    yield "deformities called wrong", (now & ~before).mean()


def transfer(labels: LabelSet, truth: LabelSet, folds: int) -> Figures:
    found = cross_validate(ConsensusLocator, [labels], Runtime(), folds)
    errors = point_errors(found, truth)
    yield "error", errors.mean()
    yield "worst scan", item_errors(errors).max()
    yield "truth inside radius90", coverage(errors, aligned(found, truth, found.radius90))


def faces(work: Path, seed: int) -> Figures:
    labels, truth = read_pair(simulated(work, seed))
    found = judged(labels)
    yield from correction(labels, truth, found)
    real = read_labels(SCANS / "real_faces" / "truth.csv")
    bare = real.keep(~real.placed)
    errors = item_errors(point_errors(fill(bare, found.locator.locate(bare, Runtime())), real))
    for item, error in zip(real.items, errors, strict=True):
        yield f"transfer to {item.id}", error
    yield from deformity(labels, truth, found, work)


def large_deformity(folder: Path, work: Path) -> Figures:
    labels, truth = read_pair(folder)
    yield from deformity(labels, truth, judged(labels), work, (DEFORMITY[1],) * 2)


def plain(folder: Path, name: str = "labels") -> Figures:
    labels, truth = read_pair(folder, name)
    yield from correction(labels, truth, judged(labels))


def pelvis(work: Path) -> Figures:
    labels, truth = read_pair(SCANS / "pelvis")
    found = judged(labels)
    yield from correction(labels, truth, found)
    yield from deformity(labels, truth, found, work)


def pelvis_markups() -> Figures:
    """Audit each of the 20 markups of every scan once, in 20 sets in which the rater changes from scan to scan."""
    markups = read_labels(SCANS / "pelvis" / "markups.csv")
    rows = np.array(sorted(range(len(markups)), key=lambda row: markups.items[row].key)).reshape(20, 20)
    raters = np.array([item.rater for item in markups.items])
    scores, given, corrected = [], [], []
    for turn in range(20):
        chosen = rows[np.arange(20), (turn + 4 * np.arange(20)) % 20]
        others = [own[raters[own] != raters[row]] for own, row in zip(rows, chosen, strict=True)]
        labels, truth = markups.select(chosen), np.median(markups.points[np.array(others)], 1)
        verdict = judged(labels).denoised
        scores.append(verdict.score)
        given.append(np.linalg.norm(labels.points - truth, axis=-1))
        corrected.append(np.linalg.norm(verdict.corrected - truth, axis=-1))
    yield "average precision", average_precision(np.ravel(scores), np.ravel(given) >= WRONG_FROM)
    yield "error as given", np.mean(given)
    yield "denoised: error", np.mean(corrected)
    yield "denoised: share worse by over 1 mm", (np.array(corrected) > np.array(given) + 1).mean()


CHECKS = {
    "faces": faces,
    "pelvis": lambda work, seed: pelvis(work),
    "deformity": lambda work, seed: large_deformity(simulated(work, seed), work),
    "clean-faces": lambda work, seed: plain(simulated(work, seed), "clean_labels"),
    "no-replicates": lambda work, seed: plain(simulated(work, seed, 100)),
    "teeth": lambda work, seed: plain(SCANS / "teeth"),
    "pelvis-markups": lambda work, seed: pelvis_markups(),
    "transfer-faces": lambda work, seed: transfer(*read_pair(simulated(work, seed)), 3),
    "transfer-clean-faces": lambda work, seed: transfer(*read_pair(simulated(work, seed), "clean_labels"), 3),
    "transfer-true-faces": lambda work, seed: transfer(*read_pair(simulated(work, seed), "truth"), 3),
    "transfer-pelvis": lambda work, seed: transfer(*read_pair(SCANS / "pelvis"), 5),
    "transfer-teeth": lambda work, seed: transfer(*read_pair(SCANS / "teeth"), 5),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"any of {', '.join(CHECKS)}; by default all")
    parser.add_argument("--seed", type=int, default=1, help="of the simulated faces")
    parser.add_argument("--work", type=Path, help="keeps the simulated faces between runs")
    options = parser.parse_args()
    if unknown := [name for name in options.checks if name not in CHECKS]:
        parser.error(f"there is no check {unknown[0]}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.checks or CHECKS:
            start = time.process_time()
            for figure, value in CHECKS[name](options.work or Path(scratch), options.seed):
                print(f"{name:22}{figure:44}{value:.4f}", flush=True)
            print(f"{name:22}{'CPU seconds':44}{time.process_time() - start:.0f}", flush=True)


if __name__ == "__main__":
    main()
