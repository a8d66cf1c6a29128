"""Learning the finder, in closed form, from views of the sources at every roll and size."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from facekit.ops.procrustes import Similarity
from facekit.photos.crops import Photo, cut_crops
from facekit.photos.framing import FLIP, chained, turned
from facekit.photos.heatmap.features import TOKEN
from facekit.photos.heatmap.finder import (
    CLOSE_UP,
    UNITS,
    WINDOW,
    PartModel,
    contrast,
    kernel,
    part_width,
    token_centres,
)

PART_SPACING, MOST_PARTS = 0.33, 20
CENTRES, RIDGE = 1200, 1e-5
TINY = 0.6  # in tokens: the least unit at which a view shows the object
KINDS = ("upright", "turned", "turned", "far", "upright", "turned", "elsewhere")  # the views take turns


def parts_of(shape: Tensor) -> Tensor:
    """(K, 2) spots that cover a shape (L, 2) and the space between its points evenly."""
    some = shape[:: len(shape) // 100 + 1].float()
    spots = torch.cat([some.lerp(some[:, None], share).flatten(0, 1) for share in (0.0, 0.25, 0.5)])
    # A shape of one or two points is known by what lies around it.
    spots = torch.cat([spots, some.mean(0) + PART_SPACING * torch.cat([torch.eye(2), -torch.eye(2)])])
    chosen: list[Tensor] = []
    distances = (spots - spots.mean(0)).norm(dim=-1)
    while len(chosen) < 3 or (len(chosen) < MOST_PARTS and distances.max() > PART_SPACING):
        chosen.append(spots[distances.argmax()])
        distances = torch.cdist(spots, torch.stack(chosen)).amin(1)
    return torch.stack(chosen)


def finder_view(
    photo: Photo, frame: Similarity, turn: int, generator: torch.Generator, device: torch.device
) -> tuple[Tensor, Similarity]:
    """A view (1, 3, S, S) of an object whose frame (1) is given, and the similarity from the photo to its tokens."""
    draws, kind = torch.rand(5, generator=generator, dtype=torch.float64), KINDS[turn % len(KINDS)]
    spans = {"upright": (CLOSE_UP / 1.3, CLOSE_UP * 1.3), "far": (TINY, UNITS[0])}
    least, most = spans.get(kind, (UNITS[0] / 1.1, UNITS[-1]))
    unit, roll = least * (most / least) ** draws[0], (2 * draws[1] - 1) * (0.4 if kind == "upright" else math.pi)
    rotation = turned(roll) * (FLIP if draws[2] < 0.5 else 1)
    shift = (2 * draws[3:] - 1) * (WINDOW / 2 - unit / 1.5).clamp(1, WINDOW / 3)
    view = chained(frame, Similarity(rotation, unit, shift))
    if kind == "elsewhere":
        view = view._replace(rotation=torch.eye(2).to(rotation)[None])
        view = view._replace(shift=-view.scale[:, None] * draws[3:] * draws.new_tensor(photo.shape[1::-1]))
    return cut_crops([photo], view, TOKEN, WINDOW * TOKEN, device), view._replace(shift=view.shift + (WINDOW - 1) / 2)


def part_maps(parts: Tensor, frames: Similarity, to_tokens: Similarity, handed: bool) -> Tensor:
    """(T, K + 1) what the tokens of a view should say, given the frames (n) of all objects in its photo."""
    placed = chained(frames.inverse(), to_tokens)
    # In the mirror image of a symmetric object, each part has become its partner.
    hands = 1 if handed else torch.where(torch.linalg.det(placed.rotation)[:, None, None] < 0, FLIP, 1)
    spots = placed(parts.double() * hands).float()
    distances = (
        torch.cdist(spots, token_centres(WINDOW, WINDOW)[None]) / part_width(placed.scale.float())[:, None, None]
    )
    near = distances.square().div(-2).exp().amax(0).T
    return torch.cat([near, near.amax(1, keepdim=True)], 1)


def fit_parts(parts: Tensor, tokens: Tensor, maps: Tensor, rotation: Tensor, generator: torch.Generator) -> PartModel:
    """Regress maps (T, K + 1) on deep tokens (T, C), through a sample of the tokens (Nystrom's method)."""
    mean = tokens.mean(0)
    rows = (maps[:, -1] + 0.2).multinomial(min(CENTRES, len(tokens)), generator=generator)
    centres = normalize(tokens[rows] - mean, dim=-1).half().float()
    design = kernel(tokens, mean, centres)
    gram = (design.T @ design).double() / len(tokens) + RIDGE * kernel(tokens[rows], mean, centres)
    gram.diagonal().add_(RIDGE / 10)
    weights = torch.linalg.solve(gram, (design.T @ maps).double() / len(tokens))
    shares = normalize(maps[:, :-1].square(), p=1, dim=0)
    return PartModel(parts, mean, centres.half(), weights.float(), contrast(shares.T @ tokens), rotation.float())
