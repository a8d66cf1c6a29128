"""Pretrained weights, from the model hub or a local file."""

import pickle
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn
from torchvision.models import ResNet, get_model, list_models

from facekit.errors import InputError

WEIGHTS = "model.safetensors"


def resnet(architecture: str, weights: str = "none") -> ResNet:
    """Build a torchvision ResNet with these weights."""
    if architecture not in (choices := list_models(include="resnet*")):
        raise InputError(f"heatmap.architecture cannot be {architecture!r}. Choose from {', '.join(choices)}.")
    model = get_model(architecture)
    load_weights(model, weights, architecture, "--heatmap.backbone")
    return model


def load_weights(model: nn.Module, weights: str, architecture: str, option: str) -> None:
    """`weights` is a hub model, a file or `none`, and `option` is how the user names another."""
    if weights != "none":
        path = Path(weights) if Path(weights).suffix in (".safetensors", ".pth", ".pt") else _download(weights, option)
        try:
            model.load_state_dict(
                load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
            )
        except (OSError, RuntimeError, SafetensorError, pickle.UnpicklingError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{path} does not hold the weights of a {architecture} ({cause}).") from error


def _download(name: str, option: str) -> Path:
    """The hub is asked only for a model that is not in its cache, so later runs need no network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, WEIGHTS)
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, WEIGHTS))
    except Exception as error:  # the hub lets through the errors of each of its transports
        raise InputError(
            f"The pretrained backbone {name} could not be downloaded from huggingface.co ({type(error).__name__}). "
            f"Check the connection and run this again, or name a copy of its model.safetensors with {option}. "
            "`transfer --method voting` needs no download."
        ) from error
