import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from facekit.scans.srilf.candidates import Candidates, candidates_to_keep, false_positives
from facekit.scans.srilf.search import SearchModel, search
from facekit.scans.srilf.shape_model import GaussianShape
from facekit.scans.srilf.training import find_mirror_images, found_radii, own_error_share


def scene(count=10, decoys=7, device="cpu"):
    """A model, a posed shape, and its points among decoys. Landmark l's right candidate has rank l % (decoys + 1)."""
    rng = np.random.default_rng(0)
    mean = rng.normal(0, 0.6, (count, 3))
    shapes = torch.tensor(mean + rng.normal(0, 0.02, (41, count, 3)), device=device)
    shape = GaussianShape.fit(shapes[1:], shapes[1:].mean(0) - shapes[1:].mean((0, 1)))
    normals = torch.nn.functional.normalize(shape.mean, dim=1)
    turn = torch.tensor(Rotation.random(random_state=1).as_matrix(), device=device)
    points, facing = torch.tensor(rng.normal(0, 1.5, (2, count, decoys + 1, 3)), device=device)
    right = torch.arange(count), torch.arange(count) % (decoys + 1)
    points[right], facing[right] = shapes[0] @ turn, normals @ turn
    candidates = Candidates(points, torch.nn.functional.normalize(facing, dim=-1), points[..., 0].isfinite())
    model = SearchModel(shape, normals, torch.full_like(normals[:, 0], 0.8), torch.full_like(normals[:, 0], 4e-4))
    return candidates, torch.zeros(count, dtype=torch.bool, device=device), model, points[right]


@pytest.mark.parametrize("count", [3, 10, 40])
def test_the_right_candidates_are_chosen_among_decoys(count, device):
    candidates, known, model, truth = scene(count, 7 if count > 3 else 1, device)
    solution = search(candidates, known, model)
    torch.testing.assert_close(solution.candidates, truth)
    assert solution.combinations >= count - 2


def test_landmarks_without_a_right_candidate_are_inferred():
    candidates, known, model, truth = scene()
    solution = search(candidates.first(torch.full((10,), 6)), known, model)
    assert solution.found.tolist() == [landmark not in (6, 7) for landmark in range(10)]
    assert (solution.points - truth).norm(dim=1).max() < 0.1


def test_known_points_alone_fix_the_shape_and_nothing_gives_none():
    candidates, known, model, truth = scene()
    empty = Candidates(truth[:, None], candidates.normals[:, :1], known[:, None].clone())
    assert search(empty, known, model) is None
    known[:4] = empty.mask[:4] = True
    solution = search(empty, known, model)
    assert torch.equal(solution.found, known)
    assert (solution.points - truth).norm(dim=1).max() < 0.2


def test_the_number_kept_is_the_outlier_fence_of_the_false_positives():
    candidates, _, _, truth = scene()
    truth[4], truth[5] = torch.nan, 99
    counts, _ = false_positives(candidates, truth, 0.01)
    np.testing.assert_array_equal(counts, [0, 1, 2, 3, np.nan, 48, 6, 7, 0, 1])
    many = torch.tensor([[0.0, 2, 0], [0, 4, 0], [0, 6, 48], [0, 8, 48], [48, 40, 48]]).repeat(9, 1)
    assert candidates_to_keep(many).tolist() == [3, 8 + 6 + 1, 48]


def test_radii_are_for_the_truth_and_not_for_noisy_labels():
    rng = np.random.default_rng(0)
    truth = torch.tensor(rng.normal(0, 0.6, (12, 3)) + rng.normal(0, 0.02, (300, 12, 3)))
    found, labels = (truth + torch.tensor(rng.normal(0, noise, truth.shape)) for noise in (0.03, 0.04))
    share = own_error_share(found, labels, GaussianShape.fit(labels))
    radii = found_radii((found - labels).norm(dim=-1), share, 0.23)
    assert float(((found - truth).norm(dim=-1) <= radii).double().mean()) == pytest.approx(0.9, abs=0.04)


def test_mirror_images_are_the_rarer_hand():
    rng = np.random.default_rng(0)
    shapes = torch.tensor(rng.normal(size=(6, 3)) + rng.normal(0, 0.05, (7, 6, 3)))
    shapes[[0, 3]] *= -1
    assert find_mirror_images(shapes).nonzero()[:, 0].tolist() == [0, 3]
