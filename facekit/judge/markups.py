"""What the other markups of a scan say of each label."""

from collections.abc import Sequence

import torch
from torch import Tensor

from facekit.judge.noise import NoiseModel, posterior
from facekit.labels import Item
from facekit.shape.groups import group_sums, numbered

OWN_TRIALS = 0.5  # all other trials by a markup's own rater count as this many raters


def with_other_markups(
    items: Sequence[Item],
    scans: Tensor,
    labels: Tensor,
    estimate: Tensor,
    error: Tensor,
    noise: NoiseModel,
    tangents: Tensor,
) -> tuple[Tensor, Tensor]:
    """Update each markup's estimate, and its covariance, by the others of its scan (N,). A rater counts once."""
    by_scan = numbered(scans.tolist())
    by_rater = numbered([(scan, item.rater) for scan, item in zip(scans.tolist(), items, strict=True)])
    trust = (1 - posterior(labels, estimate, error, noise, tangents).slip).nan_to_num()[..., None]
    terms = trust * torch.cat([(labels - estimate).nan_to_num(), torch.ones_like(trust)], -1)
    trials = group_sums(terms, by_rater)
    shares, own = terms / trials[..., -1:].clamp(min=1), trials - terms
    sums = group_sums(shares, by_scan) - group_sums(shares, by_rater) + OWN_TRIALS * own / own[..., -1:].clamp(min=1)
    gain = error @ (sums[..., -1:, None] * error + noise.covariance).inverse()
    return estimate + (gain @ sums[..., :-1, None])[..., 0], error - sums[..., -1:, None] * gain @ error
