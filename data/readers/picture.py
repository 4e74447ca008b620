"""PNG, JPEG and other pictures. They carry no orientation and no spacing."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pi_heif import register_heif_opener
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError
from PIL.ExifTags import Base
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import BITSPERSAMPLE, TILELENGTH, TILEWIDTH, TiffImageFile

from candidscan.data.errors import UnreadableError
from candidscan.data.limits import MAX_SLICE_PIXELS, DecodedSize, check_size
from candidscan.data.scan import Intensities, Scan
from candidscan.data.vocabulary import FileKind

FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "HEIF")
DEEP_GREY_MODES = ("I", "F", "I;16", "I;16L", "I;16B")
LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
# JPEG fringes and a screen's tint stay below this spread between channels, out of 255.
COLOURED_SPREAD = 40
DAMAGE = (OSError, SyntaxError, ValueError, EOFError, RuntimeError, TypeError, cv2.error)
MOST_COUNTED_PAGES = 500
# The axes that each EXIF orientation mirrors, once those from 5 up have been transposed.
EXIF_FLIPS = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}

register_heif_opener()


def is_picture(stream: IO[bytes]) -> bool:
    """Whether the content is a picture, even a damaged or too large one."""
    try:
        return picture_size("", stream) is not None
    except UnreadableError:
        return True


def picture_size(source: str, stream: IO[bytes]) -> DecodedSize | None:
    """Return the decoded size that the header gives, or None for what is no picture.

    Raises UnreadableError past a limit.
    """
    with _damage_named(source):
        try:
            return _checked_size(source, Image.open(stream, formats=FORMATS))
        except UnidentifiedImageError:
            return None


def is_smaller_than(stream: IO[bytes], side_px: int) -> bool:
    try:
        return min(Image.open(stream, formats=FORMATS).size) < side_px
    except (*DAMAGE, Image.DecompressionBombError):
        return False


def read_picture(source: str, stream: IO[bytes]) -> Scan:
    """The first page in grey, as (1, row, column), turned as its EXIF says.

    Raises UnreadableError for a damaged picture, and for one past a limit.
    """
    with _damage_named(source), Image.open(stream, formats=FORMATS) as image:
        _checked_size(source, image)
        pages = _pages(image)
        coloured: NDArray[np.bool_] | None
        if _is_deep_colour(image):
            grey, coloured = _decode_deep_colour(image, stream)
        else:
            ImageOps.exif_transpose(image, in_place=True)
            grey, coloured = _decode(image)
    return Scan(
        source=source,
        kind=FileKind.PICTURE,
        voxels=grey[None],
        intensities=Intensities.of(grey),
        coloured=coloured,
        warnings=(f"Only the first of {pages} pages was read.",) if pages else (),
    )


@contextmanager
def _damage_named(source: str) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        cause = f"the picture is over the limit of {MAX_SLICE_PIXELS // 10**6} million pixels"
        raise UnreadableError(source, cause) from error
    except DAMAGE as error:
        raise UnreadableError(source, "the picture is cut short or damaged") from error


def _checked_size(source: str, image: Image.Image) -> DecodedSize:
    if isinstance(image, TiffImageFile):  # a tile is decoded whole, however small the picture
        rows, cols = (int(image.tag_v2.get(tag, 1)) for tag in (TILELENGTH, TILEWIDTH))
        check_size(source, rows=rows, cols=cols)
    return check_size(source, rows=image.height, cols=image.width)


def _pages(image: Image.Image) -> str | None:
    """Return the number of pages in words, if there is more than one.

    TIFF and GIF tell only by going through them.
    """
    if not getattr(image, "is_animated", False):
        return None
    if image.format == "GIF":
        return "several"
    if image.format != "TIFF":
        return str(getattr(image, "n_frames", "several"))
    pages = sum(1 for _ in islice(ImageSequence.Iterator(image), MOST_COUNTED_PAGES + 1))
    image.seek(0)
    return str(pages) if pages <= MOST_COUNTED_PAGES else f"over {MOST_COUNTED_PAGES}"


def _is_deep_colour(image: ImageFile) -> bool:
    """Whether the picture has 16 bits for each colour.

    Pillow would keep only the upper 8 of 16 bits, which is next to nothing of a 12-bit scan.
    """
    if isinstance(image, TiffImageFile):
        return image.mode in ("RGB", "RGBA") and 16 in image.tag_v2.get(BITSPERSAMPLE, ())
    return image.mode not in DEEP_GREY_MODES and any(";16B" in str(t.args) for t in image.tile)


def _decode_deep_colour(
    image: Image.Image, stream: IO[bytes]
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    # OpenCV turns a TIFF itself.
    orientation = image.getexif().get(Base.Orientation) if image.format == "PNG" else None
    stream.seek(0)
    layers = cv2.imdecode(np.frombuffer(stream.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if layers is None or layers.ndim != 3:
        raise ValueError("not decoded")
    if orientation in (5, 6, 7, 8):
        layers = layers.swapaxes(0, 1)
    layers = np.flip(layers, EXIF_FLIPS.get(orientation or 1, ()))
    grey, coloured = to_grey(layers[..., 2::-1])
    if layers.shape[2] == 4:
        grey *= layers[..., 3] / np.float32(65535)
        coloured &= layers[..., 3] > 0
    return np.ascontiguousarray(grey), coloured


def _decode(image: Image.Image) -> tuple[NDArray[np.float32], NDArray[np.bool_] | None]:
    if image.has_transparency_data and image.mode not in DEEP_GREY_MODES:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    if image.mode == "L" or image.mode in DEEP_GREY_MODES:
        return np.nan_to_num(np.array(image, np.float32), copy=False, posinf=0, neginf=0), None
    return to_grey(np.asarray(image.convert("RGB")))


def to_grey(rgb: NDArray[Any]) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Luminance, and the pixels that were clearly coloured."""
    full_scale = max(255, int(rgb.max()))
    red, green, blue = np.moveaxis(rgb, -1, 0)
    spread = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    coloured = spread > COLOURED_SPREAD * full_scale // 255
    grey = np.einsum("...c,c", rgb, LUMA_WEIGHTS).astype(np.float32, copy=False)
    return grey.round(out=grey), coloured
