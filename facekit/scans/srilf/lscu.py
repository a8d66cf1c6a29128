"""Least Squared Corrections of Uncertainty (lscu-3d, eqs 4 to 10), with the medians that the paper reports."""

import torch
from torch import Tensor

from facekit.ops.chunks import chunk_size
from facekit.ops.masked_argmax import masked_argmax
from facekit.scans.srilf.described import DescribedScan, standardised

ENTRIES = 1 << 22


def median_template(descriptors: Tensor) -> Tensor:
    """Eqs 5 and 10: the standardised median (L, C) of descriptors (N, L, C), which are NaN where there is none."""
    return standardised(descriptors.nanquantile(0.5, 0))


def corrected_labels(scan: DescribedScan, labels: Tensor, references: Tensor, radius: float) -> Tensor:
    """Eqs 7 and 8: for each reference, the vertex within `radius` of a label that correlates best with it.

    Args:
        labels: (L, 3) on the scan; NaN where there is none.
        references: (J, L, C) standardised descriptors; NaN where there is none.

    Returns:
        (J, L, 3) positions. A label with no vertex in reach stays; without label or reference there is NaN.
    """
    moved = labels.expand(len(references), -1, -1).clone()
    placed = labels[:, 0].isfinite().nonzero()[:, 0]
    index, near = scan.surface.neighbours.within_padded(labels[placed], radius)
    if near.any():
        vertices, place = index.unique(return_inverse=True)
        descriptors = scan.at(vertices)
        entries = index.shape[1] * descriptors.shape[1]
        step = chunk_size(labels.device, 4 * entries, ENTRIES // entries)
        for rows in torch.arange(len(placed), device=labels.device).split(step):
            landmarks = placed[rows]
            scores = references[:, landmarks].transpose(0, 1).nan_to_num() @ descriptors[place[rows]].mT
            best, found = masked_argmax(scores, near[rows, None])
            chosen = scan.surface.points[index[rows].gather(1, best)]
            moved[:, landmarks] = torch.where(found[..., None], chosen, labels[landmarks, None]).transpose(0, 1)
    return moved.masked_fill_(references[..., :1].isnan(), torch.nan)


def least_corrections(labels: Tensor, corrected: Tensor) -> Tensor:
    """Eq. 9: for each landmark (L,), the reference whose corrections (N, J, L, 3) of labels (N, L, 3) are least.

    Corrections end on vertices, so their medians tie more often than means would. The mean breaks such ties.
    """
    squares = (corrected - labels[:, None]).square().sum(-1).double()
    return (squares.nanquantile(0.5, 0) + 1e-9 * squares.nanmean(0)).nan_to_num(torch.inf).argmin(0)
