"""How far points lie from the truth, and the figures that papers report of it."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.labels import LabelSet, Scheme
from facekit.labels.found import matched_by_place
from facekit.labels.scheme_file import builtin_names, corners

Array = NDArray[np.float64]
Unit = Literal["auto", "face", "eyes", "raw"]

OUTER_EYE_CORNERS = (("eye_outer_r", "eye_outer_l"), ("ex_r", "ex_l"))  # besides those of the built-in schemes


class Mean(NamedTuple):
    """A mean with its standard error, and the number of values behind it."""

    mean: Array
    standard_error: Array
    count: NDArray[np.intp]  # type: ignore[assignment]


def mean_and_error(values: Array, axis: int = 0) -> Mean:
    """Average along `axis`, leaving NaN out. Of errors (N, L), axis 0 gives each landmark's and axis 1 each item's."""
    count = np.isfinite(values).sum(axis)
    mean = np.nansum(values, axis) / np.where(count > 0, count, np.nan)
    squares = np.nansum((values - np.expand_dims(mean, axis)) ** 2, axis)
    return Mean(mean, np.sqrt(squares / np.where(count > 1, count * (count - 1), np.nan)), count)


def overall_mean(values: Array) -> float | None:
    """The mean of all finite values, fit for JSON: None where there is none."""
    finite = values[np.isfinite(values)]
    return float(finite.mean()) if finite.size else None


def face_size(points: Array) -> Array:
    """The mean side of the box around each shape's placed points: (..., L, D) to (...)."""
    return (np.fmax.reduce(points, axis=-2) - np.fmin.reduce(points, axis=-2)).mean(-1)


def eye_corners(scheme: Scheme) -> tuple[str, str] | None:
    """The names of the outer eye corners, if facekit knows them in this scheme."""
    usual = [*((six[0], six[3]) for six in map(corners, builtin_names()) if six), *OUTER_EYE_CORNERS]
    return next((pair for pair in usual if set(pair) <= scheme.index.keys()), None)


def error_unit(truth: LabelSet, unit: Unit = "auto", eyes: tuple[str, str] | None = None) -> Array:
    """(N,) the length that counts as an error of 1; NaN where the item's points do not give one.

    Args:
        unit: `face` is a hundredth of the face's size, `eyes` a hundredth of the distance between the outer eye
            corners, `raw` the labels' own unit. `auto` is `face` for photos and `raw` for scans.
        eyes: The two landmarks that `eyes` measures between, where facekit does not know their names.
    """
    if unit == "raw" or (unit == "auto" and truth.dimension == 3):
        return np.ones(len(truth))
    if unit == "eyes":
        index = truth.scheme.index
        pair = eyes or eye_corners(truth.scheme)
        if not pair or not set(pair) <= index.keys():
            wanted = " and ".join(eyes) if eyes else "the outer eye corners"
            raise InputError(f"{truth.title}: cannot find {wanted}. Name two of its landmarks with the option `eyes`.")
        length = np.linalg.norm(truth.points[:, index[pair[0]]] - truth.points[:, index[pair[1]]], axis=-1)
    else:
        length = face_size(truth.points)
    return np.where(length > 0, length / 100, np.nan)


def matching_rows(labels: LabelSet, reference: LabelSet) -> NDArray[np.intp]:
    """For each item of `reference`, the row of `labels` with the same markup, or -1.

    An id is enough where `labels` has one markup of it; otherwise rater and trial have to match too.
    Objects that a locator found are matched by their photo and their place.
    """
    rows: dict[str, list[int]] = {}
    for row, item in enumerate(labels.items):
        rows.setdefault(item.id, []).append(row)
    matches, by_place = [], matched_by_place(labels, reference)
    for at, item in enumerate(reference.items):
        found = [by_place[at]] if at in by_place else rows.get(item.id, [-1])
        exact = found if len(found) == 1 else [row for row in found if labels.items[row].key == item.key]
        if not exact:
            raise InputError(
                f"{labels.title}: {item.id} has {len(found)} markups, and {reference.title} does not say which is "
                "meant. Keep one markup of each, such as the consensus that `facekit audit` writes."
            )
        matches.append(exact[0])
    return np.array(matches, dtype=np.intp)


def aligned(labels: LabelSet, reference: LabelSet, values: Array | None = None) -> Array:
    """The points of `labels`, or other values (N, L, ...) of it, in the order of `reference`; NaN where it has none."""
    if labels.dimension != reference.dimension:
        raise InputError(
            f"{labels.title} has {labels.dimension}D points and {reference.title} has {reference.dimension}D ones. "
            "Give two sets of the same photos or scans."
        )
    values = labels.points if values is None else values
    padded = np.pad(values, [(0, 1), (0, 1), *[(0, 0)] * (values.ndim - 2)], constant_values=np.nan)
    columns = np.array([labels.scheme.index.get(name, -1) for name in reference.scheme.names], dtype=np.intp)
    return padded[np.ix_(matching_rows(labels, reference), columns)]


def point_errors(
    result: LabelSet,
    truth: LabelSet,
    given: LabelSet | None = None,
    unit: Unit = "auto",
    eyes: tuple[str, str] | None = None,
) -> Array:
    """(N, L) in the order of `truth`, matched by id and name. NaN where a point is missing, or placed in `given`."""
    errors = np.linalg.norm(aligned(result, truth) - truth.points, axis=-1) / error_unit(truth, unit, eyes)[:, None]
    return errors if given is None else np.where(np.isfinite(aligned(given, truth)[..., 0]), np.nan, errors)


def item_errors(errors: Array) -> Array:
    """(N,) each item's mean of errors (N, L); NaN for an item with none."""
    return mean_and_error(errors, axis=1).mean


def coverage(distances: Array, radius90: Array) -> float:
    """The share of points within their radius, among those that have both. It should be 0.9."""
    both = np.isfinite(distances) & np.isfinite(radius90)
    return float((distances[both] <= radius90[both]).mean()) if both.any() else float("nan")
