"""Stage 0: the frame in which every face is upright, centred and 200 pixels large.

A face's place in its photo is a pose (..., 2, 2): where the frame's two `ANCHORS` lie in the photo. The network's
frame (`framing`) is another: it has a margin, and its template is made from all schemes at once. A model stores
points in its own frame.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from facekit.ops.procrustes import Similarity, fit_similarity, mean_shape
from facekit.photos.framing import turned

FACE = 200.0
ANCHORS = torch.tensor([[-FACE / 2, 0.0], [FACE / 2, 0.0]], dtype=torch.float64)
MOST_ZOOM, MOST_TURN = math.log(1.25), math.radians(30)
SEARCH_SIZES = tuple(1.4**-step for step in range(5))  # of a photo's shorter side
SEARCH_STEP = 0.5  # in face sizes
MOST_SEARCH_STEPS = 12


def to_frame(poses: Tensor) -> Similarity:
    """The similarities from the photos into the frame."""
    return fit_similarity(poses, ANCHORS.to(poses))


def bounding_square(shapes: Tensor) -> tuple[Tensor, Tensor]:
    """The centre (..., 2) and longer side (...) of the box around the finite points of shapes (..., L, 2).

    Without any, the side is -inf.
    """
    low, high = shapes.nan_to_num(torch.inf).amin(-2), shapes.nan_to_num(-torch.inf).amax(-2)
    return (low + high) / 2, (high - low).amax(-1)


def upright_template(shapes: Tensor) -> Tensor:
    """The mean (L, 2) of shapes (N, L, 2), turned as they are on average, and centred and sized to the frame."""
    mean = mean_shape(shapes)
    cosine, sine = fit_similarity(mean, shapes).rotation.mean(0)[0]
    mean = mean @ turned(torch.atan2(sine, cosine))
    centre, size = bounding_square(mean)
    return (mean - centre) * (FACE / size)


def pose_of_points(points: Tensor, template: Tensor) -> Tensor:
    """The poses that best lay the template (L, 2) on points (..., L, 2). NaN points take no part."""
    return fit_similarity(template.to(points), points)(ANCHORS.to(points))


def pose_of_boxes(boxes: Tensor, typical: Tensor) -> Tensor:
    """Upright poses for boxes (..., 4), given a typical box's centre and size (3,) in the frame."""
    scale = boxes[..., 2:].mean(-1)[..., None, None] / typical[2]
    return (boxes[..., :2] + boxes[..., 2:] / 2)[..., None, :] + scale * (ANCHORS.to(boxes) - typical[:2])


def median_box(boxes: Tensor, poses: Tensor) -> Tensor:
    """The median centre and size (3,) in the frame of boxes (N, 4); the template's own where all are NaN."""
    fit = to_frame(poses)
    centres = fit((boxes[:, :2] + boxes[:, 2:] / 2)[:, None])[:, 0]
    typical = torch.cat([centres, (boxes[:, 2:].mean(-1) * fit.scale)[:, None]], -1).nanmedian(0).values
    return torch.where(typical.isfinite(), typical, typical.new_tensor([0, 0, FACE]))


def jitter(poses: Tensor, generator: torch.Generator) -> Tensor:
    """Turn and scale poses (..., 2, 2) at random about their centres, as far as a box may mislead."""
    noise = 2 * torch.rand(*poses.shape[:-2], 1, 2, generator=generator, dtype=poses.dtype) - 1
    factor = torch.view_as_complex(noise * noise.new_tensor([MOST_ZOOM, MOST_TURN])).exp()
    centre = poses.mean(-2, keepdim=True)
    return centre + torch.view_as_real(torch.view_as_complex(poses - centre) * factor)


def search_poses(width: int, height: int, points: Tensor) -> Iterator[Tensor]:
    """Upright poses (P, 2, 2) to try, from large faces to small: all over a photo, or around its points (K, 2)."""
    centre, span = bounding_square(points)
    pointed = bool(span >= 0)
    centre = centre if pointed else points.new_tensor([width - 1, height - 1]) / 2
    for share in SEARCH_SIZES:
        size = share * (3.2 * float(span) if span > 0 else min(width, height))
        axes = []
        for side in (width, height):
            slack = size / 2 if pointed else side - size
            count = min(math.ceil(slack / (SEARCH_STEP * size) + 0.5), MOST_SEARCH_STEPS)
            axes.append((torch.arange(count).to(points) - (count - 1) / 2) * max(SEARCH_STEP * size, slack / count))
        yield (centre + torch.cartesian_prod(*axes))[:, None] + ANCHORS.to(points) * size / FACE
