"""model.ckpt: the learnt locator of each class in one self-contained file."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from facekit.errors import InputError
from facekit.locator.base import Locator
from facekit.locator.migration import from_format_1, from_format_2
from facekit.locator.whole_file import save_whole

FORMAT_VERSION = 3


def save_locator(locator: Locator, path: Path) -> None:
    save_locators([locator], path)


def save_locators(locators: Sequence[Locator], path: Path) -> None:
    """Write one locator for each class, as tensors and plain data, so that the file loads with `weights_only=True`."""
    records = [
        {
            "method": one.method,
            "settings": asdict(one.settings),
            "metadata": one.metadata,
            "state_dict": one.state_dict(),
        }
        for one in locators
    ]
    save_whole({"facekit_format": FORMAT_VERSION} | ({"classes": records} if len(records) > 1 else records[0]), path)


def load_locator(path: Path, locator_class: Callable[[str], type[Locator]]) -> Locator:
    """Read a model.ckpt of one class."""
    locator, *others = load_locators(path, locator_class)
    if others:
        raise InputError(f"{path}: has learnt several classes. Give it to audit, correct or transfer as --model.")
    return locator


def load_locators(path: Path, locator_class: Callable[[str], type[Locator]]) -> list[Locator]:
    """Read a model.ckpt; `locator_class` finds the Python class of the method that it names."""
    cure = "Give the model.ckpt of a finished run."
    try:
        record = torch.load(path, map_location="cpu", weights_only=True)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. {cure}") from None
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise InputError(f"{path}: not a checkpoint, or cut short. {cure}") from error
    if not isinstance(record, dict) or "facekit_format" not in record:
        raise InputError(f"{path}: not a facekit model. {cure}")
    if record["facekit_format"] > FORMAT_VERSION:
        raise InputError(f"{path}: a later facekit wrote it (format {record['facekit_format']}). Upgrade facekit.")
    records = record.get("classes", [record])
    for migrate in (from_format_1, from_format_2)[record["facekit_format"] - 1 :]:
        records = [migrate(own) for own in records]
    return [_restored(own, locator_class(own["method"])) for own in records]


def _restored(record: dict[str, Any], kind: type[Locator]) -> Locator:
    locator = kind(kind.settings_class(**record["settings"]))
    locator.metadata = record["metadata"]
    locator.register_buffers(**{name: tensor for name, tensor in record["state_dict"].items() if "." not in name})
    locator.build()
    locator.load_state_dict(record["state_dict"])
    return locator.eval()
