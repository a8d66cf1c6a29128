"""The command of its arguments, as the process's own; then what each process must find true of `Runtime.map`."""

import pytest

from facekit.cli.main import main
from facekit.errors import InputError
from facekit.options.trainer import TrainerOptions

assert main() == 0


def check():
    from facekit.locator.base import Locator
    from facekit.locator.processes import rank
    from facekit.locator.runtime import Runtime

    def refusing(number):
        if number == 1:
            raise InputError("the second batch")

    runtime, module = Runtime(TrainerOptions("cpu", 2)), Locator("no settings")
    for count in (1, 2, 5):
        assert runtime.map(module, lambda n: (n, rank()), range(count), "") == [(n, n % 2) for n in range(count)]
    with pytest.raises(InputError, match="the second batch"):
        runtime.map(module, refusing, range(4), "")
    print(f"process {rank()} agrees")


check()
