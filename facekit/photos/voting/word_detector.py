"""Finding objects on a bare photo: each visual word votes for their centre, as it lies on the exemplars."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, fold

from facekit.labels import Item
from facekit.photos.pyramid import Detection
from facekit.photos.voting.alignment import ANCHORS, FACE, to_frame
from facekit.photos.voting.dense_sift import dense_sift
from facekit.photos.voting.radius import peak_distances
from facekit.photos.voting.search import ExemplarSearch
from facekit.photos.voting.vocabulary import quantise
from facekit.photos.voting.word_grid import grid_places, read_grey

MOST_EXEMPLARS = 2000  # of each source
ANYWHERE, UNSEEN = 0.3, 0.05  # added to a word's count in a cell: a share of its mean count, and a constant
LEAST_SHARE = 0.4  # an object scores at least this share of the held-out exemplars' median
LEAST_TYPICAL = 0.1  # clutter often scores as much
OVERFIT = 2.0  # the score of exemplars under their own odds, over that of new objects
MOST_PEAK_DISTANCE = 0.05 * FACE


class WordDetector:
    """A `pyramid.Detector`. Its cells are two by two places of the feature grid.

    Attributes:
        cells: (G, G) the cell of each place.
        odds: (words * K, side * side) the log of how much more often a word of one scale lies in a cell than anywhere.
        typical: The median score of held-out exemplars. An aligned object's score is the mean of its words' `odds`.
    """

    def __init__(self, search: ExemplarSearch) -> None:
        self.search, settings = search, search.settings
        self.size, self.stride = float(settings.resolution), 2 * settings.stride * settings.resolution / FACE
        along = (grid_places(settings, search.template.device) / (2 * settings.stride)).round().long()
        along = along - along[0]
        self.side = int(along[-1]) + 1
        self.cells = along[:, None] * self.side + along
        steps = [(source, -(-len(source.words) // MOST_EXEMPLARS)) for source in search.sources]
        words = torch.cat([source.words[::step] for source, step in steps])
        held = torch.cat([source.groups[::step] for source, step in steps]).unique(return_inverse=True)[1] % 2 == 1
        self.odds = self._odds(words)
        if held.any():
            typical = self._scores(words[held], self._odds(words[~held])).median()
        else:
            typical = self._scores(words, self.odds).median() / OVERFIT
        self.typical = max(float(typical), LEAST_TYPICAL)

    def read(self, item: Item) -> Tensor:
        return read_grey(item)

    def score(self, image: Tensor) -> Tensor:
        image, zoom = image.to(self.odds.device), self.size / FACE
        across, down = (
            (torch.arange(max(round(length / self.stride), 1), device=image.device) + 0.5) * self.stride - 0.5
            for length in image.shape[:1:-1]
        )
        descriptors = dense_sift(image, across, down, [patch * zoom for patch in self.search.settings.patches])
        rows = _rows(quantise(descriptors, *self.search.vocabulary))[0].flatten(1).T
        votes = embedding_bag(rows, self.odds, mode="sum").flip(1)
        return fold(votes.T[None], (len(down), len(across)), self.side, padding=self.side // 2)[0, 0]

    def check(self, photo: Tensor, centre: Tensor, size: float) -> Detection | None:
        """An object's words lie as on the exemplars, and its voting maps peak close to the points of one shape."""
        search, device = self.search, self.odds.device
        known = torch.full((1, *search.template.shape), torch.nan, dtype=torch.float64, device=device)
        start, groups = (centre + ANCHORS * size / FACE)[None].to(device), torch.full((1,), -1, device=device)
        pose = search.align([photo], start, known, groups)
        share = float(self._scores(search.words([photo], pose), self.odds)) / self.typical
        if share <= LEAST_SHARE:
            return None
        found = search.detect([photo], pose, known, groups)
        points = found.shapes.nanmean(1)
        if peak_distances(found, points).log().mean().exp() > MOST_PEAK_DISTANCE:
            return None
        shape = to_frame(found.poses).inverse()(points.double())[0].cpu()
        return Detection(shape, (share - LEAST_SHARE) / (1 - LEAST_SHARE))

    def _odds(self, words: Tensor) -> Tensor:
        """From the words (N, K, G, G) of aligned exemplars. Counts are blurred by a cell."""
        rows, cells = len(self.search.vocabulary[0]) ** 2 * words.shape[1], self.side**2
        counts = (_rows(words) * cells + self.cells).flatten().bincount(minlength=rows * cells).view(rows, cells)
        counts = (counts * (4 / self.cells.flatten().bincount())).view(rows, self.side, self.side)
        along = torch.arange(self.side, device=words.device)
        blur = (-((along[:, None] - along) ** 2) / 2).softmax(1)
        counts = (blur @ counts @ blur.T).flatten(1)
        mean = counts.mean(1, keepdim=True)
        return counts.add_(ANYWHERE * mean + UNSEEN).div_((1 + ANYWHERE) * mean + UNSEEN).log_()

    def _scores(self, words: Tensor, odds: Tensor) -> Tensor:
        """(N,) for the words (N, K, G, G) of aligned objects."""
        return odds[_rows(words), self.cells].mean((1, 2, 3))


def _rows(words: Tensor) -> Tensor:
    """The row in `odds` of each of words (N, K, Y, X)."""
    scales = words.shape[1]
    return words.long() * scales + torch.arange(scales, device=words.device)[:, None, None]
