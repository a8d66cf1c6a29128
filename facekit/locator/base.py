"""The Lightning module that every method derives from."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, ClassVar

import numpy as np
from lightning import LightningModule
from numpy.typing import NDArray
from torch import Tensor

from facekit.errors import InputError
from facekit.judge.prediction import Prediction
from facekit.judge.verdict import Policy, Verdict
from facekit.labels import LabelSet, Scheme
from facekit.locator.results import Estimate
from facekit.locator.runtime import Runtime
from facekit.locator.shape_locator import judge_with_shape
from facekit.locator.share import Share


class Locator(LightningModule):
    """Learns landmarks from labelled sets, then finds them on other items, or on the items whose labels are judged.

    A checkpoint holds `settings`, `metadata` and the state dict, so whatever is learnt goes into `metadata`
    (plain Python data), into `register_buffers` (tensors) or into sub-modules that `build` makes.
    Every item handed to a locator has readable media, and every placed point of a source is fit to learn from.
    """

    method: ClassVar[str]
    dimension: ClassVar[int]
    settings_class: ClassVar[type]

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

    def build(self) -> None:
        """Make the sub-modules from `settings` and `metadata`, so that a checkpoint's weights can be loaded."""

    def learn(self, sources: Sequence[LabelSet], runtime: Runtime, target: LabelSet | None = None) -> None:
        """Learn from the sources and, if the method can, from the target's own labels. There may be no source."""
        raise NotImplementedError

    def learn_to_judge(self, sources: Sequence[LabelSet], runtime: Runtime, data: LabelSet | None, moves: bool) -> None:
        """Learn what it takes to rank the data's labels or, if the job `moves` them, to mend them. They teach too."""
        self.learn(sources, runtime, data)

    def locate(self, target: LabelSet, runtime: Runtime) -> Estimate:
        """Find every learnt landmark on each item, taking its placed points as exact."""
        raise NotImplementedError

    def find(self, photos: LabelSet, runtime: Runtime) -> tuple[NDArray[np.intp], Estimate]:
        """Find the objects on bare photos, of which each has one item. By default, each shows one object.

        Returns:
            (M,) each object's row in `photos`, and an estimate with a row for each object. Of the objects of a photo,
            the most prominent comes first.
        """
        return np.arange(len(photos)), self.locate(photos, runtime)

    def predict(self, data: LabelSet, runtime: Runtime) -> Prediction:
        """Find the data's own landmarks on each item, without having memorised its labels."""
        raise InputError(f"The method {self.method} only transfers. Leave out --method and --model to use the default.")

    def judge(self, data: LabelSet, runtime: Runtime, policy: Policy = Policy()) -> Verdict:  # noqa: B008
        """Hand the prediction to the judge."""
        return judge_with_shape(data, [self.predict(data, runtime)], policy)

    def predict_step(self, share: Share) -> list[Any]:
        return share.next()
