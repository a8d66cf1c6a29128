"""Several sets as one set of faces, in which the same photo is recognised by its content."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from facekit.io.digests import file_digest
from facekit.labels import Item, LabelSet, Scheme

SAME_FACE = 0.4  # two markups of a photo show one face if their centres are closer than this share of its size


def fingerprints(labels: LabelSet) -> list[str]:
    """For each item, a digest of its photo's file."""
    return [file_digest(item.media)[:20] if item.media else item.id for item in labels.items]


def merge_faces(sets: Sequence[LabelSet]) -> tuple[LabelSet, list[str]]:
    """Join sets over the landmarks that any of them places. A face in several sets becomes one, with the points of all.

    Returns:
        The faces, of which copies of one photo share `media`, and their `fingerprints`.
    """
    scheme = Scheme.union(labels.scheme for labels in sets)
    used = {name for labels in sets for name in compress(labels.scheme.names, np.ravel(labels.placed.any(0)))}
    scheme = replace(scheme, names=tuple(name for name in scheme.names if name in used))
    items: list[Item] = []
    digests: list[str] = []
    points: list[NDArray[np.float64]] = []
    flags: list[NDArray[np.int8]] = []
    paths: dict[str, Path | None] = {}
    earlier: dict[str, list[int]] = {}
    for labels in sets:
        first, labels = len(items), labels.in_scheme(scheme)
        for item, digest, shape, seen in zip(
            labels.items, fingerprints(labels), labels.points, labels.visibility, strict=True
        ):
            if np.isnan(shape).all():
                continue
            twin = next((row for row in earlier.get(digest, ()) if _same_face(points[row], shape)), None)
            if twin is None:
                items.append(replace(item, id=str(len(items)), media=paths.setdefault(digest, item.media)))
                digests.append(digest)
                points.append(shape)
                flags.append(seen)
            else:
                flags[twin] = np.where(np.isnan(points[twin][:, 0]), seen, flags[twin])
                points[twin] = np.where(np.isnan(points[twin]), shape, points[twin])
        for row in range(first, len(items)):
            earlier.setdefault(digests[row], []).append(row)
    shape_of_all = (len(items), len(scheme))
    return LabelSet.build(
        scheme, items, np.reshape(points, (*shape_of_all, 2)), np.reshape(flags, shape_of_all)
    ), digests


def _same_face(one: NDArray[np.float64], other: NDArray[np.float64]) -> bool:
    size = max((np.nanmax(shape, 0) - np.nanmin(shape, 0)).max() for shape in (one, other))
    return bool(np.linalg.norm(np.nanmean(one, 0) - np.nanmean(other, 0)) <= SAME_FACE * size)
