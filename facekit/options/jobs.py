"""The options of the jobs. The command line and the Python functions are both made from these classes."""

from dataclasses import dataclass, field

from facekit.errors import InputError
from facekit.options.consensus import ConsensusSettings
from facekit.options.consistency import ConsistencyOptions
from facekit.options.export import ExportOptions
from facekit.options.heatmap import HeatmapSettings
from facekit.options.methods import CorrectMethod, TransferMethod
from facekit.options.reading import ReadOptions
from facekit.options.report import ReportOptions
from facekit.options.review import PageOptions
from facekit.options.semilandmarks import SemilandmarkOptions
from facekit.options.srilf import SrilfSettings, check_radius
from facekit.options.trainer import TrainerOptions
from facekit.options.voting import VotingSettings


@dataclass(frozen=True, kw_only=True)
class JobOptions(ReadOptions, ReportOptions):
    """Options that the jobs share.

    Args:
        source: A labelled set to learn from. Repeat it for several. Without one, the data is learnt from.
        model: The model.ckpt of an earlier run. It fixes the method and stands in for its sources.
        include_test: Also learn from, and correct, the items of the test split.
        seed: The same seed gives the same result on one machine.
        overwrite: Replace a finished result. A review's decisions are kept; a file that you edited stops the job.
        progress: Show progress bars.
    """

    source: list[str] = field(default_factory=list)
    model: str | None = None
    include_test: bool = False
    seed: int = 0
    overwrite: bool = False
    progress: bool = True
    trainer: TrainerOptions = field(default_factory=TrainerOptions)
    heatmap: HeatmapSettings = field(default_factory=HeatmapSettings)
    consensus: ConsensusSettings = field(default_factory=ConsensusSettings)


@dataclass(frozen=True)
class AuditOptions(JobOptions, ConsistencyOptions):
    """Rank every label by how likely it is to be wrong, and measure how consistent the set is.

    Args:
        data: A label file, a folder of them, or a run folder.
        out: The folder for the result.
        predictions: Your own detector's output on the same items, to judge the labels by: a COCO results list,
            Ultralytics' or DeepLabCut's predictions, or labels in any format. Nothing is trained.
    """

    data: str
    out: str
    predictions: str | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class CorrectOptions(JobOptions, ExportOptions):
    """Move wrong labels to where they should be, and return all others digit for digit.

    Args:
        data: A label file, a folder of them, or a run folder.
        out: The folder for the result.
        method: By default the most accurate one. The points of `lscu` are for training descriptors only.
        radius: LSCU's uncertainty radius, in the input's units.
        denoise: Also move every sound label toward where the other items put it. That lowers the error, but also the
            variance between items: do not use it before a statistic of that variance.
        group: A column that names each item's group. The report compares the groups, and --denoise keeps their means.
    """

    data: str
    out: str
    method: CorrectMethod | None = None
    radius: float | None = None
    srilf: SrilfSettings = field(default_factory=SrilfSettings)
    denoise: bool = field(default=False, kw_only=True)
    group: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        check_radius("--radius", self.radius)


@dataclass(frozen=True)
class TransferOptions(JobOptions, ExportOptions, SemilandmarkOptions):
    """Give a set every landmark of the sources, and keep the ones that it has.

    Args:
        target: A label file, a folder of them, a run folder, or a folder of photos or scans with no labels.
        out: The folder for the result.
        method: By default the most accurate one: `heatmap` on photos, `consensus` on scans.
        radius: LSCU's uncertainty radius for training `template` and `svr`, in the input's units.
    """

    target: str
    out: str
    method: TransferMethod | None = None
    radius: float | None = None
    voting: VotingSettings = field(default_factory=VotingSettings)
    srilf: SrilfSettings = field(default_factory=SrilfSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_radius("--radius", self.radius)
        if self.model and self.semilandmarks:
            raise InputError("A model fixes its points. Give --semilandmarks with --source, or leave it out.")


@dataclass(frozen=True)
class RegisterOptions(JobOptions, ExportOptions, SemilandmarkOptions):
    """Map a template smoothly onto every scan, so that each of its vertices is the same point on all of them.

    Args:
        data: A label file, a folder of them, a run folder, or a folder of scans with no labels.
        out: The folder for the result.
        template: The scan to map onto the others, by its item's id. By default the most typical one.
    """

    data: str
    out: str
    template: str | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class LabelOptions(JobOptions, ExportOptions, PageOptions):
    """Label a set in the browser. facekit learns from each item, proposes the next, and in the end estimates the rest.

    Args:
        folder: A folder of photos or scans, or labels with gaps.
        out: The folder for the result. If it holds an earlier sitting, that goes on.
        scheme: The landmarks: names with commas between them, a text file of names, or a built-in scheme or a scheme
            file. Without it, and without a source or a model, the page asks for them.
        first: Only print so many items that are best labelled first, and write nothing.
    """

    folder: str
    out: str | None = None
    scheme: list[str] = field(default_factory=list, kw_only=True)
    first: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.first is not None and self.first < 1:
            raise InputError(f"--first is a number of items, 1 or more, not {self.first}.")
