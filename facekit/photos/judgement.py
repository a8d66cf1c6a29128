"""Judge labels on photos against a network that never saw them: faults of whole faces, then slips, then noise."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from facekit.locator.results import Verdict
from facekit.ops.procrustes import Similarity
from facekit.photos.click_noise import Noise, Witness, expected_noise, independent_noise, with_habits
from facekit.photos.face_faults import FOREIGN, TOLERANCE, face_faults, of_kind
from facekit.photos.heatmap.aligned import Evidence
from facekit.photos.heatmap.fusion import Fusion, square_root, typical_covariance
from facekit.photos.slips import Slips, find_slips
from facekit.shape import faults as kinds
from facekit.shape.faults import Faults
from facekit.shape.joint_errors import coloured
from facekit.shape.label_noise import mean_length, outer, radius90, trace

RESOLUTION = 0.01  # in the frame: the network's own jitter, below which label noise cannot be seen
JITTER = 0.6  # a weaker network jitters more: by this share of the variance of its smooth errors
NOISY = 0.2  # share of the labels' surprise that must be noise before sound labels are moved at all
# Labels that stay this many times as far off as usual are not of this face: as they are, or once moved as a whole.
MISFIT, MISFIT_MOVED = 4.0, 1.6
USELESS = 0.12  # in the frame: a network that typically lies farther than this from the labels cannot judge them
MOST_FITTED = 3000
SLIP, PART = "slip", "part slipped"
UNSURE = "the face is unlike those that the model knows; its labels are kept"


class Account(NamedTuple):
    """The labels' disagreement with the network, split into its causes.

    Attributes:
        points: (N, L, 2) the network's, refined.
        covariance: (N, L, 2, 2) of the disagreement.
        noise_share: See `independent_noise`.
    """

    points: Tensor
    covariance: Tensor
    slips: Slips
    noise: Noise
    noise_share: float


def judge_faces(
    evidence: Evidence, frames: Similarity, mirror: Tensor, media: Tensor, strange: Tensor, witness: Witness | None
) -> Verdict:
    """Weigh every label of `evidence`. `corrected` is NaN where a label stays.

    Args:
        frames: Photo to frame.
        mirror: (L,) each landmark's partner, or -1.
        media: (N,) the same number for items that are duplicates if they coincide.
        strange: (N,) the faces on which the network is not to be trusted.
    """
    to_photo, given = frames.inverse(), evidence.labels
    if strange.all() or not (given - evidence.points).norm(dim=-1).nanmedian() < USELESS:
        return _no_verdict(given)
    faults = face_faults(_fit(evidence, mirror, strange), evidence, to_photo, mirror, media, strange)
    labels, shift = frames(faults.repaired), torch.zeros_like(given)
    for _ in range(2):  # the second round measures the errors with the slips of the first undone
        fusion = _fit(evidence._replace(labels=labels - shift), mirror, strange)
        points, covariance, slips, noise, share = _account(fusion, evidence._replace(labels=labels), witness)
        shift = slips.shift

    usual, count = trace(covariance).sqrt(), labels[..., 0].isfinite().sum(1)
    left = ((labels - shift - points).norm(dim=-1) / usual).nanmean(1)
    whole = (slips.size == count[:, None]).any(1) | of_kind(faults, kinds.WRONG_FRAME)
    in_pieces = 2 * ((slips.size > 0) & (slips.size < count[:, None])).sum(1) > count
    misfit = left > torch.where(whole, MISFIT_MOVED, MISFIT) * left.nanmedian()
    whole, foreign = whole & (count > 2), ~strange & (count > 2) & (misfit | (in_pieces & (whole | ~slips.resolved)))

    noisy, replaced = share > NOISY, labels[..., 0].isnan() | foreign[:, None]
    best = torch.where(replaced[..., None], points, labels - shift - noisy * noise.expected)
    remaining = slips.covariance + (noise.remaining if noisy else outer(slips.surprise) / 2)
    remaining = torch.where(replaced[..., None, None], covariance, remaining + RESOLUTION**2 / 8 * torch.eye(2))
    repaired = faults.wrong & ~of_kind(faults, kinds.DUPLICATE)[:, None]
    moved = ~strange[:, None] & (replaced | repaired | (slips.size > 0) | noisy)

    # The score is the label's expected error, in usual disagreements. Plain distance breaks the ties.
    score = (((best - given).square().sum(-1) + trace(remaining)).sqrt() + slips.suspicion) / usual.median()
    score += 0.1 * (given - points).norm(dim=-1) / usual + TOLERANCE * of_kind(faults, kinds.DUPLICATE)[:, None]
    whole_faces = {kinds.SHIFTED: whole & ~of_kind(faults, kinds.WRONG_FRAME), FOREIGN: foreign, UNSURE: strange}
    reason, flags = _reasons(faults, slips, whole_faces)
    pixels = to_photo.scale[:, None]
    return Verdict(
        corrected=to_photo(best).where(moved[..., None], torch.nan).numpy(),
        suggested=to_photo(best.where(moved[..., None], given - slips.surprise)).numpy(),
        radius90=(radius90(remaining) * pixels).where(~strange[:, None], torch.nan).numpy(),
        score=score.where(~strange[:, None], score.clamp(max=1)).numpy(),
        reason=reason,
        noise=(mean_length(noise.covariance) * pixels).where(given[..., 0].isfinite(), torch.nan).nanmean(0).numpy(),
        flags=flags,
        statistics={"noise_share": share, "sound_labels_moved": noisy},
    )


def _no_verdict(labels: Tensor) -> Verdict:
    warning = (
        "No label was checked, because the network and the labels disagree on most faces. It may have too few faces "
        "to learn from (add --source), or the labels may not belong to these photos."
    )
    nothing = np.full(labels.shape, np.nan)
    reason = np.full(labels.shape[:2], "not checked", object)
    return Verdict(nothing, nothing, nothing[..., 0], nothing[..., 0], reason, nothing[0, :, 0], warnings=(warning,))


def _fit(evidence: Evidence, mirror: Tensor, strange: Tensor) -> Fusion:
    rows = (~strange).nonzero()[:, 0]
    return Fusion.fit(evidence.select(rows[:: len(rows) // MOST_FITTED + 1]).with_mirror_images(mirror))


def _account(fusion: Fusion, faces: Evidence, witness: Witness | None) -> Account:
    """Explain each fold's disagreements with the covariances of the other folds."""
    points, roots = fusion.predict(faces)
    typical, prior = typical_covariance(roots), torch.add(*fusion.field)
    if witness is None:
        jitter = (2 * RESOLUTION**2 / trace(typical)).clamp(min=JITTER * fusion.field[0][0, 0])
        network = fusion.field[0] + jitter.repeat_interleave(2).diag()
    else:
        network = coloured(witness.covariance, square_root(typical).inverse()[None])[0]
        prior = (prior + network) / 2
    alone, share = independent_noise(fusion.joint(prior=prior), network)
    parts, places = [], []
    for fold in faces.folds.unique().tolist():
        rows, joint = (faces.folds == fold).nonzero()[:, 0], fusion.joint(fold, prior)
        slips = find_slips((faces.labels - points)[rows], roots[rows], joint, fusion.shape)
        noise = alone if witness is None else with_habits(alone, joint, network, witness.shared)
        parts.append((*slips, *expected_noise(noise, joint, roots[rows], slips.pull)))
        places.append(rows)
    joined = [torch.cat(values)[torch.cat(places).argsort()] for values in zip(*parts, strict=True)]
    split = len(Slips._fields)
    return Account(points, roots @ roots, Slips(*joined[:split]), Noise(*joined[split:]), share)


def _reasons(faults: Faults, slips: Slips, whole: dict[str, Tensor]) -> tuple[NDArray[np.object_], dict[int, str]]:
    """Each point's reason and each faulty face's flag. `whole` names more faults of faces (N,), the gravest last."""
    reason = np.select([(slips.size == 1).numpy(), (slips.size > 1).numpy()], [SLIP, PART], "ok").astype(object)
    reason[faults.wrong.numpy()] = np.repeat(np.array(faults.kinds, object), faults.wrong.sum(1).numpy())
    flags = {row: kind for row, kind in enumerate(faults.kinds) if kind}
    for kind, rows in whole.items():
        flags |= dict.fromkeys(rows.nonzero()[:, 0].tolist(), kind)
        reason[rows.numpy()] = "not checked" if kind == UNSURE else kind
    return reason, flags
