"""Settings of the methods `lscu`, `template` and `svr`."""

from dataclasses import dataclass

from facekit.errors import InputError

MAY_BE_ZERO = ("radius", "smoothing", "spacing", "axis_smoothing", "balanced")


@dataclass(frozen=True)
class SrilfSettings:
    """The methods of the LSCU paper. Lengths but `radius` and `size` are shares of `size`; a face's is about 43 mm.

    Args:
        radius: LSCU's uncertainty radius, in the input's units; 0 trusts the labels. By default it is
            `tolerance` of the size for `lscu` and `template`, and 0 for `svr`.
        size: The object's size in the input's units. By default the RMS distance of the landmarks from their
            centroid, and at least a quarter of the same for the scan.
        smoothing: Radius of the bi-quadric smoothing; 0 for none.
        spacing: A scan with closer vertices is decimated to this spacing.
        decimation: Decimate every scan by this ratio instead. The paper's is 4.
        reach: Radius and half height of a spin image's cylinder.
        bins: A spin image's cells along its radius.
        support_angle: Degrees by which a normal may differ from the vertex's, and still count in its spin image.
        axis_smoothing: A spin image's axis is the mean normal within this radius; 0 takes the vertex's own.
        balanced: Compare the square roots of spin images, each ring divided by its length.
        tolerance: A candidate this close to its label is right.
        most_scans: A landmark is learnt from at most this many scans, drawn at random. LSCU compares all their pairs.
        calibration_scans: How many of them are searched as if unseen, to count false positives and set `radius90`.
        svr_reach: The SVR learns the distance to a label from the vertices this close to it.
        nu: Least share of those vertices that become support vectors.
        penalty: The SVR's C, for distances in units of `svr_reach`.
        sharpness: The gamma of its kernel, times the variance of the training descriptors.
        descriptor: What describes a vertex, by name.
    """

    radius: float | None = None
    size: float | None = None
    smoothing: float = 0.07
    spacing: float = 0.03
    decimation: float | None = None
    reach: float = 0.85
    bins: int = 8
    support_angle: float = 90.0
    axis_smoothing: float = 0.22
    balanced: bool = True
    tolerance: float = 0.23
    most_scans: int = 120
    calibration_scans: int = 48
    svr_reach: float = 0.115
    nu: float = 0.02
    penalty: float = 1.0
    sharpness: float = 0.5
    descriptor: str = "spin"

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, int | float) and not (
                0 < value < float("inf") or (value == 0 and name in MAY_BE_ZERO)
            ):
                raise InputError(f"The setting srilf.{name} cannot be {value}. Give a finite number above 0.")
        for name, most in (("nu", 1), ("support_angle", 180), ("bins", 32)):
            if getattr(self, name) > most:
                raise InputError(f"The setting srilf.{name} cannot be {getattr(self, name)}. Give at most {most}.")


def check_radius(option: str, radius: float | None) -> None:
    """For the options that stand in for `SrilfSettings.radius`."""
    if not (radius or 0) >= 0:
        raise InputError(f"{option} is a length in the input's units, and cannot be {radius}.")
