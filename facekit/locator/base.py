"""The Lightning module that every method derives from."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, ClassVar

from lightning import LightningModule
from torch import Tensor

from facekit.errors import InputError
from facekit.labels import LabelSet, Scheme
from facekit.locator.results import Estimate, Verdict
from facekit.locator.runtime import Runtime
from facekit.locator.share import Share


class Locator(LightningModule):
    """Learns landmarks from labelled sets, then finds them on other items or judges their labels.

    A checkpoint holds `settings`, `metadata` and the state dict, so whatever is learnt goes into `metadata`
    (plain Python data), into `register_buffers` (tensors) or into sub-modules that `build` makes.
    Every item handed to a locator has readable media, and every placed point of a source is fit to learn from.
    """

    method: ClassVar[str]
    dimension: ClassVar[int]
    settings_class: ClassVar[type]
    job_settings: ClassVar[tuple[str, ...]] = ()  # settings that describe the job's data, and are not learnt

    def __init__(self, settings: Any = None) -> None:
        super().__init__()
        self.settings = settings or self.settings_class()
        self.metadata: dict[str, Any] = {}

    @property
    def scheme(self) -> Scheme:
        """The landmarks that were learnt."""
        return Scheme.from_dict(self.metadata["scheme"])

    @scheme.setter
    def scheme(self, scheme: Scheme) -> None:
        self.metadata["scheme"] = asdict(scheme)

    def register_buffers(self, **tensors: Tensor) -> None:
        """Keep tensors as attributes that follow the module to its device and into its checkpoint."""
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)

    def adopt(self, settings: Any) -> None:
        """Take over the `job_settings` of a job that uses this locator as its model."""
        self.settings = replace(self.settings, **{name: getattr(settings, name) for name in self.job_settings})

    def build(self) -> None:
        """Make the sub-modules from `settings` and `metadata`, so that a checkpoint's weights can be loaded."""

    def learn(self, sources: Sequence[LabelSet], runtime: Runtime, target: LabelSet | None = None) -> None:
        """Learn from the sources and, if the method can, from the target's own labels.

        For `audit` and `correct` the target is the data to be judged, and there may be no source.
        """
        raise NotImplementedError

    def locate(self, target: LabelSet, runtime: Runtime) -> Estimate:
        """Find every learnt landmark on each item, taking its placed points as exact."""
        raise NotImplementedError

    def judge(self, data: LabelSet, runtime: Runtime) -> Verdict:
        """Weigh each placed label against what the locator finds without having memorised it."""
        raise InputError(f"The method {self.method} only transfers. Leave out --method and --model to use the default.")

    def predict_step(self, share: Share) -> list[Any]:
        return share.next()
