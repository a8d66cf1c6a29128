"""Every object in a photo: a pyramid from the whole photo down, for as long as there is something left to explain."""

import math
from itertools import product

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

from facekit.ops.procrustes import Similarity
from facekit.photos.framing import chained, joined, take
from facekit.photos.heatmap.features import TOKEN
from facekit.photos.heatmap.finder import RADIUS, WINDOW, Finder, Poses, deep, token_centres

LEVELS = (WINDOW, 2 * WINDOW, 4 * WINDOW, 8 * WINDOW, 16 * WINDOW)  # tokens along the photo's longer side
SEARCHED_IN_VAIN = 4 * WINDOW  # the finest level that a photo gets while nothing shows
SURELY_TRACED = 1.3  # in tokens: the unit from which an object shows on a level, so that the next can skip tiles
TILE = 20  # in tokens
MOST_ENLARGED = 3.0
PROMISING, RECOGNISED = 0.22, 0.27  # the scores from which a pose earns a closer look, and counts after it
ON_OBJECT = 0.45  # from which a token is taken to lie on one
MOST_OBJECTS, LOOKS_AT_ONCE = 200, 8  # on a level


def search_photo(finder: Finder, photo: NDArray[np.uint8], least_unit: float) -> Poses:
    """The poses that are recognised at a closer look, the most prominent first.

    Args:
        least_unit: The frame's unit on the smallest source, as a share of its photo's longer side. The whole photo is
            searched for objects of that size; smaller ones are sought where a coarser level shows a trace of them.
    """
    longer = max(photo.shape[:2])
    traces = torch.zeros(0, 2).double()
    found = Poses(Similarity(traces.view(0, 2, 2), traces[:, 0], traces), torch.zeros(0))
    for level in LEVELS:
        pitch = longer / level
        everywhere = level == WINDOW or least_unit * level / 2 < SURELY_TRACED
        everywhere |= not len(found.scores) and level <= SEARCHED_IN_VAIN
        if not (everywhere or len(traces)) or (level > WINDOW and MOST_ENLARGED * pitch < TOKEN):
            break
        to_tokens = Similarity(*map(traces.new_tensor, (np.eye(2), 1 / pitch, [0.5 / pitch - 0.5] * 2)))
        maps = _level_maps(finder, photo, pitch, None if everywhere else to_tokens(traces))
        frames, scores = finder.peaks(maps[:-1], PROMISING, MOST_OBJECTS)
        frames = chained(to_tokens, frames)
        promising = (scores >= PROMISING) & ~_covered(found.frames, _centres(frames), 0.5)
        for rows in promising.nonzero()[:, 0].split(LOOKS_AT_ONCE) if promising.any() else ():
            frames_seen, scores_seen = finder.look([photo] * len(rows), take(frames, rows))[0]
            found = _separate(joined([found.frames, frames_seen]), torch.cat([found.scores, scores_seen]))
        traces = (token_centres(*maps.shape[1:])[maps[-1].flatten() >= ON_OBJECT].double() + 0.5) * pitch - 0.5
        traces = traces[~_covered(found.frames, traces, 1 + pitch * found.frames.scale[:, None])]
    order = (found.scores / found.frames.scale).argsort(descending=True)
    return Poses(take(found.frames, order), found.scores[order])


def _level_maps(finder: Finder, photo: NDArray[np.uint8], pitch: float, traces: Tensor | None) -> Tensor:
    """(K + 1, H, W) on tokens of `pitch` pixels, tile by tile; zero far from the `traces` (T, 2), if any are given."""
    size = [max(round(side * TOKEN / pitch), 1) for side in photo.shape[1::-1]]
    pixels = np.array(Image.fromarray(photo).resize((size[0], size[1]), Image.Resampling.BILINEAR))
    image = torch.from_numpy(pixels).to(finder.device, non_blocking=True).permute(2, 0, 1)[None] / 255
    image = pad(image, (0, -size[0] % TOKEN, 0, -size[1] % TOKEN), mode="replicate")
    maps = torch.zeros(len(finder.model.parts) + 1, image.shape[2] // TOKEN, image.shape[3] // TOKEN)
    down, across = (torch.arange(side).tensor_split(math.ceil(side / TILE)) for side in maps.shape[1:])
    for rows, columns in product(down, across):
        low, high = torch.stack([columns[[0, -1]], rows[[0, -1]]], 1)
        if traces is not None:
            if not len(near := traces[((traces > low - 2) & (traces < high + 2)).all(1)].round().long()):
                continue
            low, high = low.maximum(near.amin(0) - RADIUS), high.minimum(near.amax(0) + RADIUS)
        (left, top), (right, bottom) = low.tolist(), (high + 1).tolist()
        tile = image[..., top * TOKEN : bottom * TOKEN, left * TOKEN : right * TOKEN]
        maps[:, top:bottom, left:right] = finder.maps(deep(finder.features(tile)))[0]
    return maps


def _centres(frames: Similarity) -> Tensor:
    return frames.inverse().shift


def _covered(frames: Similarity, spots: Tensor, reach: float | Tensor) -> Tensor:
    """(T,) True where a spot (T, 2) lies within `reach` of the middle of one of the frames."""
    return (frames(spots).abs().amax(-1) < reach).any(0)


def _separate(frames: Similarity, scores: Tensor) -> Poses:
    """The poses that score enough, and have no better one on the same spot."""
    near = frames(_centres(frames)).norm(dim=-1) < 0.7
    near |= near.T.clone()
    kept: list[int] = []
    for row in scores.argsort(descending=True).tolist():
        if scores[row] >= RECOGNISED and not near[row, kept].any():
            kept.append(row)
    return Poses(take(frames, kept), scores[kept])
