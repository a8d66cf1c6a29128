import numpy as np
import pytest
import torch
from trimesh.creation import box, icosphere

from facekit.ops.procrustes import Similarity
from facekit.scans.consensus.bank import Atlases, Bank, cut_anchored
from facekit.scans.consensus.patches import RADII, Pyramid, cut_patches
from facekit.scans.surface import Surface

TOP = torch.tensor([[0.0, 0, 1]])


def pyramid_of(mesh, stretch=(1, 1, 1), cloud=False, device="cpu"):
    surface = Surface.from_arrays(mesh.vertices * stretch, None if cloud else mesh.faces).to(device)
    still = Similarity(torch.eye(3).to(device), torch.tensor(1.0).to(device), torch.zeros(3).to(device))
    return Pyramid.of(surface, still, 1, TOP.to(device))


@pytest.mark.parametrize(
    ("mesh", "cloud"),
    [(icosphere(3), False), (icosphere(7), False), (icosphere(5), True), (box((2, 2, 2)).subdivide(), False)],
    ids=["coarse", "dense", "cloud", "huge triangles"],
)
def test_every_level_holds_the_area_of_a_disc(mesh, cloud):
    pyramid, centre = pyramid_of(mesh, cloud=cloud), torch.nn.functional.normalize(torch.tensor([[0.2, 0.1, 1]]))
    centre[:, 2] = 1 if len(mesh.vertices) < 100 else centre[:, 2]
    for level, radius in enumerate(RADII):
        patch = cut_patches(pyramid.cloud(level, centre), centre, radius, 144)[0]
        distances = patch[:3].norm(dim=0)
        assert (distances.diff() > -1e-3).all()
        assert float((patch[6] * (-2 * distances**2).exp()).sum()) == pytest.approx(
            np.pi / 2, rel=0.2 if cloud else 0.1
        )


def test_the_finest_patch_does_not_depend_on_the_other_centres(device):
    pyramid = pyramid_of(icosphere(4), device=device)
    centres = torch.nn.functional.normalize(torch.tensor([[0.2, 0.1, 1], [0.3, 0.1, 1], [-0.6, 0, 1]])).to(device)
    alone, together = (
        cut_patches(pyramid.cloud(3, c), centres[:1], RADII[3], 48).cpu() for c in (centres[:1], centres)
    )
    torch.testing.assert_close(alone.sum(-1), together.sum(-1), atol=0.5, rtol=0.05)


def test_the_most_alike_atlas_has_the_nearest_shape():
    widths = [0.5, 0.7, 1.0, 1.5]
    pyramids = [pyramid_of(icosphere(4), (width, 1, 1)) for width in widths]
    patches = torch.stack([cut_anchored(one, TOP) for one in pyramids], 2)
    atlases = Atlases.of(Bank(patches, TOP.expand(1, 4, 3), torch.zeros(1, 4, 3), torch.arange(4)))
    for row, width in enumerate(widths):
        assert atlases.dissimilarity(pyramid_of(icosphere(4), (1.04 * width, 1, 1)), TOP).argmin() == row
