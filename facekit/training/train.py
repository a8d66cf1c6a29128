"""Learn a method from its sources, and save it as a model.ckpt."""

import json
from dataclasses import asdict
from pathlib import Path

import torch

from facekit.errors import InputError
from facekit.io.runs.work_folder import SUMMARY
from facekit.jobs.methods import locator_class, new_locator
from facekit.locator.base import Locator
from facekit.locator.checkpoint import load_locator, save_locator
from facekit.locator.runtime import Runtime
from facekit.options.training import RunOptions
from facekit.training.data import LabelData
from facekit.training.run import ConfigRun, run_key


def train(options: RunOptions, data: LabelData) -> str:
    """Write model.ckpt into `options.out`, and return what to print."""
    if not options.model.method:
        raise InputError("There is nothing to train. Give model.method, or a config such as configs/quick.yaml.")
    with ConfigRun("train", Path(options.out), options, data.paths, ["model.ckpt"]) as run:
        data.prepare_data()
        data.setup("fit")
        run.output.reserve(inputs=data.media)
        locator = untrained(options, data)
        run.key = training_key(locator, options, data)
        learn(locator, data, run.runtime)
        counts = {"items": sum(map(len, data.learning_sets)), "landmarks": len(locator.scheme)}
        run.summary |= {"warnings": data.warnings, "method": locator.method, "counts": counts}
        run.log({"method": locator.method, **asdict(locator.settings)}, counts)
        with run.writing() as folder:
            save_locator(locator, folder / "model.ckpt")
    return run.describe(
        f"Trained {locator.method} on {counts['items']} items with {counts['landmarks']} landmarks. "
        "model.ckpt can hold parts of their photos or surfaces: share it as you would share them."
    )


def untrained(options: RunOptions, data: LabelData) -> Locator:
    """The options' method, checked against the data."""
    kind = locator_class(str(options.model.method))
    data.check_kind(f"The method {kind.method}", kind.dimension)
    return new_locator(kind, options.model)


def learn(locator: Locator, data: LabelData, runtime: Runtime) -> None:
    """Learn from the sources alone, from the run's seed."""
    torch.manual_seed(runtime.seed)
    locator.learn(data.learning_sets, runtime)


def training_key(locator: Locator, options: RunOptions, data: LabelData) -> str:
    """Changes with whatever would change the model."""
    return run_key(options, locator.method, locator.settings, data.files.include_test, [s.digest for s in data.sources])


def already_trained(locator: Locator, options: RunOptions, data: LabelData) -> Locator | None:
    """The model that `train` left in `options.out`, unless its settings or its sources were other ones."""
    try:
        key = json.loads((Path(options.out) / SUMMARY).read_bytes())["key"]
    except OSError, ValueError, KeyError:
        return None
    path = Path(options.out) / "model.ckpt"
    return load_locator(path, locator_class) if key == training_key(locator, options, data) and path.exists() else None
