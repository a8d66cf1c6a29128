"""`radius90` for exemplar voting, from the errors made on held-out source faces."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from facekit.labels import LabelSet, Scheme
from facekit.photos.voting.alignment import FACE
from facekit.photos.voting.search import Detections, ExemplarSearch

PREDICTORS, MEAN_PEAK_DISTANCE, MEAN_COST = 6, 3, 4  # how many predictors there are, and the columns of two of them
MOST_PEAK_DISTANCE, MOST_COST = 0.06 * FACE, 6.0
UNCALIBRATED = FACE / 4
KNOWN_SHARES = 0.05, 0.6  # of a held-out face's points
RIDGE, SHRINKAGE = 3.0, 10.0


def held_out_faces(
    sources: Sequence[LabelSet], groups: Sequence[Tensor], scheme: Scheme, count: int, seed: int
) -> tuple[LabelSet, Tensor, Tensor]:
    """Draw source faces to stand in for targets. Half are given some of their points, spread as a scheme's are.

    Returns:
        The faces with their given points, their groups (N,), and all their points (N, L, 2).
    """
    random = np.random.default_rng(seed)
    items, points, left_out = [], [np.empty((0, len(scheme), 2))], [torch.empty(0, dtype=torch.long)]
    for source, own in zip(sources, groups, strict=True):
        if len(own.unique()) > 1:
            rows = random.permutation(len(source))[: -(-count // len(sources))]
            items += [source.items[row] for row in rows]
            points.append(source.select(rows).in_scheme(scheme).points)
            left_out.append(own[rows.tolist()])
    truth = np.concatenate(points)
    share = (np.arange(len(items)) % 2 * random.uniform(*KNOWN_SHARES, len(items)))[:, None]
    chosen = (random.random(share.shape) + share * np.arange(len(scheme))) % 1 < share
    given = np.where(chosen[..., None], truth, np.nan)
    items = [replace(item, id=str(row)) for row, item in enumerate(items)]
    return LabelSet.build(scheme, items, given), torch.cat(left_out), torch.from_numpy(truth)


def peak_distances(detections: Detections, points: Tensor) -> Tensor:
    """(N, L) how far points (N, L, 2) lie from the highest peaks of their maps, plus a floor."""
    return (points - detections.peaks).norm(dim=-1) + FACE / 50


def error_predictors(search: ExemplarSearch, detections: Detections, known: Tensor, points: Tensor) -> Tensor:
    """What predicts a point's error, for known and final points (N, L, 2) in the frame.

    Returns:
        (N, L, PREDICTORS) the logarithms of the spread in stage 3 and of the distance from the map's peak, the
        least cost, the face's means of those two, and the known share of the landmarks of the same sources.
    """
    related = torch.zeros(known.shape[1], known.shape[1])
    for source in search.sources:
        related[source.columns[:, None], source.columns] = 1
    share = known.isfinite().all(-1).float() @ related / related.sum(0)
    peak_distance = peak_distances(detections, points)
    local = torch.stack([detections.spread.clamp(min=1).log(), peak_distance.log(), detections.costs.amin(-1)], -1)
    return torch.cat([local, local[..., 1:].mean(1, keepdim=True).expand(-1, local.shape[1], -1), share[..., None]], -1)


def fit_radius(predictors: Tensor, errors: Tensor) -> tuple[Tensor, Tensor]:
    """Regress the log of errors (N, L), NaN where unknown, on their predictors, and raise the fit to cover nine in ten.

        log radius90[n, l] = predictors[n, l] @ slopes + offsets[l]

    A face's points err together, so the quantile is corrected for the number of faces, not of points.

    Returns:
        slopes: (PREDICTORS,).
        offsets: (L,).
    """
    seen = errors.isfinite()
    faces = int(seen.any(1).sum())
    if faces < 5:
        return predictors.new_zeros(PREDICTORS), predictors.new_full(errors.shape[1:], UNCALIBRATED).log()
    logs = (errors + FACE / 200).log()
    centred = predictors[seen] - predictors[seen].mean(0)
    gram = centred.T @ centred / len(centred) + RIDGE / faces * centred.var(0).add(1e-3).diag()
    slopes = torch.linalg.solve(gram, centred.T @ logs[seen] / len(centred))
    left = logs - predictors @ slopes
    offsets = (left - left.nanmean()).nansum(0) / (seen.sum(0) + SHRINKAGE)
    excess = (errors.clamp(min=1e-3).log() - predictors @ slopes - offsets)[seen]
    return slopes, offsets + excess.quantile(min(0.9 * (faces + 1) / faces, 1))


def lost_faces(predictors: Tensor) -> Tensor:
    """(N,) True where the maps' peaks make no face, or are as flat as maps without votes."""
    return (predictors[:, 0, MEAN_PEAK_DISTANCE].exp() > MOST_PEAK_DISTANCE) | (predictors[:, 0, MEAN_COST] > MOST_COST)


def predict_radius(predictors: Tensor, slopes: Tensor, offsets: Tensor) -> Tensor:
    """(N, L) in the frame. The held-out faces say nothing about a face that was lost."""
    radius = (predictors @ slopes + offsets).exp().clamp(max=FACE)
    return torch.where(lost_faces(predictors)[:, None], radius.clamp(min=FACE / 2), radius)
