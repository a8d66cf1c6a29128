"""What the processes of one run tell each other. With a single process there is nothing to tell."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lightning.pytorch.utilities import rank_zero_only
from torch import distributed

from facekit.errors import InputError


def rank() -> int:
    """This process's number; 0 when it is the only one."""
    return rank_zero_only.rank  # type: ignore[attr-defined]


@contextmanager
def naming_lost_processes() -> Iterator[None]:
    """Gloo raises a bare RuntimeError when another process has ended. That one has said why."""
    try:
        yield
    except RuntimeError as error:
        if "by peer" not in str(error):
            raise
        raise ConnectionError(f"process {rank()} stops, because another process of this run has.") from error


def gathered[Value](value: Value) -> list[Value]:
    """Every process's value, by rank."""
    if not distributed.is_available() or not distributed.is_initialized():
        return [value]
    values: list[Any] = [None] * distributed.get_world_size()
    with naming_lost_processes():
        distributed.all_gather_object(values, value)
    return values


@contextmanager
def together() -> Iterator[None]:
    """Wait for all processes at the end. Bad input or a failed write in one of them is raised in each."""
    failure = None
    try:
        yield
    except (InputError, OSError) as error:
        failure = error
    for failed in filter(None, gathered(failure)):
        raise failure or failed
