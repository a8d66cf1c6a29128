"""The report's charts, each as the data URL of an SVG picture. Only a report that has one imports matplotlib."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate

import numpy as np

from facekit.metrics.curves import cumulative_errors
from facekit.metrics.errors import Array
from facekit.report.wording import data_url, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TEAL, AMBER, GREY = "#0f766e", "#d97706", "#94a3b8"
MOST_TICKS, MOST_DOTS = 30, 300
STYLE: Any = {
    "text.parse_math": False,  # A landmark may be named $x$.
    "svg.fonttype": "none",  # The browser draws the text, in any script.
    "svg.hashsalt": "facekit",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e2e8f0",
    "axes.axisbelow": True,
    "legend.frameon": False,
}


def _chart[**Arguments](draw: Callable[Concatenate[Axes, Arguments], None]) -> Callable[Arguments, str]:
    """Give `draw` its axes, free of the user's own matplotlib settings, and return the picture."""

    @wraps(draw)
    def chart(*args: Arguments.args, **kwargs: Arguments.kwargs) -> str:
        from matplotlib import style
        from matplotlib.figure import Figure

        with style.context(["default", STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            figure = Figure(figsize=(5.4, 4.0), layout="constrained")
            draw(figure.add_subplot(), *args, **kwargs)
            figure.savefig(svg := io.BytesIO(), format="svg", dpi=110, metadata={"Date": None})
        return data_url("image/svg+xml", svg.getvalue())

    return chart


@_chart
def heat_map(axes: Axes, matrix: Array, names: Sequence[str], top: float, label: str) -> None:
    """A value for each pair of landmarks, coloured from 0 to `top`."""
    image = axes.imshow(matrix, cmap="YlOrBr", vmin=0, vmax=top or 1, interpolation_stage="data")
    axes.figure.colorbar(image, label=label)
    ticks = range(0, len(names), -(-len(names) // MOST_TICKS))
    shown = [shortened(names[tick]) for tick in ticks]
    axes.set_xticks(ticks, shown, rotation=90, fontsize=7)
    axes.set_yticks(ticks, shown, fontsize=7)


@_chart
def box_plots(axes: Axes, groups: Mapping[str, Array], label: str) -> None:
    """One box for each of the groups with the highest medians. Whiskers reach the 5th and 95th percentiles."""
    names = sorted(groups, key=lambda name: np.median(groups[name]))[-MOST_TICKS:]
    lines = {f"{part}props": {"color": TEAL} for part in ("box", "whisker", "cap", "median")}
    axes.boxplot([groups[name] for name in names], orientation="horizontal", whis=(5, 95), sym="", **lines)  # type: ignore[arg-type]
    axes.set_yticks(range(1, len(names) + 1), map(shortened, names), fontsize=7)
    axes.set(xlabel=label, xlim=(0, None))
    axes.grid(axis="x")


@_chart
def error_curves(axes: Axes, errors: Mapping[str, Array], label: str) -> None:
    """The cumulative distribution of each named set of finite errors; the last one stands out."""
    thresholds = np.linspace(0, 1.25 * max(np.quantile(values, 0.97) for values in errors.values()) or 1, 300)
    for name, colour in zip(errors, (AMBER, TEAL)[-len(errors) :], strict=True):
        axes.plot(thresholds, 100 * cumulative_errors(errors[name], thresholds), color=colour, lw=2, label=name)
    axes.set(xlabel=label, ylabel="Share at or below (%)", xlim=(0, thresholds[-1]), ylim=(0, 101))
    axes.grid()
    axes.legend(loc="lower right")


@_chart
def score_plot(axes: Axes, before: Array, after: Array, labels: Sequence[str]) -> None:
    """The scores (N, 2) of items on two components. Of many, it shows those that moved most and an even sample."""
    furthest = np.argsort(-np.linalg.norm(after - before, axis=1), kind="stable")[: MOST_DOTS // 6]
    rows = np.union1d(furthest, np.arange(0, len(before), len(before) // MOST_DOTS + 1))
    paths = np.stack([before[rows], after[rows], np.full((len(rows), 2), np.nan)], 1)
    axes.plot(*paths.reshape(-1, 2).T, color=GREY, lw=0.8)
    for scores, colour, size, name in ((before, AMBER, 4, "Input"), (after, TEAL, 4.5, "Result")):
        axes.plot(*scores[rows].T, "o", color=colour, markersize=size, markeredgewidth=0, label=name)
    axes.set(xlabel=labels[0], ylabel=labels[1])
    axes.set_aspect("equal", "datalim")
    axes.grid()
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2)
