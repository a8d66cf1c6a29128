"""Models of format 1. `test_released.py` checks that they also find what they found."""

import tarfile
from pathlib import Path

import pytest
import torch

from facekit.jobs.methods import locator_class
from facekit.locator.checkpoint import load_locator, save_locator
from facekit.photos.voting.radius import predict_radius

METHODS = "heatmap", "voting", "consensus", "lscu", "template", "svr"


@pytest.fixture(scope="module", params=["0.1.0", "0.2.0"])
def models(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as archive:
        archive.extractall(folder, filter=lambda entry, _: entry if entry.name.endswith(".ckpt") else None)
    return {method: folder / method / "model.ckpt" for method in METHODS}


@pytest.mark.parametrize("method", METHODS)
def test_a_migrated_model_loses_no_tensor_and_is_saved_as_format_3(models, method, tmp_path):
    old = load_locator(models[method], locator_class)
    assert len(old.state_dict()) >= len(torch.load(models[method])["state_dict"])
    save_locator(old, tmp_path / "model.ckpt")
    assert torch.load(tmp_path / "model.ckpt")["facekit_format"] == 3
    new = load_locator(tmp_path / "model.ckpt", locator_class)
    assert repr(new.metadata) == repr(old.metadata)
    torch.testing.assert_close(new.state_dict(), old.state_dict(), rtol=0, atol=0, equal_nan=True)


def test_voting_keeps_its_radii_on_a_face_without_known_points(models):
    record, locator = torch.load(models["voting"]), load_locator(models["voting"], locator_class)
    slopes, offsets = (record["state_dict"][name] for name in ("slopes", "offsets"))
    now = torch.full((1, len(offsets), len(slopes)), 0.5)
    then = now.clone()
    now[..., -1], then[..., -1] = 0, 0 if "last_clue" in record["facts"] else torch.tensor(100).log()
    assert slopes[-1]
    torch.testing.assert_close(
        predict_radius(now, locator.slopes, locator.offsets), predict_radius(then, slopes, offsets)
    )


def test_consensus_keeps_the_factor_of_its_radii(models):
    assert 1 + load_locator(models["consensus"], locator_class).library.reference.unseen == pytest.approx(2.8)
