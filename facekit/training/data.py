"""The label sets of a training or evaluation run."""

from dataclasses import replace
from pathlib import Path

from lightning import LightningDataModule

from facekit.errors import InputError
from facekit.io.runs.output import generating
from facekit.jobs.exports import files_of
from facekit.jobs.inputs import KIND, Input, learning_sets, read_input
from facekit.labels import LabelSet
from facekit.labels.class_pairs import marked_classes
from facekit.labels.classes import class_title
from facekit.locator.processes import rank
from facekit.options.training import RunOptions
from facekit.synthetic import PhotoFiles, ScanFiles, write_photos, write_scans


class LabelData(LightningDataModule):
    """Makes or reads the sets. They are handed over whole, since each method batches them in its own way.

    Attributes:
        files: The paths, with the generated ones filled in.
        sources: What `setup` read.
        target: Likewise, at the stage `test`.
    """

    def __init__(self, options: RunOptions) -> None:
        super().__init__()
        self.options, self.files = options, options.data
        self.sources: list[Input] = []
        self.target: Input | None = None

    @property
    def paths(self) -> list[Path]:
        """Every input, for the check that the result replaces none."""
        files = self.files
        names = (*files.source, files.target, files.truth, *files.labels, self.options.model.checkpoint)
        return [Path(name) for name in names if name]

    @property
    def media(self) -> set[Path]:
        """The photos or scans of the sets that were read, for the same check."""
        return files_of([one.labels for one in (*self.sources, self.target) if one])

    @property
    def learning_sets(self) -> list[LabelSet]:
        return learning_sets(self.sources, self.files.include_test)

    def prepare_data(self) -> None:
        """Generate the sets, if the options ask for that. Each process makes its own copy, so none has to wait."""
        folder, seed = Path(self.options.out) / f"generated{rank() or ''}", self.options.seed
        if self.files.generate == "photos":
            with generating(folder) as draft:
                write_photos(draft, seed=seed)
            photos = PhotoFiles.at(folder)
            self.files = replace(
                self.files,
                generate=None,
                source=[str(photos.source)],
                target=str(photos.target),
                truth=str(photos.truth),
            )
        elif self.files.generate == "scans":
            with generating(folder) as draft:
                write_scans(draft, seed=seed)
            scans = ScanFiles.at(folder)
            self.files = replace(self.files, generate=None, source=[str(scans.labels)], truth=str(scans.truth))

    def setup(self, stage: str) -> None:
        """Read the sources that a method needs and, at the stage `test`, the target."""
        model = self.options.model
        if model.method:
            if not self.files.source:
                raise InputError(f"The method {model.method} needs a labelled set to learn from. Give data.source.")
            self.sources = [read_input(path, self.files, self.options.progress) for path in self.files.source]
        if stage == "test" and self.files.target and (model.method or model.checkpoint):
            self.target = read_input(self.files.target, self.files, self.options.progress)
            self.target.require_media()
        for labels in (one.labels for one in (*self.sources, self.target) if one):
            if len(names := [class_title(kind) for kind in marked_classes(labels) if len(kind.scheme)]) > 1:
                raise InputError(
                    f"{labels.title} has the classes {', '.join(names)}, and `train` and `evaluate` take one. "
                    "Name a file with one class, or use the model.ckpt of `transfer` or `correct`, which learn all."
                )

    def check_kind(self, what: str, dimension: int) -> None:
        """Refuse sets of photos for a method of scans, and the other way round."""
        for labels in (one.labels for one in (*self.sources, self.target) if one):
            if labels.dimension != dimension:
                raise InputError(f"{what} is for {KIND[dimension]}, but {labels.title} holds {KIND[labels.dimension]}.")

    @property
    def warnings(self) -> list[str]:
        """What the readers noticed, and which items had to be left out."""
        inputs = [one for one in (*self.sources, self.target) if one]
        return [warning for one in inputs for warning in one.labels.warnings] + [
            f"{one.labels.title}: {len(one.skipped)} items were skipped. The first: {next(iter(one.skipped.values()))}"
            for one in inputs
            if one.skipped
        ]
