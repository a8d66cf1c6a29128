"""The accuracy of the default jobs on photos: the tables of docs/results-photos.md.

    python benchmarks/accuracy_photos.py [CHECK ...] --out runs/photos [--heatmap JSON] [--dlib DLIB_RESULT_ON_AFW.json]

It takes about two CPU-hours. A run that is already in OUT is scored again and not repeated.
"""

import argparse
import json
import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import facekit
from facekit.io.formats import read_labels
from facekit.io.run_folder import read_result
from facekit.metrics.curves import average_precision
from facekit.metrics.errors import face_size, item_errors, point_errors

DATA = Path(os.environ.get("FACEKIT_DATA", "../shared/data")) / "faces2d"
WRONG_FROM = 5.0
FACES = ["helen68", "lfpw68"]
# Sets that are corrected with no source, and their truth if they are not it.
OWN_REFERENCE = {
    "lfpw_all.faulty": "lfpw_all.truth",
    "afw.truth": None,
    "../objects2d/wings/wings.tps": None,
    "../objects2d/mice": None,
}


def path(name):
    return DATA / (name if "/" in name else f"{name}.json")


def run(job, name, folder, sources=(), **options):
    if not (folder / "summary.json").exists():
        job(path(name), folder, source=[path(source) for source in sources], **options)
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


def score_correction(title, result, truth):
    before, after = (
        point_errors(replace(result.labels, points=p), truth) for p in (result.old_points, result.labels.points)
    )
    print(f"{title}: {result.ranking.wrong.sum()} of {result.labels.placed.sum()} points are called wrong")
    parts = np.nanmean(before > 0, 1) < 0.6
    for scope, rows in (("all", np.ones_like(parts)), ("none wrong as a whole", parts)):
        if (seen := np.isfinite(before) & rows[:, None]).any():
            wrong = before[seen] >= WRONG_FROM
            ranking = f", AP {average_precision(result.ranking.score[seen], wrong):.3f}" if wrong.any() else ""
            print(f"  {scope}: {before[seen].mean():.3f} to {after[seen].mean():.3f}{ranking}")


def score_turned_faces(labels, rival, truth):
    """The quarter of the faces whose nose tip lies farthest from midway between the ends of the jaw."""
    left, right, nose = (truth.points[:, truth.scheme.index[f"ibug_{number:02}"]] for number in (0, 16, 30))
    turn = abs(((nose - left) * (right - left)).sum(1) / ((right - left) ** 2).sum(1) - 0.5)
    ours, theirs = (
        item_errors(point_errors(one, truth))[turn >= np.quantile(turn, 0.75)].mean() for one in (labels, rival)
    )
    print(f"most turned quarter of afw: {ours:.2f} against dlib's {theirs:.2f}, {ours / theirs:.0%}")


def transfers(out, heatmap, dlib):
    first = run(facekit.transfer, "lfpw_test.known0", out / "lfpw_test.known0", FACES, heatmap=heatmap)
    for target in ("lfpw_test", "afw"):
        truth = read_labels(path(f"{target}.truth"))
        for name in (f"{target}.known{count}" for count in (0, 6, 21)):
            score_transfer(
                name, run(facekit.transfer, name, out / name, model=first.folder / "model.ckpt"), name, truth
            )
    if dlib:
        score_turned_faces(read_labels(out / "afw.known0"), read_labels(dlib), truth)

    truth = read_labels(path("helen_dev.truth262"))
    result = run(facekit.transfer, "helen_dev.known68", out / "helen_dev", ["helen194", "lfpw68"], heatmap=heatmap)
    score_transfer("helen_dev.known68", result, "helen_dev.known68", truth)
    print(f"  across the contours {across_contours(result.labels, truth):.2f}")
    for sources in (["london189"], ["london189", "helen68"]):
        result = run(facekit.transfer, "london.known0", out / "+".join(sources), sources, heatmap=heatmap)
        score_transfer(f"london from {sources}", result, "london.known0", read_labels(path("london.truth")))


def corrections(out, heatmap):
    for name, truth in OWN_REFERENCE.items():
        result = run(facekit.correct, name, out / f"correct-{Path(name).name}", heatmap=heatmap)
        score_correction(name, result, read_labels(path(truth or name)))


def auditing(out, heatmap):
    result = run(facekit.audit, "lfpw_all.faulty", out / "audit", heatmap=heatmap)
    score_correction("lfpw_all.faulty, audited", result, read_labels(path("lfpw_all.truth")))


def denoising(out, heatmap):
    model = run(facekit.transfer, "lfpw_test.known0", out / "lfpw_test.known0", FACES, heatmap=heatmap).folder
    result = run(facekit.correct, "lfpw29.one_worker", out / "crowd", model=model / "model.ckpt", denoise=True)
    score_correction("lfpw29.one_worker, denoised", result, read_labels(path("lfpw29.other_workers")))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="*", choices=["transfer", "audit", "correct", "denoise"], help="by default all")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--heatmap", type=json.loads, default={}, help="settings of the method, as JSON")
    parser.add_argument("--dlib", type=Path, help="the result of dlib_baseline.py on afw.known0")
    arguments = parser.parse_args()
    checks = {"transfer": partial(transfers, dlib=arguments.dlib), "audit": auditing}
    checks |= {"correct": corrections, "denoise": denoising}
    for name in arguments.checks or checks:
        checks[name](arguments.out, arguments.heatmap)


if __name__ == "__main__":
    main()
