# Made from facekit/options by `python -m tests.api_stub`. Change those classes, not this file.
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal

from facekit.errors import InputError as InputError
from facekit.io.runs.result import Result
from facekit.jobs.convert import Conversion
from facekit.options.consensus import ConsensusSettings
from facekit.options.heatmap import HeatmapSettings
from facekit.options.srilf import SrilfSettings
from facekit.options.trainer import TrainerOptions
from facekit.options.voting import VotingSettings

type _Path = str | PathLike[str]
type _Set = _Path | Any  # or pytorch3d's structures

__version__: str

def audit(
    data: _Set,
    out: _Path,
    *,
    truth: _Path | None = None,
    anonymous: bool = False,
    decisions: _Path | None = None,
    media: _Path | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    scheme: _Path | Sequence[_Path] = ...,
    rename: _Path | None = None,
    trust_names: bool = False,
    missing: str = "auto",
    frame: Literal["displayed", "stored"] | None = None,
    boxes: Literal["face", "photo"] = "face",
    replicates: bool = False,
    splits_by_name: bool | None = None,
    dimension: Literal[2, 3] | None = None,
    label_space: Literal["RAS", "LPS"] | None = None,
    mesh_space: Literal["RAS", "LPS"] = "LPS",
    label_scale: float = 1.0,
    leave_out: str | Sequence[str] = ...,
    leave_out_mouth_and_chin: bool = False,
    compare: _Path | None = None,
    source: _Set | Sequence[_Set] = ...,
    model: _Path | None = None,
    include_test: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    progress: bool = True,
    trainer: TrainerOptions | Mapping[str, Any] = ...,
    heatmap: HeatmapSettings | Mapping[str, Any] = ...,
    consensus: ConsensusSettings | Mapping[str, Any] = ...,
) -> Result:
    """Rank every label by how likely it is to be wrong, and measure how consistent the set is."""

def convert(
    data: _Set,
    out: _Path,
    *,
    media: _Path | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    scheme: _Path | Sequence[_Path] = ...,
    rename: _Path | None = None,
    trust_names: bool = False,
    missing: str = "auto",
    frame: Literal["displayed", "stored"] | None = None,
    boxes: Literal["face", "photo"] = "face",
    replicates: bool = False,
    splits_by_name: bool | None = None,
    dimension: Literal[2, 3] | None = None,
    label_space: Literal["RAS", "LPS"] | None = None,
    mesh_space: Literal["RAS", "LPS"] = "LPS",
    label_scale: float = 1.0,
    to: str | None = None,
    estimates: bool = True,
    max_radius90: float | None = None,
    val_share: float = 0.0,
    test_share: float = 0.0,
    copy_media: bool = False,
    seed: int = 0,
    merge: _Path | Sequence[_Path] = ...,
    overwrite: bool = False,
) -> Conversion:
    """Write labels in another format, alone or merged with other sets."""

def correct(
    data: _Set,
    out: _Path,
    method: Literal["heatmap", "consensus", "lscu"] | None = None,
    radius: float | None = None,
    srilf: SrilfSettings | Mapping[str, Any] = ...,
    *,
    to: str | None = None,
    estimates: bool = True,
    max_radius90: float | None = None,
    val_share: float = 0.0,
    test_share: float = 0.0,
    copy_media: bool = False,
    seed: int = 0,
    truth: _Path | None = None,
    anonymous: bool = False,
    decisions: _Path | None = None,
    media: _Path | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    scheme: _Path | Sequence[_Path] = ...,
    rename: _Path | None = None,
    trust_names: bool = False,
    missing: str = "auto",
    frame: Literal["displayed", "stored"] | None = None,
    boxes: Literal["face", "photo"] = "face",
    replicates: bool = False,
    splits_by_name: bool | None = None,
    dimension: Literal[2, 3] | None = None,
    label_space: Literal["RAS", "LPS"] | None = None,
    mesh_space: Literal["RAS", "LPS"] = "LPS",
    label_scale: float = 1.0,
    source: _Set | Sequence[_Set] = ...,
    model: _Path | None = None,
    include_test: bool = False,
    overwrite: bool = False,
    progress: bool = True,
    trainer: TrainerOptions | Mapping[str, Any] = ...,
    heatmap: HeatmapSettings | Mapping[str, Any] = ...,
    consensus: ConsensusSettings | Mapping[str, Any] = ...,
) -> Result:
    """Move wrong and noisy labels to where they should be, and leave good ones alone."""

def transfer(
    target: _Set,
    out: _Path,
    method: Literal["voting", "heatmap", "template", "svr", "consensus"] | None = None,
    radius: float | None = None,
    voting: VotingSettings | Mapping[str, Any] = ...,
    srilf: SrilfSettings | Mapping[str, Any] = ...,
    *,
    to: str | None = None,
    estimates: bool = True,
    max_radius90: float | None = None,
    val_share: float = 0.0,
    test_share: float = 0.0,
    copy_media: bool = False,
    seed: int = 0,
    truth: _Path | None = None,
    anonymous: bool = False,
    decisions: _Path | None = None,
    media: _Path | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    scheme: _Path | Sequence[_Path] = ...,
    rename: _Path | None = None,
    trust_names: bool = False,
    missing: str = "auto",
    frame: Literal["displayed", "stored"] | None = None,
    boxes: Literal["face", "photo"] = "face",
    replicates: bool = False,
    splits_by_name: bool | None = None,
    dimension: Literal[2, 3] | None = None,
    label_space: Literal["RAS", "LPS"] | None = None,
    mesh_space: Literal["RAS", "LPS"] = "LPS",
    label_scale: float = 1.0,
    source: _Set | Sequence[_Set] = ...,
    model: _Path | None = None,
    include_test: bool = False,
    overwrite: bool = False,
    progress: bool = True,
    trainer: TrainerOptions | Mapping[str, Any] = ...,
    heatmap: HeatmapSettings | Mapping[str, Any] = ...,
    consensus: ConsensusSettings | Mapping[str, Any] = ...,
) -> Result:
    """Give a set every landmark of the sources, and keep the ones that it has."""
