"""Predict each label from the set's other labels, with no photo or scan. It needs no training and no Lightning."""

from collections.abc import Sequence

import torch
from torch import Tensor

from facekit.judge.judgement import judge
from facekit.judge.prediction import Prediction
from facekit.judge.verdict import Policy, Verdict
from facekit.labels import LabelSet
from facekit.labels.folds import assign_folds
from facekit.labels.frame_changes import UNITS
from facekit.labels.symmetry import mirror_order
from facekit.ops.procrustes import Similarity
from facekit.shape.groups import numbered
from facekit.shape.leave_one_out import leave_one_out
from facekit.shape.poses import find_poses

FOLDS = 10
LEAST_UNIT = {2: 100, 3: 10}  # a smaller factor may be the camera's distance, or a young animal
USUAL_SIZES = 4.0  # the set's sizes reach this many robust deviations from their median, and at least a factor of 1.5


def judge_with_shape(data: LabelSet, predictions: Sequence[Prediction] = (), policy: Policy = Policy()) -> Verdict:  # noqa: B008
    """Judge labels by the predictions, if there are any, and by the shapes of the set."""
    mirror = torch.from_numpy(mirror_order(data))
    return judge(data, [*predictions, predict_from_shape(data, mirror, policy.seed, predictions)], mirror, policy)


def predict_from_shape(
    labels: LabelSet, mirror: Tensor, seed: int = 0, beside: Sequence[Prediction] = ()
) -> Prediction:
    """Ask the other markups of a point's scan, its subject's other scans, and the shapes of other subjects.

    Args:
        mirror: (L,) each landmark's partner, or -1.
        beside: The other predictions. Only without any are all items expected in one unit, since a photo or a scan
            shows its own. Beside a scan's, the judge weighs the other markups itself.
    """
    poses = find_poses(torch.from_numpy(labels.points), mirror)
    scans = numbered([item.id for item in labels.items])
    subjects = numbered([item.subject or (item.id,) for item in labels.items])
    folds, alone = torch.from_numpy(assign_folds(labels.items, FOLDS, seed)), not beside
    found = leave_one_out(poses, scans, subjects, folds, markups=not any(other.surface for other in beside))
    rotation, scale, shift = poses.pose
    unit = _other_units(scale, labels.dimension) if alone else torch.ones_like(scale)
    unchecked = int((found.offset[..., 0].isnan().numpy() & labels.placed).sum()) if alone else 0
    few = (
        f"{unchecked} points were not checked. That takes a second markup of the item, or a second item "
        f"that shares {labels.dimension + 1} or more landmarks with it."
    )
    return Prediction(
        poses.pose.inverse()(poses.points) - found.offset,
        (found.spread - 1).nan_to_num(1, 1)[..., None, None] * found.noise,
        Similarity(rotation, scale / unit, shift / unit[:, None]),
        calibrated=True,
        from_labels=True,
        shows_noise=found.repeated,
        warnings=(few,) if unchecked else (),
    )


def _other_units(sizes: Tensor, dimension: int) -> Tensor:
    """(N,) the factor by which an item is too large, if a change of unit alone makes its size usual; else 1."""
    logs = sizes.log() - sizes.log().median()
    reach = (USUAL_SIZES * 1.48 * logs.abs().median()).clamp(min=0.4)
    units = logs.new_tensor([unit**power for unit in UNITS if unit >= LEAST_UNIT[dimension] for power in (1, -1)])
    left, best = (logs[:, None] - units.log()).abs().min(1)
    return units[best].where((left < reach) & (logs.abs() > 2 * reach) & (len(sizes) > 2), 1)
