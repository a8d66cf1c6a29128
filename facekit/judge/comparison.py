"""A first look at labels beside a prediction: how far off sound ones lie, and how well a repair fits."""

from functools import cached_property

import torch
from torch import Tensor

from facekit.judge.joint import JointErrors
from facekit.judge.noise import fit_noise
from facekit.judge.prediction import Prediction
from facekit.judge.slip_odds import SoundLabels
from facekit.labels import Scheme
from facekit.ops.procrustes import Similarity, fit_similarity
from facekit.shape.covariances import radius90, trace

TOLERANCE, MOST_TOLERANCE = 1.6, 0.35  # in radius90 of a sound label's disagreement, and in the common frame
TAILS = 6.0
UNSURE = 1.5  # times the usual size of the errors that the locator states
BY_CHANCE, MOST_DETAILS = 1e-3, 30  # that an unrelated shape fits as well; and how many coordinates vary independently


class Comparison:
    """One prediction, ready to test faults of whole items against. Methods take labels in the item's own frame.

    Attributes:
        estimate: (N, L, D) in the items' own frames.
        tolerance: (N, L) the distance from it that a sound label exceeds about once in a hundred times.
    """

    def __init__(self, prediction: Prediction, labels: Tensor, scheme: Scheme, folds: Tensor, mirror: Tensor) -> None:
        self.prediction, self.inward = prediction, prediction.frames.inverse()
        given, tangents = self.inward(labels), curve_tangents(prediction, scheme)
        near = given.where((given - prediction.points).norm(dim=-1, keepdim=True) < 1, torch.nan)
        self.joint = None if prediction.calibrated else JointErrors(prediction, near, folds, mirror)
        self.points, self.covariance = (self.joint or prediction).points, (self.joint or prediction).covariance
        if self.joint is None:
            self.covariance = self.covariance + fit_noise(near, self.points, self.covariance, tangents).covariance
        tolerance = (TOLERANCE * radius90(self.covariance)).clamp(max=MOST_TOLERANCE)
        self.estimate = prediction.frames(self.points)
        self.tolerance = tolerance.where(~tangents.any(-1), MOST_TOLERANCE) * prediction.frames.scale[:, None]

    def gain(self, row: int, labels: Tensor, repaired: Tensor) -> float:
        """The log likelihood ratio of a repair of one item's labels (L, D); 0 where the locator could not see."""
        both = (labels + repaired).isfinite()
        frame = Similarity(*(part[row] for part in self.inward))
        before, after = (frame(points).where(both, torch.nan) for points in (labels, repaired))
        if self.joint is not None:
            return self.joint.log_density(row, after) - self.joint.log_density(row, before)
        sound = SoundLabels(self.covariance[row], TAILS)
        return float(
            (sound.log_density(after - self.points[row]) - sound.log_density(before - self.points[row])).nansum()
        )

    @cached_property
    def sure(self) -> Tensor:
        """(N,) True where the locator is about as sure as on most items."""
        stated = trace(self.prediction.covariance).sqrt().where(self.prediction.seen, torch.nan).nanmean(1)
        return stated <= UNSURE * stated.nanmedian()

    def recognises(self, rows: Tensor | int, labels: Tensor) -> Tensor:
        """(...) whether the labels (..., L, D), in whatever pose, have the very shape that was predicted for the rows.

        A locator that has failed returns some ordinary shape, onto which any labels can be moved. So they must fit it
        much better than they fit the typical shape.
        """
        estimate, dimension = self.points[rows], labels.shape[-1]
        labels = labels.where(estimate.isfinite(), torch.nan)
        own, typical = (
            (fit_similarity(shape, labels, reflection=True)(shape) - labels).square().nansum((-2, -1))
            for shape in (estimate, self.typical)
        )
        details = labels.isfinite().sum((-2, -1)) - dimension * (dimension + 1) // 2 - 1
        return (own / typical) ** (details.clamp(0, MOST_DETAILS) / 2) < BY_CHANCE

    @cached_property
    def typical(self) -> Tensor:
        return self.points.nanmedian(0).values


def curve_tangents(prediction: Prediction, scheme: Scheme) -> Tensor:
    """(N, L, D) the direction of the curve at the sliding points of a scan, and zero at the others.

    Elsewhere the covariances are measured, and grow long along a curve by themselves.
    """
    ends = scheme.tangent_neighbours() if prediction.surface else {}
    before, after = ([scheme.index[ends.get(name, (name, name))[end]] for name in scheme.names] for end in (0, 1))
    chords = prediction.points[:, after] - prediction.points[:, before]
    return torch.nn.functional.normalize(chords.nan_to_num(), dim=-1)
