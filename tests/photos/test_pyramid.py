"""The search on bare photos: with voting on drawn faces, and with a network that is wired by hand."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from facekit.io.media.photos import read_photo
from facekit.labels import Item, LabelSet, Scheme
from facekit.locator.runtime import Runtime
from facekit.metrics.errors import face_size
from facekit.photos.heatmap.backbone import resnet
from facekit.photos.heatmap.inference import MultiViewPredictor
from facekit.photos.heatmap.network import Network
from facekit.photos.network_detector import CELL, NetworkDetector
from facekit.photos.pyramid import search_photo
from facekit.photos.voting.word_detector import WordDetector
from facekit.synthetic import make_photos
from tests.photos.test_voting_locator import learnt


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    return make_photos(tmp_path_factory.mktemp("faces"), 33)


@pytest.fixture(scope="module")
def voting(faces):
    return learnt(faces.select(np.arange(3, 33)))


def errors(points, truth):
    """In percent of face size."""
    return 100 * np.linalg.norm(points - truth, axis=-1).mean(-1) / face_size(truth)


def test_voting_finds_none_one_or_many_at_any_size_and_quarter_turn(faces, voting, tmp_path):
    small, large, turned = (Image.open(item.media) for item in faces.items[:3])
    side = small.width
    pair = Image.new("RGB", (3 * side, 2 * side), "grey")
    pair.paste(small, (0, 30))
    pair.paste(large.resize((2 * side, 2 * side)), (side, 0))
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (12, 16), np.uint8)).resize((160, 120))
    images = [noise, pair, Image.new("L", (90, 1)), turned.rotate(90)]
    for number, image in enumerate(images):
        image.save(tmp_path / f"{number}.png")
    items = [Item(str(number), tmp_path / f"{number}.png", size=image.size) for number, image in enumerate(images)]
    photos = LabelSet.build(Scheme(()), items, np.empty((4, 0, 2)))
    rows, estimate = voting.find(photos, Runtime())
    truth = [2 * faces.points[1] + (side + 0.5, 0.5), faces.points[0] + (0, 30)]
    truth.append(faces.points[2, :, ::-1] * (1, -1) + (0, side - 1))
    assert rows.tolist() == [1, 1, 3] and (errors(estimate.points, np.array(truth)) < 4).all()
    rows, estimate = voting.find(photos.select([2]), Runtime())
    assert not len(rows) and estimate.points.shape == (0, len(faces.scheme), 2)


def test_the_words_vote_on_any_device(faces, voting, device):
    detector = WordDetector(voting.to(device).search)
    (found,) = search_photo(detector, detector.read(faces.items[0]))
    voting.cpu()
    assert errors(found.shape.numpy(), faces.points[0]) < 5 and found.confidence > 0.5


def test_one_labelled_photo_is_enough_to_find_its_like(faces, tmp_path):
    Image.fromarray(np.pad(read_photo(faces.items[0]), [(70, 5), (20, 90), (0, 0)], "edge")).save(tmp_path / "a.png")
    item = replace(faces.items[0], media=tmp_path / "a.png", size=None)
    detector = WordDetector(learnt(faces.select([0])).search)
    (found,) = search_photo(detector, detector.read(item))
    assert errors(found.shape.numpy(), faces.points[0] + (20, 70)) < 3


@torch.no_grad()
def test_a_networks_heatmaps_vote_for_the_centre(device):
    """Each of three landmarks has one colour channel for its heatmap."""
    network = Network(resnet("resnet18", "none"), 3, 1).eval()
    network.forward = lambda images: nn.functional.pad(nn.functional.avg_pool2d(images, CELL), (0, 0, 0, 0, 0, 125))
    head = network.heads[0]
    head.mix = nn.Identity()
    for layer in (head.up, head.context, head.across, head.heatmaps):
        for values in layer.parameters():
            values.zero_()
    head.across.weight[:3, :3, 0, 0] = head.heatmaps.weight[:, :3] = torch.eye(3)
    shape = torch.tensor([[-0.75, -0.5], [0.75, -0.25], [0.25, 0.75]], dtype=torch.float64)
    predictor = MultiViewPredictor(network.to(device), shape, torch.full((3,), -1), 64, device)
    image = torch.zeros(1, 3, 90, 150)
    for channel, (x, y) in enumerate(((shape * 4 + torch.tensor([12, 5])) * CELL).long().tolist()):
        image[0, channel, y : y + CELL, x : x + CELL] = 1
    scores = NetworkDetector(predictor, 0.02, 3).score(image).cpu()
    assert (scores > 0.99).nonzero().tolist() == [[y, x] for y in (4, 5, 6) for x in (11, 12, 13)]
