import math

import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from facekit.scans.srilf import spin_images as module
from facekit.scans.srilf.described import standardised
from facekit.scans.srilf.spin_descriptor import SpinDescriptor
from facekit.scans.srilf.spin_images import spin_images
from facekit.scans.surface import Surface


def pebble(change=lambda vertices: vertices):
    ball = trimesh.creation.icosphere(3)
    vertices = ball.vertices * (1.5, 1, 0.6) + np.random.default_rng(0).normal(0, 0.01, ball.vertices.shape)
    return Surface.from_arrays(change(vertices + 0.2 * np.sin(3 * vertices[:, ::-1] + 1)), ball.faces)


def plain_spin_image(surface, vertex, reach, bins, least_cosine):
    points, normals = surface.points.double().numpy(), surface.normals.double().numpy()
    image = np.zeros((bins + 1, 2 * bins + 1))
    for point, normal, area in zip(points, normals, surface.areas.tolist(), strict=True):
        beta = (point - points[vertex]) @ normals[vertex]
        alpha = math.sqrt(max(0, ((point - points[vertex]) ** 2).sum() - beta**2))
        if alpha < reach and abs(beta) < reach and normal @ normals[vertex] > least_cosine:
            (i, a), (j, b) = divmod(alpha * bins / reach, 1), divmod((beta + reach) * bins / reach, 1)
            image[int(i) : int(i) + 2, int(j) : int(j) + 2] += area * np.outer([1 - a, a], [1 - b, b])
    return image


@settings(max_examples=10)
@given(st.floats(0.2, 2), st.integers(1, 9), st.sampled_from([-2, 0, 0.5]), st.integers(0, 40))
def test_equal_to_a_float64_loop(reach, bins, least_cosine, first):
    surface = pebble()
    images = spin_images(surface.points, surface.normals, surface, reach, bins, least_cosine)
    for vertex in range(first, len(surface), 200):
        wanted = plain_spin_image(surface, vertex, reach, bins, least_cosine)
        np.testing.assert_allclose(images[vertex], wanted, atol=3e-3 * wanted.max())


def test_blocks_and_subsets_change_nothing(monkeypatch, device):
    surface = pebble().to(device)
    whole = spin_images(surface.points, surface.normals, surface, 0.9)
    monkeypatch.setattr(module, "BLOCK", 7)
    part = spin_images(surface.points[::5], surface.normals[::5], surface, 0.9)
    torch.testing.assert_close(part, whole[::5], atol=1e-4, rtol=0)
    assert spin_images(surface.points[:0], surface.normals[:0], surface, 0.9).shape == (0, 9, 17)
    assert not spin_images(surface.points[:1] + 50, surface.normals[:1], surface, 0.9).any()


@pytest.mark.parametrize("mirror", [1, -1])
def test_the_descriptor_ignores_pose_and_hand(mirror):
    moved = pebble(lambda vertices: mirror * Rotation.random(random_state=1).apply(vertices) + 1500)
    describe, index = SpinDescriptor(0.85, 8, 90, 0.22, True), torch.arange(len(moved))
    one, other = (standardised(describe(surface, index).flatten(1)) for surface in (pebble(), moved))
    assert (one * other).sum(1).min() > 0.999
    assert (one * other.roll(100, 0)).sum(1).median() < 0.9
