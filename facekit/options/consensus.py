"""Settings of multi-atlas label fusion, the default method on scans."""

import math
from dataclasses import dataclass, field

from facekit.errors import InputError


@dataclass(frozen=True)
class ConsensusSettings:
    """Multi-atlas label fusion. Its lengths are shares of the object's size, so it has no setting in millimetres.

    Args:
        frozen: Landmarks that `correct` never moves, by name. They are still audited.
        precision: Your labels' mean error, in the input's units, to be used instead of the one found in the data.
        partners: How many atlases (other labelled scans) are registered around each landmark. Time grows with it.
        references: The most labelled scans that are kept as atlases. The model's size grows with it.
    """

    frozen: list[str] = field(default_factory=list)
    precision: float | None = None
    partners: int = 40
    references: int = 128

    def __post_init__(self) -> None:
        if self.precision is not None and not 0 < self.precision < math.inf:
            raise InputError(f"consensus.precision is a length above 0 in the input's units, not {self.precision}.")
        if self.partners < 1 or self.references < 2:
            raise InputError(
                "consensus.partners must be 1 or more and consensus.references 2 or more, "
                f"not {self.partners} and {self.references}."
            )
