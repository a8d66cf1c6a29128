"""The pictures of the experiment on Smith and Zhang's paper."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from facekit.io.media.photos import read_photo
from facekit.labels import LabelSet
from facekit.metrics.curves import cumulative_errors
from facekit.photos.voting.alignment import FACE, pose_of_points, to_frame, upright_template
from facekit.photos.voting.tensorboard import draw_face
from facekit.photos.voting.word_grid import aligned_crops

Array = NDArray[np.float64]
Curves = Mapping[str, Mapping[str, Array]]
THRESHOLDS, SUCCESS = np.linspace(0, 10, 201), 5.0


def draw_curves(panels: Curves) -> Figure:
    """A panel of CED curves for each title, from each line's errors (N,)."""
    figure = Figure(figsize=(5 * len(panels), 4), layout="constrained")
    for axes, (title, lines) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        _curves(axes, title, lines)
    return figure


def draw_known(truth: LabelSet, layouts: Mapping[str, NDArray[np.bool_]], panels: Curves) -> Figure:
    """Fig. 6: each trial's known landmarks (L,) on the mean shape, above CED curves for the parts of the face."""
    rows = -(-len(panels) // 3)
    figure = Figure(figsize=(12, 2.2 + 3.4 * rows), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=(2.2, 3.4 * rows), squeeze=False)[:, 0]
    shape = upright_template(torch.from_numpy(truth.points)).numpy()
    for axes, (name, known) in zip(top.subplots(1, len(layouts), squeeze=False)[0], layouts.items(), strict=True):
        axes.scatter(shape[:, 0], -shape[:, 1], s=np.where(known, 22, 7), c=np.where(known, "red", "green"))
        axes.set(title=name, aspect="equal")
        axes.set_axis_off()
    for place, (title, lines) in enumerate(panels.items(), 1):
        _curves(bottom.add_subplot(rows, 3, place), title, lines)
    return figure


def draw_examples(truth: LabelSet, trials: Sequence[tuple[LabelSet, LabelSet]]) -> Figure:
    """Fig. 5: a column for each face and a row for each trial of (given, found) points, all in the truth's scheme."""
    true = torch.from_numpy(truth.points)
    poses = pose_of_points(true, upright_template(true))
    crops = aligned_crops([torch.from_numpy(read_photo(item)) for item in truth.items], poses, round(FACE))
    figure = Figure(figsize=(2 * len(truth), 2 * len(trials)), layout="constrained")
    for line, trial in zip(figure.subplots(len(trials), len(truth), squeeze=False), trials, strict=True):
        given, found = (to_frame(poses)(torch.from_numpy(labels.points)) for labels in trial)
        for axes, crop, points, known in zip(line, crops, found, given, strict=True):
            draw_face(axes, crop, points, known, size=5)
        line[0].set_ylabel(f"{trial[0].placed.sum(1).max()} known")
    return figure


def _curves(axes: Axes, title: str, lines: Mapping[str, Array]) -> None:
    for name, errors in lines.items():
        axes.plot(THRESHOLDS, cumulative_errors(errors, THRESHOLDS), label=f"{name} ({(errors <= SUCCESS).mean():.3f})")
    axes.set(title=title, xlabel="Mean error, in % of face size", ylabel="Share of faces", xlim=(0, 10), ylim=(0, 1.01))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right", fontsize=8, title=f"(share within {SUCCESS:g}%)", title_fontsize=8)
