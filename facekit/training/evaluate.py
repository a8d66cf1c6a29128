"""Score a method or label files against a truth, or run an experiment."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.experiments.base import Experiment
from facekit.io.digests import file_digest
from facekit.io.export.spreadsheet import write_csv
from facekit.io.formats import read_labels
from facekit.io.run_folder import LABELS, is_run_folder, read_result, write_result
from facekit.io.runs.result import Result
from facekit.jobs.cross_validation import cross_validate
from facekit.jobs.finding import locate_objects
from facekit.jobs.methods import locator_class
from facekit.jobs.transfer import fill
from facekit.labels import LabelSet
from facekit.locator.base import Locator
from facekit.locator.checkpoint import load_locator
from facekit.options.training import RunOptions
from facekit.training.data import LabelData
from facekit.training.figures import draw_errors, log_errors
from facekit.training.run import ConfigRun, run_key
from facekit.training.scores import UNITS, Score, Scorer, shared_items
from facekit.training.train import already_trained, learn, training_key, untrained

FILES = ("errors.png", "scores.csv", "landmarks.csv", "items.csv", "ced.csv", "wilcoxon.csv", "wilcoxon_landmarks.csv")


def run_experiment(options: RunOptions, experiment: Experiment, described: dict[str, Any]) -> str:
    """Run an experiment, whose class_path and init_args are `described`, and return what to print."""
    with ConfigRun("evaluate", Path(options.out), options, [], experiment.files) as run:
        run.key = run_key(options, described)
        run.config["experiment"] = run.summary["experiment"] = described
        with run.writing() as folder:
            experiment.run(folder, run.runtime)
    return run.describe()


def evaluate(options: RunOptions, data: LabelData) -> str:
    """Score the options' method or checkpoint and their label files, and return what to print."""
    model = options.model
    if not (model.method or model.checkpoint or options.data.labels):
        raise InputError(
            "There is nothing to evaluate. Give model.method, model.checkpoint, data.labels or experiment."
        )
    if model.checkpoint and not (options.data.target or options.data.generate == "photos"):
        raise InputError(f"{model.checkpoint} needs items that it has not learnt from. Give data.target.")
    out = Path(options.out) / "evaluation" if model.method else Path(options.out)
    with ConfigRun("evaluate", out, options, data.paths, FILES) as run:
        return _evaluate(run, data)


def _evaluate(run: ConfigRun, data: LabelData) -> str:
    options = run.options
    data.prepare_data()
    data.setup("test")
    scorer = make_scorer(options, data)
    scores = {path: score_file(path, scorer, data) for path in data.files.labels}

    locator, key = choose_locator(options, data)
    run.key = run_key(options, key, options.data, data.target and data.target.digest)
    run.summary["warnings"] += data.warnings
    result, settings = None, {}
    if locator is not None:
        run.output.reserve([LABELS[locator.dimension], "points.csv", "run.json"], data.media)
        run.summary |= {"method": locator.method, "flagged": []}
        found, old_points = predict(locator, data, run)
        result = Result(run.output.folder, found, old_points, {})
        run.summary["counts"] = {"items": len(found), "landmarks": len(found.scheme), "points": found.count_statuses()}
        scores = {locator.method: scorer.score(found)} | {
            f"./{n}" if n == locator.method else n: s for n, s in scores.items()
        }
        settings = {"method": locator.method, **asdict(locator.settings)}

    tables, unit = scorer.tables(scores), UNITS[scorer.unit]
    run.summary |= {"truth": scorer.truth.title, "unit": unit, "limit": scorer.limit}
    run.summary["scores"] = {name: score.figures for name, score in scores.items()}
    figure = draw_errors(tables, unit)
    run.log(settings, next(iter(scores.values())).figures)
    if writer := run.runtime.summary_writer:
        log_errors(writer, tables, figure)
    with run.writing() as folder:
        figure.savefig(folder / "errors.png", dpi=110)
        for name, table in tables.items():
            write_csv(table, folder / f"{name}.csv")
        if result is not None:
            write_result(result, folder)
    shown = (tables[name].dropna(axis=1, how="all") for name in ("scores", "wilcoxon") if name in tables)
    return run.describe(
        f"Errors in {unit}; the area under the curve and failures at {scorer.limit:g}.",
        *(table.to_string(index=False, float_format="{:.4g}".format, na_rep="-") for table in shown),
    )


def make_scorer(options: RunOptions, data: LabelData) -> Scorer:
    """Read the truth. Where a method is evaluated, only the items that it is asked about count."""
    files = data.files
    tested = data.target.labels if data.target else data.learning_sets[0] if data.sources else None
    if files.truth:
        truth = read_labels(Path(files.truth), files)
    elif tested is not None and not files.target:
        truth = tested
    else:
        raise InputError("There is nothing to score against. Give data.truth.")
    if tested is not None:
        truth = truth.select(shared_items(tested, truth))
    return Scorer(truth, read_labels(Path(files.target), files) if files.target else None, options.scoring)


def score_file(path: str, scorer: Scorer, data: LabelData) -> Score:
    """Score a label file or a run folder, and the folder's list of suspects if it has one."""
    score = scorer.score(read_labels(Path(path), data.files))
    if is_run_folder(Path(path)) and (result := read_result(Path(path))).ranking:
        score.figures["average_precision"] = scorer.ranking(result)
    return score


def choose_locator(options: RunOptions, data: LabelData) -> tuple[Locator | None, str]:
    """The checkpoint, or the untrained method, or None; and a key that changes with it."""
    if path := options.model.checkpoint:
        locator = load_locator(Path(path), locator_class)
        data.check_kind(path, locator.dimension)
        return locator, file_digest(Path(path))
    if options.model.method:
        locator = untrained(options, data)
        return locator, training_key(locator, options, data)
    return None, ""


def predict(locator: Locator, data: LabelData, run: ConfigRun) -> tuple[LabelSet, NDArray[np.float64]]:
    """Locate the target's landmarks or, without one, cross-validate on the first source. Also gives the old points."""
    options = run.options
    if data.target is None:
        run.summary["model"] = "cross-validated"
        found = cross_validate(lambda: untrained(options, data), data.learning_sets, run.runtime, data.files.folds)
        return found, data.learning_sets[0].in_scheme(found.scheme).points
    if options.model.checkpoint:
        run.summary["model"] = options.model.checkpoint
    elif (trained := already_trained(locator, options, data)) is not None:
        locator, run.summary["model"] = trained, str(Path(options.out) / "model.ckpt")
    else:
        learn(locator, data, run.runtime)
        run.summary["model"] = "trained for this evaluation"
    target = data.target.usable
    learnt = {item.media for source in data.learning_sets for item in source.items}
    if seen := sum(item.media in learnt for item in target.items):
        run.summary["warnings"].append(
            f"{seen} of the target's items are on photos or scans that were learnt from, so their errors are too low."
        )
    labels, estimate, *_ = locate_objects(locator, data.target, run.runtime)
    run.summary["warnings"] += estimate.warnings
    run.summary["flagged"] = [{"item": labels.items[row].id, "reason": why} for row, why in estimate.flags.items()]
    found = fill(labels, estimate)
    return found, labels.in_scheme(found.scheme).points
