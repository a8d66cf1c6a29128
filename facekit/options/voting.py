"""Settings of exemplar voting (Smith and Zhang, ECCV 2014)."""

from dataclasses import dataclass
from typing import Literal

from facekit.errors import InputError

AT_LEAST = {
    "resolution": 32, "stride": 1, "words": 1, "exemplars": 1, "passes": 1, "reach": 1, "matches": 0, "voters": 0,
    "least_matches": 1, "neighbours": 1, "peaks": 1, "rings": 0, "held_out": 0,
}  # fmt: skip


@dataclass(frozen=True)
class VotingSettings:
    """Settings of `--method voting`. Lengths are pixels of a face that is 200 pixels large, as in the paper.

    Args:
        resolution: How many pixels large a face is when its features are taken.
        stride: The step between features.
        patches: The side of a SIFT patch at each scale.
        words: The size of the visual vocabulary. Small sources get fewer.
        mirror: Also use the mirror image of each source face.
        exemplars: How many faces are retrieved from each source (the paper's k).
        passes: How often a face may be aligned and located before the result stands.
        reach: How far apart two features of aligned faces may lie and still match.
        matches: How many matches of one feature vote, from the best exemplars down; 0 for all.
        least_matches: A feature with fewer matches casts no vote.
        voters: How many of the nearest feature positions vote for a landmark; 0 for all.
        least_sigma: The floor under a vote's standard deviation.
        shapes: What gives the weights of eq. 1: the labels of the `sources`, or the estimates on other `targets`.
        neighbours: How many similar shapes enter eq. 1 (the paper's m).
        ridge: Eq. 1's eta.
        appearance: Eq. 2's lambda: the weight of the voting maps against the shape.
        whiten: Divide each landmark's term of eq. 2 by the error left in eq. 1.
        peaks: How many peaks of a landmark's voting map are candidates.
        rings: How many rings of further candidates surround the estimate of stage 3.
        held_out: How many source faces are located, each without itself, to calibrate `radius90`.
    """

    resolution: int = 100
    stride: int = 8
    patches: tuple[int, ...] = (20, 32, 48)
    words: int = 8192
    mirror: bool = True
    exemplars: int = 200
    passes: int = 2
    reach: int = 24
    matches: int = 6
    least_matches: int = 3
    voters: int = 50
    least_sigma: float = 3.0
    shapes: Literal["sources", "targets"] = "sources"
    neighbours: int = 300
    ridge: float = 1000.0
    appearance: float = 2.5
    whiten: bool = True
    peaks: int = 4
    rings: int = 3
    held_out: int = 120

    def __post_init__(self) -> None:
        for name, least in AT_LEAST.items():
            if getattr(self, name) < least:
                raise InputError(f"voting.{name} is {getattr(self, name)}. Make it {least} or more.")
        for name in ("least_sigma", "ridge", "appearance"):
            if not getattr(self, name) > 0:
                raise InputError(f"voting.{name} is {getattr(self, name)}. Make it greater than 0.")
        if not self.patches or min(self.patches) * self.resolution < 800:
            raise InputError(
                f"voting.patches is {list(self.patches)}. Give one or more sizes of at least {800 / self.resolution:g}."
            )
