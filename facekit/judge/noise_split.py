"""Split the disagreement between labels and an uncalibrated locator into the labels' noise and the locator's error.

Joint covariances are (L D, L D), and those of the whitened errors (see `shape.calibration`).
"""

import torch
from torch import Tensor

from facekit.shape.covariances import clip_variances, trace
from facekit.shape.joint_errors import diagonal_blocks

# Harder photos explain a variance up to the first multiple of the sources', and none from the second on.
HARDER = 1.6, 2.2
LOCATOR_SHARE = 0.5  # of the variance between a locator and careful labels; the rest is those labels' own
ROUNDS, STEP = 8, 0.6


def independent_noise(disagreement: Tensor, locator: Tensor, dimension: int) -> tuple[Tensor, float]:
    """The noise (L, D, D) that no two points share, and its share of a typical label's conditional variance.

    It is what must be added to the locator's error so that each point, given all others, varies as much as labels do.
    Hard photos make a locator err more, but smoothly: only shaky clicks add to that variance.
    """

    def conditional(joint: Tensor) -> Tensor:
        return diagonal_blocks(joint.inverse(), dimension).inverse()

    wanted = conditional(disagreement)
    share = float((1 - trace(conditional(locator)) / trace(wanted)).clamp(min=0).median())
    noise = torch.zeros_like(wanted)
    for _ in range(ROUNDS):
        missing = wanted - conditional(locator + torch.block_diag(*noise))
        noise = clip_variances(noise + STEP * missing, noise.new_zeros(()))
    return noise, share


def annotator_bias(noise: Tensor, disagreement: Tensor, locator: Tensor, shared: Tensor) -> Tensor:
    """The joint covariance of errors that neighbouring labels share, such as a whole brow that is clicked too high.

    They look like errors of the locator, and count as noise only where they far exceed what it makes on other sets.
    At the landmarks that those sets have too, `shared` (L,), their labels set the standard. At the others, only the
    locator's own part of its disagreement with those sets counts against it.

    Args:
        noise: (L, D, D) from `independent_noise`. With it, the result never exceeds the disagreement.
    """
    dimension, alone = noise.shape[-1], torch.block_diag(*noise)
    rest = disagreement - alone
    usual = trace(diagonal_blocks(locator, dimension)) * torch.where(shared, 1, LOCATOR_SHARE)
    ratios = (trace(diagonal_blocks(rest, dimension)) / usual).clamp(min=1)
    belief = ((ratios.median() - HARDER[0]) / (HARDER[1] - HARDER[0])).clamp(0, 1)
    share = (belief * (1 - (ratios * ratios.median()).rsqrt())).sqrt().repeat_interleave(dimension)
    root = torch.linalg.cholesky(disagreement)
    white = root.inverse() @ (alone + share[:, None] * rest * share) @ root.inverse().T
    return root @ clip_variances(white, *noise.new_tensor([0, 1])) @ root.T - alone
