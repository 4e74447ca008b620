"""PNG, JPEG and other pictures. They carry no orientation and no spacing."""

from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from data.errors import UnreadableError
from data.limits import MAX_SLICE_PIXELS, check_size
from data.scan import Intensities, Scan
from data.vocabulary import FileKind

FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF")
DEEP_GREY_MODES = ("I", "F", "I;16", "I;16L", "I;16B")
LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
# JPEG fringes and a screen's tint stay below this spread between channels, out of 255.
COLOURED_SPREAD = 40


class NotAPictureError(UnreadableError):
    """The file is in none of the picture formats."""


def read_picture(source: str, stream: IO[bytes]) -> Scan:
    try:
        with Image.open(stream, formats=FORMATS) as image:
            check_size(source, rows=image.height, cols=image.width)
            pages = getattr(image, "n_frames", 1)
            grey, colour_share = _decode(ImageOps.exif_transpose(image))
    except UnidentifiedImageError as error:
        raise NotAPictureError(source, "not a picture, DICOM or NIfTI file") from error
    except Image.DecompressionBombError as error:
        cause = f"the picture is over the limit of {MAX_SLICE_PIXELS // 10**6} million pixels"
        raise UnreadableError(source, cause) from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise UnreadableError(source, "the picture is cut short or damaged") from error
    return Scan(
        source=source,
        kind=FileKind.PICTURE,
        voxels=grey[None],
        intensities=Intensities.of(grey),
        colour_share=colour_share,
        warnings=(f"Only the first of {pages} pages was read.",) if pages > 1 else (),
    )


def _decode(image: Image.Image) -> tuple[NDArray[np.float32], float]:
    if image.has_transparency_data and image.mode not in DEEP_GREY_MODES:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    if image.mode == "L" or image.mode in DEEP_GREY_MODES:
        return np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0), 0.0
    return to_grey(np.asarray(image.convert("RGB")))


def to_grey(rgb: NDArray[Any]) -> tuple[NDArray[np.float32], float]:
    """Luminance, and the share of pixels that were clearly coloured."""
    full_scale = max(255, int(rgb.max()))
    coloured = np.ptp(rgb[::4, ::4], axis=-1) > COLOURED_SPREAD * full_scale / 255
    return np.einsum("...c,c", rgb, LUMA_WEIGHTS).round().astype(np.float32), float(coloured.mean())
