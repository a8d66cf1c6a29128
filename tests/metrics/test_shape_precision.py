import numpy as np
import pytest

from facekit.metrics.shape_precision import ShapePrecision


def regression(deviations, mean, ridge, shape, targets):
    """The slow twin: Gaussian conditioning on a dense covariance, with a huge variance for similarities."""
    dimension = mean.shape[1]
    modes = [np.tile(axis, (len(mean), 1)) for axis in np.eye(dimension)] + [mean]
    modes += [np.cross(mean, axis) for axis in np.eye(3)] if dimension == 3 else [mean[:, ::-1] * (1, -1)]
    flat, rigid = deviations.reshape(len(deviations), -1), np.reshape(modes, (len(modes), -1))
    covariance = flat.T @ flat + ridge * np.eye(mean.size) + 1e8 * rigid.T @ rigid
    inside, x = np.isin(np.arange(len(mean)), targets).repeat(dimension), shape.ravel()
    predicted = covariance[inside][:, ~inside] @ np.linalg.solve(covariance[~inside][:, ~inside], x[~inside])
    return (x[inside] - predicted).reshape(-1, dimension)


@pytest.mark.parametrize(("count", "dimension"), [(8, 2), (40, 2), (12, 3)])
def test_residuals_equal_those_of_a_dense_regression(count, dimension):
    rng = np.random.default_rng(0)
    mean, other = rng.normal(size=(2, 7, dimension))
    shapes = rng.normal(size=(count, 7, dimension)) * 0.1 + rng.normal(size=(count, 1, 1)) * other
    deviations, x = shapes - shapes.mean(0), rng.normal(size=mean.shape)
    model = ShapePrecision.fit(deviations, np.full(count, 1 / count), mean)

    def expected(*targets):
        return regression(deviations, mean, model.ridge, x, targets)

    np.testing.assert_allclose(model.residuals(x[None])[0, 2], expected(2)[0], atol=1e-4)
    np.testing.assert_allclose(model.joint_residuals(x, [2, 5]), expected(2, 5), atol=1e-4)
    np.testing.assert_allclose(model.without(5).residuals(x[None])[0, 2], expected(2, 5)[0], atol=1e-4)
    centre = shapes[1:].mean(0)
    alone = regression(shapes[1:] - centre, mean, model.ridge, shapes[0] - centre, [3])
    np.testing.assert_allclose(model.held_out()[0, 3], alone[0], atol=1e-4)
