"""Stages 0 to 3 for a batch of target faces."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from facekit.ops.chunks import chunk_size
from facekit.ops.peaks import find_peaks, sample_maps
from facekit.options.voting import VotingSettings
from facekit.photos.voting.alignment import ANCHORS, FACE, pose_of_points, search_poses, to_frame
from facekit.photos.voting.exemplar_consensus import exemplar_consensus
from facekit.photos.voting.retrieval import score_faces
from facekit.photos.voting.vocabulary import quantise
from facekit.photos.voting.votes import select_voters, voting_maps
from facekit.photos.voting.word_grid import describe, grid_places
from facekit.photos.voting.word_index import WordIndex

CELL, SIDE = 3.0, 44  # a voting map's cell in the frame's pixels, and its side in cells
COARSE_REACH, COARSE_EXEMPLARS, COARSE_VOTERS = 56.0, 80, 200  # the first pass's settings
FLOOR = 0.02  # the share of a map that is a broad Gaussian around the template's point
EXEMPLAR_SIGMA = 7.0
SETTLED, COARSELY_SETTLED = 0.03 * FACE, 0.2 * FACE  # a face is aligned again if its anchors move further
RING_RADIUS, RING_POINTS = 2.5, 8
BATCH, LOGGED_EXEMPLARS = 4, 8
FACE_BYTES, PAIR_BYTES = 20_000_000, 10_000  # to describe and vote on a face, and to match it with one source face
PAST_THE_BEST = 0.6  # the search stops at a size that scores under this share of a larger one


@dataclass(frozen=True)
class Exemplars:
    """One source, aligned.

    Attributes:
        words: (N, K, G, G).
        shapes: (N, Ls, 2) complete, in the frame.
        columns: (Ls,) its landmarks' places among all learnt landmarks.
        groups: (N,) equal for faces of one photo or subject, in every source.
    """

    words: Tensor
    shapes: Tensor
    columns: Tensor
    groups: Tensor


class Detections(NamedTuple):
    """What stages 0 to 3 found on B faces. Positions are in the frame of `poses`.

    Attributes:
        poses: (B, 2, 2).
        peaks: (B, L, 2) the voting maps' highest peaks.
        shapes: (B, S, L, 2) stage 3's estimate from each source; NaN for the landmarks that it lacks.
        spread: (B, L) of stage 3's posterior.
        candidates: (B, L, C, 2) for stage 4.
        costs: (B, L, C) their negative log responses.
        retrieved: (B, S, LOGGED_EXEMPLARS) the best faces of each source.
        maps: (B, L, SIDE, SIDE) averaged over the sources.
    """

    poses: Tensor
    peaks: Tensor
    shapes: Tensor
    spread: Tensor
    candidates: Tensor
    costs: Tensor
    retrieved: Tensor
    maps: Tensor


@dataclass(frozen=True)
class ExemplarSearch:
    """The indexed exemplars on one device, and stages 0 to 3 on them.

    Attributes:
        template: (L, 2) the mean shape in the frame; NaN for the landmarks of a source that is not yet aligned.
        jittered: Source faces that are turned and scaled at random, in a few landmarks. Aligned exemplars would pull a
            tilted face only a third of the way upright; of these, stage 1 retrieves the ones that lean as it does.
    """

    settings: VotingSettings
    vocabulary: tuple[Tensor, Tensor]
    template: Tensor
    sources: Sequence[Exemplars]
    jittered: Exemplars
    seed: int

    @cached_property
    def indexes(self) -> list[WordIndex]:
        return [WordIndex(source.words, len(self.vocabulary[0]) ** 2) for source in self.sources]

    @cached_property
    def jittered_index(self) -> WordIndex:
        return WordIndex(self.jittered.words, len(self.vocabulary[0]) ** 2)

    @cached_property
    def corners(self) -> Tensor:
        """(L, 2) each map's first cell, in cells. A map is centred on the template's point."""
        return self.template.nan_to_num() / CELL - (SIDE - 1) / 2

    @cached_property
    def distance_ranks(self) -> Tensor:
        """(G, G, L) how many places of the grid lie closer to a landmark than this one."""
        places = grid_places(self.settings, self.template.device)
        grid = torch.stack(torch.meshgrid(places, places, indexing="xy"), -1)
        distance = (grid[:, :, None] - self.template.nan_to_num()).norm(dim=-1)
        return distance.flatten(0, 1).argsort(0).argsort(0).view_as(distance)

    def words(self, photos: Sequence[Tensor], poses: Tensor) -> Tensor:
        return quantise(describe(photos, poses, self.settings), *self.vocabulary)

    def find_face(self, photo: Tensor, points: Tensor) -> Tensor:
        """The pose (2, 2) at which the first pass's maps peak highest, for a face without a box, near its points."""

        def score(poses: Tensor) -> Tensor:
            words, groups = self.words([photo] * len(poses), poses), self.jittered.groups.new_full((len(poses),), -1)
            maps = self._vote(self.jittered, self.jittered_index, words, groups, coarse=True)[1]
            return maps.amax((-2, -1)).log().mean(1).exp()

        best: list[tuple[float, Tensor]] = []
        most = chunk_size(points.device, FACE_BYTES + PAIR_BYTES * len(self.jittered.words), BATCH)
        for poses in search_poses(photo.shape[1], photo.shape[0], points):
            height, place = torch.cat([score(some) for some in poses.split(most)]).max(0)
            best = sorted([*best, (float(height), poses[place])], key=lambda pair: -pair[0])
            if height < PAST_THE_BEST * best[0][0]:
                break
        return best[0][1]

    def align(self, photos: Sequence[Tensor], poses: Tensor, known: Tensor, groups: Tensor) -> Tensor:
        """Turn rough poses into good ones by a first pass that is short and forgiving. Arguments as in `detect`."""
        poses, rows = poses.clone(), torch.arange(len(poses), device=poses.device)
        for _ in range(3):
            words = self.words([photos[row] for row in rows.tolist()], poses[rows])
            top, maps = self._vote(self.jittered, self.jittered_index, words, groups[rows], coarse=True)
            points = self._regularise(self.jittered, top, maps, to_frame(poses[rows])(known[rows]).float())[0]
            poses[rows], moved = self._refitted_poses(poses[rows], points, self.template[self.jittered.columns])
            rows = rows[moved > COARSELY_SETTLED]
            if not len(rows):
                break
        return poses

    def detect(self, photos: Sequence[Tensor], poses: Tensor, known: Tensor, groups: Tensor) -> Detections:
        """Locate each face, align it by the result, and locate it again until it stays put.

        Args:
            poses: (B, 2, 2).
            known: (B, L, 2) in the photos; NaN elsewhere.
            groups: (B,) source faces of the same group are left out.
        """
        found = self._detect_once(photos, poses.clone(), known, groups)
        for _ in range(self.settings.passes - 1):
            better, moved = self._refitted_poses(found.poses, found.shapes.nanmean(1), self.template)
            rows = (moved > SETTLED).nonzero()[:, 0]
            if not len(rows):
                break
            again = self._detect_once([photos[row] for row in rows.tolist()], better[rows], known[rows], groups[rows])
            for whole, part in zip(found, again, strict=True):
                whole[rows] = part
        return found

    def _refitted_poses(self, poses: Tensor, points: Tensor, template: Tensor) -> tuple[Tensor, Tensor]:
        """The poses of points found in the frame, and how far (B,) they moved. A move of half a face is refused."""
        anchors = pose_of_points(points.double(), template)
        moved = (anchors - ANCHORS.to(anchors)).norm(dim=-1).amax(-1)
        plausible = moved < FACE / 2
        return torch.where(plausible[:, None, None], to_frame(poses).inverse()(anchors), poses), torch.where(
            plausible, moved, 0
        )

    def _cells(self, length: float) -> int:
        return max(round(length / self.settings.stride), 1)

    def _detect_once(self, photos: Sequence[Tensor], poses: Tensor, known: Tensor, groups: Tensor) -> Detections:
        words = self.words(photos, poses)
        known = to_frame(poses)(known).float()
        count, landmarks = known.shape[:2]
        maps = known.new_zeros(count, landmarks, SIDE, SIDE)
        shapes = known.new_full((count, len(self.sources), landmarks, 2), torch.nan)
        spread, retrieved = shapes[..., 0].clone(), []
        for number, source in enumerate(self.sources):
            top, own = self._vote(source, self.indexes[number], words, groups)
            shapes[:, number, source.columns], spread[:, number, source.columns] = self._regularise(
                source, top, own, known
            )
            maps.index_add_(1, source.columns, own)
            retrieved.append(top[:, torch.arange(LOGGED_EXEMPLARS, device=top.device) % top.shape[1]])
        maps /= maps.sum((-2, -1), keepdim=True)
        peaks = (find_peaks(maps, self.settings.peaks) + self.corners[:, None]) * CELL
        candidates = peaks
        if self.settings.rings:
            candidates = torch.cat(
                [shapes.nanmean(1)[:, :, None] + _rings(self.settings.rings, peaks.device), peaks], 2
            )
        costs = -sample_maps(maps, candidates.nan_to_num() / CELL - self.corners[:, None]).log()
        return Detections(
            poses,
            peaks[:, :, 0].clone(),
            shapes,
            spread.nanmean(1),
            candidates,
            costs,
            torch.stack(retrieved, 1),
            maps,
        )

    def _regularise(self, source: Exemplars, top: Tensor, maps: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
        """Stage 3 for one source: its points (B, Ls, 2) and their spread (B, Ls)."""
        points, spread = exemplar_consensus(
            maps,
            self.corners[source.columns],
            source.shapes[top] / CELL,
            known[:, source.columns] / CELL,
            torch.Generator().manual_seed(self.seed),
            sigma=EXEMPLAR_SIGMA / CELL,
        )
        return points * CELL, spread * CELL

    def _vote(
        self, source: Exemplars, index: WordIndex, words: Tensor, groups: Tensor, coarse: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Stages 1 and 2 for one source: its top faces (B, k) and its maps (B, Ls, SIDE, SIDE), which sum to 1."""
        settings, reach = self.settings, self._cells(COARSE_REACH if coarse else self.settings.reach)
        count, voters = (COARSE_EXEMPLARS, COARSE_VOTERS) if coarse else (settings.exemplars, settings.voters)
        matches = index.match(words, reach)
        excluded = source.groups == groups[:, None]
        scores = score_faces(matches, len(words), index.faces, reach).masked_fill(excluded, -1)
        top = scores.topk(max(min(count, index.faces - int(excluded.sum(1).max())), 1)).indices
        maps = voting_maps(
            select_voters(matches, top, index.faces, words.shape, reach),
            source.shapes / CELL - self.corners[source.columns],
            self.distance_ranks[:, :, source.columns] < (voters or self.distance_ranks.numel()),
            stride=settings.stride / CELL,
            side=SIDE,
            least_sigma=settings.least_sigma / CELL,
            least_matches=min(settings.least_matches, -(-top.shape[1] // 8)),
            most_matches=settings.matches,
        )
        prior = torch.linspace(-2, 2, SIDE, device=maps.device).square().div(-2).softmax(0)
        maps = maps.div_(maps.sum((-2, -1), keepdim=True).clamp(min=1e-6)).add_(FLOOR * prior * prior[:, None])
        return top, maps.div_(maps.sum((-2, -1), keepdim=True))


def _rings(count: int, device: torch.device) -> Tensor:
    """(1 + count * RING_POINTS, 2) a point and rings around it, each twice as wide and turned half a step."""
    ring = torch.arange(count, device=device)[:, None]
    angles = (torch.arange(RING_POINTS, device=device) + ring / 2) * (2 * math.pi / RING_POINTS)
    points = torch.view_as_real(torch.polar((RING_RADIUS * 2.0**ring).expand_as(angles), angles))
    return torch.cat([points.new_zeros(1, 2), points.flatten(0, 1)])
