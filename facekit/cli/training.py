"""The command lines of `train` and `evaluate`, which read one config."""

from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import yaml

from facekit.cli.arguments import Parser
from facekit.errors import InputError
from facekit.options.training import RunOptions

if TYPE_CHECKING:
    from facekit.experiments.base import Experiment


def read(command: str, description: str, argv: Sequence[str]) -> tuple[RunOptions, Experiment | None, Any]:
    """The options, the experiment if there is one, and its class_path and init_args as plain data."""
    from facekit.experiments.base import Experiment

    parser = Parser.of(command, RunOptions, description)
    parser.add_argument("--experiment", type=Experiment | None, help="An experiment to run, for `evaluate`.")
    config = parser.read(argv)
    made = parser.instantiate(config)
    options = RunOptions(**{field.name: made[field.name] for field in fields(RunOptions)})
    return options, made.experiment, made.experiment and yaml.safe_load(parser.dump(config))["experiment"]


def train(argv: Sequence[str]) -> str:
    """Run `facekit train`, and return what to print."""
    description = "Learn a method from labelled sets, and save a model.ckpt that the jobs' --model takes."
    options, experiment, _ = read("train", description, argv)
    if experiment:
        raise InputError("An experiment trains its own models. Run this config with `facekit evaluate`.")
    from facekit.training.data import LabelData
    from facekit.training.train import train

    return train(options, LabelData(options))


def evaluate(argv: Sequence[str]) -> str:
    """Run `facekit evaluate`, and return what to print."""
    description = "Score a method or label files against a truth, or repeat a paper's experiments."
    options, experiment, described = read("evaluate", description, argv)
    from facekit.training.data import LabelData
    from facekit.training.evaluate import evaluate, run_experiment

    return run_experiment(options, experiment, described) if experiment else evaluate(options, LabelData(options))
