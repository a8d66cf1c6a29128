"""What the locators and the judge hand to a job, beside positions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What goes into the summary.

    Attributes:
        flags: For an item's row, why its result is not to be trusted, or what is wrong with it as a whole.
        warnings: Sentences about the whole set.
        statistics: Figures of the method, as JSON.
    """

    flags: Mapping[int, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    statistics: Mapping[str, Any] = field(default_factory=dict)
