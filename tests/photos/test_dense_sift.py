import torch
from kornia.feature import DenseSIFTDescriptor

from facekit.photos.voting.dense_sift import dense_sift


def test_with_kornias_window_the_descriptors_are_kornias(device):
    crops = torch.rand(2, 1, 48, 48, generator=torch.Generator().manual_seed(0)).to(device)
    centres = 4 * torch.arange(4, 9, device=device) - 0.5
    ours = dense_sift(crops, centres, centres, [16.0, 24.0], overlap=0.5)
    for scale, cell in enumerate((4, 6)):
        theirs = DenseSIFTDescriptor(spatial_bin_size=cell, stride=4, padding=cell * 3 // 2).to(device)(crops)
        torch.testing.assert_close(ours[:, scale], theirs[..., 4:9, 4:9].permute(0, 2, 3, 1), atol=1e-4, rtol=0)
