"""Semilandmarks on scans."""

from dataclasses import dataclass

from facekit.errors import InputError

FEWEST_SEMILANDMARKS, MOST_SEMILANDMARKS = 4, 5000


@dataclass(frozen=True, kw_only=True)
class SemilandmarkOptions:
    """Options of the jobs that map a template onto scans.

    Args:
        semilandmarks: Spread this many new points evenly over the template's outer surface, in mirror pairs if it
            is symmetric, and carry them onto every scan.
        slide: Slide the estimated semilandmarks along their curves and the surface, to the least bending energy
            against the mean shape.
    """

    semilandmarks: int = 0
    slide: bool = False

    def __post_init__(self) -> None:
        if self.semilandmarks and not FEWEST_SEMILANDMARKS <= self.semilandmarks <= MOST_SEMILANDMARKS:
            raise InputError(
                f"--semilandmarks is {self.semilandmarks}. Give a number of points "
                f"from {FEWEST_SEMILANDMARKS} to {MOST_SEMILANDMARKS:,}."
            )
