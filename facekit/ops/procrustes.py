"""Weighted similarity fits between point sets, in any dimension. All but the robust fit take NumPy arrays too."""

from typing import TYPE_CHECKING, Any, NamedTuple

from facekit.ops.arrays import namespace, nanmedian

if TYPE_CHECKING:
    from torch import Tensor


class Similarity[Array: Any = Tensor](NamedTuple):
    """x -> scale * x @ rotation + shift, for row vectors x.

    Attributes:
        rotation: (..., D, D) orthogonal.
        scale: (...).
        shift: (..., D).
    """

    rotation: Array
    scale: Array
    shift: Array

    def __call__(self, points: Array) -> Array:
        """Move points (..., P, D)."""
        return self.scale[..., None, None] * (points @ self.rotation) + self.shift[..., None, :]

    def inverse(self) -> Similarity[Array]:
        back = self.rotation.mT
        return Similarity(back, self.scale**-1, -(self.shift[..., None, :] @ back)[..., 0, :] / self.scale[..., None])


def fit_similarity[Array: Any](
    source: Array, target: Array, weights: Any = None, *, scaling: bool = True, reflection: bool = False
) -> Similarity[Array]:
    """Find the least-squares similarity from source to target (Umeyama). Leading dimensions broadcast.

    With the points centred and U S V' the SVD of source' W target, the rotation is U V' and the scale is
    trace(S) / trace(source' W source).

    Args:
        source: (..., P, D); a point with a NaN, here or in `target`, takes no part.
        target: (..., P, D).
        weights: (..., P) not negative.
        scaling: If False, the scale is 1.
        reflection: Allow a mirror image where it fits better.
    """
    xp = namespace(source)
    tiny, paired = xp.finfo(source.dtype).tiny, (xp.isfinite(source) & xp.isfinite(target)).all(-1)
    share = xp.ones_like(paired, dtype=source.dtype) * (paired if weights is None else paired * weights)
    share = (share / share.sum(-1, keepdims=True).clip(min=tiny))[..., None]
    source, target = xp.nan_to_num(source), xp.nan_to_num(target)
    source_mean, target_mean = (share * source).sum(-2, keepdims=True), (share * target).sum(-2, keepdims=True)
    source, target = source - source_mean, target - target_mean
    u, singular, vt = xp.linalg.svd((share * source).mT @ target)
    signs = xp.ones_like(singular)
    if not reflection:
        signs[..., -1] = xp.sign(xp.linalg.det(u @ vt))
    rotation = (u * signs[..., None, :]) @ vt
    spread = (share * source**2).sum((-2, -1))
    scale = xp.ones_like(spread)
    if scaling:
        scale = xp.where(spread > tiny, (singular * signs).sum(-1) / spread.clip(min=tiny), scale)
    return Similarity(rotation, scale, (target_mean - scale[..., None, None] * (source_mean @ rotation))[..., 0, :])


def fit_similarity_robustly(
    source: Tensor, target: Tensor, *, scaling: bool = True, reflection: bool = False, rounds: int = 8
) -> Similarity:
    """As `fit_similarity`, reweighted so that points far beyond the median residual count for little."""
    fit = fit_similarity(source, target, scaling=scaling, reflection=reflection)
    for _ in range(rounds):
        squares = (fit(source) - target).square().sum(-1)
        typical = squares.nanmedian(-1, keepdim=True).values.clamp(min=namespace(source).finfo(source.dtype).tiny)
        weights = (1 + squares / (4 * typical)).pow(-2).nan_to_num()
        fit = fit_similarity(source, target, weights, scaling=scaling, reflection=reflection)
    return fit


def mean_shape[Array: Any](shapes: Array, *, scaling: bool = True, reflection: bool = False, rounds: int = 4) -> Array:
    """The generalised Procrustes median of shapes (N, L, D) with NaN for missing points.

    It grows from the most complete shape: each round aligns the shapes that share enough landmarks with it.

    Returns:
        (L, D) centred, with the pose and size of the most complete shape; NaN for a landmark that cannot be placed.
    """
    xp = namespace(shapes)
    present = xp.isfinite(shapes).all(-1)
    mean = shapes[present.sum(-1).argmax()]
    for _ in range(rounds):
        shared = (present & xp.isfinite(mean).all(-1)).sum(-1)
        anchored = shapes[shared >= shared.max().clip(max=shapes.shape[-1])]
        median = nanmedian(fit_similarity(anchored, mean, scaling=scaling, reflection=reflection)(anchored))
        mean = fit_similarity(median, mean, scaling=scaling)(median)
    return mean - xp.nanmean(mean, 0)
