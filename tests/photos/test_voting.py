"""Stages 1 and 2, from words to maps, against plain loops."""

import itertools
import math

import numpy as np
import pytest
import torch

from facekit.photos.voting import votes as voting
from facekit.photos.voting import word_index
from facekit.photos.voting.retrieval import score_faces
from facekit.photos.voting.votes import LEVEL_STEP, LEVELS, select_voters, voting_maps
from facekit.photos.voting.word_index import WordIndex

FACES, SCALES, GRID, WORDS, LANDMARKS, SIDE, STRIDE, REACH = 40, 2, 5, 25, 3, 24, 2.5, 2
RANDOM = np.random.default_rng(0)
SOURCE, TARGET = (RANDOM.integers(0, WORDS, (n, SCALES, GRID, GRID), dtype=np.int32) for n in (FACES, 2))
SHAPES = 12 + RANDOM.normal(0, [[0.3], [3], [9]], (FACES, LANDMARKS, 2))
VOTERS = RANDOM.random((GRID, GRID, LANDMARKS)) < 0.7
FEATURES = list(itertools.product(range(SCALES), range(GRID), range(GRID)))


def matches_by_loop(words, scale, row, column):
    """(face, across, down) of one feature's matches within reach of its row."""
    same = np.argwhere(SOURCE[:, scale] == words[scale, row, column])
    found = [(face, column - x, row - y) for face, y, x in same if abs(row - y) <= REACH]
    return found if len(found) <= FACES else []


def match(device):
    return WordIndex(torch.tensor(SOURCE, device=device), WORDS).match(torch.tensor(TARGET, device=device), REACH)


@pytest.mark.parametrize("chunk", [10**6, 360])
def test_scores_equal_a_loop_over_matches(chunk, device, monkeypatch):
    monkeypatch.setattr(word_index, "FEATURES_AT_ONCE", chunk)
    maps = np.zeros((2, FACES, 2 * REACH + 1, 2 * REACH + 1))
    for target, feature in itertools.product(range(2), FEATURES):
        found = matches_by_loop(TARGET[target], *feature)
        for face, across, down in found:
            if abs(across) <= REACH:
                maps[target, face, down + REACH, across + REACH] += len(found) ** -0.5
    expected = np.lib.stride_tricks.sliding_window_view(maps, (2, 2), (2, 3)).sum((4, 5)).max((2, 3))
    np.testing.assert_allclose(score_faces(match(device), 2, FACES, REACH).cpu(), expected, rtol=1e-5)


def test_a_shifted_copy_of_a_face_retrieves_it():
    shifted = torch.tensor(SOURCE[[7]]).roll(1, -1)
    assert score_faces(WordIndex(torch.tensor(SOURCE), WORDS).match(shifted, REACH), 1, FACES, REACH).argmax() == 7


def maps_by_loop(words, top, floor, least, most):
    maps, (y, x) = np.zeros((LANDMARKS, SIDE, SIDE)), np.mgrid[:SIDE, :SIDE]
    for scale, row, column in FEATURES:
        found = [m for m in matches_by_loop(words, scale, row, column) if m[0] in top and abs(m[1]) <= REACH]
        found = sorted(found, key=lambda m: (top.index(m[0]), -m[2], -m[1]))[: most or None]
        for landmark in np.flatnonzero(VOTERS[row, column]) if len(found) >= least else []:
            votes = np.array([SHAPES[face, landmark] + STRIDE * np.array(shift) for face, *shift in found])
            ordered = np.sort(votes, 0)
            votes = votes[((votes >= ordered[len(votes) // 4]) & (votes <= ordered[-1 - len(votes) // 4])).all(1)]
            if not len(votes):
                continue
            level = round(math.log(max(math.sqrt(votes.var(0).sum()) / floor, 1), LEVEL_STEP))
            sigma, width = floor * LEVEL_STEP**level, floor * LEVEL_STEP ** min(level, LEVELS - 1)
            for u, v in votes.round():
                if 0 <= u < SIDE and 0 <= v < SIDE:
                    maps[landmark] += np.exp(-((x - u) ** 2 + (y - v) ** 2) / (2 * width**2)) / (2 * math.pi * sigma**2)
    return maps


@pytest.mark.parametrize(("least", "most", "chunk"), [(1, 0, 10**6), (3, 6, 50)])
def test_voting_maps_equal_a_loop_over_votes(least, most, chunk, device, monkeypatch):
    monkeypatch.setattr(voting, "VOTES_AT_ONCE", chunk)
    top = torch.tensor(np.array([np.random.default_rng(seed).permutation(FACES)[:15] for seed in (1, 2)]))
    maps = voting_maps(
        select_voters(match(device), top.to(device), FACES, torch.Size(TARGET.shape), REACH),
        torch.tensor(SHAPES, device=device),
        torch.tensor(VOTERS, device=device),
        stride=STRIDE,
        side=SIDE,
        least_sigma=1.0,
        least_matches=least,
        most_matches=most,
    )
    expected = [maps_by_loop(TARGET[target], top[target].tolist(), 1.0, least, most) for target in range(2)]
    assert np.max(expected) > 1
    np.testing.assert_allclose(maps.cpu(), expected, atol=1e-9)
