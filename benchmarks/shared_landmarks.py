"""False alarms and power of the search for offsets between sets, on real sets with one planted offset at a time."""

import argparse
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from facekit.io.formats import read_labels
from facekit.jobs.shared_landmarks import compare_shared_landmarks
from facekit.labels import LabelSet, Scheme
from facekit.labels.alignment import median_shape
from facekit.metrics.errors import eye_corners
from facekit.ops.procrustes import fit_similarity

DATA = Path(os.environ.get("FACEKIT_DATA", "../shared/data"))
SIX = Scheme(tuple(f"ibug_{number}" for number in (36, 39, 42, 45, 48, 54)))
WHOLE_SETS = [f"faces2d/{name}.json" for name in ("helen68", "afw.truth", "london.truth", "lfpw29.one_worker")]
WHOLE_SETS += ["objects2d/wings.truth.json", "objects2d/mice.truth.json"]
WHOLE_SETS += ["scans3d/teeth/labels.csv", "scans3d/observers/markups.csv"]
rng = np.random.default_rng(0)


def turn(labels: LabelSet) -> np.ndarray:
    """How far the nose tip lies from the middle of the jaw's ends, as a share of their distance."""
    left, right, nose = (labels.points[:, labels.scheme.index[f"ibug_{n}"]] for n in ("00", "16", "30"))
    return np.abs(((nose - (left + right) / 2) * (right - left)).sum(1) / ((right - left) ** 2).sum(1))


def planted(labels: LabelSet, name: str, percent: float, rows: np.ndarray | slice) -> LabelSet:
    """Move one landmark in a random direction of the object's own frame, by a share of the eye distance or its like."""
    mean, index = median_shape(labels.points), labels.scheme.index
    if eyes := eye_corners(labels.scheme):
        unit = np.linalg.norm(mean[index[eyes[0]]] - mean[index[eyes[1]]])
    else:
        unit = np.linalg.norm(mean - mean[:, None], axis=-1).max() / 1.75
    step, fit = rng.normal(size=labels.dimension), fit_similarity(mean, labels.points, reflection=True)
    steps = fit.scale[:, None] * (step * percent / 100 * unit / np.linalg.norm(step) @ fit.rotation)
    points = labels.points.copy()
    points[rows, index[name]] += steps[rows]
    return replace(labels, points=points)


def trial(title: str, one: LabelSet, other: LabelSet, trials: int, percent: float = 3, turned: bool = False) -> None:
    pair = compare_shared_landmarks([one, other]).pairs[0]
    clean, hits, others, lengths = {offset["landmark"] for offset in pair["offsets"]}, {}, 0, []
    names = [name for name in other.scheme.names if name in one.scheme.index and name not in clean]
    for name in rng.choice([name for name in names if other.placed[:, other.scheme.index[name]].any()], trials):
        rows = turn(other) > np.quantile(turn(other), 0.75) if turned else slice(None)
        offsets = compare_shared_landmarks([one, planted(other, name, percent, rows)]).pairs[0]["offsets"]
        found = {offset["landmark"]: offset for offset in offsets}
        hits.setdefault(name not in pair["unchecked"], []).append(name in found)
        others += len(found.keys() - clean - {name})
        lengths += [found[name]["offset"]] if name in found else []
    scores = [f"{sum(hits.get(checked, []))} of {len(hits.get(checked, []))}" for checked in (True, False)]
    print(
        f"| {title} | {len(one)}, {len(other)} | {pair['landmarks']} | {len(pair['unchecked'])} | {sorted(clean)} | "
        f"{' | '.join(scores)} | {others} | {np.median(lengths) if lengths else np.nan:.1f} |",
        flush=True,
    )


def false_alarms(labels: LabelSet, trials: int, rng: np.random.Generator) -> int:
    """How many splits of one set's subjects into random halves are said to disagree."""
    subjects = np.unique([item.subject or item.id for item in labels.items], return_inverse=True)[1]
    sides = ((rng.permutation(subjects.max() + 1) % 2 == 0)[subjects] for _ in range(trials))
    return sum(bool(compare_shared_landmarks([labels.select(side), labels.select(~side)]).warnings) for side in sides)


def main(trials: int) -> None:
    def read(name: str) -> LabelSet:
        return read_labels(DATA / name, check=False)

    def halves(labels: LabelSet, order: np.ndarray) -> list[LabelSet]:
        return [labels.select(rows) for rows in np.array_split(order, 2)]

    helen, lfpw, afw = (read(f"faces2d/{name}.json") for name in ("helen68", "lfpw68", "afw.truth"))
    gape = np.linalg.norm(helen.points[:, 62] - helen.points[:, 66], axis=1) / np.ptp(helen.points, axis=1).mean(1)
    teeth, markups = read("scans3d/teeth/labels.csv"), read("scans3d/pelvis/markups.csv")
    raters = sorted({item.rater for item in markups.items})[:2]
    print("| Sets | Items | Shared | Unchecked | Unplanted | Found, checked | Found, unchecked | Others | Length |")
    trial("Helen, LFPW", helen, lfpw, trials)
    trial("LFPW, AFW", lfpw, afw, trials)
    trial("Helen, LFPW; 6% on the most turned quarter", helen, lfpw, trials, 6, turned=True)
    trial("Helen, LFPW; 3% on the most turned quarter", helen, lfpw, trials, turned=True)
    trial("Helen, AFW; a tenth missing", helen, afw.keep(rng.random(afw.placed.shape) > 0.1), trials)
    trial("Helen, AFW; 50 of each", helen.select(range(50)), afw.select(range(50)), trials)
    trial("Helen, AFW; 21 points", helen, read("faces2d/afw.known21.json"), trials)
    trial("Helen, AFW; 6 points", helen, afw.in_scheme(SIX), trials)
    trial("AFW's frontal and turned halves", *halves(afw, turn(afw).argsort()), trials)
    trial("Helen's closed and open mouths", *halves(helen, gape.argsort()), trials)
    trial("London", read("faces2d/london189.json"), read("faces2d/london.truth.json"), trials)
    trial(
        "LFPW's crowd, same photos",
        *(read(f"faces2d/lfpw29.{n}.json") for n in ("one_worker", "other_workers")),
        trials,
    )
    trial("Wings", read("objects2d/wings15.json"), read("objects2d/wings.truth.json"), trials)
    trial("Molars, halves", *halves(teeth, np.arange(len(teeth))), trials)
    trial(
        "Two studies of 3D faces", read("scans3d/observers/markups.csv"), read("scans3d/replicates/labels.csv"), trials
    )
    trial("Two raters, same pelves", *(markups.select([i.rater == r for i in markups.items]) for r in raters), trials)
    splits = np.random.default_rng(0)
    for name in WHOLE_SETS:
        print(
            f"{name}: false alarms in {false_alarms(read(name), trials, splits)} of {trials} random splits", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20, help="planted offsets for each pair of sets")
    main(parser.parse_args().trials)
