"""The options of `train` and `evaluate`. One config serves both."""

from dataclasses import dataclass, field
from typing import Literal

from facekit.errors import InputError
from facekit.options.consensus import ConsensusSettings
from facekit.options.heatmap import HeatmapSettings
from facekit.options.methods import TransferMethod
from facekit.options.reading import ReadOptions
from facekit.options.srilf import SrilfSettings, check_radius
from facekit.options.trainer import TrainerOptions
from facekit.options.voting import VotingSettings


@dataclass(frozen=True)
class ModelOptions:
    """The method and its settings.

    Args:
        method: What to train, or to train and evaluate.
        radius: LSCU's uncertainty radius for training `template` and `svr`, in the input's units.
        checkpoint: A model.ckpt to evaluate on `data.target`, instead of a method.
    """

    method: TransferMethod | None = None
    radius: float | None = None
    checkpoint: str | None = None
    voting: VotingSettings = field(default_factory=VotingSettings)
    heatmap: HeatmapSettings = field(default_factory=HeatmapSettings)
    srilf: SrilfSettings = field(default_factory=SrilfSettings)
    consensus: ConsensusSettings = field(default_factory=ConsensusSettings)

    def __post_init__(self) -> None:
        if self.checkpoint and (self.method or self.radius is not None):
            raise InputError(f"{self.checkpoint} fixes the method. Leave out model.method and model.radius.")
        check_radius("model.radius", self.radius)


@dataclass(frozen=True, kw_only=True)
class DataOptions(ReadOptions):
    """What to learn from, and what to score.

    Args:
        source: The labelled sets to learn from.
        include_test: Also learn from the items of the test split.
        target: The items to evaluate on. Its points are given to the method, and are not scored.
            Without a target, the method is cross-validated on the first source.
        truth: The right positions. In cross-validation, the first source's own labels by default.
        labels: Label files or run folders to score too, each tested against every other.
        folds: How many folds cross-validation has. A subject's scans stay in one.
        generate: Make up small sets of this kind, instead of reading `source`, `target` and `truth`.
    """

    source: list[str] = field(default_factory=list)
    include_test: bool = False
    target: str | None = None
    truth: str | None = None
    labels: list[str] = field(default_factory=list)
    folds: int = 6
    generate: Literal["photos", "scans"] | None = None

    def __post_init__(self) -> None:
        if self.folds < 2:
            raise InputError(f"data.folds is {self.folds}. Make it 2 or more.")
        if self.generate and (self.source or self.target or self.truth):
            raise InputError("data.generate makes its own source, target and truth. Set it to null to use yours.")


@dataclass(frozen=True)
class ScoringOptions:
    """How errors are measured.

    Args:
        unit: Percent of `face` size, percent of the distance between the `eyes`, or the labels' `raw` units.
            `auto` is `face` for photos and `raw` for scans.
        eyes: The two landmarks that `eyes` measures between. By default the outer corners, where facekit knows them.
        limit: Where the CED curve and its area end, and beyond which an item has failed.
            By default 10 percent, or in raw units a tenth of the truth's median size.
        wrong_from: The error from which a label counts as wrong, when an audit's ranking is scored.
            By default half the limit.
    """

    unit: Literal["auto", "face", "eyes", "raw"] = "auto"
    eyes: tuple[str, str] | None = None
    limit: float | None = None
    wrong_from: float | None = None

    def __post_init__(self) -> None:
        for name in ("limit", "wrong_from"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise InputError(f"scoring.{name} is {value}. Make it greater than 0.")


@dataclass(frozen=True)
class RunOptions:
    """Options of `train` and `evaluate`.

    Args:
        out: The folder for the result. The evaluation of a method goes into its subfolder `evaluation`.
        seed: The same seed gives the same result on one machine.
        overwrite: Replace a finished result in the output folder.
        progress: Show progress bars.
    """

    out: str
    seed: int = 0
    overwrite: bool = False
    progress: bool = True
    model: ModelOptions = field(default_factory=ModelOptions)
    data: DataOptions = field(default_factory=DataOptions)
    scoring: ScoringOptions = field(default_factory=ScoringOptions)
    trainer: TrainerOptions = field(default_factory=TrainerOptions)
