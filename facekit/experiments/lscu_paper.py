"""The experiments of the LSCU paper, on simulated faces whose labels have a known noise."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from tqdm import tqdm

from facekit.errors import InputError
from facekit.experiments.base import Experiment
from facekit.experiments.cut_faces import LOST, cut_faces
from facekit.experiments.lscu_figures import draw_figures
from facekit.experiments.lscu_tables import CLEAN, write_tables
from facekit.io.export.spreadsheet import write_csv
from facekit.io.formats import read_labels
from facekit.labels import LabelSet
from facekit.labels.folds import assign_folds
from facekit.locator.results import Estimate
from facekit.locator.runtime import Runtime
from facekit.metrics.errors import aligned
from facekit.options.srilf import SrilfSettings
from facekit.scans.srilf.described import ScanStore
from facekit.scans.srilf_locator import SrilfLocator, SvrLocator, TemplateLocator

FACE_SIZE = 43.0
CHECKED_RADIUS = 10.0


class LscuPaper(Experiment):
    """Figures 1, 2, 4 and 5 and Tables I to III of the LSCU paper. Noisy labels play GTA-1, and clean ones GTA-2.

    Args:
        simulator: A script that writes scans/, truth.csv, labels.csv and clean_labels.csv into a folder.
        subjects: People to simulate.
        scans: Scans of them in all.
        noise: Mean errors of the noisy label sets, in mm. The first one is shown beside the paper's numbers.
        radii: LSCU's radii in mm. The first is the reference, and should be 0.
        folds: Of the cross-validation, in which a subject's scans stay together.
        svr: Also train the SVR.
        cut_scans: In each fold, this many test scans are tried again without their chin, and without an eye.
        srilf: Settings of every locator. The size is fixed, so that all folds share each scan's descriptors.
    """

    files = ("errors.csv", "tables.md", *(f"figure-{number}.png" for number in (1, 2, 4, 5)))

    def __init__(
        self,
        simulator: str,
        subjects: int = 19,
        scans: int = 100,
        noise: tuple[float, ...] = (3.0, 5.0),
        radii: tuple[float, ...] = (0.0, 5.0, 10.0, 15.0, 20.0),
        folds: int = 6,
        svr: bool = True,
        cut_scans: int = 3,
        srilf: SrilfSettings = SrilfSettings(),  # noqa: B008
    ) -> None:
        if not Path(simulator).is_file():
            raise InputError(f"{simulator}: no such file. Give the path of simulate_scans.py as `simulator`.")
        if not (noise and radii and 2 <= folds <= subjects < scans):
            raise InputError("The experiment needs a noise level, a radius, and 2 <= folds <= subjects < scans.")
        self.simulator, self.subjects, self.scans, self.noise, self.radii = simulator, subjects, scans, noise, radii
        self.folds, self.svr, self.cut_scans = folds, svr, cut_scans
        self.settings = replace(srilf, size=srilf.size or FACE_SIZE)

    def run(self, out: Path, runtime: Runtime) -> None:
        with TemporaryDirectory() as scratch:
            folder = runtime.work or Path(scratch)
            truth, sets = self.simulate(folder, runtime.seed)
            errors = self.cross_validate(truth, sets, folder, runtime)
        write_csv(errors.round(4), out / "errors.csv")
        write_tables(errors, out)
        draw_figures(errors, sets, out)

    def simulate(self, folder: Path, seed: int) -> tuple[LabelSet, dict[str, LabelSet]]:
        """The truth and each label set by name, all on the scans of the first noise level."""
        places = {f"{level:g} mm": folder / f"noise-{level:g}" for level in self.noise}
        for level, place in zip(self.noise, places.values(), strict=True):
            if not (place / "clean_labels.csv").exists():
                options = {"seed": seed, "subjects": self.subjects, "scans": self.scans, "noise": level}
                flags = [f"--{name}={value}" for name, value in options.items()]
                subprocess.run([sys.executable, self.simulator, str(place.resolve()), *flags], check=True)
        first = next(iter(places.values()))
        truth = read_labels(first / "truth.csv")
        files = {name: place / "labels.csv" for name, place in places.items()} | {CLEAN: first / "clean_labels.csv"}
        return truth, {name: replace(truth, points=aligned(read_labels(path), truth)) for name, path in files.items()}

    def cross_validate(
        self, truth: LabelSet, sets: dict[str, LabelSet], folder: Path, runtime: Runtime
    ) -> pd.DataFrame:
        """A row for each scorer, training set, radius, test scan and landmark."""
        kinds: list[tuple[type[SrilfLocator], float]] = [(TemplateLocator, radius) for radius in self.radii]
        kinds += [(SvrLocator, 0.0)] * self.svr
        folds, store, tables = assign_folds(truth.items, self.folds, runtime.seed), ScanStore(2e9), []
        runs = [(fold, name, *kind) for fold in range(self.folds) for name in sets for kind in kinds]
        for number, (fold, name, kind, radius) in enumerate(tqdm(runs, "Models", disable=not runtime.progress)):
            quiet = replace(runtime.within(f"model-{number}"), progress=False, logger=None)
            checked = name in (next(iter(sets)), CLEAN) and (kind is SvrLocator or radius == CHECKED_RADIUS)
            locator = kind(replace(self.settings, radius=radius), store=store)
            locator.learn([sets[name].select(folds != fold)], quiet, calibrate=checked)
            rows = np.flatnonzero(folds == fold)
            scenes = {"whole": (rows, truth.select(rows))}
            if checked and self.cut_scans:
                few = rows[np.linspace(0, len(rows) - 1, min(self.cut_scans, len(rows))).astype(int)]
                scenes |= {part: (few, cut_faces(truth.select(few), part, folder / "cut")) for part in LOST}
            for scene, (chosen, target) in scenes.items():
                estimate = locator.locate(target.keep(~target.placed), quiet)
                references = {"own": sets[name], "clean": sets[CLEAN], "truth": truth}
                table = _errors(estimate, {key: labels.select(chosen) for key, labels in references.items()}, checked)
                tables.append(table.assign(scorer=kind.method, trained_on=name, radius=radius, scene=scene))
        return pd.concat(tables, ignore_index=True)


def _errors(estimate: Estimate, references: dict[str, LabelSet], calibrated: bool) -> pd.DataFrame:
    """Distances to each reference, and from the chosen candidates themselves to the truth."""
    truth, chosen = references["truth"], estimate.stages["candidates"]
    found = np.isfinite(chosen[..., 0])
    columns: dict[str, np.ndarray] = {
        key: np.linalg.norm(estimate.points - labels.points, axis=-1) for key, labels in references.items()
    }
    columns["candidate"] = np.where(found, np.linalg.norm(chosen - truth.points, axis=-1), columns["truth"])
    columns |= {"found": found, "radius90": estimate.radius90 * (1 if calibrated else np.nan)}
    index = pd.MultiIndex.from_product(
        [[item.id for item in truth.items], truth.scheme.names], names=["scan", "landmark"]
    )
    table = pd.DataFrame({key: values.ravel() for key, values in columns.items()}, index).reset_index()
    return table.assign(combinations=estimate.statistics["combinations"])
