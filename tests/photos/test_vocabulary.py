import torch

from facekit.photos.voting.vocabulary import learn_vocabulary, quantise


def test_a_word_is_the_nearest_leaf_of_the_nearest_branch(device):
    points = torch.randn(600, 6, generator=torch.Generator().manual_seed(0)).double().to(device)
    branches, leaves = learn_vocabulary(points, 25, torch.Generator().manual_seed(0))
    branch = torch.cdist(points, branches).argmin(1)
    leaf = (leaves[branch] - points[:, None]).norm(dim=-1).argmin(1)
    assert torch.equal(quantise(points.view(20, 30, 6), branches, leaves).flatten(), (5 * branch + leaf).int())


def test_a_hundred_thousand_words_are_learnt_and_used():
    points = torch.rand(200_000, 4, generator=torch.Generator().manual_seed(0))
    branches, leaves = learn_vocabulary(points, 100_000, torch.Generator().manual_seed(0))
    assert leaves.shape == (316, 316, 4)
    assert len(quantise(points, branches, leaves).unique()) > 95_000
