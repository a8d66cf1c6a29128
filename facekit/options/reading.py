"""How label files are read."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Options of every command that reads labels.

    Args:
        media: The folder that holds the photos or scans, where they are not beside the labels.
        format: The labels' format, where it cannot be recognised. It applies to the files whose suffix fits it.
        encoding: The encoding of text files, such as `cp1252` or `utf-16`.
        scheme: A built-in scheme or a scheme file; `none` keeps numbered points. Repeat it for several sets.
        rename: A YAML file of `old: new` landmark names, or a built-in scheme that lends its names to the eye
            and mouth corners of the other built-in ones.
        match: How the points of several files or sets are matched: by `name`, or by `order`. By default by name,
            and by order where the labels are only a count, such as Slicer's own F-1, F-2.
        covariates: A table with a row for each specimen. Its columns, such as sex or species, are added to the items.
        trust_names: Go on where the mean shapes say that one name stands for different points.
        missing: What marks a missing point in a format with no flag: `auto` (0, -1, 999 or 9999 on every axis),
            `negative` (any negative coordinate), `none`, or a number.
        frame: Whether labels refer to a photo as it is `displayed` or as it is `stored`, before its EXIF turn.
            By default displayed, unless the recorded size fits only the stored frame.
        boxes: Where the objects are on a photo with no labels: `transfer` is to `find` them (`face` means the same),
            or one fills the whole `photo`.
        replicates: Take several label files of one scan as its trials.
        splits_by_name: Take folders and files whose names start with train, val or test as those splits.
            By default they are taken so where the names show a training split and another one.
        dimension: 2 or 3, for an NTS file that does not say.
        label_space: The frame of 3D labels whose file does not say. By default that of their scans.
        mesh_space: The frame of scans whose header does not say. By default the one in which their labels lie on them.
        label_scale: Multiply 3D labels by this, to bring them into the units of their scans.
    """

    media: str | None = None
    format: str | None = None
    encoding: str = "utf-8"
    scheme: list[str] = field(default_factory=list)
    rename: str | None = None
    match: Literal["name", "order"] | None = None
    covariates: str | None = None
    trust_names: bool = False
    missing: str = "auto"
    frame: Literal["displayed", "stored"] | None = None
    boxes: Literal["find", "photo", "face"] = "find"
    replicates: bool = False
    splits_by_name: bool | None = None
    dimension: Literal[2, 3] | None = None
    label_space: Literal["RAS", "LPS"] | None = None
    mesh_space: Literal["RAS", "LPS"] | None = None
    label_scale: float = 1.0
