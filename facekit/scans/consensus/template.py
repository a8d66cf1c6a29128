"""The template of the whole object, and global registration: finding that object on a scan."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from facekit.ops.procrustes import Similarity, fit_similarity, fit_similarity_robustly
from facekit.scans.consensus.pose_search import guess_by_descriptors, likely_extents
from facekit.scans.consensus.template_fit import Placements, refine, screen
from facekit.scans.specimens import spans_plane
from facekit.scans.surface import Surface

COARSE_POINTS, FINE_POINTS = 2500, 20_000  # of the scan, in the two stages of a search
SCREEN_POINTS, SCREENED = 20, 20  # one guess in so many goes on: most match an ear, or the wrong cusp
ROUGH_POINTS, ROUGH_ROUNDS, FINALISTS, FINE_ROUNDS = 64, 4, 4, 8
# Shares of the reference fit at which the search ends. One scale alone has to fit better than the best of several.
GOOD_WITH_LABELS, GOOD_ALONE, GOOD_AT_ONCE = 0.45, 0.7, 0.85
AGREED = 0.25  # labels this near to the placed shape confirm the placement
MIRRORED_SHARE = 0.97
RIVAL_SHARE, RIVAL_GAP = 0.75, 1 / 3  # of the best score; and how much farther from the hints a rival may lie
SAME_PLACE = 0.25
HINT_REACH = 0.5


class Template(NamedTuple):
    """Lengths are in the template's frame, in which the object has size 1.

    Attributes:
        shape: (L, 3) the mean landmarks; NaN for one that no scan has.
        cloud: (T, 6) positions and normals near the landmarks, from several scans, in random order.
        descriptors, frames: See `describe_keypoints`.
        extent: () the root of a scan's area.
        reference_fit: () of a scan that is placed rightly.
        handed: () whether the object differs from its mirror image, so that scans may come in either hand.
        mirror: (L,) each landmark's mirror partner, or -1. All are -1 unless the object is symmetric.
    """

    shape: Tensor
    cloud: Tensor
    descriptors: Tensor
    frames: Tensor
    extent: Tensor
    reference_fit: Tensor
    handed: Tensor
    mirror: Tensor

    @property
    def paired(self) -> bool:
        """Whether the landmarks have sides, so that mirrored labels are a fault and not another hand."""
        return bool((self.mirror >= 0).any())

    def place(self, surface: Surface, labels: Tensor) -> Placements:
        """Find the object: from labels (L, 3) in the surface's frame, else by matching local shape descriptors.

        The labels only start the search and break ties. The surface decides, so wrong labels do no harm.

        Returns:
            The best placement, and after it any rivals that the template alone cannot rule out.
        """
        surface = thinned_to(surface, FINE_POINTS)
        found = []
        if spans_plane(self.shape.where(labels.isfinite(), torch.nan)):
            guesses = self.guess_by_labels(labels)
            guesses = guesses.take(guesses.scale.isfinite() & (guesses.scale > 1e-4 * surface.size))
            if len(guesses.fit):
                rough = refine(self.cloud[:ROUGH_POINTS], surface, guesses, 1).best(len(guesses.fit) // 2 or 1)
                found.append(best := refine(self.cloud, surface, rough, FINE_ROUNDS).best())
                if self.confirms(best.fit, best.motion.inverse()(labels)):
                    return best
        coarse = thinned_to(surface, COARSE_POINTS)
        for number, guesses in enumerate(self.guesses(surface)):
            found.append(self.search(surface, coarse, guesses, labels))
            best = self.best_and_rivals(Placements.joined(found), labels)
            if best.fit[0] >= (GOOD_ALONE if number else GOOD_AT_ONCE) * self.reference_fit:
                break
        return best

    def confirms(self, fit: Tensor, labels: Tensor) -> bool:
        """Whether a placement that started from labels (..., L, 3), here in the template's frame, needs no search."""
        agreed = (labels - self.shape).norm(dim=-1).nanmedian() < AGREED
        return bool(fit >= (GOOD_WITH_LABELS if agreed else GOOD_ALONE) * self.reference_fit)

    def guess_by_labels(self, labels: Tensor) -> Placements:
        """Fit the mean shape to the labels, in both hands if that makes a difference, and with both facings."""
        hands = torch.tensor([[1, 1, 1], [-1, 1, 1]][: 1 if self.paired else 2]).to(labels).repeat(2, 1)
        rotation, scale, shift = fit_similarity_robustly(self.shape * hands[:, None], labels, rounds=4)
        facing = labels.new_tensor([1, -1]).repeat_interleave(len(hands) // 2)
        return Placements.of(Similarity(hands[..., None] * rotation, scale, shift), facing)

    def guesses(self, surface: Surface, *, mirrored: bool = False) -> Iterator[Placements]:
        """Ever costlier batches of guesses: from the likeliest scale outward; if `mirrored`, only mirror images."""
        proper = self.frames[:, :9].view(-1, 3, 3).det() > 0
        allowed = ~proper & (self.frames[:, -1] > 0) if mirrored else proper | self.handed
        for extents in likely_extents(float(self.extent)):
            yield guess_by_descriptors(self.descriptors[allowed], self.frames[allowed], surface, extents)

    def search(self, surface: Surface, coarse: Surface, guesses: Placements, hints: Tensor) -> Placements:
        """Refine the likely guesses roughly, and the best of them in full. One or two hints (L, 3) help to choose."""
        guesses = screen(self.cloud[:SCREEN_POINTS], coarse, guesses, max(2 * FINALISTS, len(guesses.fit) // SCREENED))
        rough = self.distinct(self.ranked(refine(self.cloud[:ROUGH_POINTS], coarse, guesses, ROUGH_ROUNDS), hints)[0])
        rough = self.best_and_rivals(refine(self.cloud, coarse, rough, ROUGH_ROUNDS), hints)
        return self.best_and_rivals(refine(self.cloud, surface, rough, FINE_ROUNDS), hints)

    def ranked(self, found: Placements, hints: Tensor) -> tuple[Placements, Tensor, Tensor]:
        """The placements from the best down, their scores (H,), and their median distances (H,) from the hints."""
        gaps = (found.motion.inverse()(hints) - self.shape).norm(dim=-1).nanmedian(-1).values.nan_to_num()
        agreement = 0.8 + 0.2 * (-(gaps / HINT_REACH).square()).exp()
        score = found.fit * agreement * torch.where(found.rotation.det() < 0, MIRRORED_SHARE, 1)
        score, order = score.nan_to_num().sort(descending=True, stable=True)
        return found.take(order), score, gaps[order]

    def distinct(self, ranked: Placements) -> Placements:
        """Non-maximum suppression: the first few placements that do not repeat an earlier one."""
        places = ranked.motion(self.cloud[:SCREEN_POINTS, :3]).flatten(1)
        repeated = torch.cdist(places, places) < SAME_PLACE * SCREEN_POINTS**0.5 * ranked.scale
        return ranked.take((~repeated.tril(-1).any(1)).nonzero()[:FINALISTS, 0])

    def best_and_rivals(self, found: Placements, hints: Tensor) -> Placements:
        """The best placement, then the distinct ones that score nearly as well and agree with the hints as well."""
        found, score, gaps = self.ranked(found, hints)
        return self.distinct(found.take((score >= RIVAL_SHARE * score[0]) & (gaps - gaps[0] < RIVAL_GAP)))

    def reflection(self) -> Similarity:
        """The mirroring that takes each landmark to its partner."""
        hand, order = self.shape.new_tensor([-1, 1, 1]), self.mirror
        rotation, scale, shift = fit_similarity(self.shape * hand, self.shape[order], order >= 0, scaling=False)
        return Similarity(hand[:, None] * rotation, scale, shift)


def thinned_to(surface: Surface, count: int) -> Surface:
    """The surface with roughly `count` points, or as it is if it has under twice as many."""
    return surface if len(surface) < 2 * count else surface.thinned(float(1.5 * surface.areas.sum() / count) ** 0.5)
