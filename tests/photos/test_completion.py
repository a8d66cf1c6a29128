import torch

from facekit.photos.voting.completion import complete_shapes


def test_missing_points_follow_the_others_and_those_stay():
    generator = torch.Generator().manual_seed(0)
    truth = (torch.randn(200, 3, generator=generator) @ torch.randn(3, 40, generator=generator)).view(200, 20, 2)
    missing = torch.rand(200, 20, generator=generator) < 0.2
    filled = complete_shapes(truth.masked_fill(missing[..., None], torch.nan), truth.mean(0))
    assert torch.equal(filled[~missing], truth[~missing])
    assert (filled - truth)[missing].norm() < 0.3 * truth[missing].norm()
