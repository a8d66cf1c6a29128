"""Carry the template's semilandmarks onto a scan."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from facekit.labels import LabelSet, Scheme
from facekit.ops.farthest_points import farthest_points
from facekit.ops.neighbours import Neighbours
from facekit.scans.dense.curves import Curves
from facekit.scans.dense.fitting import SurfaceMap
from facekit.scans.dense.projection import Projector
from facekit.scans.dense.template import Rig

FEWEST_CROWDED, CROWD, CROWD_RADIUS = 100, 6, 0.15  # the radius is a share of the landmarks' diameter
EVENING_ROUNDS = 3


def sliding_points(labels: LabelSet) -> NDArray[np.bool_]:
    """(L,) the scheme's semilandmarks, and any patch that it does not declare: points that are many and close.

    A landmark amid them is still fixed if more items have it than have them.
    """
    scheme, placed = labels.scheme, labels.placed[labels.placed.sum(1).argmax()]
    sliding, counts = np.isin(scheme.names, [*scheme.semilandmarks]), labels.known.sum(0)[placed]
    if placed.sum() >= FEWEST_CROWDED and not scheme.surface_sliding:
        points = torch.from_numpy(labels.points[labels.placed.sum(1).argmax(), placed])
        reach = Neighbours(points).k_nearest(points, CROWD + 1)[0][:, -1]
        crowded = (reach < CROWD_RADIUS * torch.pdist(points[farthest_points(points, 4)]).max()).numpy()
        if crowded.sum() >= FEWEST_CROWDED / 2:
            sliding[placed] |= crowded & (counts <= np.median(counts[crowded]))
    return sliding


def carry_semilandmarks(
    rig: Rig, found: SurfaceMap, project: Projector, scheme: Scheme, given: Tensor
) -> tuple[Tensor, Tensor]:
    """Fill in the NaN of `given` (L, 3). Between a curve's anchors, its points keep the template's proportions.

    Returns:
        oriented: (L, 6) positions and normals; NaN for what neither the scan nor the template has.
        shown: (L,).
    """
    own = rig.template.landmarks
    placed, free = own[:, 0].isfinite(), given[:, :1].isnan()
    points, normals = found.carry(own, rig.stencil(own.nan_to_num())(found.changes)).nan_to_num().split(3, 1)
    curves = Curves.of(scheme, placed, free[:, 0])
    shares = curves.shares(own[:, :3])
    oriented = torch.cat([points + curves.following((given - points).nan_to_num(), shares), normals], 1)
    for _ in range(EVENING_ROUNDS if len(shares) else 1):
        oriented, shown = project(curves.at(oriented, shares))
        oriented[:, :3] = oriented[:, :3].where(free, given)
    return oriented.where(placed[:, None] | ~free, torch.nan), shown
