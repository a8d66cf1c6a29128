"""What geomorph needs beside the coordinates: tables of indices, which count from 1, and a script that loads them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from facekit.io.export.spreadsheet import write_columns
from facekit.io.label_formats.format import Writing
from facekit.io.label_formats.table import item_columns
from facekit.labels import LabelSet

SCRIPT = Path(__file__).with_name("geomorph.R")


def write_indices(labels: LabelSet, writing: Writing) -> None:
    """The tables for `gpagen(curves = , surfaces = )`. A curve's ends cannot slide, nor can a patch in 2D."""
    scheme = labels.scheme
    triples = ((before, name, after) for name, (before, after) in scheme.tangent_neighbours().items())
    rows = [[scheme.index[name] for name in triple] for triple in triples if len(set(triple)) == 3]
    _write(rows, ["before", "slide", "after"], writing.folder / "sliders.csv")
    patches = set(scheme.surface_sliding if labels.dimension == 3 else ()) - set(scheme.tangent_neighbours())
    rows = [[column] for column, name in enumerate(scheme.names) if name in patches]
    _write(rows, ["surface"], writing.folder / "geomorph_surfaces.csv")


def write_analysis(labels: LabelSet, writing: Writing) -> None:
    """The indices, the mirror pairs, the specimens' covariates and the script. The script holds no text of a user's."""
    write_indices(labels, writing)
    _write(_mirror_pairs(labels), ["one", "other"], writing.folder / "geomorph_pairs.csv")
    rows = [row for own in writing.parts.values() for row in own]
    files = [f"{stem}.tps" for stem, own in writing.parts.items() for _ in own]
    columns = item_columns(labels.select(rows))
    columns.pop("y_axis", None)
    columns |= {"subject": subjects} if any(subjects := [labels.items[row].subject for row in rows]) else {}
    cells = [np.fromiter(values, object) for values in ([writing.names[row] for row in rows], files, *columns.values())]
    write_columns(["specimen", "tps_file", *columns], cells, writing.folder / "geomorph_specimens.csv")
    writing.text(SCRIPT.name, SCRIPT.read_text("utf-8").splitlines())


def _mirror_pairs(labels: LabelSet) -> list[list[int]]:
    """A midline point is paired with itself. In a dense patch, some point lies near any mirror image by chance."""
    from facekit.labels.symmetry import mirror_order

    patches = set(labels.scheme.surface_sliding)
    used = np.array([name not in patches for name in labels.scheme.names])
    order = mirror_order(labels.keep(used[None])).tolist()
    pairs = [[one, other] for one, other in enumerate(order) if one <= other]
    return pairs if any(one < other for one, other in pairs) else []


def _write(rows: Sequence[Sequence[int]], header: Sequence[str], path: Path) -> None:
    if rows:
        write_columns(header, list(np.transpose(rows) + 1), path)
