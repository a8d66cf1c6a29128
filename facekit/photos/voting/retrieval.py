"""Stage 1: the source faces that look most like a target, by Hough votes for the face's centre."""

from torch import Tensor
from torch.nn.functional import avg_pool2d

from facekit.photos.voting.word_index import Matches


def score_faces(matches: Matches, targets: int, faces: int, reach: int) -> Tensor:
    """The height of the highest peak in each source face's map of votes for its centre (section 3.2).

    A match votes for the shift between its two features. A feature shares one vote's worth, by the square root,
    among its matches, so that common words count for less. Maps are pooled over two by two cells, since the true
    shift falls between them.

    Returns:
        (B, N) for B targets and N source faces.
    """
    side = 2 * reach + 1
    cell = (matches.pair * side).add_(matches.down).add_(reach).mul_(side + 2)
    cell.add_(matches.across.clamp(-reach - 1, reach + 1)).add_(reach + 1)
    weights = matches.feature.bincount().float().rsqrt().index_select(0, matches.feature)
    maps = weights.new_zeros(targets * faces * side * (side + 2)).scatter_add_(0, cell.long(), weights)
    maps = maps.view(targets, faces, side, side + 2)[..., 1:-1]
    return avg_pool2d(maps, 2, stride=1, divisor_override=1).amax((-2, -1))
