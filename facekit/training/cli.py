"""The command lines of `train` and `evaluate`, on LightningCLI."""

import warnings
from collections.abc import Sequence
from dataclasses import fields
from typing import NoReturn

import yaml
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from facekit.errors import InputError
from facekit.experiments.base import Experiment
from facekit.options.training import RunOptions
from facekit.training import evaluate as evaluation
from facekit.training import train as training
from facekit.training.data import LabelData


class Parser(LightningArgumentParser):
    """Reports a mistake in two lines, without the long list of all options."""

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise InputError(f"{message}\nSee `{self.prog} --help`.")


class RunCLI(LightningCLI):
    """Reads `model`, `data` and `trainer` as LightningCLI does, but leaves the Trainers to the method.

    A method has several stages, and its runtime builds a Trainer for each from the `trainer` options.
    """

    def __init__(self, command: str, description: str, argv: Sequence[str]) -> None:
        words = list(argv)
        for place, word in enumerate(words):
            if word == "--overwrite" and words[place + 1 : place + 2] not in (["true"], ["false"]):
                words[place] = "--overwrite=true"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "LightningCLI's args parameter")
            super().__init__(
                parser_class=Parser,
                parser_kwargs={"prog": f"facekit {command}", "description": description},
                args=words,
                run=False,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
            )

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--experiment", type=Experiment | None, help="An experiment to run, for `evaluate`.")

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_class_arguments(RunOptions, as_group=False)

    def _set_seed(self) -> None:
        """Each stage seeds itself from `seed`, so that a resumed run draws the same numbers."""

    def instantiate_classes(self) -> None:
        made = self.parser.instantiate(self.config)
        self.options = RunOptions(**{field.name: made[field.name] for field in fields(RunOptions)})
        self.experiment: Experiment | None = made.get("experiment")
        self.datamodule = LabelData(self.options)


def train(argv: Sequence[str]) -> str:
    """Run `facekit train`, and return what to print."""
    cli = RunCLI(
        "train", "Learn a method from labelled sets, and save a model.ckpt that the jobs' --model takes.", argv
    )
    if cli.experiment:
        raise InputError("An experiment trains its own models. Run this config with `facekit evaluate`.")
    return training.train(cli.options, cli.datamodule)


def evaluate(argv: Sequence[str]) -> str:
    """Run `facekit evaluate`, and return what to print."""
    cli = RunCLI("evaluate", "Score a method or label files against a truth, or repeat a paper's experiments.", argv)
    if cli.experiment:
        described = yaml.safe_load(cli.parser.dump(cli.config))["experiment"]
        return evaluation.run_experiment(cli.options, cli.experiment, described)
    return evaluation.evaluate(cli.options, cli.datamodule)
