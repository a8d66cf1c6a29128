"""Both papers' jobs on made-up data, where the truth is known."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

import facekit
from facekit.io.formats import read_labels
from facekit.io.run_folder import result_files
from facekit.io.runs.output import Output, generating
from facekit.io.runs.result import Result
from facekit.labels import LabelSet
from facekit.metrics.errors import item_errors, point_errors
from facekit.ops.procrustes import fit_similarity, mean_shape
from facekit.options.demo import DemoOptions
from facekit.synthetic import PhotoFiles, ScanFiles, write_photos, write_scans

SMALL_VOTING = {"words": 512, "held_out": 30}


@dataclass(frozen=True)
class Change:
    """A job's result, and the mean error before and after it."""

    result: Result
    before: float
    after: float

    def describe(self, unit: str, baseline: str) -> str:
        verb = "fell" if self.after < self.before else "rose"
        return (
            f"  The mean error {verb} from {self.before:.2f} ({baseline}) to {self.after:.2f} {unit}.\n"
            f"  Open {self.result.folder / 'report.html'}"
        )


@dataclass(frozen=True)
class Demo:
    """What the two jobs did."""

    transfer: Change
    correct: Change

    def describe(self) -> str:
        photos, scans = self.transfer.result.labels, self.correct.result.labels
        return "\n".join(
            [
                f"transfer: {len(photos)} faces went from {photos.known[0].sum()} to {len(photos.scheme)} landmarks.",
                self.transfer.describe("percent of face size", "a mean shape fitted to the given points"),
                f"correct: {len(scans)} made-up scans had {len(scans.scheme)} careless labels each.",
                self.correct.describe("mm", "the labels as given"),
            ]
        )


def run(options: DemoOptions) -> Demo:
    out = Path(options.out)
    with Output(out, options.overwrite):
        for job, dimension in (("transfer", 2), ("correct", 3)):
            with Output(out / job, options.overwrite, result_files(job, dimension)):
                pass  # Neither job starts if the other would be refused.
        with generating(generated := out / "generated") as draft:
            write_photos(draft / "photos", sources=80, targets=16, seed=options.seed)
            write_scans(draft / "scans", subjects=10, replicates=2, seed=options.seed)
        return _show(PhotoFiles.at(generated / "photos"), ScanFiles.at(generated / "scans"), out, options)


def _show(photos: PhotoFiles, scans: ScanFiles, out: Path, options: DemoOptions) -> Demo:
    shared: dict[str, Any] = {"seed": options.seed, "overwrite": options.overwrite, "progress": options.progress}
    transferred = facekit.transfer(
        photos.target, out / "transfer", source=photos.source, method="voting", voting=SMALL_VOTING, **shared
    )
    corrected = facekit.correct(scans.labels, out / "correct", denoise=True, **shared)

    source, target, faces, labels, truth = map(
        read_labels, (photos.source, photos.target, photos.truth, scans.labels, scans.truth)
    )
    guess = fitted_mean_shape(source, target)
    return Demo(
        Change(transferred, mean_error(guess, faces, target), mean_error(transferred.labels, faces, target)),
        Change(corrected, mean_error(labels, truth), mean_error(corrected.labels, truth)),
    )


def fitted_mean_shape(source: LabelSet, target: LabelSet) -> LabelSet:
    """The source's mean shape, moved onto each target's points: the guess that needs no photo."""
    mean, known = mean_shape(torch.from_numpy(source.points)), torch.from_numpy(target.points)
    return replace(target, points=fit_similarity(mean, known)(mean).numpy())


def mean_error(labels: LabelSet, truth: LabelSet, given: LabelSet | None = None) -> float:
    return float(np.mean(item_errors(point_errors(labels, truth, given))))
