"""What the runs that slipped say of an item: a part is off, all of it is, or the labels are not of this item."""

import torch
from torch import Tensor

from facekit.judge.comparison import Comparison
from facekit.judge.item_faults import FOREIGN
from facekit.judge.joint import Conditioned
from facekit.judge.reasons import Reason
from facekit.ops.procrustes import fit_similarity
from facekit.shape.covariances import trace

# Labels that stay this many times as far off as usual are not of this item: as they are, or once moved as a whole.
MISFIT, MISFIT_MOVED = 4.0, 1.6
MOST_RUNS = 9  # nor are those that it takes more slips to explain
SAME_POSE = 0.9  # the cosine of the greatest turn between labels and a prediction that agree on the pose


def undo_runs(
    labels: Tensor, joint: Conditioned, comparison: Comparison, posed: Tensor
) -> tuple[Tensor, dict[Reason, Tensor]]:
    """The labels (N, L, D) with their slipped runs moved back, and the points (N, L) of each finding, gravest first.

    To move or replace most of an item, the locator must have been right about it. It must have predicted the labels'
    very shape, or be sure and agree with them on the pose. Otherwise the pose may be a rare one that it has missed.

    Args:
        posed: (N,) the items that are known to have such a pose.
    """
    undone, placed = labels - joint.shift, (labels + joint.points)[..., 0].isfinite()
    count = placed.sum(1)
    together = joint.size == count[:, None]
    whole = (2 * together.sum(1) > count) & (count > 2)
    left = (
        (undone - joint.alone[..., None] * joint.residual - joint.points).norm(dim=-1) / trace(joint.covariance).sqrt()
    ).nanmean(1)
    misfit = (left > torch.where(whole, MISFIT_MOVED, MISFIT) * left.nanmedian()) | (joint.slips.amax(1) > MOST_RUNS)
    recognised = comparison.recognises(torch.arange(len(labels)), labels)
    misfit &= (count > 2) & ~recognised
    drastic = misfit | (2 * (joint.size > 0).sum(1) >= count)

    same_pose = trace(fit_similarity(labels, joint.points).rotation) >= labels.shape[-1] - 2 + 2 * SAME_POSE
    precise = recognised[count > 0].double().mean() > 0.5
    trusted = recognised | (comparison.sure & same_pose & precise)
    doubted = placed & (posed | (drastic & ~trusted))[:, None]
    foreign = placed & misfit[:, None] & ~doubted
    return undone.where(~foreign[..., None], torch.nan), {
        Reason.UNUSUAL_POSE: doubted,
        FOREIGN[labels.shape[-1]]: foreign,
        Reason.SHIFTED: whole[:, None] & together,
        Reason.PART_SLIPPED: joint.size > 0,
    }
