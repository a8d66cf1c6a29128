"""An evaluation's picture, and its entries in TensorBoard."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from torch.utils.tensorboard import SummaryWriter

MOST_NAMES_SHOWN = 40


def draw_errors(tables: Mapping[str, pd.DataFrame], unit: str) -> Figure:
    """The CED curves, and each landmark's mean error with its standard error."""
    figure = Figure(figsize=(12, 4.5), layout="constrained")
    curves, bars = figure.subplots(1, 2, width_ratios=(2, 3))
    lines, sets = [], tables["scores"]["labels"]
    for number, name in enumerate(sets):
        ced, landmarks = (tables[table][tables[table]["labels"] == name] for table in ("ced", "landmarks"))
        lines += curves.plot(ced["error"], ced["share"])
        places = np.arange(len(landmarks))
        bars.errorbar(
            places + 0.5 * (number / len(sets)), landmarks["mean"], landmarks["standard_error"], fmt="o", ms=4
        )
    shown = slice(None, None, -(-len(places) // MOST_NAMES_SHOWN))
    bars.set_xticks(places[shown], landmarks["landmark"].iloc[shown], rotation=90, fontsize=8, parse_math=False)
    bars.set(ylabel=f"Mean error, in {unit}", ylim=(0, None))
    curves.set(
        xlabel=f"An item's mean error, in {unit}", ylabel="Share of items", xlim=(0, ced["error"].max()), ylim=(0, 1.02)
    )
    for text in figure.legend(lines, list(sets), loc="outside upper center", ncols=3, frameon=False).get_texts():
        text.set_parse_math(False)
    for axes in (curves, bars):
        axes.grid(alpha=0.3)
    return figure


def log_errors(writer: SummaryWriter, tables: Mapping[str, pd.DataFrame], figure: Figure) -> None:
    """Log the picture, each landmark's error and the distribution of the items' errors."""
    writer.add_figure("errors", figure, close=False)
    for row in tables["landmarks"].dropna(subset="mean").itertuples():
        writer.add_scalar(f"error of {row.labels}/{row.landmark}", row.mean)
    for name, rows in tables["items"].dropna().groupby("labels"):
        writer.add_histogram(f"item errors/{name}", rows["error"].to_numpy())
