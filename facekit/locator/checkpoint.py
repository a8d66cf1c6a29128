"""model.ckpt: a learnt locator in one self-contained file."""

import pickle
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import torch

from facekit.errors import InputError
from facekit.locator.base import Locator
from facekit.locator.migration import from_format_1
from facekit.locator.whole_file import save_whole

FORMAT_VERSION = 2


def save_locator(locator: Locator, path: Path) -> None:
    """Write tensors and plain data only, so that the file loads with `weights_only=True`."""
    record = {"facekit_format": FORMAT_VERSION, "method": locator.method, "settings": asdict(locator.settings)}
    save_whole(record | {"metadata": locator.metadata, "state_dict": locator.state_dict()}, path)


def load_locator(path: Path, locator_class: Callable[[str], type[Locator]]) -> Locator:
    """Read a model.ckpt; `locator_class` finds the class of the method that it names."""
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
    if record["facekit_format"] == 1:
        record = from_format_1(record)
    kind = locator_class(record["method"])
    locator = kind(kind.settings_class(**record["settings"]))
    locator.metadata = record["metadata"]
    locator.register_buffers(**{name: tensor for name, tensor in record["state_dict"].items() if "." not in name})
    locator.build()
    locator.load_state_dict(record["state_dict"])
    return locator.eval()
