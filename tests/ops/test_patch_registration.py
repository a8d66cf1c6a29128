import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from facekit.ops import patch_registration as op
from facekit.ops.patch_registration import Stiffness, register_patches
from tests.simulated_gpu import DEVICE, watching


def hills(count, reach, seed, height=1.0):
    """A patch (7, count) of a bumpy surface."""
    x, y = np.random.default_rng(seed).uniform(-reach, reach, (2, count))
    z = height * (0.2 * np.sin(3 * x) + 0.2 * np.cos(3 * y + 1))
    normals = np.stack([-0.6 * height * np.cos(3 * x), 0.6 * height * np.sin(3 * y + 1), np.ones(count)])
    return np.vstack([x, y, z, normals / np.linalg.norm(normals, axis=0), np.full(count, 4 * reach**2 / count)])


def moved(patch, turn, shift):
    return np.vstack([turn @ patch[:3] + np.array(shift)[:, None], turn @ patch[3:6], patch[6:]])


def register(patch, targets, device="cpu", rounds=3):
    patch, targets = (
        torch.tensor(np.array(part), dtype=torch.float32, device=device)[None] for part in (patch, targets)
    )
    return register_patches(
        patch, targets, torch.eye(3).to(patch).expand(*targets.shape[:2], 3, 3), Stiffness(), rounds
    )


def twin(patch, target, rounds=3):
    """The same fit in float64, a point at a time, as a stacked least-squares problem."""
    cost, warp = Stiffness(), np.c_[np.zeros(3), np.eye(3)]
    window = patch[6] * np.exp(-op.FALLOFF * np.square(patch[:3]).sum(0))
    tree = KDTree(np.r_[target[:3], op.NORMAL_WEIGHT * target[3:6]].T)

    def strain(change):
        shift, linear = change[:, 0], change[:, 1:]
        parts = (cost.shift, shift), (cost.strain, (linear + linear.T) / 2), (cost.turn, (linear - linear.T) / 2)
        return np.concatenate([np.sqrt(weight) * part.ravel() for weight, part in parts])

    for _ in range(rounds):
        rows, gaps, weights = [], [], []
        for point, normal, share in zip(patch[:3].T, patch[3:6].T, window / window.sum(), strict=True):
            place, turned = warp @ np.r_[1, point], np.linalg.inv(warp[:, 1:]).T @ normal
            turned /= np.linalg.norm(turned)
            match = target[:, tree.query(np.r_[place, op.NORMAL_WEIGHT * turned])[1]]
            across, gap = (turned + match[3:6]) / 2, match[:3] - place
            rows.append(np.outer(across, np.r_[1, point]).ravel())
            gaps.append(gap @ across)
            weights.append(share * max(turned @ match[3:6], 0) ** 2 / (1 + (gap @ gap / op.FAR**2) ** 2))
        usual = np.average(np.abs(gaps), weights=weights)
        roots = np.sqrt(weights / (1 + np.square(gaps) / (op.OUTLIER * (usual**2 + 1e-6))))
        left = np.r_[roots[:, None] * rows, np.array([strain(unit.reshape(3, 4)) for unit in np.eye(12)]).T]
        right = np.r_[roots * gaps, -strain(warp - np.c_[np.zeros(3), np.eye(3)])]
        warp = warp + np.linalg.lstsq(left, right)[0].reshape(3, 4)
    return warp


@pytest.mark.parametrize("exact", [True, False])
def test_each_partner_equals_the_slow_twin(device, exact, monkeypatch):
    tolerance = 1e-4 if exact else 5e-3  # a CPU rounds coordinates to match them, and so takes other near ties
    if exact:
        monkeypatch.setattr(op, "NearestColumns", lambda keys: lambda some: torch.cdist(some.mT, keys.mT).argmin(-1))
    turns = Rotation.from_rotvec(np.random.default_rng(0).normal(0, 0.06, (3, 3))).as_matrix()
    targets = [moved(hills(200, 1.4, k, 1 + k / 10), turn, [0.1, -0.05 * k, 0.05]) for k, turn in enumerate(turns)]
    found = register(hills(60, 1, 9), targets, device)
    warps = torch.cat([found.shift[..., None], found.linear], -1)[0].cpu()
    np.testing.assert_allclose(warps, [twin(hills(60, 1, 9), target) for target in targets], atol=tolerance)


def test_a_known_motion_is_found_and_the_other_wall_is_not_taken():
    turn, shift = Rotation.from_rotvec([0.05, 0, 0.1]).as_matrix(), [0.15, -0.1, 0.12]
    front = moved(hills(400, 1.4, 1), turn, shift)
    back = moved(front, np.eye(3), [0, 0, -0.12]) * np.array([1, 1, 1, -1, -1, -1, 1])[:, None]
    found = register(hills(80, 1, 2), [np.c_[front, back]], rounds=6)
    assert found.shift[0, 0].tolist() == pytest.approx(shift, abs=0.015)
    assert found.misfit < 2e-4


def test_a_plane_fixes_only_its_height_and_empty_space_fixes_nothing():
    plane = hills(60, 1, 0, height=0)
    found = register(plane, [moved(hills(200, 1.4, 1, height=0), np.eye(3), [0.2, 0, 0.1])])
    assert found.shift[0, 0].tolist() == pytest.approx([0, 0, 0.1], abs=2e-3)
    assert found.slack[0, 0].diagonal().tolist() == pytest.approx([1, 1, 0], abs=0.02)
    empty = register(moved(plane, np.eye(3), [0, 0, 4]), [plane])
    assert empty.shift.abs().max() < 1e-3 and empty.mass < 1e-3 and empty.misfit > 10 * found.misfit


def test_the_rounds_never_wait_for_the_host():
    patch, targets = (torch.tensor(hills(n, 1, n), dtype=torch.float32).to(DEVICE)[None] for n in (20, 40))
    arguments = patch, targets[None], torch.eye(3).to(patch)[None, None], Stiffness()
    register_patches(*arguments)
    with watching() as seen:
        register_patches(*arguments)
    assert not seen.waits
