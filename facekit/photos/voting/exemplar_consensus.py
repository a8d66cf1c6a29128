"""Stage 3: consensus of exemplars (Belhumeur et al., 2011), on response maps."""

import torch
from torch import Tensor

from facekit.ops.peaks import find_peaks, sample_maps

TRIALS, KEPT, PEAKS, REFITS = 400, 24, 2, 2


def exemplar_consensus(
    maps: Tensor, corners: Tensor, exemplars: Tensor, known: Tensor, generator: torch.Generator, *, sigma: float
) -> tuple[Tensor, Tensor]:
    """Choose each landmark where its own map and the exemplars that best fit all maps agree.

    Each trial lays a random exemplar on peaks of two random landmarks, and is scored by the product of the maps under
    its points. The best trials are refitted to all peaks, which stands in for the many more trials of the original.
    Landmark l's posterior is its map times a sum of Gaussians around those models m:

        p_l(x) = map_l(x) * sum over m of exp(-|x - m_l|^2 / (2 sigma^2))

    Args:
        maps: (B, L, S, S) positive responses.
        corners: (L, 2) where each map's first cell lies. All positions and lengths are in cells.
        exemplars: (B, k, L, 2) each target's retrieved shapes.
        known: (B, L, 2) points that are fixed; NaN elsewhere.
        sigma: How far a landmark lies from a well-fitted exemplar's.

    Returns:
        points: (B, L, 2) the posteriors' highest peaks.
        spread: (B, L) the root mean square distance from them under the posteriors.
    """
    count, landmarks, side = maps.shape[:3]
    fixed = known.isfinite().all(-1)
    peaks = torch.where(fixed[..., None, None], known[:, :, None], find_peaks(maps, PEAKS) + corners[:, None])
    peaks, shapes = torch.view_as_complex(peaks), torch.view_as_complex(exemplars.contiguous())
    logs = maps.log() * ~fixed[..., None, None]

    def score(models: Tensor) -> Tensor:
        seen = sample_maps(logs, torch.view_as_real(models).transpose(1, 2) - corners[:, None]).sum(1)
        misses = torch.view_as_real(models - peaks[:, None, :, 0]).square().flatten(2)
        return seen - (misses @ fixed.repeat_interleave(2, 1)[..., None].to(misses))[..., 0] / (2 * sigma**2)

    def draw(high: int) -> Tensor:
        return torch.randint(high, (TRIALS,), generator=generator).to(maps.device, non_blocking=True)

    one = draw(landmarks)
    other = (one + 1 + draw(landmarks - 1)) % landmarks
    chosen = draw(shapes.shape[1])
    start, end = (peaks[:, landmark, draw(2 * PEAKS).sub(PEAKS).clamp(min=0)] for landmark in (one, other))
    turn = (end - start) / (shapes[:, chosen, other] - shapes[:, chosen, one])
    turn = torch.where(turn.isfinite(), turn, 1)
    models = shapes[:, chosen] * turn[..., None] + (start - turn * shapes[:, chosen, one])[..., None]
    rows = torch.arange(count, device=maps.device)[:, None]
    models = models[rows, score(models).topk(4 * KEPT).indices]
    for _ in range(REFITS):
        models = _refit(models, peaks[:, None, :, 0], fixed[:, None], sigma)
    models = torch.view_as_real(models[rows, score(models).topk(KEPT).indices]).transpose(1, 2) - corners[:, None]

    cells = torch.arange(side, dtype=maps.dtype, device=maps.device)
    gaussians = ((cells - models[..., None]).square() / (-2 * sigma**2)).clamp(min=-25).exp()
    posterior = (gaussians[..., 1, :].mT @ gaussians[..., 0, :]).mul_(maps)
    best = find_peaks(posterior, 1)[:, :, 0]
    margins = torch.stack([posterior.sum(-2), posterior.sum(-1)], -2)
    spread = ((margins * (cells - best[..., None]).square()).sum(-1) / margins.sum(-1)).sum(-1).sqrt()
    return torch.where(fixed[..., None], known, best + corners), spread


def _refit(models: Tensor, goals: Tensor, fixed: Tensor, sigma: float) -> Tensor:
    """Move complex models (B, M, L) onto the goals by a similarity, with little weight on the far ones."""
    gaps = models - goals
    weights = torch.where(fixed, 2.0, (1 + (gaps.real.square() + gaps.imag.square()) / (2 * sigma) ** 2).pow(-2))
    weights = weights / weights.sum(-1, keepdim=True)
    centre = (weights * goals).sum(-1, keepdim=True)
    models = models - (weights * models).sum(-1, keepdim=True)
    weighted = weights * models.conj_physical()
    spread = (weighted * models).real.sum(-1, keepdim=True).clamp(min=1e-6)
    return models * ((weighted * (goals - centre)).sum(-1, keepdim=True) / spread) + centre
