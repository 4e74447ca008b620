"""The labels in a mask file, however a tool stored them. What is not certain is refused."""

from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageSequence

from candidscan.data.errors import UnreadableError
from candidscan.data.geometry import Grid
from candidscan.data.limits import check_size
from candidscan.data.readers import nifti, picture
from candidscan.data.readers.arrays import ARRAY_SUFFIXES, read_arrays, without_channels
from candidscan.data.readers.reading import read_one
from candidscan.data.scan import Intensities, Scan
from candidscan.data.vocabulary import FileKind

# More values than this are scores or compression, not a label map.
MOST_LABELS = 128
# A smoothed edge has many light greys, whereas labels are few or count up from 1.
MOST_LIGHT_GREYS = 16
# Greys this dark cannot be told apart on a screen, so in a palette they are the labels themselves.
DARKEST_SHOWN = 32
NOT_LABELS = "it holds scores or shades of grey, not labels; threshold it and save it losslessly"
NO_BACKGROUND = "its background cannot be told; save it as grey labels with a background of 0"


def read_label_map(path: Path) -> Scan:
    """A mask file as a scan of its own, whose voxels are whole labels and 0 is background.

    One-hot channels and palette indices become labels, and the pages of a TIFF become slices.
    A colour becomes the label red + 256 × green + 65536 × blue. Raises UnreadableError.
    """
    if path.suffix.lower() in ARRAY_SUFFIXES:
        mask = _array(path)
    elif _is_picture(path):
        with path.open("rb") as stream:
            mask = read_picture_labels(str(path), stream)
    else:
        mask = read_one(path)
    if mask.volumes > 1:
        mask = _from_one_hot(path, mask)
    return as_labels(replace(mask, source=str(path)))


def as_labels(mask: Scan, *, may_be_cropped: bool = False) -> Scan:
    """Return a mask with whole labels. Raises UnreadableError if it holds none for certain.

    Only a mask that may be cropped to its labels can do without a background.
    """
    values = np.unique(mask.voxels[mask.voxels != 0])
    # A writer that fits labels into 8 bits with a slope moves each by less than this.
    step = min(np.ptp([0, *values[:1], *values[-1:]]) / 254, 0.49)
    if len(values) > MOST_LABELS or (np.abs(values - values.round()) > step).any():
        raise UnreadableError(mask.source, NOT_LABELS)
    if mask.kind is FileKind.PICTURE:
        has_ringing = mask.source.lower().endswith((".jpg", ".jpeg")) and len(values) > 1
        if has_ringing or np.count_nonzero((values > 127) & (values < 256)) > MOST_LIGHT_GREYS:
            raise UnreadableError(mask.source, NOT_LABELS)
    if (values % 1).any() or (values < 0).any():
        mask = replace(mask, voxels=mask.voxels.round().clip(min=0))
    if len(values) > 1 and mask.voxels.all() and not may_be_cropped:
        raise UnreadableError(mask.source, NO_BACKGROUND)
    return mask


def label_scan(source: str, labels: NDArray[Any], grid: Grid) -> Scan:
    """Return labels in the order of a grid's source as a scan of their own."""
    voxels = grid.to_display(labels, np.float32)
    return Scan(source, FileKind.NIFTI, voxels, Intensities.of(voxels), grid=grid)


def _from_one_hot(path: Path, mask: Scan) -> Scan:
    """Turn one-hot channels into labels.

    Each voxel must be 1 in exactly one channel, and the first channel must be the largest.
    """
    if mask.grid and path.name.lower().endswith((".nii", ".nii.gz")):
        try:
            with path.open("rb") as stream:
                channels = nifti.stored_values(stream)
            channels = channels.reshape((*mask.grid.source_shape, -1), order="F")
        except (*nifti.DAMAGE, *nifti.NIBABEL_DAMAGE) as error:
            raise UnreadableError(str(path), "its channels cannot be read") from error
        is_set = channels > 0.99
        is_one_hot = (is_set | (channels < 0.01)).all() and (is_set.sum(axis=-1) == 1).all()
        if is_one_hot and is_set.sum(axis=(0, 1, 2)).argmax() == 0:
            labels = mask.grid.to_display(is_set.argmax(axis=-1), np.float32)
            return replace(mask, voxels=labels, volumes=1)
    cause = f"it has {mask.volumes} channels that are not one-hot with the background first"
    raise UnreadableError(str(path), f"{cause}; save it as one label map")


def _array(path: Path) -> Scan:
    """An array of (row, column) or (slice, row, column) is read as the pages of a picture are."""
    labels = read_arrays(path)
    if not isinstance(labels, dict):
        labels = without_channels(str(path), labels)
    if isinstance(labels, dict) or labels.dtype.kind not in "biuf" or labels.ndim not in (2, 3):
        raise UnreadableError(str(path), "it is not one 2D or 3D array of numbers")
    if not labels.size or not np.isfinite(labels).all():
        raise UnreadableError(str(path), "it is empty, or holds values that are not finite")
    voxels = labels.reshape(-1, *labels.shape[-2:])
    check_size(str(path), rows=voxels.shape[1], cols=voxels.shape[2], images=len(voxels))
    return Scan(str(path), FileKind.PICTURE, voxels.astype(np.float32), Intensities.of(voxels))


def _is_picture(path: Path) -> bool:
    if path.name.lower().endswith((".nii", ".gz", ".dcm")) or not path.is_file():
        return False
    with path.open("rb") as stream:
        return picture.is_picture(stream)


def read_picture_labels(source: str, stream: IO[bytes]) -> Scan:
    """A picture's greys, palette indices or colours, which `as_labels` has yet to check."""
    try:
        with Image.open(stream, formats=picture.FORMATS) as image:
            count, pages = getattr(image, "n_frames", 1), []
            # Pillow keeps the upper 8 bits of these, which would erase small labels.
            if len(image.getbands()) > 1 and any(";16" in str(tile.args) for tile in image.tile):
                raise UnreadableError(source, "it has 16-bit colour; save it as grey labels")
            for page in ImageSequence.Iterator(image):
                check_size(source, rows=page.height, cols=page.width, images=count)
                pages.append(_page(source, page))
            labels = np.stack(pages)
    except (*picture.DAMAGE, Image.DecompressionBombError) as error:
        raise UnreadableError(source, "the picture is too large or damaged") from error
    voxels = np.nan_to_num(labels.astype(np.float32), posinf=0, neginf=0)
    return Scan(source, FileKind.PICTURE, voxels, Intensities.of(voxels))


def _page(source: str, image: Image.Image) -> NDArray[Any]:
    image = ImageOps.exif_transpose(image)
    values = np.asarray(image)
    if values.ndim == 2 and image.mode != "P":
        return values
    rgba = np.asarray(image.convert("RGBA"), np.uint32)
    rgb, alpha = rgba[..., :3], rgba[..., 3]
    is_grey = bool((rgb == rgb[..., :1]).all())
    if image.mode == "P" and _borders(values == 0) and not (is_grey and rgb.max() < DARKEST_SHOWN):
        # An optimizer may give the only colour the index 0, and white is then no background.
        return values if values.any() or not (rgb == 255).all() else rgb[..., 0]
    if not rgb.any() and not alpha.all():
        if not _borders(alpha == 0):
            raise UnreadableError(source, NO_BACKGROUND)
        return alpha
    colours = rgb[..., 0] if is_grey else rgb @ np.array([1, 256, 256**2], np.uint32)
    labels = np.where(alpha > 0, colours, 0)
    if np.count_nonzero(np.unique(alpha[labels > 0]) > 127) > MOST_LIGHT_GREYS:
        raise UnreadableError(source, NOT_LABELS)
    if not is_grey and not _borders(labels == 0):
        raise UnreadableError(source, NO_BACKGROUND)
    return labels


def _borders(region: NDArray[np.bool_]) -> bool:
    """Whether the region makes up most of the picture's edge, as a background does."""
    return bool(np.concatenate([region[0], region[-1], region[:, 0], region[:, -1]]).mean() > 0.5)
