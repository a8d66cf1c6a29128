"""What SRILF learns beside its scorer: the search's model, and how far its points lie from the truth."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from facekit.ops.procrustes import fit_similarity, fit_similarity_robustly, mean_shape
from facekit.scans.srilf.placement import mirrored
from facekit.scans.srilf.search import SearchModel
from facekit.scans.srilf.shape_model import GaussianShape

NARROWEST_CONE = math.radians(45)
PRIOR_ANGLE = math.radians(35)
CONE_IN_SPREADS = 2.5
PRIOR_SCANS = 2
MIRRORED_FIT = 0.5  # a shape is a mirror image if that leaves this share of the squared misfit, or less
LEAST_OWN_SHARE = 0.25
MOST_INFLATION = 2.5


def find_mirror_images(shapes: Tensor) -> Tensor:
    """(N,) True for the shapes (N, L, 3) of the rarer hand, such as the left bones among right ones."""
    mean = mean_shape(shapes, reflection=True)
    plain, turned = (
        (fit_similarity(version, mean)(version) - mean).square().nansum((1, 2))
        for version in (shapes, mirrored(shapes))
    )
    telling = shapes[..., 0].isfinite().sum(1) > 3
    other, same = telling & (turned < MIRRORED_FIT * plain), telling & (plain < MIRRORED_FIT * turned)
    return same if other.sum() > same.sum() else other


def shrunk_mean(values: Tensor, prior: Tensor | float) -> Tensor:
    """(L,) the mean of the finite values (N, L), with PRIOR_SCANS more that equal `prior`."""
    return (values.nansum(0) + PRIOR_SCANS * prior) / (values.isfinite().sum(0) + PRIOR_SCANS)


def fit_search_model(shapes: Tensor, normals: Tensor, mean: Tensor, noise: Tensor) -> SearchModel:
    """Learn from labels and the normals there, both (N, L, 3) with NaN for none, and all of one hand."""
    posed = shapes[..., 0].isfinite().sum(1) >= 3
    turned = normals[posed] @ fit_similarity_robustly(shapes[posed], mean, scaling=False).rotation
    mean_normals = normalize(turned.nansum(0), dim=1)
    spread = shrunk_mean((turned * mean_normals).sum(-1).clamp(-1, 1).acos().square(), PRIOR_ANGLE**2).sqrt()
    cones = (CONE_IN_SPREADS * spread).clamp(NARROWEST_CONE, math.pi).masked_fill(~mean_normals.any(1), math.pi)
    return SearchModel(GaussianShape.fit(shapes, mean), mean_normals, cones, noise)


def own_error_share(found: Tensor, labels: Tensor, shape: GaussianShape) -> Tensor:
    """(L,) how much of the squared distance between found points and labels, both (N, L, 3), is the former's error.

    This is the three-cornered hat. The errors of the found point f, of the label y and of the leave-one-out
    prediction p from the other labels are independent, so E[(f - y) . (f - p)] is the variance of f alone.
    """
    pose = fit_similarity_robustly(labels, shape.mean, scaling=False)
    count = len(shape.mean)
    precision = torch.linalg.inv(shape.covariance)
    filled = shape.complete(labels, labels.new_full(labels.shape[:2], 1e-8))
    aligned = pose(filled.pose.inverse()(filled.mean))
    information = ((aligned - shape.mean).flatten(1) @ precision).view(-1, count, 3, 1)
    blocks = precision.view(count, 3, count, 3).diagonal(dim1=0, dim2=2).permute(2, 0, 1)
    predicted = aligned - torch.linalg.solve(blocks, information)[..., 0]
    from_label, from_prediction = pose(found) - pose(labels), pose(found) - predicted
    squares = from_label.square().sum(-1)
    # Slips of either would swamp the means.
    inliers = squares <= squares.nanquantile(0.9, dim=0)
    own, both = (torch.where(inliers, values, 0).sum(0) for values in ((from_label * from_prediction).sum(-1), squares))
    share = (own + own.mean() / 2) / (both + both.mean() / 2)
    return share.nan_to_num(1.0).clamp(LEAST_OWN_SHARE, 1)


def radius_inflation(dissimilarity: Tensor, median: Tensor) -> Tensor:
    """By how much a radius grows for a descriptor that is farther than usual from the template, as beside a hole."""
    return (dissimilarity / median).sqrt().nan_to_num(1.0).clamp(1, MOST_INFLATION)


def found_radii(distances: Tensor, own_share: Tensor, tolerance: float) -> Tensor:
    """(L,) `radius90` of found points, from their distances (N, L) to the labels of unseen scans.

    Each landmark has its own scale, and all share the shape of the tail. With few scans it tends to `tolerance`.
    """
    if not distances.isfinite().any():
        return torch.full_like(own_share, tolerance)
    scale = shrunk_mean(distances.clamp(max=tolerance), distances.nanmedian()).clamp(min=1e-9)
    measured = (distances / scale).nanquantile(0.9) * scale * own_share.sqrt()
    weight_of_data = 1 - 1 / (1 + distances.isfinite().sum(0)) ** 1.5
    return weight_of_data * measured + (1 - weight_of_data) * measured.clamp(min=tolerance)
