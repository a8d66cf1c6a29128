"""The mean of mapped meshes, and their variation, from one mesh at a time."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from facekit.ops.procrustes import fit_similarity

PASSES = 2


def mean_form(template: Tensor, meshes: Callable[[], Iterable[tuple[Tensor, Tensor]]]) -> tuple[Tensor, Tensor]:
    """Generalised Procrustes analysis, in the pose and hand of the template (V, 3), at the meshes' mean size.

    Args:
        meshes: Each call goes through all vertices (V, 3), and (V,) those that their scan shows. Only these are
            aligned and counted in the variation. The mean takes the others too, or it would step at each scan's edge.

    Returns:
        mean: (V, 3).
        variation: (V,) the root of the variance of each vertex, summed over the axes; NaN if under two scans show it.
    """
    mean = template.double()
    for _ in range(PASSES):
        total, sums, sizes = torch.zeros_like(mean), mean.new_zeros(len(mean), 5), []
        for vertices, shown in meshes():
            back = fit_similarity(mean, vertices.double(), shown + 1e-9, reflection=True).inverse()
            gaps = back(vertices.double()) - mean
            total += gaps
            sums += (
                torch.cat([gaps, gaps.square().sum(1, keepdim=True), torch.ones_like(gaps[:, :1])], 1) * shown[:, None]
            )
            sizes.append(1 / back.scale)
        mean = mean + total / len(sizes)
    size, counts = torch.stack(sizes).mean(), sums[:, 4]
    variance = (sums[:, 3] - sums[:, :3].square().sum(1) / counts).clamp(min=0) / (counts - 1)
    return mean.mean(0) + size * (mean - mean.mean(0)), size * variance.sqrt().where(counts > 1, torch.nan)
