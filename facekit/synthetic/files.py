"""Made-up data sets as files that the jobs read."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from facekit.io.label_formats.coco import write_coco
from facekit.io.label_formats.table import write_table
from facekit.synthetic.photos import make_photos
from facekit.synthetic.scans import make_scans

KNOWN_POINTS = ("eye_outer_r", "eye_outer_l", "nose_base", "mouth_r", "mouth_l")


@dataclass(frozen=True)
class PhotoFiles:
    """COCO files over one folder of photos.

    Attributes:
        source: Faces with every landmark.
        faulty: The source, with one point slipped by 10 to 20% of the box in every fifth face.
        target: Other faces, with the five `KNOWN_POINTS`.
        bare: The target's faces with boxes only.
        truth: The target's faces with every landmark.
    """

    source: Path
    faulty: Path
    target: Path
    bare: Path
    truth: Path

    @classmethod
    def at(cls, folder: Path) -> PhotoFiles:
        return cls(*(folder / f"{field.name}.json" for field in fields(cls)))


@dataclass(frozen=True)
class ScanFiles:
    """Two tables over the folder `scans`: labels with errors, and the exact landmarks."""

    labels: Path
    truth: Path
    scans: Path

    @classmethod
    def at(cls, folder: Path) -> ScanFiles:
        return cls(folder / "labels.csv", folder / "truth.csv", folder / "scans")


def write_photos(folder: Path, sources: int = 40, targets: int = 10, seed: int = 0) -> PhotoFiles:
    """Draw `sources` and `targets` faces, and write their label files."""
    faces = make_photos(folder / "images", sources + targets, seed)
    source, truth = faces.select(np.arange(sources)), faces.select(np.arange(sources, len(faces)))
    rng, slipped = np.random.default_rng(seed), source.points.copy()
    for shape, item in zip(slipped[::5], source.items[::5], strict=True):
        assert item.box is not None
        angle, length = rng.uniform(0, 2 * np.pi), rng.uniform(0.1, 0.2) * item.box[2]
        shape[rng.integers(len(shape))] += length * np.array([np.cos(angle), np.sin(angle)])
    sets = {
        "source": source,
        "faulty": replace(source, points=slipped.round(2)),
        "target": truth.keep(truth.placed & np.isin(truth.scheme.names, KNOWN_POINTS)),
        "bare": truth.keep(~truth.placed),
        "truth": truth,
    }
    files = PhotoFiles.at(folder)
    for name, labels in sets.items():
        write_coco(labels, getattr(files, name))
    return files


def write_scans(folder: Path, subjects: int = 6, replicates: int = 2, seed: int = 0, **more: Any) -> ScanFiles:
    """Make scans and write their tables. `more` goes to `make_scans`."""
    files = ScanFiles.at(folder)
    truth, labels = make_scans(files.scans, subjects, replicates, seed, **more)
    write_table(truth, files.truth)
    write_table(labels, files.labels)
    return files
