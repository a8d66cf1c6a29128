from dataclasses import replace

import numpy as np
import pytest
import torch

from facekit.errors import InputError
from facekit.locator.runtime import Runtime
from facekit.options.srilf import SrilfSettings
from facekit.scans.lscu_locator import LscuLocator
from facekit.synthetic import make_scans


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    noisy = make_scans(tmp_path_factory.mktemp("lscu"), subjects=7, replicates=1, pitch=3.0)[1]
    gaps = np.zeros_like(noisy.placed)
    gaps[2, 3] = gaps[5, 0] = True
    return noisy.keep(~gaps)


def plain_lscu(points, descriptors, labels, radius):
    """Eqs 7 to 10 for one landmark, from each scan's vertices, descriptors and label."""
    scans = range(len(labels))
    gaps = [np.linalg.norm(points[i] - labels[i], axis=1) for i in scans]
    trials = []
    for j in scans:
        reference, chosen = descriptors[j][gaps[j].argmin()], []
        for i in scans:
            near = np.flatnonzero(gaps[i] <= radius)
            chosen.append(near[np.argmax([np.corrcoef(descriptors[i][v], reference)[0, 1] for v in near])])
        squares = [gaps[i][chosen[i]] ** 2 for i in scans]
        trials.append((np.median(squares), np.mean(squares), chosen))
    chosen = min(trials)[2]
    return [points[i][chosen[i]] for i in scans], np.median([descriptors[i][chosen[i]] for i in scans], axis=0)


def test_equal_to_a_float64_loop(labels):
    locator = LscuLocator(SrilfSettings(radius=8.0, size=40.0))
    scans = []
    locator.metadata["own_descriptor"] = False
    for item in labels.items:
        scan = locator.scan(item, 40.0)
        scans.append((scan.world(scan.surface.points), scan.everywhere.double().numpy()))
    locator.learn([], Runtime(), labels)
    verdict = locator.judge(labels, Runtime())
    for landmark in (0, 3, 6, 10):
        rows = np.flatnonzero(labels.placed[:, landmark])
        points, template = plain_lscu(
            *zip(*(scans[row] for row in rows), strict=True), labels.points[rows, landmark], 8
        )
        np.testing.assert_allclose(verdict.corrected[rows, landmark], points, atol=1e-3, rtol=0)
        assert np.corrcoef(template, locator.templates[landmark])[0, 1] > 1 - 1e-6
    assert np.array_equal(np.isfinite(verdict.corrected[..., 0]), labels.placed)
    assert "training descriptors" in verdict.warnings[0]


@pytest.mark.parametrize("radius", [0.0, 1e-3])
def test_a_label_with_no_vertex_in_reach_stays(labels, radius):
    locator, few = LscuLocator(SrilfSettings(radius=radius)), labels.select([0, 2])
    locator.learn([], Runtime(), few)
    np.testing.assert_array_equal(locator.judge(few, Runtime()).corrected, few.points)


def test_pairs_are_bounded_and_any_descriptor_serves(labels):
    seen = set()

    def offsets_along_normal(surface, index):
        seen.add(tuple(surface.origin))
        near = surface.neighbours.k_nearest(surface.points[index], 30)[1]
        return torch.einsum("qkd,qd->qk", surface.points[near] - surface.points[index, None], surface.normals[index])

    complete = labels.select(labels.placed.all(1))
    locator = LscuLocator(SrilfSettings(radius=6.0, most_scans=3), offsets_along_normal)
    locator.learn([complete], Runtime())
    assert (len(seen), locator.templates.shape) == (3, (11, 30))
    moves = np.linalg.norm(locator.judge(complete, Runtime()).corrected - complete.points, axis=-1)
    assert 0 < moves.min() < moves.max() <= 6
    locator.descriptor = None
    with pytest.raises(InputError, match="holds no code"):
        locator.judge(complete, Runtime())


def test_bad_input_is_named(labels):
    with pytest.raises(InputError, match="more than the object's size"):
        LscuLocator(SrilfSettings(radius=500.0)).learn([labels], Runtime())
    with pytest.raises(InputError, match="same units and axes"):
        LscuLocator().learn([replace(labels, points=labels.points / 1000)], Runtime())
    with pytest.raises(InputError, match=r"srilf\.nu"):
        SrilfSettings(nu=2)
