import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from facekit.ops.procrustes import fit_similarity, fit_similarity_robustly, mean_shape


def cloud(seed, *shape):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


@given(st.integers(0, 1000))
def test_rotation_equals_scipys(seed):
    source, target, weights = cloud(seed, 9, 3), cloud(seed + 1, 9, 3), cloud(seed + 2, 9).abs()
    centred = [(points - weights @ points / weights.sum()).numpy() for points in (target, source)]
    expected = Rotation.align_vectors(*centred, weights.numpy())[0].as_matrix().T
    torch.testing.assert_close(fit_similarity(source, target, weights).rotation, torch.tensor(expected))


@given(st.integers(0, 1000), st.sampled_from([2, 3]), st.floats(1e-3, 1e3))
def test_any_similarity_is_recovered_despite_missing_points(seed, dimension, scale):
    source = cloud(seed, 4, 7, dimension)
    target = scale * source @ torch.linalg.qr(cloud(seed + 1, 4, dimension, dimension)).Q + 1500
    holed = target.clone()
    holed[:, 2] = torch.nan
    fit = fit_similarity(source, holed, reflection=True)
    torch.testing.assert_close(fit(source), target)
    torch.testing.assert_close(fit.inverse()(target), source)


def test_a_robust_fit_ignores_a_slip(device):
    source = cloud(0, 12, 3).to(device)
    target = 2 * source + 1
    target[0] += 5
    assert (fit_similarity(source, target)(source) - target)[1:].abs().max() > 0.3
    assert (fit_similarity_robustly(source, target)(source) - target)[1:].abs().max() < 0.01


def test_the_mean_of_posed_copies_is_their_shape():
    shape = cloud(0, 8, 3)
    copies = shape @ torch.tensor(Rotation.random(5, 0).as_matrix()) + cloud(1, 5, 1, 3)
    copies[torch.arange(5), torch.arange(5)] = torch.nan
    torch.testing.assert_close(torch.pdist(mean_shape(copies)), torch.pdist(shape))


@given(st.integers(0, 1000), st.sampled_from([2, 3]), st.booleans())
def test_numpy_arrays_give_what_tensors_give(seed, dimension, reflection):
    shapes = cloud(seed, 9, dimension) + 0.2 * cloud(seed + 1, 6, 9, dimension)
    shapes[cloud(seed + 2, 6, 9) > 1.5] = torch.nan
    found = mean_shape(shapes.numpy(), reflection=reflection)
    torch.testing.assert_close(torch.from_numpy(found), mean_shape(shapes, reflection=reflection), equal_nan=True)
