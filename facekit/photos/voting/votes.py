"""Stage 2: weighted landmark voting (section 3.3)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from facekit.ops.chunks import chunk_size
from facekit.ops.gaussian_blur import gaussian_blur
from facekit.ops.scatter_votes import scatter_votes_
from facekit.photos.voting.word_index import Matches

LEVELS, LEVEL_STEP = 5, math.sqrt(2)
VOTES_AT_ONCE, VOTE_BYTES = 1 << 17, 64


@dataclass(frozen=True)
class RetrievedMatches:
    """The matches that may vote: those with a retrieved face, by target feature and then from the best face down.

    Attributes:
        count: (B, K, G, G) how many each target feature has.
        face: (P,) the source face.
        shift: (2, P) the target feature's column and row, less the source feature's.
    """

    count: Tensor
    face: Tensor
    shift: Tensor


def select_voters(matches: Matches, top: Tensor, faces: int, features: torch.Size, reach: int) -> RetrievedMatches:
    """Keep the matches with the top faces (B, k), out of `faces`, that are shifted by at most `reach` columns."""
    k = top.shape[1]
    ranks = torch.full((len(top), faces), k, dtype=torch.int32, device=top.device)
    ranks.scatter_(1, top, torch.arange(k, dtype=ranks.dtype, device=ranks.device).expand_as(top))
    rank = ranks.flatten().index_select(0, matches.pair)
    kept = (rank < k).nonzero()[:, 0]
    kept = kept[matches.across.index_select(0, kept).abs_() <= reach]
    feature = matches.feature.index_select(0, kept)
    kept = kept.index_select(0, (feature * k + rank.index_select(0, kept)).argsort(stable=True))
    shift = torch.stack([matches.across.index_select(0, kept), matches.down.index_select(0, kept)])
    count = feature.bincount(minlength=features.numel()).view(features)
    return RetrievedMatches(count, matches.pair.index_select(0, kept) % faces, shift)


def voting_maps(
    retrieved: RetrievedMatches,
    shapes: Tensor,
    voters: Tensor,
    *,
    stride: float,
    side: int,
    least_sigma: float,
    least_matches: int = 1,
    most_matches: int = 0,
) -> Tensor:
    """Let every matched feature vote for the landmarks.

    A match applies its source feature's offset from the landmark to the target feature. Of one feature's votes for one
    landmark, those outside the inter-quartile range of x or of y are dropped. The rest are cast as Gaussians with their
    own variance, which is floored and rounded to one of a few levels, so that each level is blurred once.

    Args:
        shapes: (N, L, 2) the source faces' landmarks, each in the cells of its own map.
        voters: (G, G, L) True where a feature at this place votes for this landmark.
        stride: The step between features, in cells.
        side: The side S of a map.
        least_sigma: The floor, in cells.
        most_matches: How many of a feature's matches vote; 0 for all.

    Returns:
        (B, L, S, S) not normalised.
    """
    targets, landmarks = len(retrieved.count), shapes.shape[1]
    count = retrieved.count.flatten()
    first = count.cumsum(0) - count
    used = count.clamp(max=most_matches) if most_matches else count
    coordinates = shapes.flatten(0, 1).T.contiguous()
    voters = voters.flatten(0, 1)
    layers = shapes.new_zeros(LEVELS, targets, landmarks, side, side)
    matches_at_once = chunk_size(shapes.device, VOTE_BYTES, VOTES_AT_ONCE) * len(voters) // int(voters.sum())
    # Features with equally many matches form a dense block.
    for size in used[used >= least_matches].unique().tolist():
        features = (used == size).nonzero()[:, 0]
        for block in features.split(max(matches_at_once // size, 1)):
            voter, landmark = voters[block % len(voters)].nonzero().T
            entries = first[block] + torch.arange(size, device=block.device)[:, None]
            voter_of = voter.expand(size, -1)
            point = (retrieved.face[entries] * landmarks).gather(1, voter_of).add_(landmark.int()).flatten()
            shifts = retrieved.shift[:, entries].to(shapes) * stride
            x, y = (
                shift.gather(1, voter_of).add_(along.index_select(0, point).view(size, -1))
                for along, shift in zip(coordinates, shifts, strict=True)
            )
            inside, variance = _interquartile_votes(x, y)
            level = (variance / least_sigma**2).clamp(min=1).log().div(2 * math.log(LEVEL_STEP)).round()
            target = block[voter] // retrieved.count[0].numel()
            which = (level.clamp(max=LEVELS - 1).long() * targets + target) * landmarks + landmark
            # A wider Gaussian than the widest level is cast at that level, with the height that it would have had.
            inside *= LEVEL_STEP ** (-2 * (level - LEVELS + 1).clamp(min=0))
            scatter_votes_(layers.flatten(0, 2), which, x, y, inside)
    return gaussian_blur(layers, least_sigma * LEVEL_STEP ** torch.arange(LEVELS, device=shapes.device).to(shapes))


def _interquartile_votes(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Of votes (n, P): 1 for those inside both inter-quartile ranges, and their mean square (P,) about their mean."""
    quartiles = [len(x) // 4, -1 - len(x) // 4]
    beyond = [votes.clamp(*votes.sort(0).values[quartiles]).sub_(votes).abs_() for votes in (x, y)]
    inside = 1 - beyond[0].add_(beyond[1]).sign_()
    count = inside.sum(0).clamp(min=1)
    squares = [(votes - (votes * inside).sum(0) / count).square_().mul_(inside).sum(0) for votes in (x, y)]
    return inside, (squares[0] + squares[1]) / count
