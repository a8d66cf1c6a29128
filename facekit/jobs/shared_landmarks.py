"""Whether the sets of one job put the landmarks that they share in the same place.

`labels.name_conflicts` stops a job where one name means two points. This finds the small offsets between two
conventions, which a model would learn as noise.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist

from facekit.labels import LabelSet, Scheme
from facekit.labels.alignment import align, median_shape
from facekit.labels.name_conflicts import comparable_pairs
from facekit.labels.symmetry import mirror_order
from facekit.metrics.errors import Array, error_unit, eye_corners, face_size
from facekit.metrics.offsets import Offsets, conditional_offsets, paired_offsets
from facekit.ops.procrustes import fit_similarity
from facekit.report.wording import describe_offsets

# The offset that matters, in percent of each unit. A face's landmarks span about 1.75 outer eye distances.
NOTABLE = {"eye distance": 3.0, "size": 1.7}
REPORTED_SHARE = 2 / 3  # A notable offset may be measured this much shorter, since no two sets agree exactly.
LEAST_ITEMS = 5
MOST_ITEMS, MOST_POINTS = 600, 100_000  # Of one set in one comparison.
STRAY = 3  # Items that lie so many times the median distance from the mean shape are left out.
SAME_ITEM = 0.3  # Two markups of one item lie at most this far apart, in RMS radii.
TURNED_SHARES = (0.2, 0.07)  # The most turned items of each side are compared on their own.
TURNED_EXCESS = 1.5  # An offset belongs to turned faces if it is so many times longer there than on all.

Rows = NDArray[np.intp]


class SharedLandmarks(NamedTuple):
    """A record of each pair of sets that shares landmarks, for summary.json, and a warning for each with offsets."""

    pairs: list[dict[str, Any]]
    warnings: list[str]

    @property
    def summary(self) -> dict[str, Any]:
        return {"shared_landmarks": self.pairs} if self.pairs else {}


def compare_shared_landmarks(sets: Sequence[LabelSet]) -> SharedLandmarks:
    """Compare every two sets. Estimates are a machine's, and take no part."""
    known = [labels.keep(labels.known) for labels in sets] if len(sets) > 1 else []
    several = any(len(labels.object_classes) > 1 for labels in known)
    pairs = [
        pair | ({"class": one.object_classes[0].name} if several else {})
        for one, other in comparable_pairs(known)
        if (pair := _compare(one, other))
    ]
    return SharedLandmarks(pairs, [describe_offsets(pair) for pair in pairs if pair["offsets"]])


def _compare(one: LabelSet, other: LabelSet) -> dict[str, Any] | None:
    counts = [dict(zip(s.scheme.names, s.placed.sum(0).tolist(), strict=True)) for s in (one, other)]
    shared = [name for name, count in counts[0].items() if count and counts[1].get(name)]
    if not shared or one.dimension != other.dimension:
        return None
    record = {"sets": [one.title, other.title], "landmarks": len(shared), "unchecked": shared, "offsets": []}
    names = tuple(name for name in shared if min(counts[0][name], counts[1][name]) >= LEAST_ITEMS)
    if len(names) <= one.dimension:
        return record
    sample = _Samples(one, other, names)
    if min(map(len, sample.rows)) < LEAST_ITEMS:
        return record
    strata = list(sample.turned_offsets())
    suspected = np.any([np.zeros(len(names), bool), *(turned.found for _, turned in strata)], 0)
    whole = sample.offsets(sample.rows, suspected)
    found: dict[Any, tuple[Array, float | None]] = {c: (whole.vectors[c], None) for c in whole.found.nonzero()[0]}
    longest = TURNED_EXCESS * np.linalg.norm(whole.vectors, axis=1) * whole.found
    for share, turned in strata:
        lengths = np.linalg.norm(turned.vectors, axis=1) * turned.found
        found |= {column: (turned.vectors[column], share) for column in np.flatnonzero(lengths > longest)}
        longest = np.maximum(longest, lengths)
    checked = {name for name, limit in zip(names, whole.detectable, strict=True) if limit <= NOTABLE[sample.unit]}
    checked |= {names[column] for column in found}
    entries = [
        {"landmark": names[column], "offset": float(np.linalg.norm(vector)), "vector": vector.tolist()}
        | {"direction": _direction(sample.mean, column, vector, names), "turned_share": share}
        for column, (vector, share) in sorted(found.items(), key=lambda entry: -np.linalg.norm(entry[1][0]))
    ]
    return record | {
        "unit": f"% of the {sample.unit}",
        "notable": NOTABLE[sample.unit],
        "paired": sample.paired,
        "turned_compared": any(np.isfinite(turned.detectable).any() for _, turned in strata),
        "unchecked": [name for name in shared if name not in checked],
        "offsets": entries,
    }


class _Samples:
    """Two sets' shapes on their shared landmarks, aligned, in percent of `unit`, with the first set's usual pose.

    Attributes:
        shapes: (N, L, D) and (M, L, D).
        rows: The rows of each that count. If `paired`, the two lists name the same items, and one fit moved both.
    """

    def __init__(self, one: LabelSet, other: LabelSet, names: tuple[str, ...]) -> None:
        sets = [labels.in_scheme(Scheme(names, one.scheme.mirror)) for labels in (one, other)]
        self.first, self.most = sets[0], min(MOST_ITEMS, max(MOST_POINTS // len(names), 10 * LEAST_ITEMS))
        self.rows = [_one_of_each_subject(labels) for labels in sets]
        self.unit, self.paired, self.shapes = "size", False, [labels.points for labels in sets]
        if min(map(len, self.rows)) < LEAST_ITEMS:
            return
        mean = median_shape(sets[0].points[self.rows[0][: self.most]])
        fits = [fit_similarity(labels.points, mean, reflection=True) for labels in sets]
        self.shapes = [fit(labels.points) for fit, labels in zip(fits, sets, strict=True)]
        self.rows = [_typical(shapes, mean, rows) for shapes, rows in zip(self.shapes, self.rows, strict=True)]
        twins = _same_items(sets[0], sets[1], self.rows[0], fits[0].scale)
        if len(twins) >= max(LEAST_ITEMS, min(map(len, self.rows)) / 2):
            self.paired, self.rows = True, [twins[:, 0]] * 2
            moved = np.full_like(self.shapes[0], np.nan)
            moved[twins[:, 0]] = sets[1].points[twins[:, 1]]
            self.shapes[1] = fits[0](moved)
        percent = np.nanmax(pdist(mean)) / 100
        for labels, fit in zip((other, one), fits[::-1], strict=True):
            if eye_corners(labels.scheme) and np.isfinite(eyes := error_unit(labels, "eyes") * fit.scale).any():
                self.unit, percent = "eye distance", np.nanmedian(eyes)
        upright = fit_similarity(mean, np.nanmean(self.shapes[0][self.rows[0]] @ fits[0].rotation[self.rows[0]].mT, 0))
        self.mean, *self.shapes = (points @ upright.rotation / percent for points in (mean, *self.shapes))

    def offsets(self, rows: Sequence[Rows], suspected: NDArray[np.bool_] | None = None) -> Offsets:
        """Between some rows of each set. Nothing is detectable at a landmark that too few of them have."""
        one, other = (shapes[chosen[: self.most]] for shapes, chosen in zip(self.shapes, rows, strict=True))
        samples = [other - one] if self.paired else [one, other]
        enough = np.all([np.isfinite(shapes[..., 0]).sum(0) >= LEAST_ITEMS for shapes in samples], 0)
        found = Offsets(np.zeros_like(self.mean), np.zeros(len(enough), bool), np.full(len(enough), np.inf))
        if enough.sum() > one.shape[2]:
            one, other, least = one[:, enough], other[:, enough], REPORTED_SHARE * NOTABLE[self.unit]
            if self.paired:
                measured = paired_offsets(other - one, least)
            else:
                measured = conditional_offsets(one, other, least, None if suspected is None else suspected[enough])
            for values, part in zip(found, measured, strict=True):
                values[enough] = part
        return found

    def turned_offsets(self) -> Iterator[tuple[float, Offsets]]:
        """Among photos of a symmetric object, the offsets in each share of those that turn most to one side.

        An item's turn is its score on the first principal component of the shapes less their mirror images.
        """
        if self.first.dimension != 2:
            return
        order = mirror_order(self.first)
        sided = np.flatnonzero(order >= 0)
        if len(sided) < 4 or (order[sided] == sided).all():
            return
        shapes = np.concatenate([points[rows] for points, rows in zip(self.shapes, self.rows, strict=True)])
        own, mirrored = (align(shapes[:, columns], self.mean[sided]).moved for columns in (sided, order[sided]))
        asymmetry = np.nan_to_num(own - mirrored).reshape(len(shapes), -1)
        turn = asymmetry @ np.linalg.svd(asymmetry[:: len(shapes) // self.most + 1], full_matrices=False)[2][0]
        turns = np.split(turn, [len(self.rows[0])])
        turns = [turns[0] + turns[1]] * 2 if self.paired else turns
        for share in TURNED_SHARES:
            least = np.quantile(np.abs(np.concatenate(turns)), 1 - 2 * share)
            for side in (1, -1):
                yield share, self.offsets([rows[side * t > least] for rows, t in zip(self.rows, turns, strict=True)])


def _one_of_each_subject(labels: LabelSet) -> Rows:
    """Rows in a random order, without items that lack most landmarks. Replicates are no independent evidence."""
    whole = labels.placed.sum(1) > max(labels.dimension, len(labels.scheme) / 2)
    rows = np.flatnonzero(whole & (face_size(labels.points) > 0))
    shuffled = np.random.default_rng(0).permutation(rows).tolist()
    return np.array([*{labels.items[row].subject or labels.items[row].id: row for row in shuffled}.values()], np.intp)


def _typical(shapes: Array, mean: Array, rows: Rows) -> Rows:
    squares = np.nanmean((shapes[rows] - mean) ** 2, (1, 2))
    return rows[squares <= STRAY**2 * np.median(squares) + 1e-12]


def _same_items(one: LabelSet, other: LabelSet, rows: Rows, scale: Array) -> Rows:
    """(P, 2) rows of both sets that mark one item: they name the same file or id, and their points lie close."""
    named: dict[str, list[int]] = {}
    for row, item in enumerate(other.items):
        for name in {item.id, item.media.name if item.media else item.id}:
            named.setdefault(name, []).append(row)
    twins = []
    for row in rows.tolist():
        item = one.items[row]
        candidates = named.get(item.media.name if item.media else item.id, [])
        gaps = np.ma.masked_invalid(np.linalg.norm(other.points[candidates] - one.points[row], axis=-1)).mean(1)
        twins += [(row, twin) for twin in np.compress(gaps.filled(np.inf) * scale[row] < SAME_ITEM, candidates)[:1]]
    return np.array(twins, np.intp).reshape(-1, 2)


def _direction(mean: Array, column: int, vector: Array, names: Sequence[str]) -> str:
    """Towards or away from the near landmark that is most in line with the offset, which holds in any pose."""
    steps = mean - mean[column]
    lengths = np.linalg.norm(steps, axis=1)
    near = np.argsort(np.where(lengths > 0, lengths, np.inf))[: min(8, len(mean) - 1)]
    along = np.nan_to_num(steps[near] @ vector / lengths[near].clip(1e-12))
    best = np.abs(along).argmax()
    return f"{'towards' if along[best] > 0 else 'away from'} {names[near[best]]}"
