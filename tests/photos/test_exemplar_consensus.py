import torch

from facekit.photos.voting.exemplar_consensus import exemplar_consensus


def test_a_false_peak_loses_to_the_shape_and_a_known_point_stays(device):
    generator = torch.Generator().manual_seed(0)
    shape = 60 * torch.rand(10, 2, generator=generator)
    exemplars = shape + 0.5 * torch.randn(1, 20, 10, 2, generator=generator)
    truth, corners = 1.05 * shape @ torch.tensor([[0.998, 0.06], [-0.06, 0.998]]) + 1, shape - 16
    cells = torch.stack(torch.meshgrid(torch.arange(32), torch.arange(32), indexing="xy"), -1)

    def bells(points):
        return (cells - (points - corners)[:, None, None]).square().sum(-1).div(-4).exp()

    maps = bells(truth) + 1e-4
    maps[2] += 3 * bells(truth - 11)[2]
    maps[5] = 1
    known = torch.full((1, 10, 2), torch.nan)
    known[0, 7] = truth[7] + 0.25
    inputs = (part.to(device) for part in (maps[None], corners, exemplars, known))
    points, spread = (part[0].cpu() for part in exemplar_consensus(*inputs, generator, sigma=2.0))
    assert (points - truth).norm(dim=-1).max() < 1
    assert torch.equal(points[7], known[0, 7])
    assert spread.argmax() == 5
