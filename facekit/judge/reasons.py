"""What the judge can say of a label. Run folders store the values, so they never change."""

from enum import StrEnum


class Reason(StrEnum):
    """The `reason` column of suspects.csv."""

    OK = "ok"
    UNCHECKED = "not checked"

    # Faults of one point, or of a few that moved together.
    SLIP = "slip"
    PART_SLIPPED = "part slipped"
    OFF_SURFACE = "off the surface"
    OFF_SHAPE = "off the shape"
    UNLIKE_MARKUPS = "unlike the other markups"
    UNLIKE_REPLICATES = "unlike the replicates"
    FAR_FROM_MATCH = "far from the best match"

    # Faults of a whole item.
    SWAPPED = "sides swapped"
    REORDERED = "points out of order"
    SHIFTED = "shape shifted"
    WRONG_FRAME = "wrong frame or units"
    OTHER_PHOTO = "labels of another photo"
    OTHER_ITEM = "another item's labels"
    DUPLICATE = "duplicate"

    # The label stands out, and may well be right.
    UNUSUAL_ANATOMY = "unusual anatomy: label kept"
    UNUSUAL_POSE = "unusual pose: label kept"
    NO_SURFACE = "no surface here: label kept"


KEPT = (Reason.UNUSUAL_ANATOMY, Reason.UNUSUAL_POSE, Reason.NO_SURFACE)
FAULTS = tuple(reason for reason in Reason if reason not in (Reason.OK, Reason.UNCHECKED, *KEPT))
