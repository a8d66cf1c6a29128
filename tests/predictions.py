"""Predictions with known errors, for the judge."""

import numpy as np
import torch

from facekit.judge.prediction import Prediction
from facekit.labels import Item, LabelSet, Scheme
from facekit.ops.procrustes import Similarity


def normal(seed, *shape):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def as_set(points, **fields):
    scheme = Scheme(tuple(f"p{column}" for column in range(points.shape[1])))
    return LabelSet.build(scheme, [Item(str(row), **fields) for row in range(len(points))], np.asarray(points))


def prediction_at(points, deviation, radius, calibrated, **more):
    """Of points (N, L, D) in the items' own frames, on objects of this radius that are all upright."""
    count, _, dimension = points.shape
    eye = torch.eye(dimension, dtype=torch.float64)
    shift = points.nanmean(1).nan_to_num()
    frames = Similarity(eye.expand(count, -1, -1), torch.full((count,), radius, dtype=torch.float64), shift)
    variance = (torch.as_tensor(deviation, dtype=torch.float64).expand(points.shape[:2]) / radius).square()
    return Prediction(frames.inverse()(points), variance[..., None, None] * eye, frames, calibrated, **more)
