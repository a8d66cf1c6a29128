import numpy as np
import pytest
from PIL import Image

from facekit.errors import InputError
from facekit.io.media import photos
from facekit.io.media.photos import read_photo
from facekit.labels import Item
from tests.label_files import coco_file, flat, photo, read


@pytest.mark.parametrize(
    ("orientation", "size", "frame", "spot"),
    [
        (3, (80, 60), None, (69, 39)),
        (3, (80, 60), "stored", (10, 20)),
        (6, (60, 80), None, (39, 10)),
        (6, (0, 0), None, (39, 10)),
        (6, (80, 60), None, (10, 20)),
        (6, (80, 60), "displayed", (39, 10)),
    ],
)
def test_labels_and_pixels_agree_under_exif(tmp_path, orientation, size, frame, spot):
    pixels, exif = np.zeros((60, 80), np.uint8), Image.Exif()
    pixels[20, 10], exif[0x0112] = 255, orientation
    Image.fromarray(pixels).save(tmp_path / "a.jpg", exif=exif, quality=100)
    images = [{"id": 1, "file_name": "a.jpg", "width": size[0], "height": size[1]}]
    labels = read(coco_file(tmp_path / "a.json", images, [{"keypoints": flat([spot])}], ["dot"]), frame=frame)
    x, y = labels.points[0, 0].astype(int)
    assert read_photo(labels.items[0])[y, x, 0] > 200


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("L", "png"), ("I;16", "png"), ("I;16", "tif"), ("RGBA", "png"), ("LA", "png"), ("P", "png"), ("CMYK", "tif")],
)
def test_every_mode_reads_as_rgb(tmp_path, mode, suffix):
    grey = np.arange(256, dtype=np.uint8).reshape(16, 16)
    image = Image.fromarray(grey.astype(np.uint16) * 257) if mode == "I;16" else Image.fromarray(grey).convert(mode)
    image.save(tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(read_photo(Item("a", tmp_path / f"a.{suffix}")), np.dstack([grey] * 3))


@pytest.mark.parametrize(("kept", "cause"), [(0, "is empty"), (2, "not a photo"), (900, "cut short")])
def test_a_broken_photo_is_named(tmp_path, kept, cause):
    path = photo(tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=f"a.jpg.*{cause}"):
        read_photo(Item("a", path))


def test_a_resized_photo_or_a_huge_one_is_refused(tmp_path, monkeypatch):
    path = photo(tmp_path / "a.jpg")
    with pytest.raises(InputError, match="made on 160 x 120"):
        read_photo(Item("a", path, size=(160, 120)))
    monkeypatch.setattr(photos, "MOST_PIXELS", 100)
    with pytest.raises(InputError, match="over the limit"):
        read_photo(Item("a", path))
