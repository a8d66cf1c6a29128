"""Templates and score maps in TensorBoard."""

from collections.abc import Sequence

import torch
from matplotlib import colormaps
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from facekit.scans.surface import Surface

PIXELS_PER_CELL = 8
LOGGED_MAPS = 12
LOGGED_VERTICES = 8000


def _coloured(shares: Tensor) -> Tensor:
    """uint8 (..., 3) for values (...) from 0 to 1."""
    return torch.from_numpy(colormaps["viridis"](shares.nan_to_num().cpu().numpy(), bytes=True)[..., :3])


def log_templates(writer: SummaryWriter | None, tag: str, templates: Tensor, bins: int) -> None:
    """Draw templates (L, C) in the scheme's order: a spin image with its normal pointing up, any other as a strip."""
    if writer is None:
        return
    low, high = templates.aminmax(dim=1, keepdim=True)
    is_spin_image = templates.shape[1] == (bins + 1) * (2 * bins + 1)
    images = ((templates - low) / (high - low)).view(len(templates), bins + 1 if is_spin_image else 1, -1).mT.flip(1)
    images = images.repeat_interleave(PIXELS_PER_CELL, 1).repeat_interleave(PIXELS_PER_CELL, 2)
    framed = torch.nn.functional.pad(_coloured(images), (0, 0, 2, 2, 2, 2), value=255)
    writer.add_images(tag, framed, dataformats="NHWC")


def log_score_maps(writer: SummaryWriter, surface: Surface, scores: Tensor, names: Sequence[str]) -> None:
    """Paint a scan with the scores (V, L) of its first landmarks, by rank, so that the best few vertices stand out."""
    shown = surface.thinned(surface.spacing * max(1.0, len(surface) / LOGGED_VERTICES) ** 0.5)
    ranks = scores[surface.neighbours.nearest(shown.points)[1], :LOGGED_MAPS].argsort(0, descending=True).argsort(0)
    colours = _coloured(1 - ranks.T.log1p() / torch.tensor(len(shown)).log())
    for name, painted in zip(names, colours, strict=False):
        writer.add_mesh(f"scores/{name}", shown.points[None].cpu(), painted[None], shown.faces[None].cpu())
