"""The accuracy of the default jobs on photos: the tables of docs/results-photos.md.

    python benchmarks/accuracy_photos.py --out runs/photos [--dlib DLIB_RESULT_ON_AFW.json]

It trains five networks. A run that is already in OUT is scored again and not repeated.
"""

import argparse
import os
from pathlib import Path

import numpy as np

import facekit
from facekit.io.formats import read_labels
from facekit.io.run_folder import read_result
from facekit.metrics.curves import average_precision
from facekit.metrics.errors import face_size, item_errors, point_errors

DATA = Path(os.environ.get("FACEKIT_DATA", "../shared/data")) / "faces2d"
WRONG_FROM = 5.0


def path(name):
    return DATA / f"{name}.json"


def run(job, name, folder, sources=(), model=None):
    if not (folder / "summary.json").exists():
        job(path(name), folder, source=[path(source) for source in sources], model=model)
    return read_result(folder)


def across_contours(labels, truth):
    """The mean error of the sliding points at right angles to their true curves."""
    found, index, errors = labels.in_scheme(truth.scheme).points, truth.scheme.index, []
    for name, (before, after) in truth.scheme.tangent_neighbours().items():
        if name.startswith("helen"):
            along = truth.points[:, index[after]] - truth.points[:, index[before]]
            gap = found[:, index[name]] - truth.points[:, index[name]]
            errors.append(abs(gap[:, 0] * along[:, 1] - gap[:, 1] * along[:, 0]) / np.linalg.norm(along, axis=1))
    return 100 * np.nanmean(errors / face_size(truth.points))


def score_transfer(title, result, name, truth):
    labels, given = result.labels, read_labels(path(name))
    distances = point_errors(labels, truth, given, unit="raw")
    inside = (distances <= labels.in_scheme(truth.scheme).radius90)[np.isfinite(distances)].mean()
    print(f"{title}: error {np.nanmean(item_errors(point_errors(labels, truth, given))):.2f}, inside {inside:.1%}")


def score_correction(title, result, name, truth):
    before, after = point_errors(read_labels(path(name)), truth), point_errors(result.labels, truth)
    parts = np.nanmean(before > 0, 1) < 0.6
    for scope, rows in (("all faces", np.ones_like(parts)), ("no face wrong as a whole", parts)):
        if rows.any():
            seen = np.isfinite(before) & rows[:, None]
            wrong = before[seen] >= WRONG_FROM
            ranking = f", AP {average_precision(result.ranking.score[seen], wrong):.3f}" if wrong.any() else ""
            print(f"{title}, {scope}: {before[seen].mean():.3f} to {after[seen].mean():.3f}{ranking}")


def score_turned_faces(labels, rival, truth):
    """The quarter of the faces whose nose tip lies farthest from midway between the ends of the jaw."""
    left, right, nose = (truth.points[:, truth.scheme.index[f"ibug_{number:02}"]] for number in (0, 16, 30))
    turn = abs(((nose - left) * (right - left)).sum(1) / ((right - left) ** 2).sum(1) - 0.5)
    ours, theirs = (
        item_errors(point_errors(one, truth))[turn >= np.quantile(turn, 0.75)].mean() for one in (labels, rival)
    )
    print(f"most turned quarter of afw: {ours:.2f} against dlib's {theirs:.2f}, {ours / theirs:.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--dlib", type=Path, help="the result of dlib_baseline.py on afw.known0")
    arguments = parser.parse_args()
    out = arguments.out

    model = (
        run(facekit.transfer, "lfpw_test.known0", out / "lfpw_test.known0", ["helen68", "lfpw68"]).folder / "model.ckpt"
    )
    for target in ("lfpw_test", "afw"):
        truth = read_labels(path(f"{target}.truth"))
        for name in (f"{target}.known{count}" for count in (0, 6, 21)):
            score_transfer(name, run(facekit.transfer, name, out / name, model=model), name, truth)
    if arguments.dlib:
        score_turned_faces(read_labels(out / "afw.known0"), read_labels(arguments.dlib), truth)

    truth = read_labels(path("helen_dev.truth262"))
    result = run(facekit.transfer, "helen_dev.known68", out / "helen_dev", ["helen194", "lfpw68"])
    score_transfer("helen_dev.known68", result, "helen_dev.known68", truth)
    print(f"  across the contours {across_contours(result.labels, truth):.2f}")
    for sources in (["london189"], ["london189", "helen68"]):
        result = run(facekit.transfer, "london.known0", out / "+".join(sources), sources)
        score_transfer(f"london from {sources}", result, "london.known0", read_labels(path("london.truth")))

    result = run(facekit.correct, "lfpw_all.faulty", out / "faulty")
    score_correction("lfpw_all.faulty, no source", result, "lfpw_all.faulty", read_labels(path("lfpw_all.truth")))
    for name, truth_name in (
        ("lfpw_all.truth",) * 2,
        ("afw.truth",) * 2,
        ("lfpw29.one_worker", "lfpw29.other_workers"),
    ):
        score_correction(name, run(facekit.correct, name, out / name, model=model), name, read_labels(path(truth_name)))


if __name__ == "__main__":
    main()
