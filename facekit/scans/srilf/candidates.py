"""SRILF's first part: each landmark's candidates, and how many of them to keep."""

from typing import NamedTuple

import torch
from torch import Tensor

from facekit.scans.srilf.described import DescribedScan

MOST_CANDIDATES = 48
FEWEST_CANDIDATES = 3


class Candidates(NamedTuple):
    """Places where each landmark may be, best first.

    Attributes:
        points: (L, K, 3).
        normals: (L, K, 3).
        mask: (L, K) False for padding.
    """

    points: Tensor
    normals: Tensor
    mask: Tensor

    def first(self, counts: Tensor) -> Candidates:
        """Keep the best `counts` (L,) of each landmark."""
        width = max(1, int(counts.max()))
        mask = self.mask & (self.mask.cumsum(1) <= counts[:, None])
        return Candidates(self.points[:, :width], self.normals[:, :width], mask[:, :width])


def find_candidates(scan: DescribedScan, scores: Tensor, apart: float) -> Candidates:
    """The local maxima of scores (V, L), without those that lie within `apart` of a better one.

    The paper keeps the top vertices themselves. Most of them surround the same few maxima, and multiply the
    combinations without adding a place.
    """
    around = torch.full_like(scores, -torch.inf)
    for neighbour in scan.ring:
        torch.maximum(around, scores.index_select(0, neighbour), out=around)
    peaks = scores.masked_fill(scores < around, -torch.inf).T
    heights, index = peaks.topk(min(2 * MOST_CANDIDATES, len(scores)))
    points = scan.surface.points[index]
    kept = heights.isfinite() & ~(torch.cdist(points, points) < apart).tril(-1).any(-1)
    order = kept.logical_not().argsort(dim=1, stable=True)[:, :MOST_CANDIDATES]
    index = index.gather(1, order)
    return Candidates(scan.surface.points[index], scan.surface.normals[index], kept.gather(1, order))


def false_positives(candidates: Candidates, labels: Tensor, tolerance: float) -> tuple[Tensor, Tensor]:
    """Count the candidates that outrank the first right one, for labels (L, 3).

    Returns:
        count: (L,) NaN without a label, and all of them where none is right.
        miss: (L,) the right one's distance from the label, or NaN.
    """
    distance = (candidates.points - labels[:, None]).norm(dim=-1)
    found, rank = ((distance <= tolerance) & candidates.mask).max(1)
    count = torch.where(found, rank, MOST_CANDIDATES).to(labels).masked_fill(labels[:, 0].isnan(), torch.nan)
    return count, distance.gather(1, rank[:, None])[:, 0].masked_fill(~found, torch.nan)


def candidates_to_keep(counts: Tensor) -> Tensor:
    """(L,) one more than the upper outlier fence, Q3 + 1.5 IQR, of the false positives (N, L).

    A few scans cannot show how many there may be, so the least number kept falls as scans are added.
    """
    low, high = counts.nanquantile(counts.new_tensor([0.25, 0.75]), dim=0)
    least = (MOST_CANDIDATES / (1 + counts.isfinite().sum(0))).clamp(min=FEWEST_CANDIDATES)
    return (high + 1.5 * (high - low) + 1).fmax(least).ceil().clamp(max=MOST_CANDIDATES).long()
