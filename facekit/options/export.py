"""How labels are written for other tools."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """Options of every command that writes another format.

    Args:
        to: The format to write, such as coco, mmpose, yolo, dlib, dlc, sleap, csv, tps or slicer.
        estimates: Write estimated points too. If false, they are missing in the export.
        max_radius90: Leave out the estimates that are less certain than this, in the input's units.
        val_share: Put this share of the items that have no split into `val`, and the others into `train`.
            By default none, but 0.1 for a YOLO export of a set that has no `val`.
        test_share: Likewise for `test`. A photo or a subject is never on two sides.
        copy_media: Copy the photos or scans beside the export. YOLO and DeepLabCut always get copies.
        seed: The same seed gives the same result on one machine.
    """

    to: str | None = None
    estimates: bool = True
    max_radius90: float | None = None
    val_share: float | None = None
    test_share: float = 0.0
    copy_media: bool = False
    seed: int = 0
