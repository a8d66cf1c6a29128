"""Bring a set's shapes onto their mean, though some are mirror images or have their sides swapped."""

from typing import NamedTuple

import torch
from torch import Tensor

from facekit.labels.symmetry import CLEARLY_BETTER
from facekit.ops.procrustes import Similarity, fit_similarity, fit_similarity_robustly, mean_shape

AS_WELL = 2.0  # swapped sides may leave this many times the squared misfit of a mirror image


class Mirror(NamedTuple):
    """The symmetry of a mean shape: the landmarks' partners (L,), and the reflection (D, D) that swaps them."""

    order: Tensor
    reflection: Tensor

    def __call__(self, points: Tensor) -> Tensor:
        return points[..., self.order, :] @ self.reflection


class Poses(NamedTuple):
    """A set and its mean shape.

    Attributes:
        shape: (L, D) the mean, of unit RMS radius; zero for a landmark that cannot be placed.
        mirror: None unless every landmark has a partner.
        points: (N, L, D) the labels, with swapped sides put right.
        swapped: (N,) True where they were.
        pose: (N) from the mean to each item; without a turn where the item has too few points to tell.
        shapes: (N, L, D) `points` on the mean; NaN where there are too few.
    """

    shape: Tensor
    mirror: Mirror | None
    points: Tensor
    swapped: Tensor
    pose: Similarity
    shapes: Tensor


def find_poses(points: Tensor, partners: Tensor) -> Poses:
    """Align points (N, L, D), whose mirror partners are (L,), -1 for none.

    In a symmetric scheme, labels that fit as a mirror image have their sides swapped. In any other scheme the
    item is one, as a left femur is among right ones, and its pose includes the reflection.
    """
    dimension = points.shape[-1]
    shape = mean_shape(points, reflection=True)
    shape = shape / shape.square().sum(-1).nanmean().sqrt()
    usable = (points + shape).isfinite().all(-1).sum(1) > dimension
    flip = torch.eye(dimension).to(points)
    flip[0, 0] = -1
    direct, mirrored = (misfit(one, points) for one in (shape, shape @ flip))
    if (mirrored < direct)[usable].sum() > usable.sum() / 2:
        shape, direct, mirrored = shape @ flip, mirrored, direct
    reflected = usable & (CLEARLY_BETTER * mirrored < direct)
    mirror, swapped = None, torch.zeros_like(reflected)
    if (partners >= 0).all() and shape.isfinite().all():
        mirror = Mirror(partners, fit_similarity(shape[partners], shape, reflection=True).rotation)
        # If the object is only nearly symmetric, its mirror image fits better than any renumbering does.
        swapped = reflected & (misfit(shape, points[:, partners]) < AS_WELL * mirrored)
        shape, reflected = (shape + mirror(shape)) / 2, reflected & ~swapped
        points = torch.where(swapped[:, None, None], points[:, partners], points)
    start = torch.where(reflected[:, None, None], flip, flip.abs())
    fit = fit_similarity_robustly(shape @ start, points)
    usable &= fit.scale > 0
    scale = fit.scale.where(usable, fit.scale[usable].median() if usable.any() else 1)
    pose = Similarity(torch.where(usable[:, None, None], start @ fit.rotation, start), scale, fit.shift)
    shapes = pose.inverse()(points).where(usable[:, None, None] & shape.isfinite(), torch.nan)
    return Poses(shape.nan_to_num(), mirror, points, swapped, pose, shapes)


def misfit(shape: Tensor, points: Tensor) -> Tensor:
    """(N,) the mean squared distance left between each item and the shape fitted to it."""
    return (fit_similarity(shape, points)(shape) - points).square().sum(-1).nanmean(-1)
