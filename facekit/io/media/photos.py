"""Photos as RGB arrays, in the frame of their labels."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.labels import Item

if TYPE_CHECKING:
    from PIL.Image import Image

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".gif", ".jp2", ".avif")
MOST_PIXELS = 150_000_000
_DECODERS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "GIF", "JPEG2000", "AVIF")
_ORIENTATION = 0x0112


class Header(NamedTuple):
    """A photo's (width, height) as stored, its EXIF orientation from 1 to 8, and whether it has over 8 bits."""

    stored: tuple[int, int]
    orientation: int
    deep: bool = False

    @property
    def displayed(self) -> tuple[int, int]:
        return self.stored[::-1] if self.orientation > 4 else self.stored


def read_header(path: Path | None) -> Header | None:
    """A photo's size, without decoding it; None if it cannot be opened."""
    try:
        return _header(path, (found := path.stat()).st_mtime_ns, found.st_size, found.st_ino) if path else None
    except InputError, OSError, ValueError:
        return None


@lru_cache(1 << 17)
def _header(path: Path, *stamp: int) -> Header:
    with _opened(path) as image:
        return Header(image.size, _orientation(image), image.mode.startswith(("I", "F")) or bool(_low_bytes(image)))


def read_photo(item: Item) -> NDArray[np.uint8]:
    """The pixels (H, W, 3) of an item's photo. Raises `InputError` for a photo that cannot be read."""
    with _opened(item.media) as image:
        image = _as_rgb(image, item.stored_frame)
        if item.size and image.size != tuple(item.size):
            raise InputError(
                f"{item.media}: is {image.width} x {image.height} pixels, but its labels were made on "
                f"{item.size[0]} x {item.size[1]}. If the labels fit it all the same, give --frame displayed."
            )
        return np.array(image)


def read_reduced(item: Item, side: int) -> Image:
    """A grey copy of an item's photo that fits in a square of `side` pixels. JPEGs are decoded small."""
    with _opened(item.media) as image:
        image.draft(None, (side, side))
        image = _as_rgb(image, item.stored_frame).convert("L")
        image.thumbnail((side, side))
        return image


@contextmanager
def _opened(path: Path | None) -> Iterator[Image]:
    from PIL import Image, UnidentifiedImageError

    if path is None or not path.is_file():
        raise InputError(f"{path or 'The photo'}: not found. If the photos lie elsewhere, give --media.")
    try:
        with Image.open(path, formats=_DECODERS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: is over the limit of {MOST_PIXELS:,} pixels. Scale it down.") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: is {'not a photo of a known kind' if path.stat().st_size else 'empty'}.") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InputError(f"{path}: is damaged or cut short ({error}).") from error


def _orientation(image: Image) -> int:
    """Pillow turns a TIFF itself, and would decode a whole PNG to look for EXIF data that its header lacks."""
    value = image.getexif().get(_ORIENTATION) if "exif" in image.info and image.format != "TIFF" else 1
    return int(value) if value and value in range(1, 9) else 1


def _low_bytes(image: Image) -> list:
    """Pillow keeps only the high bytes of 16-bit colour. These tiles, with the byte order swapped, give the low."""
    tiles = []
    for tile in getattr(image, "tile", ()):
        mode, *others = tile.args if isinstance(tile.args, tuple) and tile.args else [tile.args]
        if str(mode)[:-1] in ("RGB;16", "RGBA;16"):
            swapped = mode[:-1] + ("L" if mode[-1] == "B" else "B")
            tiles.append(tile._replace(args=(swapped, *others) if others else swapped))
    return tiles


def _eight_bits(values: NDArray[np.float32]) -> NDArray[np.uint8]:
    """White is the top of the bits in use, since cameras store 10, 12 or 14 bits in files of 16."""
    values = values - min(float(values.min()), 0.0)
    white = 1 if values.max() <= 1 else max(2 ** int(values.max()).bit_length() - 1, 255)
    return (values * (255 / white)).round().clip(0, 255).astype(np.uint8)


def _as_rgb(image: Image, stored_frame: bool) -> Image:
    from PIL import Image, ImageOps

    values = None
    if image.mode.startswith(("I", "F")):
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    elif (tiles := _low_bytes(image)) and (high := np.asarray(image)[..., :3]).max() < 128:
        with _opened(Path(image.filename)) as again:  # type: ignore[attr-defined]
            again.tile = tiles  # type: ignore[attr-defined]
            values = high * np.float32(256) + np.asarray(again)[..., :3]
    if values is not None:
        turned = {"exif": image.info["exif"]} if _orientation(image) != 1 else {}
        image = Image.fromarray(_eight_bits(values))
        image.info.update(turned)  # type: ignore[arg-type]
    if not stored_frame and _orientation(image) != 1:
        image = ImageOps.exif_transpose(image)
    return (image.convert("RGBA") if "transparency" in image.info else image).convert("RGB")
