"""What is known about one markup, apart from its points."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Item:
    """One markup of one object on a photo, or of one scan. The markups of a photo or scan share `media`.

    Attributes:
        id: The annotation id or the scan's name, as text.
        media: Absolute path of the photo or surface, or None for labels that have neither.
        box: (left, top, width, height) around the object, in pixels.
        size: (width, height) of the photo, as the label file records it.
        stored_frame: The labels refer to the photo's pixels as stored, before its EXIF turn.
        extra: Fields that facekit does not know. They pass through every job.
        object_class: The name of its class; empty where the files name none.
        crowd: The box holds many objects, so no job gives it landmarks.
    """

    id: str
    media: Path | None = None
    box: tuple[float, float, float, float] | None = None
    size: tuple[int, int] | None = None
    stored_frame: bool = False
    subject: str = ""
    rater: str = ""
    trial: str = ""
    dataset: str = ""
    split: str = ""
    extra: Mapping[str, Any] = field(default_factory=dict, hash=False)
    object_class: str = ""
    crowd: bool = False

    @property
    def key(self) -> tuple[str, str, str]:
        """What tells this markup from every other in its set."""
        return self.id, self.rater, self.trial
