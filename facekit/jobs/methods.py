"""From a method's name and a job's options to a locator."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from facekit.errors import InputError
from facekit.locator.base import Locator

METHODS = {
    "voting": "facekit.photos.voting_locator:VotingLocator",
    "heatmap": "facekit.photos.heatmap_locator:HeatmapLocator",
    "template": "facekit.scans.srilf_locator:TemplateLocator",
    "svr": "facekit.scans.srilf_locator:SvrLocator",
    "consensus": "facekit.scans.consensus_locator:ConsensusLocator",
    "lscu": "facekit.scans.lscu_locator:LscuLocator",
}


def locator_class(method: str) -> type[Locator]:
    """Import a method's module, and return its class."""
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    return resolve_name(METHODS[method])


def settings_among(options: object, kind: type[Locator]) -> Any:
    """The group of options that belongs to a method."""
    groups = (value for value in vars(options).values() if isinstance(value, kind.settings_class))
    return next(groups, None) or kind.settings_class()


def new_locator(kind: type[Locator], options: object) -> Locator:
    """A locator that has learnt nothing yet, with its group of the options and their `radius`."""
    settings, radius = settings_among(options, kind), getattr(options, "radius", None)
    if radius is not None and not hasattr(settings, "radius"):
        raise InputError(f"--radius is LSCU's, and the method {kind.method} does not use it. Leave it out.")
    return kind(settings if radius is None else replace(settings, radius=radius))
