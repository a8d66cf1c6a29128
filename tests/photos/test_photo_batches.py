from pathlib import Path

import torch

from facekit.labels import Item
from facekit.photos.photo_batches import photo_batches, read_photos


def test_large_photos_get_small_batches_and_every_face_comes_once_in_order():
    sides = [100, 100, 100, 100, 8000, 8000, 12000, 100, 100]
    items = [Item(str(row), size=(side, side)) for row, side in enumerate(sides)]
    assert [rows.tolist() for rows in photo_batches(items, 3)] == [[0, 1, 2], [3, 4], [5], [6], [7, 8]]
    assert [rows.tolist() for rows in photo_batches(items, 2, torch.tensor([8, 0, 7]))] == [[8, 0], [7]]


def test_faces_of_one_photo_share_one_reading():
    items, read = [Item(str(row), Path(name)) for row, name in enumerate("abac")], []
    photos = read_photos(items, torch.arange(3), lambda item: read.append(item.media.name) or item.media.name)
    assert photos == ["a", "b", "a"] and read == ["a", "b"]
