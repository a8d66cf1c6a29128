"""Compare scans that have no landmarks, by the distances within each."""

import numpy as np
from scipy.spatial.distance import pdist

from facekit.io.media.meshes import Mesh
from facekit.metrics.errors import Array

SAMPLES = 500  # of each shell
SHELLS = 5
QUANTILES = (np.arange(16) + 0.5) / 16


def shape_distribution(mesh: Mesh) -> Array:
    """(C,) a descriptor that pose, size, hand and sampling do not change.

    The surface is cut into `SHELLS` of equal area around its centroid. For each, it holds quantiles of the distances
    from the centroid and between pairs of points (the D1 and D2 of shape distributions), in RMS radii.
    """
    if len(mesh.faces):
        a, b, c = mesh.vertices[mesh.faces.T]
        points, areas = (a + b + c) / 3, np.linalg.norm(np.cross(b - a, c - a), axis=1)
    else:
        points, areas = mesh.vertices, np.ones(len(mesh.vertices))
    areas = areas / areas.sum()
    points = points - areas @ points
    radii = np.linalg.norm(points, axis=1)
    order, count = radii.argsort(), SHELLS * SAMPLES
    even = order[np.searchsorted(areas[order].cumsum(), (np.arange(count) + 0.5) / count)]
    shells = [(radii[shell], pdist(points[shell])) for shell in even.reshape(SHELLS, -1)]
    places = [np.sort(lengths)[(QUANTILES * len(lengths)).astype(int)] for shell in shells for lengths in shell]
    return np.concatenate(places) / np.sqrt(areas @ radii**2)
