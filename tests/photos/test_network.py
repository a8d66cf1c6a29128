"""The network, its training step and its predictor, against plain torch and on a second device."""

import pytest
import torch

from facekit.ops.procrustes import Similarity
from facekit.options.heatmap import HeatmapSettings
from facekit.photos.heatmap.backbone import resnet
from facekit.photos.heatmap.inference import VIEWS, MultiViewPredictor
from facekit.photos.heatmap.muon import ConvolutionMuon, orthogonalised
from facekit.photos.heatmap.network import Network
from facekit.photos.heatmap.patch_file import PatchFile
from facekit.photos.heatmap.training import Examples, NetworkTraining, point_losses
from tests.simulated_gpu import watching

MIRROR = torch.tensor([1, 0, 2, 4, 3])


def random(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def unsettled(backbone):
    """A backbone whose batch norms do something."""
    for module in backbone.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            for values in (module.running_mean, module.running_var, module.weight.data, module.bias.data):
                values += random(len(values)) / 4
    return backbone.eval()


@pytest.fixture
def network():
    torch.manual_seed(0)
    return Network(unsettled(resnet("resnet18")), len(MIRROR), 2).eval()


@pytest.mark.parametrize("architecture", ["resnet18", "resnet50"])
@torch.no_grad()
def test_the_folded_network_computes_what_torchvisions_does(architecture):
    backbone, images = unsettled(resnet(architecture)), random(2, 3, 32, 32)
    network = Network(backbone, 5, 1).eval()
    stem = backbone.maxpool(backbone.bn1(backbone.conv1((images - 0.45) / 0.225)).relu())
    expected, folded = backbone.layer2(backbone.layer1(stem)), network.folded()
    assert (folded(images) - expected).abs().max() < 1e-4 * expected.abs().max()
    torch.testing.assert_close(folded.heads[0](expected).points, network.heads[0](expected).points, atol=1e-3, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_orthogonalising_nears_the_singular_value_decomposition_and_stays_bounded(dtype):
    matrix = torch.randn(48, 16, generator=torch.Generator().manual_seed(0))
    u, _, vh = torch.linalg.svd(matrix, full_matrices=False)
    assert (orthogonalised(matrix.to(dtype)) - u @ vh).norm() < 0.2 * (u @ vh).norm()
    for rank in (0, 1, 3):
        flat = (random(256, rank) - 0.5) @ (random(rank, 600) - 0.3)
        assert torch.linalg.matrix_norm(orthogonalised(flat.to(dtype)).float(), 2) < 1.5


def test_a_training_step_never_waits_for_the_device(network, device, tmp_path):
    with (tmp_path / "patches").open("w+b") as file:
        patches = PatchFile(file, 56)
        for part in random(4, 3, 56, 56).split(3):
            patches.extend(part)
        assert torch.equal(patches[torch.tensor([3, 0])], (255 * random(4, 3, 56, 56)[[3, 0]]).round().byte())
        examples = Examples(patches, random(4, 5, 2) - 0.5, random(4, 5) < 0.2, torch.ones(2, 4), MIRROR)
        training = NetworkTraining(network.train(), examples, HeatmapSettings(size=32, batch_size=8), 10, 0)
        expected = training.draw()
        training.to(device)
        weight = network.trunk[1][0].conv1.weight
        muon, before = ConvolutionMuon([weight], 0.01, torch.float32), weight.detach().cpu().clone()
        with watching() as seen:
            views, points, hidden = training.draw()
            point_losses(network.heads[0](network(views)), points, hidden, 1.0)[0].sum().backward()
            muon.step()
    assert not seen.waits
    torch.testing.assert_close(views.cpu(), expected[0], atol=0.01, rtol=0)
    assert not torch.equal(weight.detach().cpu(), before)


@torch.no_grad()
def test_a_prediction_waits_once_and_a_face_does_not_depend_on_its_batch(network, device):
    photos, heads = list((255 * random(3, 40, 40, 3)).byte()), torch.tensor([[1, 0], [1, 1], [0, 1]]).bool()
    parts = torch.eye(2).expand(3, 2, 2), torch.full((3,), 0.06), random(3, 2) / 4 - 1.2
    frames, shape = Similarity(*(part.double() for part in parts)), random(5, 2).double() - 0.5
    predictor = MultiViewPredictor(network.folded(), shape, MIRROR, 32, torch.device("cpu"))
    alone = predictor.predict(photos[2:], Similarity(*(part[2:] for part in frames)), heads[2:], VIEWS)
    predictor = MultiViewPredictor(network.to(device).folded(), shape, MIRROR, 32, device)
    with watching() as seen:
        together = predictor.predict(photos, frames, heads, VIEWS)
    assert seen.waits.total() <= 1
    torch.testing.assert_close(tuple(together.select([2])), tuple(alone), atol=0.05, rtol=0.01)
