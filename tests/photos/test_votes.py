"""The parts of the default method that learn from few objects, each against a plain answer."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter, shift

from facekit.locator.runtime import Runtime
from facekit.ops.procrustes import Similarity
from facekit.options.heatmap import HeatmapSettings
from facekit.photos.framing import FLIP, ReferenceShape, chained, turned
from facekit.photos.heatmap import feature_cache, patches
from facekit.photos.heatmap.features import BLOCKS, DEVIATION, MEAN, WIDTH, Features
from facekit.photos.heatmap.finder import WINDOW, Finder, PartModel
from facekit.photos.heatmap.finder_training import part_maps, parts_of
from facekit.photos.heatmap.learning import _fit
from facekit.photos.heatmap.network import cell_centres
from facekit.photos.heatmap.vote_training import VoteExamples, VoteTraining
from facekit.photos.heatmap.votes import COMPONENTS, VoteHead

CPU = torch.device("cpu")
FISH = torch.tensor([[0.85, 0], [0.1, -0.45], [-0.8, -0.4], [-0.8, 0.3], [0, 0.2]], dtype=torch.float64)
POSES = st.floats(-3.14, 3.14), st.booleans(), st.floats(2.3, 4.0), st.floats(-0.7, 0.7)


def pose(roll, mirrored, unit, offset):
    """From the frame to a view's tokens."""
    rotation = turned(FISH.new_tensor([roll])) * (FLIP if mirrored else 1)
    return Similarity(rotation, FISH.new_tensor([unit]), FISH.new_tensor([[offset, -offset]]) + (WINDOW - 1) / 2)


def test_features_are_timms_tokens_and_the_cache_changes_nothing(tmp_path, monkeypatch):
    from timm import create_model

    monkeypatch.setenv("FACEKIT_FEATURE_CACHE", str(tmp_path))
    images = torch.randint(256, (3, 3, 42, 70), generator=torch.Generator().manual_seed(0)) / 255
    whole = create_model(HeatmapSettings.features.removeprefix("timm/"), pretrained=True, dynamic_img_size=True).eval()
    assert (whole.pretrained_cfg["mean"], whole.pretrained_cfg["std"]) == (MEAN, DEVIATION)
    standard = (images - torch.tensor(MEAN)[:, None, None]) / torch.tensor(DEVIATION)[:, None, None]
    with torch.no_grad():
        last = whole.forward_intermediates(standard, [BLOCKS[-1]], intermediates_only=True)[0].permute(0, 2, 3, 1)
    features = Features(HeatmapSettings.features)
    first = features(images[:2])
    torch.testing.assert_close(first[..., -WIDTH:], torch.layer_norm(last, [WIDTH])[:2], atol=0.05, rtol=0.01)
    assert torch.equal(features(images.flip(0))[1:], first.flip(0)) and len(list(tmp_path.iterdir())) == 3
    with torch.autocast("cpu", torch.bfloat16):
        assert (features(images[:1]) - first[:1]).abs().mean() < 0.05
    assert not torch.equal(Features()(images[:2]), first)


def test_the_cache_keeps_to_its_size_and_to_its_own_files(tmp_path, monkeypatch):
    monkeypatch.setenv("FACEKIT_FEATURE_CACHE", str(tmp_path))
    monkeypatch.setattr(feature_cache, "MOST_BYTES", 50_000)
    (tmp_path / "notes.txt").write_text("mine")
    cache = feature_cache.FeatureCache()
    for number in range(40):
        cache.put(str(number), torch.full((1000,), float(number)))
    assert sum(path.stat().st_size for path in tmp_path.glob("*-tokens")) <= 50_000
    assert cache.get("0") is None and cache.get("39")[0] == 39 and (tmp_path / "notes.txt").exists()
    (tmp_path / f"39{feature_cache.SUFFIX}").write_bytes(b"cut short")
    assert cache.get("39") is None


def test_a_head_learns_to_place_a_point_within_a_token_and_never_sees_its_own_fold():
    generator = torch.Generator().manual_seed(0)
    points = torch.rand(120, 1, 2, generator=generator) - 0.5
    offsets = (points - cell_centres(6, CPU)).view(-1, 6, 6, 2)
    components = torch.cos(offsets @ (3 * torch.randn(2, COMPONENTS, generator=generator)) + torch.arange(COMPONENTS))
    allowed = torch.arange(120) % 2 != torch.arange(2)[:, None]
    wrong = points + 0.4 * allowed[0, :, None, None]
    torch.manual_seed(0)
    heads = torch.nn.ModuleList([VoteHead(1), VoteHead(1)])
    _fit(VoteTraining(heads, VoteExamples(components, wrong, points[..., 0] > 9, allowed), 60, 0), Runtime(), "Votes")
    errors = [(head(components.permute(0, 3, 1, 2)).points - points).norm(dim=-1).mean().item() for head in heads]
    assert errors[0] > 0.4 and errors[1] < 0.04


@given(*POSES)
def test_exact_part_maps_give_the_pose_back(roll, mirrored, unit, offset):
    parts, placed = parts_of(FISH), pose(roll, mirrored, unit, offset)
    maps = part_maps(parts, placed.inverse(), chained(placed, placed.inverse()), True).T.reshape(-1, WINDOW, WINDOW)
    finder = Finder(None, PartModel(parts, None, None, None, None, torch.zeros(2, 2)), True, CPU)
    frames, scores = finder.peaks(maps[:-1], 0.5, 5)
    assert len(scores) == 1 and 0.85 < scores < 1.2
    assert (frames(placed(FISH)) - FISH).norm(dim=-1).max() < 0.1


@given(*POSES)
def test_the_frame_of_an_object_that_faces_the_other_way_mirrors(roll, mirrored, unit, offset):
    points = pose(roll, mirrored, unit, offset)(FISH)
    frames, spanned = ReferenceShape(FISH, FISH, handed=True).frames_from_points(points)
    assert spanned and torch.allclose(frames(points), FISH, atol=1e-6)


def test_patches_are_matched_as_a_loop_would_and_find_a_shift_of_part_of_a_pixel(device):
    texture = gaussian_filter(np.random.default_rng(0).normal(size=(120, 120)), 2) * 400 + 128
    source, target = (
        one.clip(0, 255).astype(np.uint8)[..., None].repeat(3, 2) for one in (texture, shift(texture, (1.3, -2.4)))
    )
    frames = Similarity(torch.eye(2).double()[None], FISH.new_tensor([0.018]), FISH.new_full((1, 2), -60 * 0.018))
    points = frames.inverse()(FISH * 0.7)
    axes = patches.patch_axes(points, frames, FISH * 0.7, 0)
    stored = patches.exemplars([source], points, axes, device)
    fits = patches.match(target, points[0], axes[0], stored).cpu()
    for move in ((0, 0), (3, -2)):
        there = patches.exemplars([target], points + FISH.new_tensor(move), axes, CPU)[0]
        cosines = (there * stored[0].cpu() / patches._window(CPU)).sum((1, 2, 3))
        torch.testing.assert_close(fits.view(-1, 11, 11)[:, 5 + move[1], 5 + move[0]], cosines, atol=1e-3, rtol=0)
    assert not patches.exemplars([source], points * torch.nan, axes, CPU).any()
    moves = patches.moved(points[0], axes[0], fits, 32) - points[0]
    assert moves.numpy() == pytest.approx(np.tile([-2.4, 1.3], (5, 1)), abs=0.35)
