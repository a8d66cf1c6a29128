"""Faults that spoil a whole face, checked against the joint covariance of the network's errors."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from facekit.ops.procrustes import Similarity
from facekit.photos.heatmap.aligned import Evidence
from facekit.photos.heatmap.fusion import Fusion
from facekit.photos.slips import find_slips
from facekit.shape import faults as kinds
from facekit.shape.faults import Faults, find_faults
from facekit.shape.label_noise import trace

TOLERANCE = 2.6  # RMS errors from the network that a sound label exceeds about once in a hundred times
FOREIGN = "labels of another photo"


def of_kind(faults: Faults, kind: str) -> Tensor:
    """(N,) True for the faces with this fault."""
    return torch.tensor([found == kind for found in faults.kinds])


def face_faults(
    fusion: Fusion, evidence: Evidence, to_photo: Similarity, mirror: Tensor, media: Tensor, strange: Tensor
) -> Faults:
    """Faults of whole faces, in pixels. Shifts are left to the search for slips, which measures them better."""
    framed, roots = fusion.predict(evidence)
    labels, points = to_photo(evidence.labels), to_photo(framed)
    tolerance = TOLERANCE * trace(roots @ roots).sqrt() * to_photo.scale[:, None]
    faults = find_faults(labels, points.where(~strange[:, None, None], torch.nan), tolerance, mirror, media)

    # Among many photos of one size, a shifted shape fits some other face by chance.
    gaps = labels - points
    after_shift = (gaps - gaps.nanmedian(1, keepdim=True).values).norm(dim=-1).nanmean(1)
    by_chance = after_shift < (labels - points[faults.other]).norm(dim=-1).nanmean(1)
    withdrawn = of_kind(faults, kinds.SHIFTED) | (of_kind(faults, kinds.FOREIGN) & by_chance)
    # Points that slid together along a contour can lie on each other's places; out of order, they also stand out.
    if (rows := of_kind(faults, kinds.REORDERED)).any():
        sizes = find_slips((evidence.labels - framed)[rows], roots[rows], fusion.joint(), fusion.shape).size
        withdrawn[rows] = 2 * ((sizes > 0) & faults.wrong[rows]).sum(1) < faults.wrong[rows].sum(1)
    names = [FOREIGN if kind == kinds.FOREIGN else kind for kind in faults.kinds]
    faults = faults._replace(
        kinds=["" if gone else name for name, gone in zip(names, withdrawn.tolist(), strict=True)],
        wrong=faults.wrong & ~withdrawn[:, None],
        repaired=labels.where(withdrawn[:, None, None], faults.repaired),
    )
    # A face that is far off all over may hold the right points under the wrong names.
    open_cases = (of_kind(faults, "") | of_kind(faults, kinds.REORDERED)) & ~strange
    for row in (open_cases & ((gaps.norm(dim=-1) / tolerance).nanmean(1) > 1)).nonzero()[:, 0].tolist():
        cost = (points[row, :, None] - labels[row]).norm(dim=-1) / tolerance[row, :, None]
        order = torch.from_numpy(linear_sum_assignment(cost.square().nan_to_num().numpy())[1])
        if cost[torch.arange(len(order)), order].nanmean() < 0.6:
            faults.kinds[row], faults.repaired[row] = kinds.REORDERED, labels[row, order]
            faults.wrong[row] = (order != torch.arange(len(order))) & labels[row, :, 0].isfinite()
    return faults
