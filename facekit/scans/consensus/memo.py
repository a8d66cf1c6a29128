"""The registrations that were made to check the library, kept so that judging the same scans need not repeat them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from facekit.io.digests import file_digest, key_of
from facekit.scans.consensus.registration import Placed, Registration
from facekit.scans.consensus.template import Template
from facekit.scans.specimens import Specimen, spans_plane

PREFIX = "memo_"


class Memo(NamedTuple):
    """For S scans. It is a part of the model, so a later run with that gives the very same result.

    Attributes:
        keys: (S,) of each one's file and labels; -1 where its result does not stand for a new one.
        heights: (S, L) of the labels.
    """

    keys: Tensor
    heights: Tensor
    found: Registration

    @staticmethod
    def of(specimens: Sequence[Specimen], placed: Sequence[Placed], found: Registration, template: Template) -> Memo:
        """A scan that `Template.place` would search may have rival placements, which were not tried."""
        keys = [
            _key(one)
            if len(one.rows) == 1 and spans_plane(own.labels) and template.confirms(own.fit, own.labels)
            else -1
            for one, own in zip(specimens, placed, strict=False)
        ]
        return Memo(torch.tensor(keys), torch.stack([one.heights[0] for one in placed]), found)

    def tensors(self) -> dict[str, Tensor]:
        parts = {"keys": self.keys, "heights": self.heights, **self.found._asdict()}
        return {PREFIX + name: part for name, part in parts.items()}


def recall(tensors: dict[str, Tensor], specimen: Specimen) -> tuple[Registration, Tensor] | None:
    """A scan's registration and heights (1, L), if the `Memo.tensors` among these have them."""
    keys = tensors[PREFIX + "keys"].tolist() if PREFIX + "keys" in tensors else []
    if (key := _key(specimen)) not in keys:
        return None
    heights, *parts = (tensors[PREFIX + name][keys.index(key)] for name in ("heights", *Registration._fields))
    return Registration(*parts), heights[None]


def _key(specimen: Specimen) -> int:
    return int(key_of(file_digest(specimen.media), specimen.markups.tolist()), 16)
