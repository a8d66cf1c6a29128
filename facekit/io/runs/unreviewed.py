"""unreviewed.npz: the job's own values of the items that decisions have changed, so that any of them can be undone."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from facekit.errors import InputError
from facekit.io.runs.rows import ARRAYS
from facekit.labels import LabelSet

UNREVIEWED = "unreviewed.npz"
FORMAT_VERSION = 1


def write_unreviewed(base: LabelSet, versions: Sequence[LabelSet], folder: Path) -> None:
    """Keep the rows of `base` that differ in any of the versions that the labels' file may hold after a kill."""
    changed, versions = np.zeros(base.status.shape, dtype=bool), [_in_rows_of(base, one) for one in versions]
    for version in versions:
        changed |= (version.status != base.status) | ~_same(version.points, base.points)
        changed |= ~_same(version.radius90[..., None], base.radius90[..., None])
    rows = np.flatnonzero(changed.any(1))
    np.savez(
        folder / UNREVIEWED,
        format_version=FORMAT_VERSION,
        keys=np.array([base.items[row].key for row in rows], dtype=str),
        names=np.array(base.scheme.names, dtype=str),
        written=np.stack([version.points[rows] for version in versions]),
        **{name: getattr(base, name)[rows] for name in ARRAYS},
    )


def without_decisions(labels: LabelSet, folder: Path) -> LabelSet:
    """Put the job's values back. A point that facekit did not write was edited in the file, and stays."""
    path = folder / UNREVIEWED
    if not path.exists():
        return labels
    try:
        with np.load(path) as file:
            stored = dict(file)
    except (BadZipFile, ValueError, EOFError) as error:
        raise InputError(
            f"{path} is damaged ({error}). Run the job again into another folder, with --decisions."
        ) from error
    if stored["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path}: a later facekit wrote it (format {stored['format_version']}). Upgrade facekit.")
    index = {item.key: row for row, item in enumerate(labels.items)}
    rows = np.array([index.get(tuple(key), -1) for key in stored["keys"].tolist()], dtype=np.intp)
    columns = np.array([labels.scheme.index.get(name, -1) for name in stored["names"].tolist()], dtype=np.intp)
    now = labels.points[rows][:, columns]
    ours = (_same(stored["written"], now).any(0) | _same(stored["points"], now)) & (rows[:, None] >= 0) & (columns >= 0)
    row, column = np.nonzero(ours)
    labels = copied(labels)
    for name in ARRAYS:
        getattr(labels, name)[rows[row], columns[column]] = stored[name][ours]
    return labels


def copied(labels: LabelSet) -> LabelSet:
    """A set with its own copy of each array that a decision changes."""
    return replace(labels, **{name: getattr(labels, name).copy() for name in ARRAYS})


def _in_rows_of(base: LabelSet, version: LabelSet) -> LabelSet:
    """`base`, with the values of a version that may lack some of its items."""
    index, whole = {item.key: row for row, item in enumerate(base.items)}, copied(base)
    for name in ARRAYS:
        getattr(whole, name)[[index[item.key] for item in version.items]] = getattr(version, name)
    return whole


def _same(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return ((one == other) | (np.isnan(one) & np.isnan(other))).all(-1)
