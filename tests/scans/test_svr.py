import numpy as np
import pytest
import torch
from sklearn.svm import NuSVR
from torch.utils.data import DataLoader

from facekit.locator.runtime import Runtime
from facekit.scans.srilf.svr import NuSvr


def problems():
    generator = torch.Generator().manual_seed(0)
    features = torch.randn(2, 400, 5, generator=generator)
    targets = features[..., :2].norm(dim=-1) / 3 + 0.05 * torch.randn(2, 400, generator=generator)
    return features, targets, torch.rand(2, 2, 400, generator=generator) < torch.tensor([0.7, 1])[:, None]


@pytest.mark.parametrize(("nu", "penalty"), [(0.02, 1.0), (0.02, 4.0), (0.4, 0.5)])
def test_equal_to_libsvm(nu, penalty):
    (features, targets, mask), gamma = problems(), torch.tensor([0.1, 0.4])
    svr = NuSvr(features, targets, mask, gamma, nu, penalty, tolerance=1e-4)
    Runtime().fit(svr, DataLoader(range(400), batch_size=None), "svr", max_epochs=1)
    assert svr.trainer.global_step < 400
    queries = torch.randn(300, 5, generator=torch.Generator().manual_seed(1))
    for problem, regressors in enumerate(svr.solutions()):
        for landmark, used in enumerate(mask[:, problem]):
            peer = NuSVR(nu=nu, C=penalty, gamma=float(gamma[landmark]), tol=1e-6)
            peer.fit(features[landmark, used], targets[landmark, used])
            np.testing.assert_allclose(regressors(queries)[:, landmark], peer.predict(queries), atol=2e-3)
            assert int(regressors.weights[landmark].count_nonzero()) == pytest.approx(len(peer.support_), abs=2)


def test_a_problem_without_samples_is_a_constant(device):
    features, targets, mask = problems()
    mask[1] = False
    svr = NuSvr(features, targets, mask, torch.ones(2), 0.1, 1.0).to(device)
    with torch.no_grad():
        for _ in range(20):
            svr.move()
    values = svr.solutions()[0](features[0].to(device))
    assert values[:, 0].std() > 0
    assert not values[:, 1].any()
