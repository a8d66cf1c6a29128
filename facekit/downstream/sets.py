"""Whatever stands for a set of labels."""

from pathlib import Path

from facekit.io.formats import read_labels
from facekit.io.runs.result import Result
from facekit.labels import LabelSet

Labels = LabelSet | Result | Path | str


def as_labels(labels: Labels) -> LabelSet:
    """The set itself, that of a job's result, or the one in a file or folder."""
    if isinstance(labels, Path | str):
        return read_labels(labels)
    return labels if isinstance(labels, LabelSet) else labels.labels
