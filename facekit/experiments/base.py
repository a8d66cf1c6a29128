"""What `facekit evaluate` runs."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from facekit.locator.runtime import Runtime


class Experiment(ABC):
    """A study that makes tables and figures. A config picks one with `experiment: {class_path, init_args}`.

    The typed arguments of a subclass's constructor are its `init_args`, and its docstring is their help.

    Attributes:
        files: What `run` writes. If a file of such a name is in the way, the experiment does not start.
    """

    files: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def run(self, out: Path, runtime: Runtime) -> None:
        """Write the tables and figures into the folder `out`, which exists.

        Give each locator its own `runtime.within(name)`, so that a run that was stopped can resume.
        """
