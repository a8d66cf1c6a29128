import pytest
import torch
from trimesh.creation import box, icosphere

from facekit.ops.procrustes import Similarity
from facekit.scans.consensus.bank import cut_anchored
from facekit.scans.consensus.patches import RADII, Pyramid
from facekit.scans.consensus.projection import ROUGHNESS, project_to_surface, unbiased_offsets
from facekit.scans.sampling import sample_evenly
from facekit.scans.surface import Surface

STILL = Similarity(torch.eye(3), torch.tensor(1.0), torch.zeros(3))


def patches_around(mesh, point):
    pyramid = Pyramid.of(Surface.from_arrays(mesh.vertices, mesh.faces), STILL, 1, point[None])
    return [pyramid.cloud(level, point[None]) for level in range(len(RADII))], cut_anchored(pyramid, point[None])


@pytest.mark.parametrize("with_faces", [True, False])
def test_samples_keep_the_area_and_stay_on_the_surface(with_faces, device):
    ball = icosphere(3)
    points = torch.tensor(ball.vertices, dtype=torch.float32, device=device)
    cloud = torch.cat([points, points, torch.full_like(points[:, :1], ball.area / len(points))], 1)
    samples = sample_evenly(cloud, torch.tensor(ball.faces, device=device)[: None if with_faces else 0], 0.05)
    assert float(samples[:, 6].sum()) == pytest.approx(ball.area, rel=0.01)
    assert (samples[:, :3].norm(dim=1) - 1).abs().max() < 0.01
    assert samples[:, 6].max() <= 0.05**2 / 3


def test_a_point_inside_a_thin_plate_returns_to_its_own_wall():
    top = torch.tensor([0, 0, 0.015])
    _, patches = patches_around(box([1, 1, 0.03]).subdivide_to_size(0.1), top)
    dropped = project_to_surface(torch.tensor([[0.01, 0, -0.004]]), top[None], patches[-1])
    assert dropped[0].tolist() == pytest.approx([0.01, 0, 0.015 - ROUGHNESS], abs=1e-3)


def test_clicks_beside_an_edge_of_the_scan_lose_their_bias():
    sheet = box([1, 1, 1]).subdivide_to_size(0.05)
    sheet.update_faces(sheet.face_normals[:, 2] > 0.9)
    point, deviation = torch.tensor([0.47, 0, 0]), torch.tensor([0.05])
    clouds, patches = patches_around(sheet, point)
    offsets = clouds[-1][:, :3] - point
    odds = clouds[-1][:, 6] * (-offsets.square().sum(1) / 2 / deviation**2).exp()
    clicks = offsets[odds.multinomial(600, replacement=True, generator=torch.Generator().manual_seed(0))][None]
    assert clicks.mean(1).norm() > 0.02
    assert unbiased_offsets(clicks, patches[:, :, None].expand(-1, -1, 600, -1, -1), deviation).mean(1).norm() < 0.008
