"""What a model says of itself each time that it is used."""

from collections.abc import Mapping
from typing import Any

import torch

from facekit.labels import Scheme
from facekit.shape.calibration import HeldOut
from facekit.shape.covariances import trace

POOR = 5.0  # percent of the object's size: the error from which a label counts as wrong
ENOUGH_TO_CALIBRATE = 5
SAME_POINT = 0.6  # two names are one point if they lie within this share of a typical error


def model_warnings(scheme: Scheme, held: HeldOut, record: Mapping[str, Any], radii: bool) -> tuple[str, ...]:
    """`record` is an estimator's, and `radii` says whether the result's radius90 rests on its measurement."""
    warnings, count = [], record.get("measured_on", len(held.folds))
    if (record.get("error") or 0) > POOR:
        warnings.append(
            f"The model is poor: on sources that it had not seen, it was off by {record['error']:.1f}% of an object's "
            "size. Check the sources' labels, or label more objects, before you use this result."
        )
    if radii and count < ENOUGH_TO_CALIBRATE:
        warnings.append(
            f"radius90 is a guess: it takes {ENOUGH_TO_CALIBRATE} labelled objects, from several photos and subjects, "
            "to measure it."
        )
    if pairs := _synonyms(scheme, held):
        warnings.append(f"Two names seem to mean one point: {'; '.join(pairs)}. Both are kept.")
    return tuple(warnings)


def _synonyms(scheme: Scheme, held: HeldOut) -> list[str]:
    """Fixed points that no object has together, and that the model puts on one spot."""
    seen, names = held.labels[..., 0].isfinite().double(), scheme.names
    held = held.select(torch.arange(0, len(seen), len(seen) // 100 + 1))
    on_curves = scheme.tangent_neighbours()
    unfit = torch.tensor([name in on_curves for name in names]) | (seen.sum(0) == 0)
    error = trace(held.covariance).sqrt().median(0).values
    gaps = torch.cdist(held.points, held.points).median(0).values / torch.minimum(error, error[:, None])
    gaps = gaps.masked_fill((seen.T @ seen > 0) | unfit | unfit[:, None], torch.inf)
    nearest = gaps.argmin(1).tolist()
    return [
        f"{names[one]} and {names[other]}"
        for one, other in enumerate(nearest)
        if one < other and nearest[other] == one and gaps[one, other] < SAME_POINT
    ]
