import numpy as np
import pytest
from scipy.spatial import KDTree

from facekit.io.formats import read_labels
from facekit.io.media.meshes import read_mesh
from facekit.io.media.photos import read_photo
from facekit.metrics.errors import point_errors
from facekit.synthetic import make_photos, make_scans, write_photos, write_scans
from facekit.synthetic.photos import Canvas


def test_photo_files_hold_what_they_promise(tmp_path):
    files = write_photos(tmp_path, sources=10, targets=3)
    source, faulty, target, bare, truth = map(read_labels, vars(files).values())
    assert [int(labels.placed.sum(1).max()) for labels in (source, target, bare, truth)] == [26, 5, 0, 26]
    assert (point_errors(faulty, source) > 8).sum() == (point_errors(faulty, source) > 0.1).sum() == 2
    assert not {item.media for item in source.items} & {item.media for item in truth.items}
    assert read_photo(truth.items[0]).shape == (160, 160, 3)


def test_the_seed_fixes_the_photos(tmp_path):
    one, same, other = (make_photos(tmp_path / name, 1, seed) for name, seed in (("a", 1), ("b", 1), ("c", 2)))
    assert one.items[0].media.read_bytes() == same.items[0].media.read_bytes() != other.items[0].media.read_bytes()


def test_paint_lands_on_the_pixels_that_the_labels_name():
    canvas = Canvas(np.random.default_rng(0))
    canvas.image.paste(0, (0, 0, *canvas.image.size))
    canvas.disc((0.3, -0.2), 0.3, np.full(3, 255.0))
    ink = np.asarray(canvas.image.reduce(3), float)[..., 0]
    centre = [(ink * axis).sum() / ink.sum() for axis in np.indices(ink.shape)[::-1]]
    assert centre == pytest.approx(canvas.pixels([0.3, -0.2]), abs=0.1)


def test_scan_labels_lie_on_the_surface_with_the_stated_noise(tmp_path):
    files = write_scans(tmp_path, subjects=5, replicates=3, noise=2.0, slips=0.0)
    labels, truth = read_labels(files.labels), read_labels(files.truth)
    assert point_errors(labels, truth).mean() == pytest.approx(2.0, rel=0.12)
    surface = KDTree(read_mesh(truth.items[0].media).vertices)
    assert surface.query(np.r_[labels.points[0], truth.points[0]])[0].max() < 2.5


def test_scans_do_not_depend_on_the_noise(tmp_path):
    quiet, noisy = (make_scans(tmp_path / str(noise), 1, 2, noise=noise, slips=noise / 4)[0] for noise in (0, 3))
    assert (quiet.points == noisy.points).all()
    assert quiet.items[1].media.read_bytes() == noisy.items[1].media.read_bytes()
