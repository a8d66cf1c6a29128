"""Figs 3 to 6 of Smith and Zhang (ECCV 2014), repeated on the data at hand."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.experiments.base import Experiment
from facekit.experiments.dlib_rival import check_dlib, label_with_dlib
from facekit.experiments.paper_2d_figures import SUCCESS, draw_curves, draw_examples, draw_known
from facekit.io.export.spreadsheet import write_csv
from facekit.io.formats import read_labels
from facekit.labels import LabelSet
from facekit.locator.runtime import Runtime
from facekit.metrics.errors import coverage, item_errors, mean_and_error, point_errors
from facekit.metrics.significance import paired_wilcoxon
from facekit.options.voting import VotingSettings
from facekit.photos.voting_locator import VotingLocator

Array = NDArray[np.float64]
EXAMPLES = 8
LEARNT_SETTINGS = {"resolution", "stride", "patches", "words", "mirror"}


@dataclass
class Trial:
    """A truth, the points given of it, and each stage's result; the last stage is the method's."""

    truth: LabelSet
    given: LabelSet
    stages: dict[str, LabelSet]

    @property
    def found(self) -> LabelSet:
        return list(self.stages.values())[-1]

    def errors(self, stage: str | None = None, columns: NDArray[np.bool_] | slice = slice(None)) -> Array:
        """(N,) each face's mean error over the chosen landmarks that were not given."""
        return item_errors(
            point_errors(self.stages[stage] if stage else self.found, self.truth, self.given)[:, columns]
        )


@dataclass
class Paper2d(Experiment):
    """Exemplar voting against dlib, under looser and tighter boxes, with known points, and stage by stage.

    Args:
        sources: What voting and dlib learn from, for all but Fig. 6.
        truths: The test sets of Fig. 3, by name. The first also serves Figs 4 and 5; settings are compared on the last.
        layouts: Label files whose landmarks are the known ones of Fig. 6, from few to many. Only their names are used.
        known_sources: What voting learns from for Fig. 6.
        known_truth: The test set of Fig. 6.
        known_faces: Use a seeded subset of this many of its faces; null for all.
        parts: The panels of Fig. 6, each with its first and last landmark.
        example_layouts: Which of `layouts`, counted from 0, make the rows of Fig. 5.
        compared_layouts: Which of `layouts` the settings are compared on.
        compared_faces: Compare them on a seeded subset of this many faces; null for all.
        box_scales: Fig. 4 scales each box about its centre by these factors.
        voting: The settings under test.
        variants: Changes to them, by name, that need no new index.
        paper_config: A job config whose `voting` section holds the paper's settings; null to leave them out.
        dlib_python: An interpreter that has dlib; null to go without the rival.
        dlib_script: The script that trains dlib on COCO files and labels another.
    """

    files = ("results.csv", "stages.png", *(f"fig{number}.png" for number in (3, 4, 5, 6)))

    sources: list[str]
    truths: dict[str, str]
    layouts: list[str]
    known_sources: list[str]
    known_truth: str
    known_faces: int | None = None
    parts: dict[str, tuple[str, str]] = field(default_factory=dict)
    example_layouts: tuple[int, ...] = (0,)
    compared_layouts: tuple[int, ...] = (0,)
    compared_faces: int | None = None
    box_scales: tuple[float, ...] = (0.8, 1.25)
    voting: VotingSettings = field(default_factory=VotingSettings)
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)
    paper_config: str | None = None
    dlib_python: str | None = None
    dlib_script: str = "../shared/tools/dlib_baseline.py"

    def run(self, out: Path, runtime: Runtime) -> None:
        sources, known_sources, layouts = (
            [read_labels(Path(path)) for path in paths] for paths in (self.sources, self.known_sources, self.layouts)
        )
        truths = {name: read_labels(Path(path)) for name, path in self.truths.items()}
        known_truth = _subset(read_labels(Path(self.known_truth)), self.known_faces, runtime.seed)
        variants, paper = self._check(known_truth)
        first, last = next(iter(truths)), list(truths)[-1]
        boxes = {f"{first}, boxes x {scale:g}": _with_boxes(truths[first], scale) for scale in self.box_scales}

        locator = _learn(self.voting, sources, runtime.within("default"))
        trials = {
            (name, "voting"): _locate(locator, truth, None, runtime.within("default"))
            for name, truth in (truths | boxes).items()
        }
        if self.dlib_python:
            paths = [Path(path) for path in self.sources]
            for name, found in label_with_dlib(
                self.dlib_python, Path(self.dlib_script), paths, truths | boxes, runtime
            ).items():
                trials[name, "dlib"] = replace(trials[name, "voting"], stages={"result": found})
        methods = ["voting", "dlib"] if self.dlib_python else ["voting"]
        figures = {
            "fig3": draw_curves({name: {m: trials[name, m].errors() for m in methods} for name in truths}),
            "fig4": draw_curves({m: {name: trials[name, m].errors() for name in (first, *boxes)} for m in methods}),
            "stages": draw_curves(
                {name: {s: trials[name, "voting"].errors(s) for s in trials[name, "voting"].stages} for name in truths}
            ),
        }

        ranked = np.argsort(trials[first, "voting"].errors())
        examples = truths[first].select(
            np.unique(ranked[np.linspace(len(ranked) // 2, len(ranked) - 1, EXAMPLES).astype(int)])
        )
        rows = [_locate(locator, examples, layouts[n], runtime.within("default")) for n in self.example_layouts]
        figures["fig5"] = draw_examples(examples, [(row.given, row.found) for row in rows])

        compared = [layouts[number] for number in self.compared_layouts]
        some = _subset(truths[last], self.compared_faces, runtime.seed)
        for method, settings in ({"voting": self.voting} | variants).items():
            locator.settings = settings
            trials |= _compare(locator, method, last, some, compared, runtime.within("default"))

        locator = _learn(self.voting, known_sources, runtime.within("known"))
        known = {_count(layout): _locate(locator, known_truth, layout, runtime.within("known")) for layout in layouts}
        masks = {name: np.asarray(trial.given.placed.any(0)) for name, trial in known.items()}
        never, index = ~np.any(list(masks.values()), 0), known_truth.scheme.index
        panels = {"all": {name: trial.errors() for name, trial in known.items()}}
        for part, (start, end) in self.parts.items():
            panels[part] = {
                name: trial.errors(None, slice(index[start], index[end] + 1)) for name, trial in known.items()
            }
        figures["fig6"] = draw_known(known_truth, masks, panels)
        trials |= {(f"Fig. 6, {name}", "voting"): trial for name, trial in known.items()}
        if paper:
            locator = _learn(paper, sources, runtime.within("paper"))
            trials |= _compare(locator, "the paper's settings", last, some, compared, runtime.within("paper"))

        table = pd.DataFrame(
            [_row(name, method, trial, trials[name, "voting"]) for (name, method), trial in trials.items()]
        )
        never_known = {f"Fig. 6, {name}": trial.errors(None, never).mean() for name, trial in known.items()}
        write_csv(table.assign(mean_of_never_known=table["set"].map(never_known)).round(4), out / "results.csv")
        for name, figure in figures.items():
            figure.savefig(out / f"{name}.png", dpi=90)
            if runtime.summary_writer:
                runtime.summary_writer.add_figure(f"paper/{name}", figure)

    def _check(self, known_truth: LabelSet) -> tuple[dict[str, VotingSettings], VotingSettings | None]:
        """Refuse what would fail after the long work. Return the variants' settings and the paper's."""
        if not self.truths or any(
            not 0 <= n < len(self.layouts) for n in (0, *self.example_layouts, *self.compared_layouts)
        ):
            raise InputError("Give at least one of `truths` and of `layouts`, and count the chosen layouts from 0.")
        if unknown := {name for ends in self.parts.values() for name in ends} - set(known_truth.scheme.names):
            raise InputError(f"{known_truth.title} has no landmark {', '.join(sorted(unknown))}. Correct `parts`.")
        if learnt := LEARNT_SETTINGS & {name for changes in self.variants.values() for name in changes}:
            raise InputError(f"`variants` share one index, so they cannot change {', '.join(sorted(learnt))}.")
        if self.dlib_python:
            check_dlib(self.dlib_python, Path(self.dlib_script))
        try:
            variants = {name: replace(self.voting, **changes) for name, changes in self.variants.items()}
            if not self.paper_config:
                return variants, None
            settings = yaml.safe_load(Path(self.paper_config).read_text("utf-8"))["voting"]
            return variants, VotingSettings(**settings | {"held_out": 0})
        except (OSError, TypeError, KeyError, yaml.YAMLError) as error:
            raise InputError(f"`variants` and `paper_config` must hold settings of voting: {error}.") from error


def _compare(
    locator: VotingLocator, method: str, name: str, truth: LabelSet, layouts: list[LabelSet], runtime: Runtime
) -> dict[tuple[str, str], Trial]:
    return {(f"{name}, {_count(layout)}", method): _locate(locator, truth, layout, runtime) for layout in layouts}


def _learn(settings: VotingSettings, sources: list[LabelSet], runtime: Runtime) -> VotingLocator:
    locator = VotingLocator(settings)
    locator.learn(sources, runtime)
    return locator


def _locate(locator: VotingLocator, truth: LabelSet, layout: LabelSet | None, runtime: Runtime) -> Trial:
    """Label the truth's faces, given their boxes and their true points in the layout's landmarks."""
    names = np.array(layout.scheme.names)[layout.placed.any(0)] if layout else np.array([], dtype=str)
    given = truth.keep(np.broadcast_to(np.isin(truth.scheme.names, names), truth.placed.shape))
    estimate = locator.locate(given, replace(runtime, logger=None))
    stages = {
        stage: LabelSet.build(estimate.scheme, truth.items, points, radius90=estimate.radius90).in_scheme(truth.scheme)
        for stage, points in estimate.stages.items()
    }
    return Trial(truth, given, stages)


def _row(name: str, method: str, trial: Trial, voting: Trial) -> dict[str, Any]:
    errors = trial.errors()
    distances = point_errors(trial.found, trial.truth, trial.given, unit="raw")
    return {
        "set": name,
        "method": method,
        "faces": len(errors),
        "mean": errors.mean(),
        "standard_error": float(mean_and_error(errors).standard_error),
        "share_within_5": (errors <= SUCCESS).mean(),
        "p_against_voting": np.nan if trial is voting else paired_wilcoxon(errors, voting.errors()),
        "radius90_coverage": coverage(distances, trial.found.radius90) if method == "voting" else np.nan,
        **{f"after_{stage}": trial.errors(stage).mean() for stage in list(trial.stages)[:-1]},
    }


def _count(layout: LabelSet) -> str:
    return f"{layout.placed.any(0).sum()} known"


def _subset(labels: LabelSet, count: int | None, seed: int) -> LabelSet:
    return labels.select(np.sort(np.random.default_rng(seed).permutation(len(labels))[:count]))


def _with_boxes(labels: LabelSet, scale: float) -> LabelSet:
    def scaled(x: float, y: float, width: float, height: float) -> tuple[float, float, float, float]:
        return x + width * (1 - scale) / 2, y + height * (1 - scale) / 2, width * scale, height * scale

    return replace(labels, items=tuple(replace(item, box=item.box and scaled(*item.box)) for item in labels.items))
